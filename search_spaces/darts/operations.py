"""The operations of a cell other than its separable and dilated convolutions, and what feeds it."""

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
    return x.is_cpu and x.dtype == torch.float32 and x.shape[1] % 8 == 0


class BatchNorm(nn.BatchNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        if not has_kernels(x):
            return super().forward(contiguous_on_gpu(x))  # a plug-in's operation may have changed the layout
        from search_spaces.darts.fused import FusedNorm  # numba is slow to import, and idle on a GPU

        return FusedNorm.apply(x, self.weight, self.bias, self.running_mean, self.running_var, self.training)


def added(name: str, channels: int, stride: int, affine: bool) -> nn.Module:
    """Normalised like every other operation, so that it cannot win by its scale."""
    return nn.Sequential(ADDED[name](channels, stride), BatchNorm(channels, affine=affine))


def relu_conv_bn(inputs: int, outputs: int, affine: bool) -> nn.Module:
    return nn.Sequential(nn.ReLU(), nn.Conv2d(inputs, outputs, 1, bias=False), BatchNorm(outputs, affine=affine))


class FactorizedReduce(nn.Module):
    """Halves the map: half of the channels come from the even pixels, and half from the odd ones."""

    def __init__(self, inputs: int, outputs: int, affine: bool) -> None:
        super().__init__()
        self.even, self.odd = (nn.Conv2d(inputs, outputs // 2, 1, bias=False) for _ in range(2))
        self.norm = BatchNorm(outputs, affine=affine)

    def forward(self, x: Tensor) -> Tensor:
        halves = self.even(x[:, :, ::2, ::2].relu()), self.odd(x[:, :, 1::2, 1::2].relu())
        return self.norm(torch.cat(halves, 1))


def stems(channels: int) -> tuple[nn.Module, nn.Module]:
    """The stem of DARTS's ImageNet network, as its stride-4 and stride-8 parts."""

    def halve(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), BatchNorm(outputs)]

    first = nn.Sequential(*halve(3, channels // 2), nn.ReLU(inplace=True), *halve(channels // 2, channels))
    return first, nn.Sequential(nn.ReLU(), *halve(channels, channels))
