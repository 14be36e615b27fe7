"""Wraps the CPU kernels as two autograd functions: batch norm, and all the convolutions that enter a node."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from search_spaces.darts.layout import UnitLayout
from search_spaces.kernels import convolution, norm
from search_spaces.kernels.simd import use_torchs_threads


def _channels_last(x: Tensor) -> np.ndarray:
    """View maps [batch, c, h, w] as an array [1, batch, h, w, c], copying them only if they are not channels-last."""
    return np.ascontiguousarray(x.detach().numpy().transpose(0, 2, 3, 1))[None]


def _channels_first(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array[0].transpose(0, 3, 1, 2))


def _empty(*shape: int) -> np.ndarray:
    return torch.empty(shape).numpy()  # aligned to cache lines, which NumPy's are not


class _Norms:
    """The batch norms of activations [unit, image, h, w, c]. ``affine`` and ``running`` are pairs of [unit, c]."""

    def __init__(self, shape: tuple[int, ...], affine: Any, running: Any, training: bool) -> None:
        units, images, height, width, channels = shape
        self.running, self.training, self.count = running, training, images * height * width
        self.moments = np.empty((units, images, 2, channels), np.float32)
        self.state = np.zeros((norm.FIELDS, units, channels), np.float32)
        self.state[norm.GAIN] = 1
        if affine is not None:
            self.state[norm.GAIN], self.state[norm.BIAS] = affine
        self.scale, self.shift = self.state[norm.SCALE], self.state[norm.SHIFT]

    def fit(self, first: int, last: int) -> None:
        norm.fit(self.state, self.moments, *self.running, first, last, self.count, self.training)

    def backward(self, terms: np.ndarray, g: np.ndarray, y: np.ndarray, first: int, weights: np.ndarray) -> np.ndarray:
        """Fill in ``terms`` for a unit for each weight, from ``first`` on, and return the weights' gradient."""
        rows = slice(first, first + len(weights))
        norm.correlate(self.moments[rows], g, y[rows], self.state[norm.MEAN, rows])
        return norm.differentiate(terms, self.state, self.moments, weights, first, self.count, self.training)

    def affine_gradient(self) -> Tensor:
        return torch.tensor(self.state[norm.DGAIN :])


class FusedNorm(torch.autograd.Function):
    """Batch norm of float32 maps whose number of channels is a multiple of eight."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Any, bias: Any, mean: Tensor, variance: Tensor, training: bool) -> Tensor:
        """Return the normalised maps, channels-last.

        Args:
            ctx: Autograd's store for the backward pass.
            x: The maps [batch, channels, height, width].
            gain: Each channel's learned scale, or None.
            bias: Each channel's learned shift, or None.
            mean: Each channel's running mean, which is updated in training.
            variance: Each channel's running variance, which is updated in training.
            training: Whether to normalise by the batch's own statistics.
        """
        y, affine = _channels_last(x), None if gain is None else (gain.detach().numpy(), bias.detach().numpy())
        ctx.norms = norms = _Norms(y.shape, affine, (mean.numpy()[None], variance.numpy()[None]), training)
        use_torchs_threads()
        if training:
            norm.measure(norms.moments[0], y[0])
        norms.fit(0, 1)
        out = torch.empty(x.shape, memory_format=torch.channels_last)
        norm.combine(_channels_last(out), y, norms.state, np.ones(1, np.float32), 0)
        ctx.save_for_backward(x)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the maps, gain and bias, from the output's ``gradient`` and what ``ctx`` kept."""
        g, y = _channels_last(gradient), _channels_last(ctx.saved_tensors[0])
        dy, terms = _empty(*y.shape), np.empty((1, 3, y.shape[-1]), np.float32)
        ctx.norms.backward(terms, g, y, 0, np.ones(1, np.float32))
        norm.unnormalize(dy[0], g[0], y[0], terms[0])
        daffine = ctx.norms.affine_gradient()[:, 0] if ctx.needs_input_grad[1] else (None, None)
        return _channels_first(dy), *daffine, None, None, None


class FusedConvolutions(torch.autograd.Function):
    """The weighted sum that a ``Convolutions`` module computes."""

    @staticmethod
    def forward(
        ctx: Any,
        layout: UnitLayout,
        training: bool,
        running: Tensor,
        weights: Tensor,
        taps: Tensor,
        matrices: Tensor,
        affine: Tensor | None,
        *inputs: Tensor,
    ) -> Tensor:
        """Return the sum, channels-last.

        Args:
            ctx: Autograd's store for the backward pass.
            layout: The terms, and where their parameters lie.
            training: Whether the batch norms use the batch's own statistics.
            running: The running means and variances [2, unit, channels], which are updated in training.
            weights: A weight for each term.
            taps: The depthwise kernels, as rows of channels.
            matrices: The pointwise kernels [unit, in, out].
            affine: The batch norms' scales and shifts [2, unit, channels], or None.
            *inputs: The states that ``layout.sources`` names.
        """
        xs = list(map(_channels_last, inputs))
        _, images, height, width, channels = xs[0].shape
        stride, threads, units = layout.tables[0][0], min(use_torchs_threads(), images), len(matrices)
        y = _empty(units, images, -(-height // stride), -(-width // stride), channels)
        norms = _Norms(y.shape, None if affine is None else affine.detach().numpy(), running.numpy(), training)
        one, zero = np.ones((1, channels), np.float32), np.zeros((1, channels), np.float32)
        parameters = taps.detach().numpy(), matrices.detach().numpy()
        for x, (stride, table) in zip(xs, layout.tables, strict=True):
            convolution.forward(y, norms.moments, x, one, zero, table, *parameters, stride, threads)
        if layout.inner:
            norms.fit(0, layout.inner)
            convolution.forward(y, norms.moments, y, norms.scale, norms.shift, layout.second, *parameters, 1, threads)
        norms.fit(layout.inner, units)
        out = torch.empty((images, channels, *y.shape[2:4]), memory_format=torch.channels_last)
        norm.combine(_channels_last(out), y, norms.state, weights.detach().numpy(), layout.inner)
        ctx.save_for_backward(torch.from_numpy(y), weights, taps, matrices, *inputs)
        ctx.layout, ctx.norms, ctx.identity = layout, norms, (one, zero)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the arguments of ``forward``, from the sum's ``gradient`` and what ``ctx`` kept.

        Those of the kernels are skipped when nothing needs them, as in the step that updates the alphas.
        """
        y, weights, taps, matrices = (tensor.detach().numpy() for tensor in ctx.saved_tensors[:4])
        xs, layout, norms = list(map(_channels_last, ctx.saved_tensors[4:])), ctx.layout, ctx.norms
        units, images, _, _, channels = y.shape
        threads, learns = min(use_torchs_threads(), images), ctx.needs_input_grad[4]
        dtaps = torch.zeros(threads, len(taps) * learns, channels)
        dmatrices = torch.zeros(threads, units * learns, channels, channels)
        parameters = taps, torch.from_numpy(matrices).mT.contiguous().numpy()
        # The gradients of the inner units' outputs, then the node's own, which all other units share.
        g, terms = _empty(layout.inner + 1, *y.shape[1:]), np.empty((units, 3, channels), np.float32)
        g[-1:] = _channels_last(gradient)
        shared = dtaps.numpy(), dmatrices.numpy(), g, terms, y
        dweights = norms.backward(terms, g[-1:], y, layout.inner, weights)
        if layout.inner:
            convolution.backward(g, *shared, y, norms.scale, norms.shift, layout.second, *parameters, 1)
            norms.backward(terms, g, y, 0, np.ones(layout.inner, np.float32))
        dxs = [_empty(*x.shape) for x in xs]
        for dx, x, (stride, table) in zip(dxs, xs, layout.tables, strict=True):
            convolution.backward(dx, *shared, x, *ctx.identity, table, *parameters, stride)
        dparameters = (dtaps.sum(0), dmatrices.sum(0)) if learns else (None, None)
        daffine = norms.affine_gradient() if ctx.needs_input_grad[6] else None
        return None, None, None, torch.from_numpy(dweights), *dparameters, daffine, *map(_channels_first, dxs)
