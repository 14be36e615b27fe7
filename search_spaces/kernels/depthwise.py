"""The depthwise convolution of one image, and its two gradients, for the CPU kernels.

They read a striped image [row, vector of channels, column and lane], with ``PAD`` columns of zeros on either side.
Neighbouring pixels then lie a constant distance apart, so the code for each kernel size, dilation and stride loads a
pixel once for all the outputs that it reaches. The rows that padding would add above and below are skipped instead.
"""

from collections import defaultdict
from itertools import product
from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy import ndarray as Array

from search_spaces.darts.layout import CONVOLUTIONS
from search_spaces.kernels.simd import Code, Lanes, clear, scratch, subroutine

_SHAPES = sorted({(k, dilation, stride) for k, dilation, _ in CONVOLUTIONS.values() for stride in (1, 2)})
PAD = max(k // 2 * dilation for k, dilation, _ in _SHAPES)
RUN = 8  # pixels that are computed together, which is enough to keep two multiply-add units busy
_OUTPUT, _INPUT_GRADIENT, _TAPS_GRADIENT = range(3)


@subroutine
def striped(lanes: Lanes, shape: tuple[int, int, int], stride: int) -> Array:
    """Return a striped image of zeros, with room for whole runs of pixels.

    Args:
        lanes: The vectors' lanes.
        shape: The image's height, width and number of channels.
        stride: The stride at which it will be read.
    """
    height, width, channels = shape
    columns = -(-width // (RUN * stride)) * RUN * stride + 2 * PAD
    image = scratch((height, channels // len(lanes), columns * len(lanes)))
    clear(lanes, image)
    return image


def _write_row(code: Code, mode: int, shape: tuple[int, int, int], arrays: Any, places: Any, counts: Any) -> None:
    """Write the loops over one row of pixels. ``_row`` describes the arguments."""
    (k, dilation, stride), (pixels, source, taps), (p, s, t), width = shape, arrays, places, code.width
    meetings = defaultdict(list)  # for each column of the source, the pixels and the taps that it joins
    for pixel, tap in product(range(RUN), range(k)):
        reach = (tap - k // 2) * dilation
        if mode != _INPUT_GRADIENT:
            meetings[pixel * stride + reach].append((pixel, tap))
        elif (pixel - reach) % stride == 0:
            meetings[(pixel - reach) // stride].append((pixel, tap))
    advance = RUN // stride if mode == _INPUT_GRADIENT else RUN * stride
    with code.loop(counts[0]) as vector, code.loop(counts[1]) as run:
        start = code.at(pixels, p[:1], (vector, p[1]), (run, RUN, p[2]))
        spots = [code.at(start, (pixel, p[2])) for pixel in range(RUN)]
        values = [code.variable(code.zero if mode == _OUTPUT else code.read(spot)) for spot in spots]
        with code.loop(counts[2]) as i:
            line = code.at(source, s[:1], (vector, s[1]), (run, advance * width), (i, s[2]))
            slots = [code.at(taps, t[:1], (vector, width), (i, t[1]), (tap, t[2])) for tap in range(k)]
            weights = [code.variable(code.read(slot)) for slot in slots]
            for column in sorted(meetings, key=lambda column: (column % dilation, column)):
                x = code.read(code.at(line, (column * width,)))
                for pixel, tap in meetings[column]:
                    total, factor = values[pixel], weights[tap]
                    if mode == _TAPS_GRADIENT:
                        total, factor = factor, total
                    code.accumulate(total, x, code.builder.load(factor))
            if mode == _TAPS_GRADIENT:
                for slot, weight in zip(slots, weights, strict=True):
                    code.write(slot, code.builder.load(weight))
        if mode != _TAPS_GRADIENT:
            for spot, value in zip(spots, values, strict=True):
                code.write(spot, code.builder.load(value))


@intrinsic(prefer_literal=True)
def _row(
    _: Any, lanes: Any, mode: Any, shape: Any, pixels: Any, source: Any, taps: Any, p: Any, s: Any, t: Any, counts: Any
) -> Any:
    """Join one row of ``pixels`` to the striped ``source`` through ``taps``, by the code for the kernel's ``shape``.

    ``counts`` holds the numbers of vectors of channels, of runs, and of kernel rows. The other triples hold a first
    offset and two steps: ``p`` in the pixels, by vector and column; ``s`` in the source, by vector and kernel row; and
    ``t`` in the taps, by kernel row and column.
    """
    if not isinstance(mode, types.Literal):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        code = Code(context, builder, len(lanes))
        arrays = [code.start(signature.args[n], args[n]) for n in (3, 4, 5)]
        given, *places, counts = (cgutils.unpack_tuple(builder, args[n]) for n in (2, 6, 7, 8, 9))
        for known in _SHAPES:
            k, dilation, stride = (builder.icmp_signed("==", a, a.type(b)) for a, b in zip(given, known, strict=True))
            with builder.if_then(builder.and_(builder.and_(k, dilation), stride)):
                _write_row(code, mode.literal_value, known, arrays, places, counts)

    three = types.UniTuple(types.intp, 3)
    return types.void(lanes, mode, three, pixels, source, taps, three, three, three, three), generate


def _sweep(mode: int) -> Any:
    """Return the subroutine that takes an image through ``_row`` in this ``mode``, leaving out the padding's rows."""

    @subroutine
    def sweep(lanes: Lanes, pixels: Array, source: Array, taps: Array, shape: Any, size: tuple[int, int]) -> None:
        (k, dilation, stride), channels, (rows, vectors, stripe) = shape, taps.shape[1], source.shape
        height, width, margin = size[0], size[1], PAD * len(lanes)
        # The input's gradient runs the kernel backwards, and at stride 2 only every other row of taps may reach a row.
        skip, halve = (1 + (stride > dilation), stride - 1) if mode == _INPUT_GRADIENT else (1, 0)
        step = -(skip * dilation >> halve) if mode == _INPUT_GRADIENT else dilation
        for row in range(height):
            top = row + k // 2 * dilation if mode == _INPUT_GRADIENT else row * stride - k // 2 * dilation
            if top & halve and skip == 1:
                continue
            first, line, count = top & halve, top >> halve, 0
            while first < k and not 0 <= line < rows:
                first, line = first + skip, line + step
            while first + count * skip < k and 0 <= line + count * step < rows:
                count += 1
            if mode == _OUTPUT:
                p = (row * width * channels, len(lanes), channels)
            else:
                p = (row * vectors * pixels.shape[2] + margin, pixels.shape[2], len(lanes))
            s = (line * vectors * stripe + margin, stripe, step * vectors * stripe)
            t = (first * k * channels, skip * k * channels, channels)
            _row(lanes, mode, shape, pixels, source, taps, p, s, t, (vectors, -(-width // RUN), count))

    sweep.py_func.__qualname__ += str(mode)  # kernels that were compiled by different processes are linked by name
    return sweep


# Each of these takes the lanes, two images, the kernel's k*k rows of taps, its (k, dilation, stride), and the first
# image's (height, width).

# Writes the plain first image, which needs room for RUN more pixels, from the striped input.
convolve = _sweep(_OUTPUT)
# Adds to the striped gradient of the input, from the striped gradient of the output.
add_input_gradient = _sweep(_INPUT_GRADIENT)
# Adds to the taps' gradient, given in the taps' place, from the striped gradient of the output and the striped input.
add_taps_gradient = _sweep(_TAPS_GRADIENT)
