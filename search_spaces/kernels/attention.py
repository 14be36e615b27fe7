"""CPU kernels for the attentive pooling of frozen frames.

Each thread takes whole chunks, and reads each from memory once in a pass. A row of ``table`` describes one chunk: its
address, its number of frames, and its first row in ``hidden`` and ``weights``.
"""

from typing import Any

import numpy as np
import torch
from numba import carray, prange
from numpy import ndarray as Array
from torch import Tensor
from torch.autograd.function import once_differentiable

from search_spaces.kernels.products import add_product, product
from search_spaces.kernels.simd import (
    Lanes,
    floats_at,
    if_greater,
    kernel,
    lanes_for,
    load,
    splat,
    store,
    subroutine,
    use_torchs_threads,
)

BLOCK = 64  # frames that stay in a core's cache between their two uses


@subroutine
def _tanh(lanes: Lanes, x: Any) -> Any:
    """Compute tanh by Lambert's continued fraction, x / (1 + x^2 / (3 + ...)). Beyond 9 it is 1 in float32."""
    limit, negative = splat(lanes, 9.0), splat(lanes, -9.0)
    x = if_greater(x, limit, limit, if_greater(negative, x, negative, x))
    top, bottom = splat(lanes, 31.0), splat(lanes, 1.0)
    for odd in range(29, 0, -2):
        top, bottom = splat(lanes, odd) * top + x * x * bottom, top
    return x * bottom / top


@subroutine
def _lanes_sum(lanes: Lanes, value: Any, scratch: Array) -> Any:
    store(scratch, 0, value)
    total = np.float32(0)
    for lane in range(len(lanes)):
        total += scratch[lane]
    return total


@subroutine
def _forward(
    lanes: Lanes, out: Array, hidden: Array, weights: Array, h: Array, matrix: Array, bias: Array, vector: Array
) -> None:
    (frames, width), units, scratch = h.shape, len(vector), np.empty(len(lanes), np.float32)
    product(lanes, hidden, h, matrix, frames)
    for t in range(frames):
        score = splat(lanes, 0.0)
        for unit in range(0, units, len(lanes)):
            value = _tanh(lanes, load(lanes, hidden, t * units + unit) + load(lanes, bias, unit))
            store(hidden, t * units + unit, value)
            score = score + value * load(lanes, vector, unit)
        weights[t] = _lanes_sum(lanes, score, scratch)
    highest, total = weights.max(), 0.0
    for t in range(frames):
        weights[t] = np.exp(weights[t] - highest)
        total += weights[t]
    for t in range(frames):
        weights[t] /= total
        weight = splat(lanes, weights[t])
        for c in range(0, width, len(lanes)):
            value = load(lanes, h, t * width + c)
            store(out, c, load(lanes, out, c) + weight * value)
            store(out, width + c, load(lanes, out, width + c) + weight * value * value)


@kernel
def _forward_chunks(
    lanes: Lanes,
    out: Array,
    hidden: Array,
    weights: Array,
    table: Array,
    matrix: Array,
    bias: Array,
    vector: Array,
    threads: int,
) -> None:
    for thread in prange(threads):
        for chunk in range(thread, len(table), threads):
            address, frames, first = table[chunk]
            h, last = carray(floats_at(address), (frames, len(matrix))), first + frames
            _forward(lanes, out[chunk], hidden[first:last], weights[first:last], h, matrix, bias, vector)


@subroutine
def _backward(
    lanes: Lanes,
    dmatrix: Array,
    dsmall: Array,
    g: Array,
    expected: float,
    hidden: Array,
    weights: Array,
    h: Array,
    vector: Array,
) -> None:
    (frames, width), units, scratch = h.shape, len(vector), np.empty(len(lanes), np.float32)
    dhidden = np.empty((BLOCK, units), np.float32)
    for first in range(0, frames, BLOCK):
        last = min(first + BLOCK, frames)
        for t in range(first, last):
            even, odd = splat(lanes, 0.0), splat(lanes, 0.0)
            for c in range(0, width, 2 * len(lanes)):
                a, b = load(lanes, h, t * width + c), load(lanes, h, t * width + c + len(lanes))
                even = even + a * (load(lanes, g, c) + a * load(lanes, g, width + c))
                odd = odd + b * (load(lanes, g, c + len(lanes)) + b * load(lanes, g, width + c + len(lanes)))
            dscore = splat(lanes, weights[t] * (_lanes_sum(lanes, even + odd, scratch) - expected))
            for unit in range(0, units, len(lanes)):
                value = load(lanes, hidden, t * units + unit)
                inner = dscore * load(lanes, vector, unit) * (splat(lanes, 1.0) - value * value)
                store(dhidden, (t - first) * units + unit, inner)
                store(dsmall, unit, load(lanes, dsmall, unit) + inner)
                store(dsmall, units + unit, load(lanes, dsmall, units + unit) + dscore * value)
        add_product(lanes, dmatrix, dhidden, h[first:], last - first)


@kernel
def _backward_chunks(
    lanes: Lanes,
    dmatrix: Array,
    dsmall: Array,
    g: Array,
    expected: Array,
    hidden: Array,
    weights: Array,
    table: Array,
    vector: Array,
) -> None:
    """Sum the gradients into ``dmatrix``, and those of the bias and vector into ``dsmall``, in one slice per thread."""
    for thread in prange(len(dmatrix)):
        for chunk in range(thread, len(table), len(dmatrix)):
            address, frames, first = table[chunk]
            h, last = carray(floats_at(address), (frames, g.shape[2])), first + frames
            rows = hidden[first:last], weights[first:last]
            _backward(lanes, dmatrix[thread], dsmall[thread], g[chunk], expected[chunk], rows[0], rows[1], h, vector)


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
        ctx.lanes = lanes_for(units, width // 2)  # the backward pass reads a frame two vectors at a time
        _forward_chunks(ctx.lanes, out.numpy(), *ctx.arrays, *parameters, use_torchs_threads())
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
        _backward_chunks(ctx.lanes, *(tensor.numpy() for tensor in tensors), *ctx.arrays, vector.detach().numpy())
        return None, dmatrix.sum(0), *dsmall.sum(0)
