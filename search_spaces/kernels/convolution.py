"""CPU kernels for the unit of every DARTS convolution: ReLU, depthwise, pointwise and batch statistics.

Arrays are float32 and channels-last, and the number of channels is a multiple of eight. Each thread takes whole images
through all the units of a call, so an image stays in its cache and no two threads write to one place.

A row of ``table`` describes one unit: its index, its input's index in ``x``, its kernel size, its dilation, and the
first row of its depthwise kernel.
"""

import numpy as np
from numba import njit, prange
from numpy import ndarray as Array

from search_spaces.kernels.norm import image_gradient, image_moments
from search_spaces.kernels.simd import LANES, add, add_product, if_greater, load, product, splat, store, tile

PAD = 4  # what the widest kernel, 5x5 dilated by 2, reaches past the border
RUN = 7  # pixels a tile; 224x224 images give maps 28, 14 and 7 wide


@njit(cache=True)
def _rectify(padded: Array, x: Array, scale: Array, shift: Array) -> None:
    """Write relu(scale x + shift) inside the border of ``padded``."""
    height, width, channels = x.shape
    zero = splat(0.0)
    for row in range(height):
        for c in range(0, channels, LANES):
            a, b = load(scale, c), load(shift, c)
            source, target = row * width * channels + c, ((row + PAD) * padded.shape[1] + PAD) * channels + c
            for at in range(0, width * channels, channels):
                value = load(x, source + at) * a + b
                store(padded, target + at, if_greater(value, zero, value, zero))


@njit(cache=True)
def _depthwise(out: Array, padded: Array, taps: Array, first: int, k: int, dilation: int, stride: int) -> None:
    """Correlate with the k x k rows of ``taps`` from ``first``. A negative dilation flips the kernel."""
    height, width, channels = out.shape
    line, step, corner = padded.shape[1] * channels, stride * channels, PAD - dilation * (k // 2)
    for row in range(height):
        column = 0
        while column < width:
            whole = column + RUN <= width
            for c in range(0, channels, LANES):
                start = (row * stride + corner) * line + corner * channels + column * step + c
                o = ((row * width + column) * channels + c, channels)
                at, bt = (
                    (start, step, dilation * line, dilation * channels),
                    (first * channels + c, k * channels, channels),
                )
                if whole:
                    tile(RUN, 1, False, (k, k), out, o, padded, at, taps, bt)
                else:
                    tile(1, 1, False, (k, k), out, o, padded, at, taps, bt)
            column += RUN if whole else 1


@njit(cache=True)
def _depthwise_gradient(out: Array, padded: Array, g: Array, first: int, k: int, dilation: int, stride: int) -> None:
    height, width, channels = g.shape
    line, corner = padded.shape[1] * channels, PAD - dilation * (k // 2)
    for row in range(k):
        for c in range(0, channels, LANES):
            start = (corner + row * dilation) * line + corner * channels + c
            o = ((first + row * k) * channels + c, channels)
            at, bt = (start, dilation * channels, stride * line, stride * channels), (c, width * channels, channels)
            if k == 5:
                tile(5, 1, False, (height, width), out, o, padded, at, g, bt)
            else:
                tile(3, 1, False, (height, width), out, o, padded, at, g, bt)


@njit(cache=True, parallel=True)
def forward(
    y: Array,
    moments: Array,
    x: Array,
    scale: Array,
    shift: Array,
    table: Array,
    taps: Array,
    matrices: Array,
    stride: int,
    threads: int,
) -> None:
    """Compute the units in a table, up to their batch norms.

    Args:
        y: Receives the units' outputs, as [unit, image, h, w, c].
        moments: Receives each output image's means and variances, as [unit, image, 2, c].
        x: The inputs [input, image, h, w, c]. A unit reads relu(scale x + shift).
        scale: The scale [input, c] of the batch norm before the unit, or ones.
        shift: The shift [input, c] of that batch norm, or zeros.
        table: The units to compute.
        taps: The depthwise kernels, as rows of channels.
        matrices: The pointwise kernels [unit, in, out].
        stride: The stride of the depthwise convolutions.
        threads: The number of threads that share the images.
    """
    _, images, height, width, channels = x.shape
    for thread in prange(threads):
        padded = np.empty((height + 2 * PAD, width + 2 * PAD, channels), np.float32)
        _clear(padded)
        filtered = np.empty(y.shape[2:], np.float32)
        for image in range(thread * images // threads, (thread + 1) * images // threads):
            for n in range(len(table)):
                unit, source, k, dilation, first = table[n]
                if n == 0 or source != table[n - 1, 1]:
                    _rectify(padded, x[source, image], scale[source], shift[source])
                _depthwise(filtered, padded, taps, first, k, dilation, stride)
                product(y[unit, image], filtered, matrices[unit])
                image_moments(moments[unit, image], y[unit, image])


@njit(cache=True)
def _clear(array: Array) -> None:
    for at in range(0, array.size, LANES):
        store(array, at, splat(0.0))


@njit(cache=True)
def _spread(padded: Array, g: Array, stride: int) -> None:
    """Put each output's gradient at the centre of the window that it was computed from."""
    height, width, channels = g.shape
    for row in range(height):
        for c in range(0, channels, LANES):
            source, target = row * width * channels + c, ((row * stride + PAD) * padded.shape[1] + PAD) * channels + c
            for at in range(0, width * channels, channels):
                store(padded, target + at * stride, load(g, source + at))


@njit(cache=True)
def _gate(out: Array, g: Array, padded: Array, adds: bool) -> None:
    """Compute ReLU's backward pass, and write or add it to ``out``."""
    height, width, channels = g.shape
    zero = splat(0.0)
    for row in range(height):
        start, shift = row * width * channels, ((row + PAD) * padded.shape[1] + PAD - row * width) * channels
        for at in range(start, start + width * channels, LANES):
            value = if_greater(load(padded, at + shift), zero, load(g, at), zero)
            store(out, at, value + load(out, at) if adds else value)


@njit(cache=True)
def _backward(
    dx: Array,
    dtaps: Array,
    dmatrices: Array,
    g: Array,
    terms: Array,
    y: Array,
    x: Array,
    scale: Array,
    shift: Array,
    table: Array,
    taps: Array,
    matrices: Array,
    stride: int,
    images: range,
) -> None:
    _, _, height, width, channels = x.shape
    padded = np.zeros((height + 2 * PAD, width + 2 * PAD, channels), np.float32)
    spread, ungated = np.zeros_like(padded), np.empty(x.shape[2:], np.float32)
    dy, filtered = np.empty(y.shape[2:], np.float32), np.empty(y.shape[2:], np.float32)
    part_taps, part_matrix = np.empty_like(taps), np.empty_like(matrices[0])
    for image in images:
        for n in range(len(table)):
            unit, source, k, dilation, first = table[n]
            fresh = n == 0 or source != table[n - 1, 1]
            if fresh:
                _rectify(padded, x[source, image], scale[source], shift[source])
            image_gradient(dy, g[min(unit, len(g) - 1), image], y[unit, image], terms[unit])
            if dtaps.size:
                # Computing the depthwise output again is cheaper than having kept it.
                _depthwise(filtered, padded, taps, first, k, dilation, stride)
                add_product(dmatrices[unit], part_matrix, filtered, dy)
            product(filtered, dy, matrices[unit])
            if dtaps.size:
                _depthwise_gradient(part_taps, padded, filtered, first, k, dilation, stride)
                add(dtaps, part_taps, first * channels, (first + k * k) * channels)
            _spread(spread, filtered, stride)
            _depthwise(ungated, spread, taps, first, k, -dilation, 1)
            _gate(dx[source, image], ungated, padded, not fresh)


@njit(cache=True, parallel=True)
def backward(
    dx: Array,
    dtaps: Array,
    dmatrices: Array,
    g: Array,
    terms: Array,
    y: Array,
    x: Array,
    scale: Array,
    shift: Array,
    table: Array,
    taps: Array,
    matrices: Array,
    stride: int,
) -> None:
    """Compute the gradients of ``forward``.

    Args:
        dx: Receives the gradient of scale x + shift.
        dtaps: The sum of the depthwise kernels' gradients, with one slice for each thread. If the slices are empty, the
            gradients of both kinds of kernel are skipped.
        dmatrices: The sum of the pointwise kernels' gradients, likewise.
        g: The gradient of each unit's batch norm's output. Units past its end use its last entry.
        terms: The coefficients [unit, 3, c] of g, y and 1 in the gradient of y.
        y: The outputs of the forward pass.
        x: The inputs of the forward pass.
        scale: The scale of the inputs.
        shift: The shift of the inputs.
        table: The units to differentiate.
        taps: The depthwise kernels.
        matrices: The pointwise kernels, transposed to [unit, out, in].
        stride: The stride of the depthwise convolutions.
    """
    images, threads = x.shape[1], len(dtaps)
    for thread in prange(threads):
        mine = range(thread * images // threads, (thread + 1) * images // threads)
        _backward(
            dx, dtaps[thread], dmatrices[thread], g, terms, y, x, scale, shift, table, taps, matrices, stride, mine
        )
