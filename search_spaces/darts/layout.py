"""Says where the parameters of a node's convolutions lie in its flat tensors.

A unit is a ReLU, a depthwise convolution, a pointwise convolution and a batch norm, in that order. A dilated
convolution is one unit, and a separable one is two.
"""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

EPS, MOMENTUM = 1e-5, 0.1  # torch's defaults for batch norm

# name: kernel size, dilation, units
CONVOLUTIONS = {
    "dil_conv_3x3": (3, 2, 1),
    "dil_conv_5x5": (5, 2, 1),
    "sep_conv_3x3": (3, 1, 2),
    "sep_conv_5x5": (5, 1, 2),
}


class Term(NamedTuple):
    """One term of a node's sum: an operation, its stride, and the index of the state that it reads."""

    operation: str
    stride: int
    source: int


class UnitLayout:
    """The numbering of the units of ``terms``, which must be sorted.

    Attributes:
        sources: The states that the terms read, in rising order.
        inner: The number of separable convolutions. Their first units come first, and unit ``inner + t`` ends term t.
        units: The one or two units of each term.
        first_tap: The row at which each unit's depthwise kernel begins, and then the total number of rows.
        tables: For each source, its stride and the kernels' table of the units that read it.
        second: The kernels' table of the separable convolutions' second units.
        groups: Runs of terms that differ only in their source, and so can be one grouped convolution.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = list(terms)
        self.sources = sorted({term.source for term in terms})
        separable = [t for t, term in enumerate(terms) if CONVOLUTIONS[term.operation][2] == 2]
        self.inner = len(separable)
        self.units = [
            [separable.index(t), self.inner + t] if t in separable else [self.inner + t] for t in range(len(terms))
        ]
        shapes = [CONVOLUTIONS[terms[t].operation][:2] for t in [*separable, *range(len(terms))]]
        self.first_tap = [0, *accumulate(k * k for k, _ in shapes)]

        def table(pairs: list[tuple[int, int]]) -> np.ndarray:
            return np.array([(unit, source, *shapes[unit], self.first_tap[unit]) for unit, source in pairs], np.intp)

        strides = {term.source: term.stride for term in terms}
        self.tables = [
            (strides[source], table([(self.units[t][0], 0) for t, term in enumerate(terms) if term.source == source]))
            for source in self.sources
        ]
        self.second = table([(self.units[t][1], self.units[t][0]) for t in separable])
        self.groups = [list(run) for _, run in groupby(range(len(terms)), lambda t: terms[t][:2])]

    def subset(self, terms: Sequence[int]) -> tuple[UnitLayout, np.ndarray, np.ndarray]:
        """Return the layout of the ``terms`` with these indices, and the indices here of its units and of its taps."""
        units = [self.units[t][0] for t in terms if len(self.units[t]) == 2] + [self.units[t][-1] for t in terms]
        taps = np.concatenate([np.arange(self.first_tap[unit], self.first_tap[unit + 1]) for unit in units])
        return UnitLayout([self.terms[t] for t in terms]), np.array(units), taps
