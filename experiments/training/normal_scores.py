"""Replaces each measure by the normal score of its rank among the training speakers. Loads without torch.

Measures such as jitter or pause length are skewed, and one extreme speaker would otherwise set their slope.
"""

import numpy as np
from scipy.special import ndtri

SHARES = np.linspace(0.025, 0.975, 20)  # of the speakers below each knot. Beyond the ends, a score changes no more.


def knots_of(numbers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return percentiles and their scores, [2, knots, measures], for ``numbers`` [rows, measures] with ``weights``."""
    found = np.zeros((2, len(SHARES), numbers.shape[1]))
    for measure, column in enumerate(numbers.T):
        if (known := ~np.isnan(column)).any():
            values, places = np.unique(column[known], return_inverse=True)
            mass = np.bincount(places, weights[known]) / weights[known].sum()
            below = mass.cumsum() - mass / 2
            knots = np.interp(SHARES, below, values)
            found[:, :, measure] = knots, ndtri(np.interp(knots, values, below))
    return found


def normal_scores(numbers: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the scores of ``numbers`` [rows, measures] between the ``knots``. What is unknown stays NaN."""
    return np.stack([np.interp(column, *knots[:, :, n]) for n, column in enumerate(numbers.T)], 1)


def measures_at(scores: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the value of each measure that has these ``scores`` [measures] between the ``knots``."""
    return normal_scores(scores[None], knots[::-1])[0]
