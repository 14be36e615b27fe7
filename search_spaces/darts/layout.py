"""Where the parameters of a node's convolutions lie in its flat buffers.

A unit is ReLU, depthwise, pointwise and batch norm. A dilated convolution is one unit and a separable one two.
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
    """One operation on one edge."""

    operation: str
    stride: int
    source: int


class UnitLayout:
    """The units of ``terms``, which must be sorted.

    The first ``inner`` units begin the separable convolutions. Unit ``inner + t`` ends term t.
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
        # Runs of terms that differ only in their source, and so can be one grouped convolution.
        self.groups = [list(run) for _, run in groupby(range(len(terms)), lambda t: terms[t][:2])]

    def subset(self, terms: Sequence[int]) -> tuple["UnitLayout", np.ndarray, np.ndarray]:
        """The layout of some of the terms, and where its units and its taps lie in this one."""
        units = [self.units[t][0] for t in terms if len(self.units[t]) == 2] + [self.units[t][-1] for t in terms]
        taps = np.concatenate([np.arange(self.first_tap[unit], self.first_tap[unit + 1]) for unit in units])
        return UnitLayout([self.terms[t] for t in terms]), np.array(units), taps
