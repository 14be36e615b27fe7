"""CPU kernels for the attentive pooling of frozen frames.

Each thread takes whole chunks, and reads each from memory once in a pass. A row of ``table`` describes one chunk: its
address, its number of frames, and its first row in ``hidden`` and ``weights``.
"""

from typing import Any

import numpy as np
import torch
from numba import carray, njit, prange
from numpy import ndarray as Array
from torch import Tensor
from torch.autograd.function import once_differentiable

from search_spaces.kernels.simd import (
    LANES,
    add_product,
    floats_at,
    if_greater,
    load,
    product,
    splat,
    store,
    use_torchs_threads,
)

BLOCK = 64  # frames that stay in a core's cache between their two uses


@njit(cache=True)
def _tanh(x: Any) -> Any:
    """Compute tanh by Lambert's continued fraction, x / (1 + x^2 / (3 + ...)). Beyond 9 it is 1 in float32."""
    limit, negative = splat(9.0), splat(-9.0)
    x = if_greater(x, limit, limit, if_greater(negative, x, negative, x))
    top, bottom = splat(31.0), splat(1.0)
    for odd in range(29, 0, -2):
        top, bottom = splat(odd) * top + x * x * bottom, top
    return x * bottom / top


@njit(cache=True)
def _lanes_sum(value: Any, scratch: Array) -> float:
    store(scratch, 0, value)
    return scratch[0] + scratch[1] + scratch[2] + scratch[3] + scratch[4] + scratch[5] + scratch[6] + scratch[7]


@njit(cache=True)
def _forward(out: Array, hidden: Array, weights: Array, h: Array, matrix: Array, bias: Array, vector: Array) -> None:
    (frames, width), units, scratch = h.shape, len(vector), np.empty(LANES, np.float32)
    product(hidden, h, matrix)
    for t in range(frames):
        score = splat(0.0)
        for unit in range(0, units, LANES):
            value = _tanh(load(hidden, t * units + unit) + load(bias, unit))
            store(hidden, t * units + unit, value)
            score = score + value * load(vector, unit)
        weights[t] = _lanes_sum(score, scratch)
    highest, total = weights.max(), 0.0
    for t in range(frames):
        weights[t] = np.exp(weights[t] - highest)
        total += weights[t]
    for t in range(frames):
        weights[t] /= total
        weight = splat(weights[t])
        for c in range(0, width, LANES):
            value = load(h, t * width + c)
            store(out, c, load(out, c) + weight * value)
            store(out, width + c, load(out, width + c) + weight * value * value)


@njit(cache=True, parallel=True)
def _forward_chunks(
    out: Array, hidden: Array, weights: Array, table: Array, matrix: Array, bias: Array, vector: Array, threads: int
) -> None:
    for thread in prange(threads):
        for chunk in range(thread, len(table), threads):
            address, frames, first = table[chunk]
            h, last = carray(floats_at(address), (frames, len(matrix))), first + frames
            _forward(out[chunk], hidden[first:last], weights[first:last], h, matrix, bias, vector)


@njit(cache=True)
def _backward(
    dmatrix: Array, dsmall: Array, g: Array, expected: float, hidden: Array, weights: Array, h: Array, vector: Array
) -> None:
    (frames, width), units, scratch = h.shape, len(vector), np.empty(LANES, np.float32)
    dhidden, part = np.empty((BLOCK, units), np.float32), np.empty_like(dmatrix)
    for first in range(0, frames, BLOCK):
        last = min(first + BLOCK, frames)
        for t in range(first, last):
            even, odd = splat(0.0), splat(0.0)
            for c in range(0, width, 2 * LANES):
                a, b = load(h, t * width + c), load(h, t * width + c + LANES)
                even = even + a * (load(g, c) + a * load(g, width + c))
                odd = odd + b * (load(g, c + LANES) + b * load(g, width + c + LANES))
            dscore = splat(weights[t] * (_lanes_sum(even + odd, scratch) - expected))
            for unit in range(0, units, LANES):
                value = load(hidden, t * units + unit)
                inner = dscore * load(vector, unit) * (splat(1.0) - value * value)
                store(dhidden, (t - first) * units + unit, inner)
                store(dsmall, unit, load(dsmall, unit) + inner)
                store(dsmall, units + unit, load(dsmall, units + unit) + dscore * value)
        add_product(dmatrix, part, dhidden[: last - first], h[first:last])


@njit(cache=True, parallel=True)
def _backward_chunks(
    dmatrix: Array, dsmall: Array, g: Array, expected: Array, hidden: Array, weights: Array, table: Array, vector: Array
) -> None:
    """Sum the gradients into ``dmatrix``, and those of the bias and vector into ``dsmall``, in one slice per thread."""
    for thread in prange(len(dmatrix)):
        for chunk in range(thread, len(table), len(dmatrix)):
            address, frames, first = table[chunk]
            h, last = carray(floats_at(address), (frames, g.shape[2])), first + frames
            rows = hidden[first:last], weights[first:last]
            _backward(dmatrix[thread], dsmall[thread], g[chunk], expected[chunk], rows[0], rows[1], h, vector)


class Moments(torch.autograd.Function):
    """The kernels' version of ``AttentiveStatistics.moments``, as an autograd function."""

    @staticmethod
    def forward(ctx: Any, chunks: list[Tensor], matrix: Tensor, bias: Tensor, vector: Tensor) -> Tensor:
        """Return each chunk's weighted means of its frames and of their squares, as [chunks, 2, width].

        Args:
            ctx: Autograd's store for the backward pass.
            chunks: Contiguous float32 chunks [frames, width] that need no gradient.
            matrix: The weights [units, width] of the attention's hidden layer.
            bias: The bias of that layer.
            vector: The weights that turn that layer into a frame's score.
        """
        (units, width), starts = matrix.shape, np.cumsum([0, *map(len, chunks)])
        if any(chunk.shape[1] != width for chunk in chunks):  # the kernels would read past its end
            raise ValueError(f"frames must be {width} wide")
        table = np.array([(h.data_ptr(), len(h), start) for h, start in zip(chunks, starts, strict=False)], np.intp)
        out, kept = torch.zeros(len(chunks), 2, width), (torch.empty(starts[-1], units), torch.empty(starts[-1]))
        ctx.arrays, ctx.chunks = (*(tensor.numpy() for tensor in kept), table), chunks
        parameters = (tensor.detach().contiguous().numpy() for tensor in (matrix.T, bias, vector))
        _forward_chunks(out.numpy(), *ctx.arrays, *parameters, use_torchs_threads())
        ctx.save_for_backward(out, vector)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the matrix, bias and vector, from the output's ``gradient`` and what ``ctx`` kept."""
        (out, vector), threads = ctx.saved_tensors, use_torchs_threads()
        dmatrix, dsmall = torch.zeros(threads, len(vector), out.shape[2]), torch.zeros(threads, 2, len(vector))
        # The softmax's backward pass needs the weighted mean of the weights' gradients, which the outputs give.
        tensors = dmatrix, dsmall, gradient.contiguous(), (gradient * out).sum((1, 2))
        _backward_chunks(*(tensor.numpy() for tensor in tensors), *ctx.arrays, vector.detach().numpy())
        return None, dmatrix.sum(0), *dsmall.sum(0)
