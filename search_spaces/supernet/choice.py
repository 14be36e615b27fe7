"""A choice among options, relaxed into weights that a supernet can learn."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


class Choice(nn.Module):
    """A module that, once it ``offer``s options, mixes them by the softmax of ``alphas`` [..., options].

    The alphas are the parameters that DARTS learns for the options. A search strategy may impose other weights.
    """

    key = ""  # the setting that is chosen; empty while there is nothing to choose
    imposed: Tensor | None = None
    sampled = False  # whether most imposed weights are 0, and their options need not be computed

    def offer(self, key: str, options: Sequence[Any], *rows: int) -> None:
        """Open the setting ``key`` to ``options``. ``rows`` is the shape of the decisions, such as a cell's edges."""
        self.key, self.options = key, tuple(options)
        self.alphas = nn.Parameter(1e-3 * torch.randn(*rows, len(options)))

    def weights(self) -> Tensor:
        """Return the weight of each option in this pass."""
        return self.alphas.softmax(-1) if self.imposed is None else self.imposed
