"""The parts of a cell as the CPU kernels compute them, each with its forward and its backward pass.

Maps here are NumPy arrays [image, h, w, c], or stacks of those. ``fused.py`` joins the parts into autograd functions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from search_spaces.darts.layout import UnitLayout
from search_spaces.kernels import convolution, dense, norm, pooling
from search_spaces.kernels.simd import lanes_for, use_torchs_threads


def empty(*shape: int) -> Array:
    """Return an uninitialised array of this ``shape`` that starts on a cache line, as NumPy's own need not."""
    return torch.empty(shape, dtype=torch.float32).numpy()


def zeros(*shape: int) -> Array:
    """Return an array of zeros of this ``shape`` that starts on a cache line."""
    return torch.zeros(shape, dtype=torch.float32).numpy()


def reduced(x: Array, stride: int) -> tuple[int, ...]:
    """Return the shape that the maps ``x`` have after an operation with this ``stride``."""
    images, height, width, channels = x.shape
    return images, -(-height // stride), -(-width // stride), channels


def _transposed(matrices: Array) -> Array:
    return torch.from_numpy(matrices).mT.contiguous().numpy()


def _totals(like: Array, images: int, learns: bool) -> Array:
    """Return a gradient of zeros for each thread to add to. Each is empty if nothing ``learns``."""
    threads = min(use_torchs_threads(), images)
    return zeros(threads, *like.shape) if learns else np.empty((threads, 0, *like.shape[1:]), np.float32)


def _summed(totals: Array) -> Tensor | None:
    return torch.from_numpy(totals.sum(0)) if totals.size else None


class Norms:
    """The batch norms of a stack of activations. A norm that is never fitted leaves its unit as it is.

    Args:
        shape: The shape of the stack, as [unit, image, h, w, c].
        affine: The norms' gains and biases, each as [unit, c], or None.
        training: Whether they use the batch's own statistics.
    """

    def __init__(self, shape: tuple[int, ...], affine: Any = None, training: bool = False) -> None:
        units, images, height, width, channels = shape
        self.lanes, self.training, self.count = lanes_for(channels), training, images * height * width
        self.moments = np.empty((units, images, 2, channels), np.float32)
        self.state = np.zeros((norm.FIELDS, units, channels), np.float32)
        self.state[norm.GAIN] = self.state[norm.INVERSE] = self.state[norm.SCALE] = 1
        if affine is not None:
            self.state[norm.GAIN], self.state[norm.BIAS] = affine

    def measure(self, y: Array) -> None:
        """Measure the activations ``y`` of the first units, if the norms will use the batch's statistics."""
        if self.training:
            norm.measure(self.lanes, self.moments, y)

    def fit(self, first: int, running: Any) -> None:
        """Fit the norms from ``first`` on, one for each row of the ``running`` means and variances."""
        norm.fit(self.lanes, self.state, self.moments, *running, first, self.count, self.training)

    def combine(self, out: Array, y: Array, weights: Array, adds: bool = False) -> None:
        """Compute weighted sums of the last units, normalised.

        Args:
            out: Receives the stack of sums.
            y: The activations of all the units.
            weights: The weight of each of the last units in each sum, as [sum, unit].
            adds: Whether to add to what ``out`` holds.
        """
        norm.combine(self.lanes, out, y, self.state, weights, len(y) - weights.shape[1], adds)

    def backward(self, g: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        """Return the terms of the activations' gradient, as ``norm.differentiate`` gives them, and that of the weights.

        Args:
            g: The gradients of the sums that ``combine`` made.
            y: The activations of all the units.
            weights: The weights in those sums.
        """
        first, terms = len(y) - weights.shape[1], np.empty((len(g), len(y), 3, y.shape[-1]), np.float32)
        sums = np.empty((*weights.shape, *self.moments.shape[1:]), np.float32)
        norm.correlate(self.lanes, sums, g, y[first:], self.state[norm.MEAN, first:])
        return terms, self.differentiate(terms, sums, weights, first)

    def differentiate(self, terms: Array, sums: Array, weights: Array, first: int) -> Array:
        """Return the gradient of some units' weights.

        Args:
            terms: Receives the terms of the gradient of those units' activations.
            sums: The result of ``norm.correlate`` for them.
            weights: Their weights [sum, unit].
            first: The first of them.
        """
        dweights = np.empty_like(weights)
        norm.differentiate(self.lanes, terms, dweights, self.state, sums, weights, first, self.training / self.count)
        return dweights

    def unnormalize(self, g: Array, y: Array, terms: Array) -> Array:
        """Return the gradient of the activations.

        Args:
            g: The gradients of the sums.
            y: The activations.
            terms: The terms that ``backward`` returned.
        """
        dy = empty(*y.shape)
        norm.unnormalize(self.lanes, dy, g, y, terms)
        return dy

    def affine_gradient(self) -> Tensor:
        """Return the gradients of the gains and biases, as [2, unit, c]."""
        return torch.from_numpy(self.state[norm.DGAIN :].copy())


class Dense:
    """A ReLU and an ordinary convolution.

    Args:
        matrix: The weights [tap and input channel, output channel].
        offsets: The row and column at which each tap reads.
        strides: The strides down and across.
    """

    def __init__(self, matrix: Array, offsets: Sequence[tuple[int, int]], strides: tuple[int, ...]) -> None:
        self.matrix, self.window = np.ascontiguousarray(matrix), (np.array(offsets, np.intp), strides)
        self.inputs = len(matrix) // len(offsets)
        self.lanes = lanes_for(self.inputs, matrix.shape[1])

    def forward(self, y: Array, x: Array) -> None:
        """Write the convolution of the maps ``x`` to ``y``."""
        if x.shape[-1] != self.inputs:  # the kernels would read past the end of an array
            raise ValueError(f"the convolution reads {self.inputs} channels, but was given {x.shape[-1]}")
        dense.forward(self.lanes, y, x, self.matrix, *self.window, min(use_torchs_threads(), len(x)))

    def backward(self, dx: Array, g: Array, x: Array, learns: bool, adds: bool) -> Tensor | None:
        """Return the gradient of the matrix, if it is wanted.

        Args:
            dx: Receives the gradient of the input.
            g: The gradient of the output.
            x: The input.
            learns: Whether the matrix needs its gradient.
            adds: Whether to add to what ``dx`` holds.
        """
        total = _totals(self.matrix, len(x), learns)
        dense.backward(self.lanes, dx, total, g, x, _transposed(self.matrix), *self.window, adds)
        return _summed(total)


class Entering:
    """The weighted sum of the separable and dilated convolutions that enter a node.

    Args:
        layout: The terms, and where their parameters lie.
        weights: A weight for each term.
        taps: The depthwise kernels, as rows of channels.
        matrices: The pointwise kernels [unit, in, out].
    """

    def __init__(self, layout: UnitLayout, weights: Array, taps: Array, matrices: Array) -> None:
        self.layout, self.weights, self.taps, self.matrices = layout, weights[None], taps, matrices

    def forward(
        self, out: Array, xs: Sequence[Array], running: Array, affine: Any, training: bool, adds: bool
    ) -> Array:
        """Compute the sum, and return the units' activations, which the backward pass needs.

        Args:
            out: Receives the sum.
            xs: The states that the layout's sources name.
            running: The running means and variances [2, unit, c], which are updated in training.
            affine: The batch norms' gains and biases [2, unit, c], or None.
            training: Whether the batch norms use the batch's own statistics.
            adds: Whether to add to what ``out`` holds.
        """
        layout, y, inner = self.layout, empty(len(self.matrices), *out.shape), self.layout.inner
        self.norms = norms = Norms(y.shape, affine, training)
        self.identity = Norms((1, *out.shape)).state
        results, threads = (norms.lanes, y, norms.moments), min(use_torchs_threads(), len(out))
        for x, (stride, table) in zip(xs, layout.tables, strict=True):
            if reduced(x, stride) != (*out.shape[:3], self.taps.shape[1]):  # the kernels would leave their arrays
                raise ValueError(f"maps of shape {x.shape} do not fit a node of shape {out.shape}")
            convolution.forward(*results, x[None], self.identity, table, self.taps, self.matrices, stride, threads)
        if inner:
            norms.fit(0, running[:, :inner])
            convolution.forward(*results, y, norms.state, layout.second, self.taps, self.matrices, 1, threads)
        norms.fit(inner, running[:, inner:])
        norms.combine(out[None], y, self.weights, adds)
        return y

    def backward(
        self, dxs: Sequence[Array | None], g: Array, y: Array, xs: Sequence[Array], learns: bool
    ) -> tuple[Array, Tensor | None, Tensor | None]:
        """Return the gradients of the weights, the taps and the matrices.

        Args:
            dxs: The gradients of the states, which are added to. If nothing learns, one that is not wanted may be None.
            g: The gradient of the sum.
            y: The activations from the forward pass.
            xs: The states.
            learns: Whether the taps and matrices need their gradients, which they do not in the alphas' step.
        """
        layout, norms, inner = self.layout, self.norms, empty(self.layout.inner, *g.shape)
        dtaps, dmatrices = _totals(self.taps, len(g), learns), _totals(self.matrices, len(g), learns)
        terms, dweights = norms.backward(g[None], y, self.weights)
        shared = dtaps, dmatrices, inner, g, terms[0], y, self.taps, _transposed(self.matrices)
        sums = np.empty_like(norms.moments[: len(inner)])
        if len(inner):
            convolution.backward(norms.lanes, inner, sums, y, norms.state, layout.second, 1, *shared)
            norms.differentiate(terms, sums[None], np.ones((1, len(inner)), np.float32), 0)
        for dx, x, (stride, table) in zip(dxs, xs, layout.tables, strict=True):
            if dx is not None:
                convolution.backward(norms.lanes, dx[None], sums[:0], x[None], self.identity, table, stride, *shared)
        return dweights[0], _summed(dtaps), _summed(dmatrices)


class Leaving:
    """The poolings and skip connections of the supernet's edges that leave a state, one edge for each later node.

    Args:
        weights: Each edge's weights of max pooling, average pooling and the skip connection, as [edge, 3].
        reductions: Each edge's skip connection if the stride is 2, and otherwise nothing.
    """

    def __init__(self, weights: Array, reductions: Sequence[Dense]) -> None:
        self.reductions, self.stride = reductions, 2 if reductions else 1
        self.weights = np.hstack([weights[:, :2], np.diag(weights[:, 2])]) if reductions else weights

    def forward(self, nodes: Array, x: Array, running: Sequence[Any], training: bool, adds: bool) -> Array:
        """Compute each edge's weighted sum, and return the activations, which the backward pass needs.

        Args:
            nodes: The stack of nodes that receives the sums.
            x: The state.
            running: The running mean and variance of each pooling's batch norm, and then of each reduction's.
            training: Whether the batch norms use the batch's own statistics.
            adds: Whether to add to what ``nodes`` holds.
        """
        y = empty(self.weights.shape[1], *nodes.shape[1:])
        self.norms = norms = Norms(y.shape, None, training)
        pooling.forward(norms.lanes, y, x, self.stride)
        for out, reduction in zip(y[2:], self.reductions, strict=False):
            reduction.forward(out, x)
        norms.measure(y[: len(running)])
        for unit, statistics in enumerate(running):
            norms.fit(unit, statistics)
        norms.combine(nodes, y, self.weights, adds)
        return y

    def backward(self, dx: Array | None, g: Array, y: Array, x: Array, learns: bool) -> tuple[Array, list[Any]]:
        """Return the gradients of the weights, and of the reductions' matrices.

        Args:
            dx: The gradient of the state, which is added to. If nothing learns, it may be None when it is not wanted.
            g: The gradients of the nodes.
            y: The activations from the forward pass.
            x: The state.
            learns: Whether the matrices need their gradients.
        """
        terms, dweights = self.norms.backward(g, y, self.weights)
        if self.reductions:
            dweights = np.column_stack([dweights[:, :2], dweights[:, 2:].diagonal()])
        else:
            terms[:, 2, 1:] = 0  # the plain skip connection has no norm
        if dx is None:
            return dweights, [None] * len(self.reductions)
        dy = self.norms.unnormalize(g, y, terms)
        pooling.backward(self.norms.lanes, dx, dy, y, x, self.stride)
        return dweights, [part.backward(dx, dy[2 + n], x, learns, True) for n, part in enumerate(self.reductions)]
