"""Ridge regression whose penalty and calibration come from exact leave-speaker-out predictions. Loads without torch.

A leave-speaker-out prediction for a recording is that of the model fitted without any recording of its speaker. One
eigendecomposition gives them all, for every penalty, without fitting again.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from experiments.training.calibration import Outcomes

PENALTIES = np.logspace(-3, 2.5, 12)  # for rows of mean square length 1, and weights that sum to the speakers


class Ridge(NamedTuple):
    """A fitted model, whose outputs are logits or a score.

    Attributes:
        slopes: [columns, outputs].
        intercepts: [outputs].
        left_out: The calibrated leave-speaker-out outputs of the training rows, [rows, outputs].
        penalty: The penalty that was chosen.
    """

    slopes: np.ndarray
    intercepts: np.ndarray
    left_out: np.ndarray
    penalty: float


class Solutions:
    """Weighted ridge regression with a free intercept, solved for any penalty.

    Args:
        matrix: The features [rows, columns], dense or sparse.
        targets: [rows, outputs].
        weights: The weight of each row's squared error.
        speakers: A number for each row's speaker, counted from 0.
    """

    def __init__(self, matrix: Any, targets: np.ndarray, weights: np.ndarray, speakers: np.ndarray) -> None:
        self.matrix, self.root, share = matrix, np.sqrt(weights)[:, None], weights / weights.sum()
        self.centre, self.mean = share @ matrix, share @ targets
        self.targets, self.unit = self.root * (targets - self.mean), np.sqrt(share)[:, None]
        if sparse.issparse(matrix) or matrix.shape[1] >= len(targets):
            kernel = matrix @ matrix.T
            kernel = np.array(kernel.toarray() if sparse.issparse(kernel) else kernel, float)
            towards = kernel @ share
            kernel += share @ towards - towards - towards[:, None]
            values, vectors = linalg.eigh(kernel * self.root * self.root.T, driver="evd", overwrite_a=True)
        else:  # there are fewer columns than rows, so their products are the smaller matrix
            scaled = self.root * (matrix - self.centre)
            values, vectors = linalg.eigh(scaled.T @ scaled, driver="evd", overwrite_a=True)
            vectors = scaled @ vectors / np.sqrt(values.clip(1e-30))
        kept = values > 1e-9 * max(values[-1], 1e-9)
        self.values, self.vectors = values[kept], vectors[:, kept]
        self.projected = self.vectors.T @ self.targets
        # Speakers with equally many recordings are left out in one batch, as rows [speakers, recordings].
        order, counts = np.argsort(speakers, kind="stable"), np.bincount(speakers)[speakers]
        self.batches = [order[counts[order] == count].reshape(-1, count) for count in np.unique(counts)]

    def left_out(self, penalty: float) -> np.ndarray:
        """Return the leave-speaker-out predictions at this ``penalty``, less the other speakers' mean target.

        That mean falls when a high target is left out, which would make features that tell nothing look inverted.
        """
        kept = self.values / (self.values + penalty)
        residuals = self.targets - self.vectors @ (kept[:, None] * self.projected)
        found = np.empty_like(residuals)
        for rows in self.batches:
            vectors, unit, targets = self.vectors[rows], self.unit[rows], self.targets[rows]
            rest = np.eye(rows.shape[1]) - unit @ unit.mT
            without_features = np.linalg.solve(rest, targets)
            found[rows] = without_features - np.linalg.solve(rest - (vectors * kept) @ vectors.mT, residuals[rows])
        return found / self.root

    def slopes(self, penalty: float) -> np.ndarray:
        """Return the slopes [columns, outputs] of the fit to all rows at this ``penalty``."""
        duals = self.root * (self.vectors @ (self.projected / (self.values + penalty)[:, None]))
        return self.matrix.T @ duals - np.outer(self.centre, duals.sum(0))


def ridge(matrix: Any, outcomes: Outcomes, penalties: Sequence[float] | np.ndarray = PENALTIES) -> Ridge:
    """Fit ridge regression, in which each class weighs the same and, within a class, each speaker.

    Args:
        matrix: The features [rows, columns], dense or sparse, whose rows have a mean square length of about 1.
        outcomes: The rows' classes or scores, and their speakers.
        penalties: The penalties to choose from, by the leave-speaker-out squared error.
    """
    weights, targets = outcomes.balanced, outcomes.coded
    solutions = Solutions(matrix, targets, weights, outcomes.speakers)
    tried = [solutions.left_out(penalty) for penalty in penalties]
    best = int(np.argmin([weights @ np.square(targets - solutions.mean - found).sum(1) for found in tried]))
    slope, intercepts = outcomes.calibration(tried[best])
    slopes = slope * solutions.slopes(penalties[best])
    return Ridge(
        slopes, intercepts - solutions.centre @ slopes, slope * tried[best] + intercepts, float(penalties[best])
    )
