"""CPU kernels that take the maximum and the mean of each 3x3 window in one pass.

Maps are float32 [image, h, w, c]. The results are stacked as the maximum, the mean and, at stride 1, the input itself,
which is the skip connection. As in DARTS, a window at the border holds only the pixels that are inside the image.
"""

import numpy as np
from numba import prange
from numpy import ndarray as Array

from search_spaces.kernels.simd import Lanes, if_greater, kernel, load, splat, store, subroutine


@subroutine
def _window(centre: int, size: int) -> tuple[int, int]:
    return max(centre - 1, 0), min(centre + 2, size)


@kernel
def forward(lanes: Lanes, y: Array, x: Array, stride: int) -> None:
    """Pool a batch of maps.

    Args:
        lanes: The vectors' lanes.
        y: Receives the results, as its first entries.
        x: The maps.
        stride: The stride of the windows.
    """
    _, images, height, width, channels = y.shape
    size = images * height * width * channels
    for task in prange(images):
        image = np.intp(task)
        for row in range(height):
            top, bottom = _window(row * stride, x.shape[1])
            for column in range(width):
                left, right = _window(column * stride, x.shape[2])
                share = splat(lanes, 1 / ((bottom - top) * (right - left)))
                for c in range(0, channels, len(lanes)):
                    highest, total = splat(lanes, -np.inf), splat(lanes, 0.0)
                    for i in range(top, bottom):
                        for j in range(left, right):
                            value = load(lanes, x, ((image * x.shape[1] + i) * x.shape[2] + j) * channels + c)
                            highest, total = if_greater(value, highest, value, highest), total + value
                    at = ((image * height + row) * width + column) * channels + c
                    store(y, at, highest)
                    store(y, size + at, total * share)
                    if stride == 1:
                        store(y, 2 * size + at, load(lanes, x, at))


@kernel
def backward(lanes: Lanes, dx: Array, g: Array, y: Array, x: Array, stride: int) -> None:
    """Add the gradient of ``forward`` to that of its input. As in torch, the first of equal maxima gets it all.

    Args:
        lanes: The vectors' lanes.
        dx: The gradient of the maps, which is added to.
        g: The gradients of the results.
        y: The results.
        x: The maps.
        stride: The stride of the windows.
    """
    _, images, height, width, channels = y.shape
    size = images * height * width * channels
    for task in prange(images):
        image, zero = np.intp(task), splat(lanes, 0.0)
        for row in range(height):
            top, bottom = _window(row * stride, x.shape[1])
            for column in range(width):
                left, right = _window(column * stride, x.shape[2])
                share = splat(lanes, 1 / ((bottom - top) * (right - left)))
                for c in range(0, channels, len(lanes)):
                    at = ((image * height + row) * width + column) * channels + c
                    highest, unspent, even = load(lanes, y, at), load(lanes, g, at), load(lanes, g, size + at) * share
                    for i in range(top, bottom):
                        for j in range(left, right):
                            pixel = ((image * x.shape[1] + i) * x.shape[2] + j) * channels + c
                            spent = if_greater(highest, load(lanes, x, pixel), zero, unspent)
                            store(dx, pixel, load(lanes, dx, pixel) + (even + spent))
                            unspent = unspent - spent
                    if stride == 1:
                        store(dx, at, load(lanes, dx, at) + load(lanes, g, 2 * size + at))
