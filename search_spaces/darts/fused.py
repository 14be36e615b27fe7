"""The CPU path of ``Convolutions``: one autograd node, and a few kernel calls, for all that enters a cell's node."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from search_spaces.darts import kernels
from search_spaces.darts.layout import EPS, MOMENTUM, Layout


def _channels_last(x: Tensor) -> np.ndarray:
    return x.detach().permute(0, 2, 3, 1).contiguous().numpy()


def _empty(*shape: int) -> np.ndarray:
    return torch.empty(shape).numpy()  # aligned to cache lines, which NumPy's are not


def _threads(images: int) -> int:
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(threads)
    if torch.get_num_threads() != wanted:  # the two share OpenMP, whose thread count numba resets as it starts
        torch.set_num_threads(wanted)
    return min(threads, images)


class FusedConvolutions(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        layout: Layout,
        training: bool,
        running: Tensor,
        weights: Tensor,
        taps: Tensor,
        matrices: Tensor,
        affine: Tensor | None,
        *inputs: Tensor,
    ) -> Tensor:
        xs = [_channels_last(x)[None] for x in inputs]
        _, images, height, width, channels = xs[0].shape
        stride, threads, units = layout.tables[0][0], _threads(images), len(matrices)
        y = _empty(units, images, -(-height // stride), -(-width // stride), channels)
        moments = _empty(units, images, 2, channels)
        mean, variance = kept = running.numpy() if not training else _empty(2, units, channels)
        one, zero = np.ones((units, channels), np.float32), np.zeros((units, channels), np.float32)
        gain, bias = (one, zero) if affine is None else affine.detach().numpy()
        inverse, scale, shift = _empty(3, units, channels)
        parameters = taps.detach().numpy(), matrices.detach().numpy()

        def normalize(rows: slice) -> None:
            if training:
                means = moments[rows, :, 0]
                mean[rows] = means.mean(1)
                variance[rows] = (moments[rows, :, 1] + np.square(means - mean[rows, None])).mean(1)
            inverse[rows] = 1 / np.sqrt(variance[rows] + EPS)
            scale[rows] = gain[rows] * inverse[rows]
            shift[rows] = bias[rows] - mean[rows] * scale[rows]

        for x, (stride, table) in zip(xs, layout.tables, strict=True):
            kernels.forward(y, moments, x, one, zero, table, *parameters, stride, threads)
        inner, last = slice(layout.inner), slice(layout.inner, None)
        if layout.inner:
            normalize(inner)
            kernels.forward(y, moments, y, scale, shift, layout.second, *parameters, 1, threads)
        normalize(last)
        if training:
            count = y[0].size // channels
            unbiased = np.array([1, count / max(count - 1, 1)], np.float32)[:, None, None]
            running.lerp_(torch.from_numpy(kept * unbiased), MOMENTUM)

        w = weights.detach().numpy()[:, None]
        out = torch.empty((images, channels, *y.shape[2:4]), memory_format=torch.channels_last)
        kernels.combine(_channels_last(out), y[last], w * scale[last], (w * shift[last]).sum(0))
        ctx.save_for_backward(torch.from_numpy(y), weights, taps, matrices, *inputs)
        ctx.layout, ctx.training, ctx.norm = layout, training, (mean, inverse, scale, shift, gain, bias)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        y, weights, taps, matrices = (tensor.detach().numpy() for tensor in ctx.saved_tensors[:4])
        xs = [_channels_last(x)[None] for x in ctx.saved_tensors[4:]]
        layout, (mean, inverse, scale, shift, gain, bias) = ctx.layout, ctx.norm
        units, images, _, _, channels = y.shape
        threads, learns = _threads(images), ctx.needs_input_grad[4]
        dtaps = np.zeros((threads, len(taps) * learns, channels), np.float32)
        dmatrices = np.zeros((threads, units * learns, channels, channels), np.float32)
        parameters = taps, np.ascontiguousarray(matrices.transpose(0, 2, 1))
        daffine, terms = _empty(2, units, channels), np.zeros((units, 3, channels), np.float32)

        def unnormalize(rows: slice, g: np.ndarray, weight: Any) -> tuple[np.ndarray, np.ndarray]:
            sums = _empty(len(y[rows]), images, 2, channels)
            kernels.correlate(sums, g, y[rows], mean[rows])
            plain, product = sums.sum(1).swapaxes(0, 1)
            product *= inverse[rows]
            daffine[0, rows], daffine[1, rows] = weight * product, weight * plain
            terms[rows, 0] = weight * scale[rows]
            if ctx.training:
                share = terms[rows, 0] * (-channels / y[0].size)
                terms[rows, 1] = share * product * inverse[rows]
                terms[rows, 2] = share * plain - terms[rows, 1] * mean[rows]
            return plain, product

        inner, last = slice(layout.inner), slice(layout.inner, None)
        # The gradients of the inner units' outputs, then the node's own, which all other units share.
        g = _empty(layout.inner + 1, *y.shape[1:])
        torch.from_numpy(g[-1]).copy_(gradient.permute(0, 2, 3, 1))
        plain, product = unnormalize(last, g[-1:], weights[:, None])
        dweights = (gain[last] * product + bias[last] * plain).sum(1)
        if layout.inner:
            kernels.backward(g, dtaps, dmatrices, g, terms, y, y, scale, shift, layout.second, *parameters, 1)
            unnormalize(inner, g[inner], 1)

        dxs = [torch.empty(x.shape) for x in xs]
        one, zero = np.ones((1, channels), np.float32), np.zeros((1, channels), np.float32)
        for dx, x, (stride, table) in zip(dxs, xs, layout.tables, strict=True):
            kernels.backward(dx.numpy(), dtaps, dmatrices, g, terms, y, x, one, zero, table, *parameters, stride)
        arrays = dweights, dtaps.sum(0), dmatrices.sum(0), daffine
        wanted = [
            torch.from_numpy(a) if need else None for a, need in zip(arrays, ctx.needs_input_grad[3:7], strict=True)
        ]
        return None, None, None, *wanted, *(dx[0].permute(0, 3, 1, 2) for dx in dxs)
