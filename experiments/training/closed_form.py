"""The ridge learner: a linear model whose penalty and calibration are chosen by leaving each speaker out."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from experiments.training.calibration import Outcomes
from experiments.training.checkpoint import Tensors
from experiments.training.learner import Epoch, Fitted, Response
from experiments.training.linear import LinearLearner
from experiments.training.normal_scores import knots_of, measures_at, normal_scores
from experiments.training.regression import Regression, weighted_terms
from experiments.training.ridge import ridge
from search_spaces.branches.sources import Input
from search_spaces.branches.vector import VectorBranch
from search_spaces.learners import Ridge


class RidgeLearner(LinearLearner):
    """Fits ridge regression in one step, on the CPU. Each of a member's branches counts the same, however wide.

    Attributes:
        knots: For each branch of named measures, the percentiles by which these become normal scores.
    """

    knots: dict[str, np.ndarray]

    @property
    def _measured(self) -> list[str]:
        return [name for name, branch in self.member.architecture.branches.items() if isinstance(branch, VectorBranch)]

    def _numbers(self, inputs: Mapping[str, Any]) -> dict[str, Tensor]:
        found = super()._numbers(inputs)
        return found | {name: torch.tensor(normal_scores(_array(found[name]), self.knots[name])) for name in self.knots}

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """Fit to ``rows``, and return their leave-speaker-out logits, or scores."""
        assert isinstance(self.member.learner, Ridge)
        outcomes = Outcomes.of(self.data.recordings, rows, self.member.architecture.task)
        inputs = self.data.batch(rows).inputs
        self.knots = {name: knots_of(_array(inputs[name]), outcomes.weights) for name in self._measured}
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

    def state(self) -> Tensors:
        """Return the model's arrays."""
        return dict(super().state()) | {f"knots.{name}": torch.tensor(knots) for name, knots in self.knots.items()}

    def restore(self, state: Tensors) -> None:
        """Take on the arrays in ``state``, if they fit the member's branches."""
        rest, inputs = dict(state), super()._numbers(self.data.batch(np.arange(1)).inputs)
        self.knots = {name: rest.pop(f"knots.{name}", torch.zeros(0)).numpy() for name in self._measured}
        if any(knots.shape[2:] != inputs[name].shape[1:] for name, knots in self.knots.items()):
            raise RuntimeError("the state of a ridge model of other branches")
        super().restore(rest)

    def response(self, name: str, inputs: Mapping[str, Input]) -> Response:
        """Return the response to the branch ``name``, while the others keep their ``inputs``."""
        found = super().response(name, inputs)
        if name not in self.knots:
            return found
        return found._replace(typical=found.typical.new_tensor(measures_at(_array(found.typical), self.knots[name])))


def _array(values: Any) -> np.ndarray:
    return values.detach().cpu().double().numpy()


def _moments(numbers: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weighted mean and deviation over its known values. A constant one has a deviation of 0."""
    total = (weights @ ~np.isnan(numbers)).clip(1e-30)
    mean = weights @ np.nan_to_num(numbers) / total
    deviation = np.sqrt(weights @ np.nan_to_num(numbers - mean, copy=False) ** 2 / total)
    return mean, np.where(deviation > 1e-6 * np.abs(mean), deviation, 0)
