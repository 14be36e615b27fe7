"""Modules that weight the layers of a speech encoder, after each layer's frames have been pooled."""

import torch
from torch import Tensor, nn


class LearnedWeights(nn.Module):
    """A learned softmax over so many ``layers``, which is the same for every recording."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(0.1 * torch.randn(layers))

    def forward(self, pooled: Tensor) -> Tensor:
        """Return the weights [batch, layers] for the ``pooled`` layers [batch, layers, width]."""
        return self.logits.softmax(0).expand(len(pooled), -1)


class TwoStepAttention(nn.Module):
    """TSAC's attention over layers (its equation 1), which differs between recordings.

    The weights are the softmax over the layers of tanh(w tanh(W h + b) + c), where h is a pooled layer of the given
    ``width``.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.channel, self.layer = nn.Linear(width, width), nn.Linear(width, 1)

    def forward(self, pooled: Tensor) -> Tensor:
        """Return the weights [batch, layers] for the ``pooled`` layers [batch, layers, width]."""
        return self.layer(self.channel(pooled).tanh()).tanh()[..., 0].softmax(1)
