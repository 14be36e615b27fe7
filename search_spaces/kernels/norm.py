"""CPU kernels for the batch norms of many units at once. Torch's own is slow on as few channels as a cell has.

Activations are float32 [unit, image, h, w, c], where c is a multiple of eight. ``state`` is [FIELDS, unit, c], and
holds each norm's statistics, parameters and parameters' gradients.
"""

import numpy as np
from numba import njit, prange
from numpy import ndarray as Array

from search_spaces.darts.layout import EPS, MOMENTUM
from search_spaces.kernels.simd import LANES, load, splat, store

FIELDS = 8
MEAN, INVERSE, GAIN, BIAS, SCALE, SHIFT, DGAIN, DBIAS = range(FIELDS)  # the norm of y is SCALE y + SHIFT


@njit(cache=True)
def image_moments(out: Array, y: Array) -> None:
    """Write each channel's mean and variance over one image ``y`` to ``out`` [2, c].

    The sums are taken about the first pixel, so that a large mean cannot cancel the variance.
    """
    channels = y.shape[-1]
    share = splat(channels / y.size)
    for c in range(0, channels, LANES):
        origin, total, squares = load(y, c), splat(0.0), splat(0.0)
        for at in range(c, y.size, channels):
            value = load(y, at) - origin
            total, squares = total + value, squares + value * value
        mean = total * share
        store(out, c, origin + mean)
        store(out, channels + c, squares * share - mean * mean)


@njit(cache=True, parallel=True)
def measure(moments: Array, y: Array) -> None:
    """Write the channels' means and variances of each image in ``y`` to ``moments`` [image, 2, c]."""
    for image in prange(len(y)):
        image_moments(moments[image], y[image])


@njit(cache=True)
def fit(
    state: Array, moments: Array, means: Array, variances: Array, first: int, last: int, count: int, training: bool
) -> None:
    """Set the statistics, the scale and the shift of a range of units' norms.

    Args:
        state: The norms' state, which is changed in place.
        moments: Each image's means and variances, as [unit, image, 2, c].
        means: The running means [unit, c].
        variances: The running variances [unit, c].
        first: The first unit of the range.
        last: The unit after its end.
        count: The number of values of one channel in the batch.
        training: Whether to use the batch's statistics and update the running ones, or to use the running ones.
    """
    _, images, _, channels = moments.shape
    for unit in range(first, last):
        for c in range(channels):
            mean, variance = np.float64(means[unit, c]), np.float64(variances[unit, c])
            if training:
                mean = variance = np.float64(0)
                for image in range(images):
                    mean += moments[unit, image, 0, c] / images
                for image in range(images):
                    variance += (moments[unit, image, 1, c] + (moments[unit, image, 0, c] - mean) ** 2) / images
                means[unit, c] += MOMENTUM * (mean - means[unit, c])
                variances[unit, c] += MOMENTUM * (variance * count / max(count - 1, 1) - variances[unit, c])
            state[MEAN, unit, c], state[INVERSE, unit, c] = mean, 1 / np.sqrt(variance + EPS)
            state[SCALE, unit, c] = state[GAIN, unit, c] * state[INVERSE, unit, c]
            state[SHIFT, unit, c] = state[BIAS, unit, c] - mean * state[SCALE, unit, c]


@njit(cache=True, parallel=True)
def combine(out: Array, y: Array, state: Array, weights: Array, first: int) -> None:
    """Compute the weighted sum of the normalised activations of the last units.

    Args:
        out: Receives the sum, as [1, image, h, w, c].
        y: The activations of all the units.
        state: The norms' state.
        weights: A weight for each unit in the sum.
        first: The first unit in the sum.
    """
    units, images, height, width, channels = y.shape
    size = height * width * channels
    for image in prange(images):
        for unit in range(first, units):
            weight = splat(weights[unit - first])
            for c in range(0, channels, LANES):
                a = weight * load(state, (SCALE * units + unit) * channels + c)
                b = weight * load(state, (SHIFT * units + unit) * channels + c)
                for at in range(image * size + c, (image + 1) * size, channels):
                    value = load(y, unit * images * size + at) * a + b
                    store(out, at, value if unit == first else value + load(out, at))


@njit(cache=True, parallel=True)
def correlate(sums: Array, g: Array, y: Array, mean: Array) -> None:
    """Compute the two sums over each image that batch norm's backward pass needs.

    Args:
        sums: Receives the sums of g and of g (y - mean), as [unit, image, 2, c].
        g: The gradient of each norm's output. A single entry serves every unit.
        y: The activations.
        mean: Their means [unit, c].
    """
    units, images, height, width, channels = y.shape
    size = height * width * channels
    for image in prange(images):
        for unit in range(units):
            left, right = (min(unit, len(g) - 1) * images + image) * size, (unit * images + image) * size
            for c in range(0, channels, LANES):
                centre, plain, product = load(mean, unit * channels + c), splat(0.0), splat(0.0)
                for at in range(c, size, channels):
                    value = load(g, left + at)
                    plain, product = plain + value, product + value * (load(y, right + at) - centre)
                store(sums, (unit * images + image) * 2 * channels + c, plain)
                store(sums, ((unit * images + image) * 2 + 1) * channels + c, product)


@njit(cache=True)
def differentiate(
    terms: Array, state: Array, sums: Array, weights: Array, first: int, count: int, training: bool
) -> Array:
    """Return the gradient of the units' weights in a sum, and prepare the other gradients of their norms.

    Args:
        terms: Receives the coefficients [unit, 3, c] of g, y and 1 in the gradient of the activations y.
        state: The norms' state, which receives the gradients of the gains and biases.
        sums: The result of ``correlate``.
        weights: A weight for each unit to differentiate.
        first: The first of those units.
        count: The number of values of one channel in the batch.
        training: Whether the norms used the batch's own statistics.
    """
    _, images, _, channels = sums.shape
    dweights = np.zeros_like(weights)
    for unit in range(first, first + len(weights)):
        weight, total = weights[unit - first], 0.0
        for c in range(channels):
            plain = product = 0.0
            for image in range(images):
                plain += sums[unit, image, 0, c]
                product += sums[unit, image, 1, c] * state[INVERSE, unit, c]
            total += state[GAIN, unit, c] * product + state[BIAS, unit, c] * plain
            state[DGAIN, unit, c], state[DBIAS, unit, c] = weight * product, weight * plain
            terms[unit, 0, c] = weight * state[SCALE, unit, c]
            share = -terms[unit, 0, c] / count if training else 0.0
            terms[unit, 1, c] = share * product * state[INVERSE, unit, c]
            terms[unit, 2, c] = share * plain - terms[unit, 1, c] * state[MEAN, unit, c]
        dweights[unit - first] = total
    return dweights


@njit(cache=True)
def image_gradient(out: Array, g: Array, y: Array, terms: Array) -> None:
    """Compute batch norm's backward pass for one image, which is affine in g and y once the batch's sums are known.

    Args:
        out: Receives the gradient of the activations.
        g: The gradient of the norm's output.
        y: The activations.
        terms: The unit's coefficients [3, c], from ``differentiate``.
    """
    channels = y.shape[-1]
    for c in range(0, channels, LANES):
        a, b, constant = load(terms, c), load(terms, channels + c), load(terms, 2 * channels + c)
        for at in range(c, y.size, channels):
            store(out, at, load(g, at) * a + (load(y, at) * b + constant))


@njit(cache=True, parallel=True)
def unnormalize(out: Array, g: Array, y: Array, terms: Array) -> None:
    """Compute one unit's batch norm's backward pass for all images.

    Args:
        out: Receives the gradient of the activations, as [image, h, w, c].
        g: The gradient of the norm's output.
        y: The activations.
        terms: The unit's coefficients [3, c], from ``differentiate``.
    """
    for image in prange(len(y)):
        image_gradient(out[image], g[image], y[image], terms)
