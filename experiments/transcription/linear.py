"""Whisper's linear layers, in float32 or with 8-bit weights.

The encoder multiplies each weight by 1,500 frames, so arithmetic limits it, and integers do that twice as fast. The
decoder reads each weight once for each token, so memory limits it, and 8-bit weights are a quarter of the reading.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numba import njit, prange
from numpy import ndarray as Array
from torch import Tensor
from torch.nn import functional as F

from search_spaces.kernels.simd import use_torchs_threads

Linear = Callable[[Tensor], Tensor]
REORDER = {"reassoc", "contract", "nsz"}  # The liberties that let the compiler vectorise a sum.


def has_int8(device: torch.device) -> bool:
    """Return whether ``device`` is an x86 CPU with the instructions that the 8-bit layers need."""
    capable = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()
    return device.type == "cpu" and capable


def float_linear(weight: Tensor, bias: Tensor) -> Linear:
    """Return the plain linear layer that has this ``weight`` and ``bias``."""
    return partial(F.linear, weight=weight, bias=bias)


class FrameLinear:
    """A linear layer for many frames at once, which rounds both its ``weight`` and its input, and adds ``bias``.

    Each frame has a scale of its own, since a few of Whisper's frames are far larger than the rest.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        # AVX2 adds two products in 16 bits, which weights beyond 64 would overflow.
        integers, self.scales = _rounded(weight, 64)
        self.packed = torch.ops.onednn.qlinear_prepack(integers, None)
        self.zeros, self.bias = torch.zeros(len(weight), dtype=torch.long), bias
        self.sums = integers.sum(1, dtype=torch.int32) * self.scales

    def __call__(self, x: Tensor) -> Tensor:
        """Return the outputs [frames, out] for ``x``, which is [frames, in]."""
        x = x.contiguous()
        lows, highs = x.amin(1).numpy(), x.amax(1).numpy()
        steps = np.maximum(highs - lows, 1e-12) / 254
        origins = np.floor(lows / steps)  # A whole number of steps, so that zero stays exact.
        levels = torch.empty(x.shape, dtype=torch.uint8)
        _round_rows(levels.numpy(), x.numpy(), steps, origins)
        y = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        _restore_frames(y.numpy(), steps, origins, self.sums.numpy(), self.bias.numpy())
        return y


class TokenLinear:
    """A linear layer for one token, which rounds its ``weight`` to 8 bits but not its input, and adds ``bias``."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.arrays = [tensor.numpy() for tensor in (*_rounded(weight, 127), bias)]

    def __call__(self, x: Tensor) -> Tensor:
        """Return the outputs [out] for ``x``, which is [in]."""
        return torch.from_numpy(_token_product(x.numpy(), *self.arrays))


def _rounded(weight: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Return integers from -``most`` to ``most``, and the scale that turns each of their rows back into weights."""
    use_torchs_threads()
    scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp(min=1e-12) / most
    integers = torch.empty(weight.shape, dtype=torch.int8)
    _round_rows(integers.numpy(), weight.contiguous().numpy(), scales.numpy(), np.zeros(len(weight), np.float32))
    return integers, scales


@njit(cache=True, parallel=True)
def _round_rows(levels: Array, x: Array, steps: Array, origins: Array) -> None:
    for row in prange(len(x)):
        inverse, origin = np.float32(1) / steps[row], origins[row]
        for column in range(x.shape[1]):
            levels[row, column] = np.int32(np.rint(x[row, column] * inverse) - origin)


@njit(cache=True, parallel=True)
def _restore_frames(y: Array, steps: Array, origins: Array, sums: Array, bias: Array) -> None:
    for row in prange(len(y)):
        step, origin = steps[row], origins[row]
        for column in range(y.shape[1]):
            y[row, column] = step * (y[row, column] + origin * sums[column]) + bias[column]


@njit(cache=True, parallel=True, fastmath=REORDER)
def _token_product(x: Array, integers: Array, scales: Array, bias: Array) -> Array:
    y = np.empty(len(integers), np.float32)
    for row in prange(len(integers)):
        total = np.float32(0)
        for column in range(len(x)):
            total += np.float32(integers[row, column]) * x[column]
        y[row] = total * scales[row] + bias[row]
    return y
