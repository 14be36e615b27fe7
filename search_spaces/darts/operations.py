"""The stem of a network, and the operations of a cell other than its separable and dilated convolutions."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from search_spaces.devices import contiguous_on_gpu

POOLS: dict[str, Callable[[int], nn.Module]] = {
    "max_pool_3x3": lambda stride: nn.MaxPool2d(3, stride, padding=1),
    "avg_pool_3x3": lambda stride: nn.AvgPool2d(3, stride, padding=1, count_include_pad=False),
}

ADDED: dict[str, Callable[[int, int], nn.Module]] = {}  # plug-ins' operations, built from the channels and the stride


def has_kernels(x: Tensor) -> bool:
    """Return whether the compiled kernels can take the maps ``x``: float32 on the CPU, with channels in eights."""
    return x.is_cpu and x.dtype == torch.float32 and x.shape[1] % 8 == 0


class BatchNorm(nn.BatchNorm2d):
    """Torch's batch norm, computed by the compiled kernels where they apply."""

    def forward(self, x: Tensor) -> Tensor:
        """Return the maps ``x`` with each channel normalised."""
        if not has_kernels(x):
            return super().forward(contiguous_on_gpu(x))  # a plug-in's operation may have changed the layout
        from search_spaces.darts.fused import FusedNorm  # numba is slow to import, and idle on a GPU

        return FusedNorm.apply(x, self.weight, self.bias, self.running_mean, self.running_var, self.training)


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
    return nn.Sequential(nn.ReLU(), nn.Conv2d(inputs, outputs, 1, bias=False), BatchNorm(outputs, affine=affine))


class FactorizedReduce(nn.Module):
    """Halves the height and width of maps. Half of the output's channels read the even pixels, and half the odd ones.

    Args:
        inputs: The number of channels before.
        outputs: The number of channels after, which must be even.
        affine: Whether the batch norm learns a scale and a shift.
    """

    def __init__(self, inputs: int, outputs: int, affine: bool) -> None:
        super().__init__()
        self.even, self.odd = (nn.Conv2d(inputs, outputs // 2, 1, bias=False) for _ in range(2))
        self.norm = BatchNorm(outputs, affine=affine)

    def forward(self, x: Tensor) -> Tensor:
        """Return the maps ``x`` at half their height and width."""
        halves = self.even(x[:, :, ::2, ::2].relu()), self.odd(x[:, :, 1::2, 1::2].relu())
        return self.norm(torch.cat(halves, 1))


def stems(channels: int) -> tuple[nn.Module, nn.Module]:
    """Return the stem of DARTS's ImageNet network in two parts, which end at strides 4 and 8 with ``channels`` each."""

    def halve(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), BatchNorm(outputs)]

    first = nn.Sequential(*halve(3, channels // 2), nn.ReLU(inplace=True), *halve(channels // 2, channels))
    return first, nn.Sequential(nn.ReLU(), *halve(channels, channels))
