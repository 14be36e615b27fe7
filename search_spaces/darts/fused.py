"""Wraps the CPU kernels as autograd functions: batch norm, a convolution, a node, and a whole cell of the supernet."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor
from torch.autograd.function import once_differentiable

from search_spaces.darts.layout import UnitLayout
from search_spaces.darts.operations import FactorizedReduce
from search_spaces.darts.stages import Dense, Entering, Leaving, Norms, empty, reduced, zeros
from search_spaces.darts.topology import NODES
from search_spaces.kernels.simd import use_torchs_threads

_ONE = np.ones((1, 1), np.float32)  # the weight of a batch norm that is a sum of its own


def _channels_last(x: Tensor) -> Array:
    """View maps [batch, c, h, w] as an array [batch, h, w, c], copying them only if they are not channels-last."""
    return x.contiguous(memory_format=torch.channels_last).numpy().transpose(0, 2, 3, 1)


def _channels_first(array: Array) -> Tensor:
    return torch.from_numpy(array.transpose(0, 3, 1, 2))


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
        y, affine = _channels_last(x)[None], None if gain is None else (gain.numpy(), bias.numpy())
        ctx.norms = norms = Norms(y.shape, affine, training)
        use_torchs_threads()
        norms.measure(y)
        norms.fit(0, (mean.numpy()[None], variance.numpy()[None]))
        norms.combine(out := empty(*y.shape), y, _ONE)
        ctx.save_for_backward(x)
        return _channels_first(out[0])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the maps, gain and bias, from the output's ``gradient`` and what ``ctx`` kept."""
        g, y, norms = _channels_last(gradient)[None], _channels_last(ctx.saved_tensors[0])[None], ctx.norms
        dy = norms.unnormalize(g, y, norms.backward(g, y, _ONE)[0])
        daffine = norms.affine_gradient()[:, 0] if any(ctx.needs_input_grad[1:3]) else (None, None)
        return _channels_first(dy[0]), *daffine, None, None, None


class FusedDense(torch.autograd.Function):
    """A ReLU and an ordinary convolution, whose numbers of channels are multiples of eight."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, matrix: Tensor, offsets: Sequence[tuple[int, int]], strides: tuple[int, int]
    ) -> Tensor:
        """Return the convolution, channels-last. Its height and width are the input's over the strides, rounded up.

        Args:
            ctx: Autograd's store for the backward pass.
            x: The maps [batch, channels, height, width].
            matrix: The weights [tap and input channel, output channel].
            offsets: The row and column at which each tap reads, counted from the output's position times the strides.
            strides: The strides down and across.
        """
        ctx.dense, (images, _, height, width) = Dense(matrix.numpy(), offsets, strides), x.shape
        y = empty(images, -(-height // strides[0]), -(-width // strides[1]), matrix.shape[1])
        ctx.dense.forward(y, _channels_last(x))
        ctx.save_for_backward(x, matrix)
        return _channels_first(y)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the maps and the matrix, from the output's ``gradient`` and what ``ctx`` kept."""
        x = _channels_last(ctx.saved_tensors[0])
        dmatrix = ctx.dense.backward(dx := empty(*x.shape), _channels_last(gradient), x, ctx.needs_input_grad[1], False)
        return _channels_first(dx), dmatrix, None, None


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
        xs, ctx.node = (
            list(map(_channels_last, inputs)),
            Entering(layout, *map(Tensor.numpy, (weights, taps, matrices))),
        )
        out = empty(*reduced(xs[0], layout.tables[0][0]))
        y = ctx.node.forward(out, xs, running.numpy(), None if affine is None else affine.numpy(), training, False)
        ctx.save_for_backward(torch.from_numpy(y), weights, taps, matrices, *inputs)
        return _channels_first(out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the arguments of ``forward``, from the sum's ``gradient`` and what ``ctx`` kept."""
        (y, _, _, _, *inputs), learns = ctx.saved_tensors, any(ctx.needs_input_grad[4:6])
        xs = list(map(_channels_last, inputs))
        dxs = [zeros(*x.shape) for x in xs]
        dweights, *dparameters = ctx.node.backward(dxs, _channels_last(gradient), y.numpy(), xs, learns)
        daffine = ctx.node.norms.affine_gradient() if ctx.needs_input_grad[6] else None
        return None, None, None, torch.from_numpy(dweights), *dparameters, daffine, *map(_channels_first, dxs)


class FusedCell(torch.autograd.Function):
    """All the edges of a ``MixedCell``. Their results and gradients are summed in place, which autograd cannot do."""

    @staticmethod
    def forward(ctx: Any, cell: Any, shares: Tensor, older: Tensor, newer: Tensor, *parameters: Tensor) -> Tensor:
        """Return the nodes, joined along the channels and channels-last.

        Args:
            ctx: Autograd's store for the backward pass.
            cell: The cell, which gives the layouts and the running statistics.
            shares: The operations' weights, in the order of ``cell.places``.
            older: The cell's first state.
            newer: The cell's second state, of the same shape.
            *parameters: The taps and the matrices of each node in turn, and then the matrix of each reduction.
        """
        if older.shape != newer.shape:  # the kernels would leave their arrays
            raise ValueError(f"a cell's inputs must have one shape, but have {older.shape} and {newer.shape}")
        weights, arrays = np.split(shares.numpy(), np.cumsum(cell.sizes)), map(Tensor.numpy, parameters)
        ctx.entering = [
            Entering(module.layout, share, next(arrays), next(arrays))
            for module, share in zip(cell.convolutions, weights, strict=False)
        ]
        inputs, ctx.leaving, kept = [_channels_last(older), _channels_last(newer)], [], []
        nodes = empty(NODES, *reduced(inputs[0], cell.stride(0)))
        states = [*inputs, *nodes]
        use_torchs_threads()
        for state, shortcuts in enumerate(cell.shortcuts):
            reductions = [Dense(next(arrays), *FactorizedReduce.WINDOW) for _ in shortcuts.reductions]
            running = [(norm.running_mean.numpy()[None], norm.running_var.numpy()[None]) for norm in shortcuts.norms()]
            ctx.leaving.append(leaving := Leaving(weights[NODES + state].reshape(-1, 3), reductions))
            kept.append(leaving.forward(nodes[max(state - 1, 0) :], states[state], running, cell.training, state > 0))
            if state:  # the next node now has all its sources
                node, running = ctx.entering[state - 1], cell.convolutions[state - 1].running.numpy()
                kept.append(node.forward(states[state + 1], states[: state + 1], running, None, cell.training, True))
        ctx.save_for_backward(older, newer, torch.from_numpy(nodes), shares, *parameters, *map(torch.from_numpy, kept))
        return torch.cat(list(map(_channels_first, nodes)), 1).contiguous(memory_format=torch.channels_last)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the arguments of ``forward``, from the nodes' ``gradient`` and what ``ctx`` kept."""
        (older, newer, nodes, *kept), learns = ctx.saved_tensors, any(ctx.needs_input_grad[4:])
        states, g = [_channels_last(older), _channels_last(newer), *nodes.numpy()], empty(*nodes.shape)
        torch.from_numpy(g).copy_(gradient.unflatten(1, (NODES, -1)).permute(1, 0, 3, 4, 2))
        dinputs = [zeros(*states[n].shape) if learns or ctx.needs_input_grad[2 + n] else None for n in (0, 1)]
        dstates, entering, leaving = [*dinputs, *g], list[Any](), list[Any]()
        for state in reversed(range(NODES + 1)):
            if state:
                node, y = ctx.entering[state - 1], kept.pop().numpy()
                entering.insert(0, node.backward(dstates[: state + 1], g[state - 1], y, states[: state + 1], learns))
            later, y = g[max(state - 1, 0) :], kept.pop().numpy()
            leaving.insert(0, ctx.leaving[state].backward(dstates[state], later, y, states[state], learns))
        dshares = torch.from_numpy(np.concatenate([found[0].ravel() for found in entering + leaving]))
        dparameters = [d for found in entering for d in found[1:]] + [d for found in leaving for d in found[1]]
        return None, dshares, *(None if dx is None else _channels_first(dx) for dx in dinputs), *dparameters
