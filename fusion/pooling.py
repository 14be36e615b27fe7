"""From a recording's frames to one vector: pool each chunk, then average the chunks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

VARIANCE_FLOOR = 1e-6  # the square root has no gradient at 0, which constant frames reach


def pool(chunks: Sequence[Tensor], method: str) -> Tensor:
    """Pooling without parameters. Chunks are [..., frames, width]; "statistics" joins the mean and the deviation."""

    def one(frames: Tensor) -> Tensor:
        if method == "max":
            return frames.amax(-2)
        mean = frames.mean(-2)
        if method == "mean":
            return mean
        variance = (frames - mean.unsqueeze(-2)).square().mean(-2)
        return torch.cat([mean, variance.clamp_min(VARIANCE_FLOOR).sqrt()], -1)

    return torch.stack([one(frames) for frames in chunks]).mean(0)


class _Moments(torch.autograd.Function):
    """Each chunk's attention-weighted means of h and h^2, as [chunks, 2, width].

    Written by hand so that a chunk is read from memory once each way, and nothing of its size is kept.
    """

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, bias: Tensor, vector: Tensor, *chunks: Tensor) -> Tensor:
        out = matrix.new_empty(len(chunks), 2, 1, matrix.shape[1])
        squares = matrix.new_empty(max(map(len, chunks)), matrix.shape[1])
        hidden, weights = [], []
        for h, (first, second) in zip(chunks, out, strict=True):
            hidden.append(F.linear(h, matrix, bias).tanh_())
            weights.append((hidden[-1] @ vector).softmax(0)[None])
            torch.mm(weights[-1], h, out=first)
            torch.mm(weights[-1], torch.mul(h, h, out=squares[: len(h)]), out=second)
        ctx.save_for_backward(matrix, vector, *chunks)
        ctx.hidden, ctx.weights = hidden, weights
        return out[:, :, 0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        matrix, vector, *chunks = ctx.saved_tensors
        dmatrix, dbias, dvector = torch.zeros_like(matrix), torch.zeros_like(vector), torch.zeros_like(vector)
        scratch = matrix.new_empty(max(map(len, chunks)), matrix.shape[1])
        dchunks = []
        for h, hidden, (weight,), (first, second), needed in zip(
            chunks, ctx.hidden, ctx.weights, gradient, ctx.needs_input_grad[3:], strict=True
        ):
            dweight = torch.addmv(h @ first, torch.mul(h, h, out=scratch[: len(h)]), second)
            dscore = weight * (dweight - weight @ dweight)
            dhidden = torch.outer(dscore, vector).mul_(1 - hidden * hidden)
            dvector.addmv_(hidden.T, dscore)
            dbias += dhidden.sum(0)
            dmatrix.addmm_(dhidden.T, h)
            dchunks.append(weight[:, None] * (first + 2 * second * h) + dhidden @ matrix if needed else None)
        return dmatrix, dbias, dvector, *dchunks


class AttentiveStatistics(nn.Module):
    """Okabe et al., 2018: the mean and deviation of frames under softmax(v' tanh(W h + b)), which starts uniform.

    ``centre`` and ``spread`` standardise h for the attention alone.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, attention_width: int) -> None:
        super().__init__()
        self.hidden, self.vector = nn.Linear(width, attention_width), nn.Parameter(torch.zeros(attention_width))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def forward(self, groups: Sequence[Sequence[Tensor]]) -> Tensor:
        """Groups of chunks [frames, width], such as a recording's, to [groups, 2 width]."""
        matrix = self.hidden.weight / self.spread
        chunks = [chunk.to(matrix.dtype) for group in groups for chunk in group]
        with torch.autocast("cuda" if matrix.is_cuda else "cpu", enabled=False):  # the variance needs every digit
            bias = self.hidden.bias - matrix @ self.centre
            mean, square = _Moments.apply(matrix, bias, self.vector, *chunks).unbind(1)
        pooled = torch.cat([mean, (square - mean * mean).clamp_min(VARIANCE_FLOOR).sqrt()], 1)
        return torch.stack([group.mean(0) for group in pooled.split([len(group) for group in groups])])
