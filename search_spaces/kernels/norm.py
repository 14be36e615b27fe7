"""CPU kernels for the batch norms of many units at once. Torch's own is slow on as few channels as a cell has.

Activations are float32 [unit, image, h, w, c], where c is a whole number of vectors. ``state`` is [FIELDS, unit, c],
and holds each norm's statistics, parameters and parameters' gradients. The loops finish one row of an image before
they start the next, so that memory is read once and in order.
"""

import numpy as np
from numba import prange
from numpy import ndarray as Array

from search_spaces.darts.layout import EPS, MOMENTUM
from search_spaces.kernels.simd import (
    Lanes,
    clear,
    keep_loops_rolled,
    kernel,
    load,
    read_ahead,
    splat,
    store,
    subroutine,
)

FIELDS = 8
MEAN, INVERSE, GAIN, BIAS, SCALE, SHIFT, DGAIN, DBIAS = range(FIELDS)  # the norm of y is SCALE y + SHIFT


@subroutine
def image_sums(lanes: Lanes, out: Array, g: Array, y: Array, centre: Array, squares: bool) -> None:
    """Sum g and g (y - centre) over one image.

    Args:
        lanes: The vectors' lanes.
        out: Receives the two sums of each channel, as [2, c].
        g: The gradient of a norm's output.
        y: The activations.
        centre: A value for each channel.
        squares: Whether y - centre takes the place of g.
    """
    keep_loops_rolled()
    (height, width, channels), n = y.shape, len(lanes)
    clear(lanes, out)
    for row in range(height):
        for vector in range(channels // n):
            c = vector * n
            origin, plain, product = load(lanes, centre, c), splat(lanes, 0.0), splat(lanes, 0.0)
            for column in range(width):
                at = (row * width + column) * channels + c
                read_ahead(y, at)
                deviation = load(lanes, y, at) - origin
                value = deviation if squares else load(lanes, g, at)
                plain, product = plain + value, product + value * deviation
            store(out, c, load(lanes, out, c) + plain)
            store(out, channels + c, load(lanes, out, channels + c) + product)


@subroutine
def image_moments(lanes: Lanes, out: Array, y: Array) -> None:
    """Measure one image. The sums are taken about its first pixel, so that a large mean cannot cancel the variance.

    Args:
        lanes: The vectors' lanes.
        out: Receives each channel's mean and variance, as [2, c].
        y: The image.
    """
    channels = y.shape[-1]
    share = splat(lanes, channels / y.size)
    image_sums(lanes, out, y, y, y[0, 0], True)
    for c in range(0, channels, len(lanes)):
        mean = load(lanes, out, c) * share
        store(out, c, load(lanes, y, c) + mean)
        store(out, channels + c, load(lanes, out, channels + c) * share - mean * mean)


@kernel
def measure(lanes: Lanes, moments: Array, y: Array) -> None:
    """Measure every image of every unit.

    Args:
        lanes: The vectors' lanes.
        moments: Receives the channels' means and variances, as [unit, image, 2, c].
        y: The activations.
    """
    for image in prange(y.shape[1]):
        for unit in range(len(y)):
            image_moments(lanes, moments[unit, image], y[unit, image])


@kernel
def fit(
    lanes: Lanes, state: Array, moments: Array, means: Array, variances: Array, first: int, count: int, training: bool
) -> None:
    """Set the statistics, the scale and the shift of a range of units' norms.

    Args:
        lanes: The vectors' lanes.
        state: The norms' state, which is changed in place.
        moments: Each image's means and variances, as [unit, image, 2, c].
        means: The running means, with a row for each unit of the range.
        variances: The running variances, likewise.
        first: The first unit of the range.
        count: The number of values of one channel in the batch.
        training: Whether to use the batch's statistics and update the running ones, or to use the running ones.
    """
    _, images, _, channels = moments.shape
    for n in range(len(means)):
        unit = first + n
        for c in range(channels):
            mean, variance = np.float64(means[n, c]), np.float64(variances[n, c])
            if training:
                mean = variance = np.float64(0)
                for image in range(images):
                    mean += moments[unit, image, 0, c]
                mean /= images
                for image in range(images):
                    variance += moments[unit, image, 1, c] + (moments[unit, image, 0, c] - mean) ** 2
                variance /= images
                means[n, c] += MOMENTUM * (mean - means[n, c])
                variances[n, c] += MOMENTUM * (variance * count / max(count - 1, 1) - variances[n, c])
            state[MEAN, unit, c], state[INVERSE, unit, c] = mean, 1 / np.sqrt(variance + EPS)
            state[SCALE, unit, c] = state[GAIN, unit, c] * state[INVERSE, unit, c]
            state[SHIFT, unit, c] = state[BIAS, unit, c] - mean * state[SCALE, unit, c]


@subroutine
def _add_normalized(lanes: Lanes, out: Array, y: Array, scale: Array, shift: Array, weight: float, adds: bool) -> None:
    keep_loops_rolled()
    (height, width, channels), n, factor = y.shape, len(lanes), splat(lanes, weight)
    for row in range(height):
        for vector in range(channels // n):
            a, b = factor * load(lanes, scale, vector * n), factor * load(lanes, shift, vector * n)
            for column in range(width):
                at = (row * width + column) * channels + vector * n
                read_ahead(y, at)
                value = load(lanes, y, at) * a + b
                store(out, at, value + load(lanes, out, at) if adds else value)


@kernel
def combine(lanes: Lanes, out: Array, y: Array, state: Array, weights: Array, first: int, adds: bool) -> None:
    """Compute weighted sums of the normalised activations of the last units.

    Args:
        lanes: The vectors' lanes.
        out: Receives the sums, as [sum, image, h, w, c].
        y: The activations of all the units.
        state: The norms' state.
        weights: The weight of each of the last units in each sum, as [sum, unit].
        first: The first of those units.
        adds: Whether to add to what ``out`` holds.
    """
    for image in prange(y.shape[1]):
        for unit in range(first, len(y)):
            scale, shift = state[SCALE, unit], state[SHIFT, unit]
            for n in range(len(out)):
                weight = weights[n, unit - first]
                _add_normalized(lanes, out[n, image], y[unit, image], scale, shift, weight, adds or unit > first)


@kernel
def correlate(lanes: Lanes, sums: Array, g: Array, y: Array, mean: Array) -> None:
    """Compute the two sums over each image that batch norm's backward pass needs.

    Args:
        lanes: The vectors' lanes.
        sums: Receives the sums of g and of g (y - mean), as [sum, unit, image, 2, c].
        g: The gradients of the sums that ``combine`` made of the units.
        y: The activations.
        mean: Their means [unit, c].
    """
    for image in prange(y.shape[1]):
        for unit in range(len(y)):
            for n in range(len(g)):
                image_sums(lanes, sums[n, unit, image], g[n, image], y[unit, image], mean[unit], False)


@kernel
def differentiate(
    lanes: Lanes, terms: Array, dweights: Array, state: Array, sums: Array, weights: Array, first: int, share: float
) -> None:
    """Compute the gradient of the units' weights in their sums, and prepare the other gradients of their norms.

    Args:
        lanes: The vectors' lanes.
        terms: Receives the coefficients [sum, unit, 3, c] of g, y and 1 in each sum's gradient of the activations y.
        dweights: Receives the gradient of the weights.
        state: The norms' state, which receives the gradients of the gains and biases through the last sum.
        sums: The result of ``correlate`` for the units to differentiate.
        weights: The weight of each of those units in each sum.
        first: The first of those units in ``terms`` and ``state``.
        share: The weight of one value in the norms' statistics, which is 0 if they used the running ones.
    """
    _, _, images, _, channels = sums.shape
    for n in range(len(weights)):
        for unit in range(first, first + weights.shape[1]):
            weight, total = weights[n, unit - first], 0.0
            for c in range(channels):
                plain = product = 0.0
                for image in range(images):
                    plain += sums[n, unit - first, image, 0, c]
                    product += sums[n, unit - first, image, 1, c]
                product *= state[INVERSE, unit, c]
                total += state[GAIN, unit, c] * product + state[BIAS, unit, c] * plain
                state[DGAIN, unit, c], state[DBIAS, unit, c] = weight * product, weight * plain
                direct = weight * state[SCALE, unit, c]
                slope = -direct * share * product * state[INVERSE, unit, c]
                terms[n, unit, 0, c], terms[n, unit, 1, c] = direct, slope
                terms[n, unit, 2, c] = -direct * share * plain - slope * state[MEAN, unit, c]
            dweights[n, unit - first] = total


@subroutine
def image_gradient(lanes: Lanes, out: Array, g: Array, y: Array, terms: Array, adds: bool) -> None:
    """Compute batch norm's backward pass for one image, which is affine in g and y once the batch's sums are known.

    Args:
        lanes: The vectors' lanes.
        out: Receives the gradient of the activations.
        g: The gradient of the norm's output.
        y: The activations.
        terms: The unit's coefficients [3, c], from ``differentiate``.
        adds: Whether to add to what ``out`` holds.
    """
    keep_loops_rolled()
    (height, width, channels), n = y.shape, len(lanes)
    for row in range(height):
        for vector in range(channels // n):
            c = vector * n
            a, b, rest = load(lanes, terms, c), load(lanes, terms, channels + c), load(lanes, terms, 2 * channels + c)
            for column in range(width):
                at = (row * width + column) * channels + c
                read_ahead(y, at)
                value = load(lanes, g, at) * a + (load(lanes, y, at) * b + rest)
                store(out, at, value + load(lanes, out, at) if adds else value)


@kernel
def unnormalize(lanes: Lanes, out: Array, g: Array, y: Array, terms: Array) -> None:
    """Compute the gradient of the activations that ``combine`` read.

    Args:
        lanes: The vectors' lanes.
        out: Receives the gradient of the activations.
        g: The gradients of the sums.
        y: The activations.
        terms: The coefficients from ``differentiate``.
    """
    for image in prange(y.shape[1]):
        for unit in range(len(y)):
            for n in range(len(g)):
                image_gradient(lanes, out[unit, image], g[n, image], y[unit, image], terms[n, unit], n > 0)
