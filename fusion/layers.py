"""Weights for an encoder's layers: pooled layers [batch, layers, width] in, weights [batch, layers] out."""

import torch
from torch import Tensor, nn


class LearnedWeights(nn.Module):
    """One softmax weight a layer, the same for every recording."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(0.1 * torch.randn(layers))

    def forward(self, pooled: Tensor) -> Tensor:
        return self.logits.softmax(0).expand(len(pooled), -1)


class TwoStepAttention(nn.Module):
    """TSAC's equation 1: softmax over layers of tanh(w tanh(W h + b) + c)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.channel, self.layer = nn.Linear(width, width), nn.Linear(width, 1)

    def forward(self, pooled: Tensor) -> Tensor:
        return self.layer(self.channel(pooled).tanh()).tanh()[..., 0].softmax(1)
