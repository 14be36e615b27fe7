"""Mutual information neural estimation (Belghazi et al., 2018)."""

import math

import torch
from torch import Tensor, nn


class Mine(nn.Module):
    """Estimates the mutual information between speech and text vectors by the Donsker-Varadhan lower bound.

    The bound is mean T(x_i, y_i) - log mean exp T(x_i, y_j), where T is a small network and the second mean is over
    every pair with i != j.

    Args:
        speech: The width of the speech vectors.
        text: The width of the text vectors.
        width: The width of T's hidden layers.
    """

    def __init__(self, speech: int, text: int, width: int = 64) -> None:
        super().__init__()
        self.speech, self.text = nn.Linear(speech, width), nn.Linear(text, width, bias=False)
        self.statistic = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the bound for a batch of speech vectors ``x`` and text vectors ``y``. It is 0 for a batch of one."""
        n = len(x)
        if n < 2:  # no mismatched pair exists
            return x.new_zeros(())
        scores = self.statistic(self.speech(x)[:, None] + self.text(y)[None])[..., 0]
        mismatched = scores.masked_fill(torch.eye(n, dtype=torch.bool, device=x.device), -math.inf)
        return scores.diagonal().mean() - mismatched.logsumexp((0, 1)) + math.log(n * (n - 1))
