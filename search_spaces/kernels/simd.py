"""Vectors of eight floats for numba, and the matrix products that the CPU kernels share.

LLVM's own vectoriser does badly on loops as short as a cell's number of channels, so the kernels use explicit vectors,
which LLVM lowers to whatever the processor has. Each float of a vector is called a lane. Offsets count floats from the
start of a contiguous array, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import njit
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model
from numpy import ndarray as Array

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
    """Return the vector that begins at ``offset`` in ``array``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read(builder, _address(context, builder, array, *args))

    return vector(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector to memory.

    Args:
        array: The array to write to.
        offset: The place of the first lane.
        value: The vector.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _write(builder, _address(context, builder, array, *args[:2]), args[2])

    return types.void(array, types.intp, vector), generate


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """Return a vector with ``scalar`` in every lane."""
    return vector(types.float32), lambda context, builder, signature, args: _repeat(builder, args[0])


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Choose between two vectors, lane by lane.

    Args:
        a: The left side of the comparison.
        b: The right side of the comparison.
        then: The result where a > b, or where either is NaN.
        otherwise: The result elsewhere.
    """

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
_define(operator.truediv, "fdiv")


@intrinsic(prefer_literal=True)
def tile(
    _: Any, rows: Any, columns: Any, scalar: Any, counts: Any, out: Any, o: Any, a: Any, at: Any, b: Any, bt: Any
) -> Any:
    """Run the inner loop of every convolution and matrix product here, with its sums held in registers.

    For each r < rows, and summing over i < counts[0] and j < counts[1], it computes:

        out[o[0] + r o[1]] = sum a[at[0] + r at[1] + i at[2] + j at[3]] * b[bt[0] + i bt[1] + j bt[2]]

    Args:
        rows: The number of results, which must be a constant.
        columns: How many vectors side by side make an element of out and of b, which must be a constant.
        scalar: Whether an element of a is one float for all lanes, or else one vector. It must be a constant.
        counts: The lengths of the two sums.
        out: The array that receives the results.
        o: The first offset in out, and its step with r.
        a: The array of left factors.
        at: The first offset in a, and its steps with r, i and j.
        b: The array of right factors.
        bt: The first offset in b, and its steps with i and j.
    """
    if not all(isinstance(constant, types.Literal) for constant in (rows, columns, scalar)):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        counts, o, at, bt = (cgutils.unpack_tuple(builder, args[index]) for index in (3, 5, 7, 9))

        def address(argument: int, place: list[Any], column: int, *indices: Any) -> Any:
            offset = builder.add(place[0], cgutils.intp_t(column * LANES))
            for step, index in zip(place[1:], indices, strict=True):
                offset = builder.add(offset, builder.mul(step, index))
            return _address(context, builder, signature.args[argument], args[argument], offset)

        across = range(columns.literal_value)
        sums = {
            cgutils.intp_t(r): [cgutils.alloca_once_value(builder, _ZERO) for _ in across]
            for r in range(rows.literal_value)
        }
        with cgutils.for_range(builder, counts[0]) as i, cgutils.for_range(builder, counts[1]) as j:
            rights = [_read(builder, address(8, bt, column, i.index, j.index)) for column in across]
            for r, totals in sums.items():
                place = address(6, at, 0, r, i.index, j.index)
                left = _repeat(builder, builder.load(place)) if scalar.literal_value else _read(builder, place)
                for right, total in zip(rights, totals, strict=True):
                    product = builder.fmul(left, right, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for r, totals in sums.items():
            for column, total in enumerate(totals):
                _write(builder, address(4, o, column, r), builder.load(total))

    two, three, four = (types.UniTuple(types.intp, length) for length in (2, 3, 4))
    return types.void(rows, columns, scalar, two, out, two, a, four, b, three), generate


@intrinsic
def floats_at(_: Any, address: Any) -> Any:
    """Return ``address`` as a pointer for ``numba.carray``, which lets one call take many separate arrays."""
    pointer = types.CPointer(types.float32)
    return pointer(types.intp), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(pointer)
    )


@njit(cache=True)
def product(out: Array, x: Array, matrix: Array) -> None:
    """Multiply each row of an array by a matrix.

    Args:
        out: Receives the products, as [..., outputs].
        x: The rows [..., inputs].
        matrix: The matrix [inputs, outputs], where outputs is a multiple of eight.
    """
    inputs, outputs = matrix.shape
    rows, row, wide = x.size // inputs, 0, outputs % (2 * LANES) == 0
    while row < rows:
        whole = row + 6 <= rows
        for c in range(0, outputs, 2 * LANES if whole and wide else LANES):
            o, at, bt = (row * outputs + c, outputs), (row * inputs, inputs, 0, 1), (c, 0, outputs)
            if whole and wide:
                tile(6, 2, True, (1, inputs), out, o, x, at, matrix, bt)
            elif whole:
                tile(6, 1, True, (1, inputs), out, o, x, at, matrix, bt)
            else:
                tile(1, 1, True, (1, inputs), out, o, x, at, matrix, bt)
        row += 6 if whole else 1


@njit(cache=True)
def add_product(total: Array, part: Array, x: Array, y: Array) -> None:
    """Add the matrix product x' y to a running total.

    Args:
        total: The total [left, right], both multiples of eight.
        part: Scratch space of the same shape.
        x: The rows [..., left].
        y: As many rows [..., right].
    """
    left, right = total.shape
    wide = right % (2 * LANES) == 0
    for c in range(0, right, 2 * LANES if wide else LANES):
        for row in range(0, left, 4 if wide else LANES):
            o, at, bt = (row * right + c, right), (row, 1, 0, left), (c, 0, right)
            if wide:
                tile(4, 2, True, (1, x.size // left), part, o, x, at, y, bt)
            else:
                tile(LANES, 1, True, (1, x.size // left), part, o, x, at, y, bt)
    add(total, part, 0, total.size)


@njit(cache=True)
def add(total: Array, part: Array, first: int, last: int) -> None:
    """Add a range of one array to the same range of another.

    Args:
        total: The array to add to.
        part: The array to add.
        first: The offset at which the range begins.
        last: The offset after its end, a whole number of vectors later.
    """
    for at in range(first, last, LANES):
        store(total, at, load(total, at) + load(part, at))


def use_torchs_threads() -> int:
    """Give numba as many threads as torch has, and return how many that is."""
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)
    if numba.get_num_threads() != threads:
        numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # the two share OpenMP, whose thread count numba resets as it starts
        torch.set_num_threads(wanted)
    return threads
