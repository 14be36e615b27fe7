"""What the torch modules of all branches share."""

import torch
from torch import Tensor, nn

from fusion.operators import Stream
from search_spaces.branches.sources import Input

IGNORED = 1e30  # The deviation that standardises any value to nothing.


class Standardize(nn.Module):
    """Computes (x - mean) / deviation for values of the given ``shape``. It changes nothing until it is fitted."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))

    def fit(self, rows: Tensor) -> None:
        """Take the mean and the deviation from the first axis of ``rows``."""
        deviation = rows.std(0, correction=0)
        self.mean.copy_(rows.mean(0))
        self.deviation.copy_(deviation.where(deviation > 1e-6, 1))

    def forward(self, x: Tensor) -> Tensor:
        """Standardise ``x``."""
        return (x - self.mean) / self.deviation


class BranchModule[I: Input](nn.Module):
    """The part of a network that turns one branch's input into a vector for each recording.

    Args:
        width: The width of that vector before it is projected.
        item_width: The width of one frame or token, where the fusion reads sequences.
        projection: The width that ``self.project`` maps the vector to. At 0 it is left as it is.
    """

    standardize: Standardize
    mixes_layers = False

    def __init__(self, width: int, item_width: int, projection: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, projection) if projection else nn.Identity()
        self.width, self.item_width = projection or width, item_width

    @property
    def pretrained(self) -> nn.Module | None:
        """The part whose weights are pretrained, and are therefore trained gently."""
        return None

    def calibrate(self, summary: Tensor) -> None:
        """Fit the standardisation to the training rows of the source's ``summary``."""
        self.standardize.fit(summary)

    @property
    def typical(self) -> Tensor:
        """The training rows' mean input, where the input is a vector that is standardised."""
        return self.standardize.mean if hasattr(self, "standardize") else torch.zeros(())

    def layer_weights(self, inputs: I) -> Tensor:
        """Return the weights [batch, layers] that an encoder's layers get for ``inputs``, if ``mixes_layers``."""
        raise NotImplementedError

    def forward(self, inputs: I) -> Stream:
        """Return the vectors [batch, width] for ``inputs``, with their sequences if the fusion reads those."""
        raise NotImplementedError


class VectorModule(BranchModule[Tensor]):
    """Standardises a fixed vector of ``width`` measures and maps it to ``projection``.

    An unknown measure, which is NaN, counts as the training rows' mean. Where the fusion reads ``sequences``, the
    vector is a sequence of one item.
    """

    def __init__(self, width: int, projection: int, sequences: bool) -> None:
        super().__init__(width, width, projection)
        self.standardize, self.sequences = Standardize(width), sequences

    def calibrate(self, summary: Tensor) -> None:
        """Fit the standardisation to the training rows of ``summary``.

        A measure that is unknown or the same in all of them is ignored from then on, since its weights learn nothing.
        """
        filled = summary.where(~summary.isnan(), summary.nanmean(0).nan_to_num())
        self.standardize.fit(filled)
        spread = filled.amax(0) - filled.amin(0)
        self.standardize.deviation.masked_fill_(spread <= 1e-6 * filled.abs().amax(0), IGNORED)

    def forward(self, inputs: Tensor) -> Stream:
        """Return the projected vectors for ``inputs`` [batch, width]."""
        standard = self.standardize(inputs.where(~inputs.isnan(), self.typical))
        return Stream(self.project(standard), standard.split(1) if self.sequences else ())
