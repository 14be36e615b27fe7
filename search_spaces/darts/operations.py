"""The stem of a network, and the operations of a cell other than its separable and dilated convolutions."""

from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from search_spaces.devices import contiguous_on_gpu

POOLS: dict[str, Callable[[int], nn.Module]] = {
    "max_pool_3x3": lambda stride: nn.MaxPool2d(3, stride, padding=1),
    "avg_pool_3x3": lambda stride: nn.AvgPool2d(3, stride, padding=1, count_include_pad=False),
}

ADDED: dict[str, Callable[[int, int], nn.Module]] = {}  # plug-ins' operations, built from the channels and the stride


def has_kernels(x: Tensor) -> bool:
    """Return whether the compiled kernels can take the maps ``x``: float32 on the CPU, with channels in eights.

    A trace, as for ONNX, would not see them, and so gets torch's own operations.
    """
    return not torch.jit.is_tracing() and x.is_cpu and x.dtype == torch.float32 and x.shape[1] % 8 == 0


class BatchNorm(nn.BatchNorm2d):
    """Torch's batch norm, computed by the compiled kernels where they apply."""

    def forward(self, x: Tensor) -> Tensor:
        """Return the maps ``x`` with each channel normalised."""
        if not has_kernels(x):
            return super().forward(contiguous_on_gpu(x))  # a plug-in's operation may have changed the layout
        from search_spaces.darts.fused import FusedNorm  # numba is slow to import, and idle on a GPU

        return FusedNorm.apply(x, self.weight, self.bias, self.running_mean, self.running_var, self.training)


class ReluConv(nn.Conv2d):
    """A ReLU and then a convolution without bias, computed by the compiled kernels where they apply.

    Args:
        inputs: The number of channels before.
        outputs: The number of channels after.
        size: The kernel's height and width, which are odd. The maps are padded by half of that.
        stride: The stride, or the strides down and across.
    """

    def __init__(self, inputs: int, outputs: int, size: int, stride: int | tuple[int, int] = 1) -> None:
        super().__init__(inputs, outputs, size, stride, size // 2, bias=False)
        self.offsets = list(product(range(-(size // 2), size // 2 + 1), repeat=2))

    def forward(self, x: Tensor) -> Tensor:
        """Return the convolution of the rectified maps ``x``."""
        if not has_kernels(x) or self.out_channels % 8:
            return super().forward(x.relu())
        from search_spaces.darts.fused import FusedDense

        return FusedDense.apply(x, self.weight.permute(2, 3, 1, 0).flatten(0, 2), self.offsets, self.stride)


def _rectified(inputs: int, outputs: int, size: int, stride: int | tuple[int, int], affine: bool) -> list[nn.Module]:
    # Stored weights are named by their layers' positions, which count the ReLU as a layer of its own.
    return [nn.Identity(), ReluConv(inputs, outputs, size, stride), BatchNorm(outputs, affine=affine)]


def added(name: str, channels: int, stride: int, affine: bool) -> nn.Module:
    """Return a plug-in's operation, followed by a batch norm like every other, so that it cannot win by its scale.

    Args:
        name: The name under which the operation was registered.
        channels: The number of channels of its input and of its output.
        stride: Its stride, 1 or 2.
        affine: Whether the batch norm learns a scale and a shift.
    """
    return nn.Sequential(ADDED[name](channels, stride), BatchNorm(channels, affine=affine))


def relu_conv_bn(inputs: int, outputs: int, affine: bool) -> nn.Module:
    """Return a ReLU, a 1x1 convolution and a batch norm, which change the number of channels of a cell's input.

    Args:
        inputs: The number of channels before.
        outputs: The number of channels after.
        affine: Whether the batch norm learns a scale and a shift.
    """
    return nn.Sequential(*_rectified(inputs, outputs, 1, 1, affine))


class FactorizedReduce(nn.Module):
    """Halves the height and width of maps. Half of the output's channels read the even pixels, and half the odd ones.

    Args:
        inputs: The number of channels before.
        outputs: The number of channels after, which must be even.
        affine: Whether the batch norm learns a scale and a shift.
    """

    WINDOW = ((0, 0), (1, 1)), (2, 2)  # the offsets and the strides of one convolution that computes both halves

    def __init__(self, inputs: int, outputs: int, affine: bool) -> None:
        super().__init__()
        self.even, self.odd = (nn.Conv2d(inputs, outputs // 2, 1, bias=False) for _ in range(2))
        self.norm = BatchNorm(outputs, affine=affine)

    def matrix(self) -> Tensor:
        """Return the weights of the one convolution that computes both halves, as [2 * inputs, outputs]."""
        return torch.block_diag(self.even.weight.flatten(1), self.odd.weight.flatten(1)).T

    def forward(self, x: Tensor) -> Tensor:
        """Return the maps ``x`` at half their height and width, rounded up."""
        if has_kernels(x) and self.norm.num_features % 8 == 0:
            from search_spaces.darts.fused import FusedDense

            return self.norm(FusedDense.apply(x, self.matrix(), *self.WINDOW))
        if x.shape[2] % 2 or x.shape[3] % 2:
            x = F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2))
        halves = self.even(x[:, :, ::2, ::2].relu()), self.odd(x[:, :, 1::2, 1::2].relu())
        return self.norm(torch.cat(halves, 1))


def stems(channels: int) -> tuple[nn.Module, nn.Module]:
    """Return the stem of DARTS's ImageNet network in two parts, which end at strides 4 and 8 with ``channels`` each."""
    half = channels // 2
    first = nn.Sequential(
        nn.Conv2d(3, half, 3, 2, 1, bias=False), BatchNorm(half), *_rectified(half, channels, 3, 2, True)
    )
    return first, nn.Sequential(*_rectified(channels, channels, 3, 2, True))


def speech_stem(channels: int, stride: int) -> nn.Module:
    """Return a stem that gives ``channels``, a quarter of the bands, and time shortened by a ``stride`` of 2 or 4."""
    half = channels // 2
    first = nn.Conv2d(3, half, 3, 2, 1, bias=False)
    return nn.Sequential(first, BatchNorm(half), *_rectified(half, channels, 3, (2, stride // 2), True))
