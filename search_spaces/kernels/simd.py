"""Vectors of 8 or 16 floats for numba, and the decorators that compile the CPU kernels for either width.

LLVM's own vectoriser does badly on loops as short as a cell's number of channels, so the kernels use explicit vectors,
which LLVM lowers to whatever the processor has. Each float of a vector is called a lane. A kernel's first argument is
``lanes``, the tuple of the lanes' indices: its length is part of its type, so numba compiles the width as a constant.
Offsets count floats from the start of a contiguous array, and are not checked.
"""

import hashlib
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, reduce, wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import njit
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model
from numpy import ndarray as Array

Lanes = tuple[int, ...]

_CPU = cpu_target.target_context.codegen().magic_tuple()  # what numba compiles for: the system, model and features
WIDEST = 16 if "+avx512f" in _CPU[2].split(",") else 8
_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_BUILD = hashlib.sha256(b"".join([repr(_CPU).encode(), *_SOURCES])).hexdigest()[:12]


def lanes_for(*channels: int) -> Lanes:
    """Return the processor's widest vector that divides all the numbers of ``channels``, which are multiples of 8."""
    return tuple(range(8 if any(count % WIDEST for count in channels) else WIDEST))


def kernel(function: Any) -> Callable[..., Any]:
    """Compile ``function``, whose first argument is the lanes, when it is first called, and keep the code on disk.

    Its ``prange`` loops run in parallel. Each width, processor and version of this folder's sources gets files of its
    own. Numba alone would overlook a change to a function in another file, and processes that save different builds at
    once can mix up its index.
    """

    @cache
    def compiled(width: int) -> Any:
        copy = FunctionType(function.__code__, function.__globals__)
        copy.__qualname__ = f"{function.__name__}_{width}_{_BUILD}"
        parallel = "prange" in function.__code__.co_names
        return njit(copy, cache=True, parallel=parallel, error_model="numpy", no_cfunc_wrapper=True)

    return wraps(function)(lambda lanes, *arguments: compiled(len(lanes))(lanes, *arguments))


def subroutine(function: Any) -> Any:
    """Compile ``function`` as a part of the kernels that call it. Python must not call it."""
    return njit(function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


def use_torchs_threads() -> int:
    """Give numba as many threads as torch has, and return how many that is."""
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)
    if numba.get_num_threads() != threads:
        numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # the two share OpenMP, whose thread count numba resets as it starts
        torch.set_num_threads(wanted)
    return threads


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"float32x{width}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.FloatType(), numba_type.width))


class Code:
    """A writer of LLVM instructions on vectors, for inner loops whose sums must stay in registers.

    Args:
        context: Numba's context for the function that is being compiled.
        builder: LLVM's builder, which stands where the instructions go.
        width: The number of lanes.
    """

    def __init__(self, context: Any, builder: Any, width: int) -> None:
        self.context, self.builder, self.width = context, builder, width
        self.zero = ir.Constant(ir.VectorType(ir.FloatType(), width), [0.0] * width)

    def start(self, kind: Any, array: Any) -> Any:
        """Return the address of the first float of ``array``, whose numba type is ``kind``."""
        return self.context.make_array(kind)(self.context, self.builder, array).data

    def at(self, address: Any, *terms: tuple[Any, ...]) -> Any:
        """Return ``address`` moved on by the sum of ``terms``, each of which is a tuple of factors."""
        for term in terms:
            factors = (cgutils.intp_t(factor) if isinstance(factor, int) else factor for factor in term)
            address = self.builder.gep(address, [reduce(self.builder.mul, factors)])
        return address

    def read(self, address: Any) -> Any:
        """Return the vector at ``address``."""
        return self.builder.load(self.builder.bitcast(address, self.zero.type.as_pointer()), align=4)

    def write(self, address: Any, value: Any) -> None:
        """Write the vector ``value`` at ``address``."""
        self.builder.store(value, self.builder.bitcast(address, self.zero.type.as_pointer()), align=4)

    def repeat(self, scalar: Any) -> Any:
        """Return a vector with ``scalar`` in every lane."""
        first = self.builder.insert_element(self.zero, scalar, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, self.zero, ir.VectorType(ir.IntType(32), self.width)(None))

    def variable(self, value: Any) -> Any:
        """Return a variable that starts at ``value``, and that LLVM will keep in a register."""
        return cgutils.alloca_once_value(self.builder, value)

    def accumulate(self, variable: Any, *factors: Any) -> None:
        """Add the product of two ``factors`` to ``variable``, in one instruction if the processor has it."""
        product = self.builder.fmul(*factors, flags=["contract"])
        self.builder.store(self.builder.fadd(self.builder.load(variable), product, flags=["contract"]), variable)

    @contextmanager
    def loop(self, count: Any) -> Iterator[Any]:
        """Repeat the instructions that are written inside the block ``count`` times, and yield the index."""
        with cgutils.for_range(self.builder, count) as loop:
            yield loop.index


@intrinsic
def load(_: Any, lanes: Any, array: Any, offset: Any) -> Any:
    """Read a vector from memory.

    Args:
        lanes: The vector's lanes.
        array: The array to read from.
        offset: The place of the first lane.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code = Code(context, builder, len(lanes))
        return code.read(code.at(code.start(array, args[1]), args[2:]))

    return _Vector(len(lanes))(lanes, array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector to memory.

    Args:
        array: The array to write to.
        offset: The place of the first lane.
        value: The vector.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Code(context, builder, value.width)
        code.write(code.at(code.start(array, args[0]), args[1:2]), args[2])

    return types.void(array, types.intp, value), generate


@intrinsic
def read_ahead(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch the memory that lies a page after ``offset`` in ``array``. It need not be inside the array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code, flag = Code(context, builder, 1), ir.IntType(32)
        address = builder.bitcast(code.at(code.start(array, args[0]), args[1:], (1024,)), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, flag(0), flag(3), flag(1)])  # for reading, into the first cache, as data

    return types.void(array, types.intp), generate


@intrinsic
def keep_loops_rolled(_: Any) -> Any:
    """Stop LLVM from unrolling the calling function's loops, which are too short to gain and would spill registers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for attribute in ("optsize", "noinline"):
            builder.function.attributes.add(attribute)

    return types.void(), generate


@intrinsic
def splat(_: Any, lanes: Any, scalar: Any) -> Any:
    """Return a vector with ``scalar`` in all of its ``lanes``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return Code(context, builder, len(lanes)).repeat(args[1])

    return _Vector(len(lanes))(lanes, types.float32), generate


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

    return a(a, a, a, a), generate


def _define(function: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def lanewise(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return a(a, a), generate

    overload(function)(lambda a, b: (lambda a, b: lanewise(a, b)) if isinstance(a, _Vector) and a == b else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def floats_at(_: Any, address: Any) -> Any:
    """Return ``address`` as a pointer for ``numba.carray``, which lets one call take many separate arrays."""
    pointer = types.CPointer(types.float32)
    return pointer(types.intp), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(pointer)
    )


@subroutine
def scratch(shape: tuple[int, int, int]) -> Array:
    """Return an uninitialised array of this ``shape`` that starts on a cache line, so no vector straddles two."""
    size = shape[0] * shape[1] * shape[2]
    room = np.empty(size + 16, np.float32)
    first = -np.intp(room.ctypes.data) % 64 // 4
    return room[first : first + size].reshape(shape)


@subroutine
def clear(lanes: Lanes, array: Array) -> None:
    """Fill ``array``, whose size is a whole number of vectors of these ``lanes``, with zeros."""
    for at in range(0, array.size, len(lanes)):
        store(array, at, splat(lanes, 0.0))
