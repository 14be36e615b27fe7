"""One module for all the separable and dilated convolutions that enter a node."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from search_spaces.darts.layout import CONVOLUTIONS, EPS, MOMENTUM, Term, UnitLayout
from search_spaces.darts.operations import has_kernels
from search_spaces.devices import contiguous_on_gpu


class Parameters(NamedTuple):
    """The layout, weights and running statistics of some or all of the terms of a ``Convolutions`` module."""

    layout: UnitLayout
    taps: Tensor
    matrices: Tensor
    affine: Tensor | None
    running: Tensor


class Convolutions(nn.Module):
    """A weighted sum of convolutions, each of one state [batch, channels, height, width].

    The parameters of all the terms lie in a few flat tensors, so that one call to a CPU kernel can compute the sum.
    ``taps`` holds each k x k depthwise kernel as k*k rows of channels, and ``matrices`` holds each pointwise kernel as
    [in, out].

    Args:
        channels: The number of channels of each state, and of the sum.
        terms: The convolutions to sum. They are kept in sorted order, as ``layout.terms``.
        affine: Whether the batch norms learn a scale and a shift.
    """

    running: Tensor
    batched = False  # whether the torch path runs an operation once for all its edges

    def __init__(self, channels: int, terms: Sequence[Term], affine: bool) -> None:
        super().__init__()
        self.layout = layout = UnitLayout(sorted(terms))
        units = len(layout.first_tap) - 1
        sizes = torch.tensor(layout.first_tap).diff()
        # As nn.Conv2d starts: uniform within 1 / sqrt(fan in).
        bounds = sizes.repeat_interleave(sizes)[:, None] ** -0.5
        self.taps = nn.Parameter(torch.empty(len(bounds), channels).uniform_(-1, 1) * bounds)
        self.matrices = nn.Parameter(torch.empty(units, channels, channels).uniform_(-1, 1) * channels**-0.5)
        one, zero = torch.ones(units, channels), torch.zeros(units, channels)
        self.affine = nn.Parameter(torch.stack([one, zero])) if affine else None
        self.register_buffer("running", torch.stack([zero, one]))

    def forward(self, states: Sequence[Tensor], weights: Tensor) -> Tensor:
        """Return the sum over the cell's ``states``, with one of ``weights`` for each of ``layout.terms``."""
        return self._sum(self._whole(), states, weights)

    def some(self, terms: tuple[int, ...], states: Sequence[Tensor], weights: Tensor) -> Tensor:
        """Return the sum of only some of the terms, without computing the others.

        Args:
            terms: Their indices in ``layout.terms``, in rising order.
            states: The cell's states so far.
            weights: A weight for each of those terms.
        """
        layout, units, taps = self.layout.subset(terms)
        affine = None if self.affine is None else self.affine[:, units]
        part = Parameters(layout, self.taps[taps], self.matrices[units], affine, self.running[:, units].contiguous())
        total = self._sum(part, states, weights)
        if self.training:
            self.running[:, units] = part.running
        return total

    def _whole(self) -> Parameters:
        return Parameters(self.layout, self.taps, self.matrices, self.affine, self.running)

    def _sum(self, part: Parameters, states: Sequence[Tensor], weights: Tensor) -> Tensor:
        inputs = [states[source] for source in part.layout.sources]
        if has_kernels(inputs[0]):
            from search_spaces.darts.fused import FusedConvolutions

            parameters = part.taps, part.matrices, part.affine
            return FusedConvolutions.apply(part.layout, self.training, part.running, weights, *parameters, *inputs)
        return self.grouped(states, weights, part)

    def grouped(self, states: Sequence[Tensor], weights: Tensor, part: Parameters | None = None) -> Tensor:
        """Return the sum by ordinary torch operations, which work on any device and for any number of channels.

        Args:
            states: The cell's states so far.
            weights: A weight for each term.
            part: The terms to sum, with their parameters. The default is all of them.
        """
        part = part or self._whole()
        layout, channels = part.layout, part.taps.shape[1]
        rectified = {source: F.relu(states[source]) for source in layout.sources}
        outputs = []
        for group in layout.groups if self.batched else [[t] for t in range(len(layout.terms))]:
            operation, stride, _ = layout.terms[group[0]]
            k, dilation, _ = CONVOLUTIONS[operation]
            x = torch.cat([rectified[layout.terms[t].source] for t in group], 1)
            for stage, unit in enumerate(layout.units[group[0]]):
                rows = slice(unit, unit + len(group))
                taps = part.taps[layout.first_tap[rows.start] : layout.first_tap[rows.stop]]
                # A convolution's output is channels-last if its weights look so, as transposed ones can.
                taps = contiguous_on_gpu(taps.view(-1, k * k, channels).transpose(1, 2)).reshape(-1, 1, k, k)
                matrices = contiguous_on_gpu(part.matrices[rows].transpose(1, 2)).reshape(-1, channels, 1, 1)
                x = F.conv2d(
                    F.relu(x) if stage else x,
                    taps,
                    None,
                    1 if stage else stride,
                    k // 2 * dilation,
                    dilation,
                    len(taps),
                )
                x = F.conv2d(x, matrices, groups=len(group))
                # A copy, since updating a slice in place would invalidate what earlier groups saved for backward.
                mean, variance = (statistic.flatten().clone() for statistic in part.running[:, rows])
                gain, bias = (None, None) if part.affine is None else part.affine[:, rows].flatten(1)
                x = F.batch_norm(x, mean, variance, gain, bias, self.training, MOMENTUM, EPS)
                if self.training:
                    part.running[:, rows] = torch.stack([mean, variance]).view(2, -1, channels)
            outputs.append(x)
        terms = torch.cat(outputs, 1).unflatten(1, (len(layout.terms), channels))
        return (terms * weights[:, None, None, None]).sum(1)
