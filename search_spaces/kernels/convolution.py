"""CPU kernels for the unit of every DARTS convolution: ReLU, depthwise, pointwise and batch statistics.

Arrays are float32 and channels-last, and the number of channels is a whole number of vectors. Each thread takes whole
images through all the units of a call, so an image stays in its cache and no two threads write to one place.

A row of ``table`` describes one unit: its index, its input's index in ``x``, its kernel size, its dilation, and the
first row of its depthwise kernel. Units that read the same input are next to each other.
"""

from numba import prange
from numpy import ndarray as Array

from search_spaces.kernels.depthwise import PAD, RUN, add_input_gradient, add_taps_gradient, convolve, striped
from search_spaces.kernels.norm import MEAN, SCALE, SHIFT, image_gradient, image_moments, image_sums
from search_spaces.kernels.products import add_product, product
from search_spaces.kernels.simd import (
    Lanes,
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


@subroutine
def _stripe(lanes: Lanes, out: Array, x: Array, scale: Array, shift: Array, rectifies: bool) -> None:
    """Write relu(scale x + shift), or else x itself, to the striped image ``out``."""
    keep_loops_rolled()
    (height, vectors, stripe), (_, width, channels), n = out.shape, x.shape, len(lanes)
    zero = splat(lanes, 0.0)
    for row in range(height):
        for vector in range(vectors):
            a, b = load(lanes, scale, vector * n), load(lanes, shift, vector * n)
            source, target = row * width * channels + vector * n, (row * vectors + vector) * stripe + PAD * n
            for column in range(width):
                value = load(lanes, x, source + column * channels)
                if rectifies:
                    read_ahead(x, source + column * channels)
                    value = value * a + b
                    value = if_greater(value, zero, value, zero)
                store(out, target + column * n, value)


@subroutine
def _gate(lanes: Lanes, out: Array, g: Array, rectified: Array, adds: bool) -> None:
    """Write or add ReLU's backward pass to ``out``, and reset the striped gradient ``g`` to zero."""
    keep_loops_rolled()
    (height, vectors, stripe), (_, width, channels), n = g.shape, out.shape, len(lanes)
    zero = splat(lanes, 0.0)
    for row in range(height):
        for vector in range(vectors):
            target, source = row * width * channels + vector * n, (row * vectors + vector) * stripe + PAD * n
            for column in range(width):
                at, to = source + column * n, target + column * channels
                value = if_greater(load(lanes, rectified, at), zero, load(lanes, g, at), zero)
                store(g, at, zero)
                store(out, to, value + load(lanes, out, to) if adds else value)


@kernel
def forward(
    lanes: Lanes,
    y: Array,
    moments: Array,
    x: Array,
    state: Array,
    table: Array,
    taps: Array,
    matrices: Array,
    stride: int,
    threads: int,
) -> None:
    """Compute the units in a table, up to their batch norms.

    Args:
        lanes: The vectors' lanes.
        y: Receives the units' outputs, as [unit, image, h, w, c].
        moments: Receives each output image's means and variances, as [unit, image, 2, c].
        x: The inputs [input, image, h, w, c].
        state: The state of the batch norms that the inputs pass before the ReLU.
        table: The units to compute.
        taps: The depthwise kernels, as rows of channels.
        matrices: The pointwise kernels [unit, in, out].
        stride: The stride of the depthwise convolutions.
        threads: The number of threads that share the images.
    """
    _, images, height, width, channels = y.shape
    for thread in prange(threads):
        rectified = striped(lanes, (x.shape[2], x.shape[3], channels), stride)
        filtered = scratch((height + RUN, width, channels))
        for image in range(thread * images // threads, (thread + 1) * images // threads):
            for n in range(len(table)):
                unit, source, k, dilation, first = table[n, 0], table[n, 1], table[n, 2], table[n, 3], table[n, 4]
                if n == 0 or source != table[n - 1, 1]:
                    _stripe(lanes, rectified, x[source, image], state[SCALE, source], state[SHIFT, source], True)
                convolve(lanes, filtered, rectified, taps[first:], (k, dilation, stride), (height, width))
                product(lanes, y[unit, image], filtered, matrices[unit], height * width)
                image_moments(lanes, moments[unit, image], y[unit, image])


@kernel
def backward(
    lanes: Lanes,
    dx: Array,
    sums: Array,
    x: Array,
    state: Array,
    table: Array,
    stride: int,
    dtaps: Array,
    dmatrices: Array,
    inner: Array,
    g: Array,
    terms: Array,
    y: Array,
    taps: Array,
    matrices: Array,
) -> None:
    """Compute the gradients of ``forward``.

    Args:
        lanes: The vectors' lanes.
        dx: The gradient of the inputs, after their batch norms. It is added to if ``sums`` is empty, and else written.
        sums: Receives what ``norm.correlate`` would give for that gradient and the inputs, unless it is empty.
        x: The inputs of the forward pass.
        state: The state of their batch norms.
        table: The units to differentiate.
        stride: The stride of the depthwise convolutions.
        dtaps: The sum of the depthwise kernels' gradients, with one slice for each thread. If the slices are empty, the
            gradients of both kinds of kernel are skipped.
        dmatrices: The sum of the pointwise kernels' gradients, likewise.
        inner: The gradients of the first units' batch norms' outputs.
        g: The gradient [image, h, w, c] of the sum that all later units end in.
        terms: The coefficients [unit, 3, c] of those gradients, of y and of 1 in the gradient of y.
        y: The outputs of the forward pass.
        taps: The depthwise kernels.
        matrices: The pointwise kernels, transposed to [unit, out, in].
    """
    (_, images, height, width, channels), threads = y.shape, len(dtaps)
    for thread in prange(threads):
        large, small = (x.shape[2], x.shape[3], channels), (height, width, channels)
        rectified, ungated = striped(lanes, large, stride), striped(lanes, large, stride)
        dy, filtered, dfiltered = scratch(small), scratch((height + RUN, width, channels)), striped(lanes, small, 1)
        for image in range(thread * images // threads, (thread + 1) * images // threads):
            for n in range(len(table)):
                unit, source, k, dilation, first = table[n, 0], table[n, 1], table[n, 2], table[n, 3], table[n, 4]
                scale, shift, shape = state[SCALE, source], state[SHIFT, source], (k, dilation, stride)
                if n == 0 or source != table[n - 1, 1]:
                    _stripe(lanes, rectified, x[source, image], scale, shift, True)
                above = inner[unit, image] if unit < len(inner) else g[image]
                image_gradient(lanes, dy, above, y[unit, image], terms[unit], False)
                if dtaps.size:
                    # Computing the depthwise output again is cheaper than having kept it.
                    convolve(lanes, filtered, rectified, taps[first:], shape, (height, width))
                    add_product(lanes, dmatrices[thread, unit], filtered, dy, height * width)
                product(lanes, filtered, dy, matrices[unit], height * width)
                _stripe(lanes, dfiltered, filtered, scale, shift, False)
                if dtaps.size:
                    add_taps_gradient(lanes, dfiltered, rectified, dtaps[thread][first:], shape, (height, width))
                add_input_gradient(lanes, ungated, dfiltered, taps[first:], shape, (large[0], large[1]))
                if n == len(table) - 1 or source != table[n + 1, 1]:
                    _gate(lanes, dx[source, image], ungated, rectified, sums.size == 0)
                    if sums.size:
                        mean = state[MEAN, source]
                        image_sums(lanes, sums[source, image], dx[source, image], x[source, image], mean, False)
