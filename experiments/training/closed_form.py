"""The ridge learner: a linear model whose penalty and calibration are chosen by leaving each speaker out."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

from experiments.training.calibration import Outcomes
from experiments.training.learner import Epoch, Fitted
from experiments.training.linear import LinearLearner
from experiments.training.regression import Regression, weighted_terms
from experiments.training.ridge import ridge
from search_spaces.learners import Ridge


class RidgeLearner(LinearLearner):
    """Fits ridge regression in one step, on the CPU. Each of a member's branches counts the same, however wide."""

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """Fit to ``rows``, and return their leave-speaker-out logits, or scores."""
        assert isinstance(self.member.learner, Ridge)
        outcomes = Outcomes.of(self.data.recordings, rows, self.member.architecture.task)
        inputs = self.data.batch(rows).inputs
        numbers, bags = self._columns(inputs)
        widths = [values.shape[1] for values in self._numbers(inputs).values()]
        mean, deviation = _moments(numbers, outcomes.weights)
        # Each branch's rows get a mean square length of 1, as those of TF-IDF have.
        scale = np.divide(1, deviation * np.sqrt(np.repeat(widths, widths)), np.zeros_like(mean), where=deviation > 0)
        matrix, terms, idf = np.nan_to_num((numbers - mean) * scale, copy=False), np.zeros(0, np.int64), np.zeros(0)
        if bags is not None:
            counted, terms, idf = weighted_terms(bags)
            matrix = sparse.hstack([matrix, counted], "csr")
        found, sharpness, prior = ridge(matrix, outcomes), self.member.learner.sharpness, outcomes.prior
        slopes, intercepts = sharpness * found.slopes, prior + sharpness * (found.intercepts - prior)
        self.fitted = Regression(
            mean, slopes[: len(mean)] * scale[:, None], terms, idf, slopes[len(mean) :], intercepts
        )
        return prior + sharpness * (found.left_out - prior)

    def fit(
        self,
        train: np.ndarray,
        valid: np.ndarray,
        seed: tuple[int, ...],
        on_epoch: Callable[[Epoch], None],
        checkpoint: Path,
    ) -> Fitted:
        """Fit to ``train``, and score on ``valid``.

        One exact step has no use for ``seed``, ``on_epoch`` or ``checkpoint``.
        """
        self.solve(train)
        return self._scored(train, valid)


def _moments(numbers: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weighted mean and deviation over its known values. A constant one has a deviation of 0."""
    total = (weights @ ~np.isnan(numbers)).clip(1e-30)
    mean = weights @ np.nan_to_num(numbers) / total
    deviation = np.sqrt(weights @ np.nan_to_num(numbers - mean, copy=False) ** 2 / total)
    return mean, np.where(deviation > 1e-6 * np.abs(mean), deviation, 0)
