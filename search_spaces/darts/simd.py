"""Eight-lane float vectors for numba.

LLVM's own vectoriser does badly on loops as short as a cell's channel count, so the kernels name their vectors.
LLVM lowers them to whatever the processor has. Offsets count floats from the start of a contiguous array.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZERO = ir.Constant(_VECTOR, [0.0] * LANES)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="float32x8")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


vector = _Vector()


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _read(builder: Any, address: Any) -> Any:
    return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)


def _write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, _VECTOR.as_pointer()), align=4)


def _repeat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_ZERO, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, _ZERO, ir.Constant(ir.VectorType(ir.IntType(32), LANES), [0] * LANES))


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read(builder, _address(context, builder, array, *args))

    return vector(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _write(builder, _address(context, builder, array, *args[:2]), args[2])

    return types.void(array, types.intp, vector), generate


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    return vector(types.float32), lambda context, builder, signature, args: _repeat(builder, args[0])


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, ``then`` where a > b or either is NaN, and ``otherwise`` elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_unordered(">", args[0], args[1]), args[2], args[3])

    return vector(vector, vector, vector, vector), generate


def _define(function: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def lanewise(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return vector(vector, vector), generate

    overload(function)(lambda a, b: (lambda a, b: lanewise(a, b)) if a == b == vector else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@intrinsic(prefer_literal=True)
def tile(_: Any, rows: Any, scalar: Any, counts: Any, out: Any, o: Any, a: Any, at: Any, b: Any, bt: Any) -> Any:
    """The inner loop of every convolution and product here, with its ``rows`` sums held in registers.

    For r < rows, and summing over i < counts[0] and j < counts[1]:

        out[o[0] + r o[1]] = sum a[at[0] + r at[1] + i at[2] + j at[3]] * b[bt[0] + i bt[1] + j bt[2]]

    Every element is a vector, except that ``a`` gives one float for all lanes if ``scalar``.
    ``rows`` and ``scalar`` must be constants.
    """
    if not (isinstance(rows, types.Literal) and isinstance(scalar, types.Literal)):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        counts, o, at, bt = (cgutils.unpack_tuple(builder, args[index]) for index in (2, 4, 6, 8))

        def address(argument: int, place: list[Any], *indices: Any) -> Any:
            offset = place[0]
            for step, index in zip(place[1:], indices, strict=True):
                offset = builder.add(offset, builder.mul(step, index))
            return _address(context, builder, signature.args[argument], args[argument], offset)

        sums = {cgutils.intp_t(r): cgutils.alloca_once_value(builder, _ZERO) for r in range(rows.literal_value)}
        with cgutils.for_range(builder, counts[0]) as i, cgutils.for_range(builder, counts[1]) as j:
            right = _read(builder, address(7, bt, i.index, j.index))
            for r, total in sums.items():
                place = address(5, at, r, i.index, j.index)
                left = _repeat(builder, builder.load(place)) if scalar.literal_value else _read(builder, place)
                product = builder.fmul(left, right, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for r, total in sums.items():
            _write(builder, address(3, o, r), builder.load(total))

    two, three, four = (types.UniTuple(types.intp, length) for length in (2, 3, 4))
    return types.void(rows, scalar, two, out, two, a, four, b, three), generate
