"""What the speech and text branches share."""

from typing import Any

import torch
from torch import Tensor, nn

from fusion.operators import Stream


class Standardize(nn.Module):
    """(x - mean) / deviation, which changes nothing until it is fitted."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))

    def fit(self, rows: Tensor) -> None:
        deviation = rows.std(0, correction=0)
        self.mean.copy_(rows.mean(0))
        self.deviation.copy_(deviation.where(deviation > 1e-6, 1))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.deviation


class Branch(nn.Module):
    """One modality's inputs to a ``Stream``. A pretrained encoder that is being tuned is held as ``encoder``."""

    encoder: nn.Module | None

    def __init__(self, width: int, item_width: int, projection: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, projection) if projection else nn.Identity()
        self.width, self.item_width = projection or width, item_width

    def calibrate(self, summary: Tensor) -> None:
        """Fit the standardisation to the training rows' ``summary``, which has a row each."""
        raise NotImplementedError

    def forward(self, inputs: Any) -> Stream:
        raise NotImplementedError
