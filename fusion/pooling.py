"""Pools a recording's frames into one vector, by pooling each chunk of frames and then averaging the chunks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

VARIANCE_FLOOR = 1e-6  # the square root has no gradient at 0, which constant frames reach


def pool(chunks: Sequence[Tensor], method: str) -> Tensor:
    """Return one recording's vector, pooled without learned parameters.

    Args:
        chunks: The recording's chunks, each [..., frames, width].
        method: "mean", "max", or "statistics", which joins the mean and the standard deviation.
    """

    def one(frames: Tensor) -> Tensor:
        if method == "max":
            return frames.amax(-2)
        mean = frames.mean(-2)
        if method == "mean":
            return mean
        variance = (frames - mean.unsqueeze(-2)).square().mean(-2)
        return torch.cat([mean, variance.clamp_min(VARIANCE_FLOOR).sqrt()], -1)

    return torch.stack([one(frames) for frames in chunks]).mean(0)


class AttentiveStatistics(nn.Module):
    """Attentive statistics pooling (Okabe et al., 2018): the mean and standard deviation of weighted frames.

    The weights of the frames h are softmax(v' tanh(W h + b)), which starts uniform. The buffers ``centre`` and
    ``spread`` standardise h for the attention alone.

    Args:
        width: The width of a frame.
        attention_width: The number of rows of W.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, attention_width: int) -> None:
        super().__init__()
        self.hidden, self.vector = nn.Linear(width, attention_width), nn.Parameter(torch.zeros(attention_width))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def weights(self, frames: Tensor) -> Tensor:
        """Return the attention [..., frames] over ``frames`` [..., frames, width]."""
        return (self.hidden((frames - self.centre) / self.spread).tanh() @ self.vector).softmax(-1)

    def moments(self, chunks: Sequence[Tensor], matrix: Tensor, bias: Tensor) -> Tensor:
        """Return each chunk's weighted means of h and of h squared, as [chunks, 2, width].

        Args:
            chunks: The chunks, each [frames, width].
            matrix: W, with the standardisation folded in.
            bias: b, with the standardisation folded in.
        """
        weights = [(F.linear(h, matrix, bias).tanh() @ self.vector).softmax(0) for h in chunks]
        return torch.stack([torch.stack([w @ h, w @ (h * h)]) for w, h in zip(weights, chunks, strict=True)])

    def forward(self, groups: Sequence[Sequence[Tensor]]) -> Tensor:
        """Pool ``groups`` of chunks [frames, width], such as each recording's, into vectors [groups, 2 width]."""
        matrix = self.hidden.weight / self.spread
        chunks = [chunk.to(matrix.dtype) for group in groups for chunk in group]
        with torch.autocast("cuda" if matrix.is_cuda else "cpu", enabled=False):  # the variance needs every digit
            bias = self.hidden.bias - matrix @ self.centre
            mean, square = self.moments(chunks, matrix, bias).unbind(1)
        pooled = torch.cat([mean, (square - mean * mean).clamp_min(VARIANCE_FLOOR).sqrt()], 1)
        return torch.stack([group.mean(0) for group in pooled.split([len(group) for group in groups])])
