"""The matrix products that the CPU kernels share. They are too small for a BLAS library to run at its full speed."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy import ndarray as Array

from search_spaces.kernels.simd import Code, Lanes, subroutine

BLOCK = 96  # rows that stay in a core's first cache while ``add_product`` reads them several times


@intrinsic(prefer_literal=True)
def _tiles(_: Any, lanes: Any, high: Any, wide: Any, adds: Any, out: Any, a: Any, at: Any, b: Any, sizes: Any) -> Any:
    """Compute out[r, c] = sum over i of a[at[0] + r at[1] + i at[2]] b[at[3] + i columns + c], or add that to it.

    ``sizes`` holds the numbers of rows r, of terms i and of columns c. The result is computed in tiles of ``high`` rows
    and ``wide`` vectors, whose sums stay in registers. The last tile moves back to end on the last row, so a product
    that ``adds`` needs a whole number of tiles.
    """
    if not all(isinstance(constant, types.Literal) for constant in (high, wide, adds)):
        return None
    height, vectors, width = high.literal_value, wide.literal_value, len(lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code, integer = Code(context, builder, width), cgutils.intp_t
        results, lefts, rights = (code.start(signature.args[n], args[n]) for n in (4, 5, 7))
        first, row_step, term_step, first_right = cgutils.unpack_tuple(builder, args[6])
        rows, terms, columns = cgutils.unpack_tuple(builder, args[8])
        last = builder.sub(rows, integer(height))
        with (
            cgutils.for_range_slice(builder, integer(0), rows, integer(height)) as (top, _),
            code.loop(builder.udiv(columns, integer(vectors * width))) as tile,
        ):
            row, column = builder.select(builder.icmp_signed("<", top, last), top, last), (tile, vectors * width)
            sums = [[code.variable(code.zero) for _ in range(vectors)] for _ in range(height)]
            with code.loop(terms) as i:
                line = code.at(rights, (first_right,), (i, columns), column)
                factors = [code.read(code.at(line, (v * width,))) for v in range(vectors)]
                for r, totals in enumerate(sums):
                    left = builder.load(code.at(lefts, (first,), (row, row_step), (i, term_step), (r, row_step)))
                    for total, right in zip(totals, factors, strict=True):
                        code.accumulate(total, code.repeat(left), right)
            for r, totals in enumerate(sums):
                for v, total in enumerate(map(builder.load, totals)):
                    place = code.at(results, (row, columns), column, (r, columns), (v * width,))
                    code.write(place, builder.fadd(total, code.read(place)) if adds.literal_value else total)

    three, four = types.UniTuple(types.intp, 3), types.UniTuple(types.intp, 4)
    return types.void(lanes, high, wide, adds, out, a, four, b, three), generate


@subroutine
def product(lanes: Lanes, out: Array, x: Array, matrix: Array, rows: int) -> None:
    """Multiply the first rows of an array by a matrix.

    Args:
        lanes: The vectors' lanes.
        out: Receives the products, as [..., outputs].
        x: The rows [..., inputs].
        matrix: The matrix [inputs, outputs], where outputs is a whole number of vectors.
        rows: The number of rows to multiply.
    """
    inputs, outputs = matrix.shape
    at, sizes = (0, inputs, 1, 0), (rows, inputs, outputs)
    if rows < 8:
        _tiles(lanes, 1, 1, False, out, x, at, matrix, sizes)
    elif outputs % (2 * len(lanes)):
        _tiles(lanes, 8, 1, False, out, x, at, matrix, sizes)
    else:
        _tiles(lanes, 6, 2, False, out, x, at, matrix, sizes)


@subroutine
def add_product(lanes: Lanes, total: Array, x: Array, y: Array, rows: int) -> None:
    """Add the matrix product x' y, over the first rows of two arrays, to a running total.

    Args:
        lanes: The vectors' lanes.
        total: The total [left, right], where left is a multiple of eight and right a whole number of vectors.
        x: The rows [..., left].
        y: The rows [..., right].
        rows: The number of rows to sum over.
    """
    left, right = total.shape
    for row in range(0, rows, BLOCK):
        at, sizes = (row * left, 1, left, row * right), (left, min(BLOCK, rows - row), right)
        if right % (2 * len(lanes)):
            _tiles(lanes, 8, 1, True, total, x, at, y, sizes)
        else:
            _tiles(lanes, 4, 2, True, total, x, at, y, sizes)
