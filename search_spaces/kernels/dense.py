"""CPU kernels for a ReLU followed by an ordinary convolution, in which every output channel reads every input channel.

Arrays are float32 [image, h, w, c]. The pixels that an output reads are gathered into a row, called its patch, and a
block of patches is multiplied by the weights while it is in the cache. ``offsets`` [tap, 2] holds the row and column of
each of those pixels, counted from the output's own position times the strides. Pixels outside the image are zeros.
"""

from numba import prange
from numpy import ndarray as Array

from search_spaces.kernels.products import add_product, product
from search_spaces.kernels.simd import (
    Lanes,
    clear,
    if_greater,
    keep_loops_rolled,
    kernel,
    load,
    read_ahead,
    scratch,
    splat,
    store,
    subroutine,
)

PATCHES = 96  # the most patches in a block, unless one row of the output has more


@subroutine
def _move(
    lanes: Lanes, patches: Array, x: Array, dx: Array, offsets: Array, strides: tuple[int, int], top: int, back: bool
) -> None:
    """Gather the patches of the rows from ``top`` on, or go ``back`` and add the patches' gradients to ``dx``."""
    keep_loops_rolled()
    (rows, columns, size), (height, width, channels), zero = patches.shape, x.shape, splat(lanes, 0.0)
    for tap in range(len(offsets)):
        down, across = offsets[tap, 0], offsets[tap, 1]
        left = min(max(-(across // strides[1]), 0), columns)  # the outputs for which the tap is inside the image
        right = min(max(-((across - width) // strides[1]), left), columns)
        for row in range(rows):
            i = (top + row) * strides[0] + down
            first, last = (left, right) if 0 <= i < height else (0, 0)
            for vector in range(channels // len(lanes)):
                at, step = (i * width + across) * channels + vector * len(lanes), strides[1] * channels
                patch = row * columns * size + tap * channels + vector * len(lanes)
                if back:
                    for column in range(first, last):
                        pixel, g = at + column * step, load(lanes, patches, patch + column * size)
                        store(dx, pixel, load(lanes, dx, pixel) + if_greater(load(lanes, x, pixel), zero, g, zero))
                    continue
                for column in range(first, last):
                    read_ahead(x, at + column * step)
                    value = load(lanes, x, at + column * step)
                    store(patches, patch + column * size, if_greater(value, zero, value, zero))
                for column in range(last - columns, first):  # the right margin, and then the left one
                    store(patches, patch + (column + columns if column < 0 else column) * size, zero)


@kernel
def forward(
    lanes: Lanes, y: Array, x: Array, matrix: Array, offsets: Array, strides: tuple[int, int], threads: int
) -> None:
    """Compute the convolution of relu(x).

    Args:
        lanes: The vectors' lanes.
        y: Receives the output.
        x: The input.
        matrix: The weights [tap and input channel, output channel].
        offsets: Where each tap reads.
        strides: The strides down and across.
        threads: The number of threads that share the images.
    """
    images, height, width, _ = y.shape
    rows = max(PATCHES // width, 1)
    for thread in prange(threads):
        block = scratch((rows, width, len(matrix)))
        for image in range(thread * images // threads, (thread + 1) * images // threads):
            for top in range(0, height, rows):
                patches = block[: height - top]
                _move(lanes, patches, x[image], x[image], offsets, strides, top, False)
                product(lanes, y[image][top:], patches, matrix, len(patches) * width)


@kernel
def backward(
    lanes: Lanes,
    dx: Array,
    dmatrix: Array,
    g: Array,
    x: Array,
    matrix: Array,
    offsets: Array,
    strides: tuple[int, int],
    adds: bool,
) -> None:
    """Compute the gradients of ``forward``.

    Args:
        lanes: The vectors' lanes.
        dx: Receives the gradient of the input.
        dmatrix: The sum of the weights' gradients, with one slice for each thread. It is skipped if they are empty.
        g: The gradient of the output.
        x: The input.
        matrix: The weights, transposed.
        offsets: Where each tap reads.
        strides: The strides down and across.
        adds: Whether to add to what ``dx`` holds.
    """
    (images, height, width, _), threads = g.shape, len(dmatrix)
    rows = max(PATCHES // width, 1)
    for thread in prange(threads):
        block = scratch((rows, width, matrix.shape[1]))
        for image in range(thread * images // threads, (thread + 1) * images // threads):
            if not adds:
                clear(lanes, dx[image])
            for top in range(0, height, rows):
                patches = block[: height - top]
                if dmatrix.size:
                    _move(lanes, patches, x[image], dx[image], offsets, strides, top, False)
                    add_product(lanes, dmatrix[thread], patches, g[image][top:], len(patches) * width)
                product(lanes, patches, g[image][top:], matrix, len(patches) * width)
                _move(lanes, patches, x[image], dx[image], offsets, strides, top, True)
