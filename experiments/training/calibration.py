"""The outcomes of some speakers, and how a model's outputs are scored and calibrated against them.

Outputs are logits [rows, classes], or a score [rows, 1]. Everything here weighs people and not recordings: a speaker's
recordings share one unit of weight. Loads without torch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from experiments.corpus.recording import Recording
from experiments.corpus.splits import target
from search_spaces.architecture import OUTPUTS

NEWTON_STEPS = 50


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the logarithms of the probabilities that ``logits`` [..., classes] stand for."""
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


@dataclass(frozen=True)
class Outcomes:
    """The class or score of each row.

    Attributes:
        task: What is predicted.
        targets: Each row's class or score.
        speakers: A number for each row's speaker, counted from 0.
    """

    task: str
    targets: np.ndarray
    speakers: np.ndarray

    @classmethod
    def of(cls, recordings: Sequence[Recording], rows: np.ndarray, task: str) -> Outcomes:
        """Return the outcomes for ``task`` of these ``rows`` of ``recordings``."""
        targets = np.array([target(recordings[row], task) for row in rows], float if task == "mmse" else int)
        return cls(task, targets, np.unique([recordings[row].speaker for row in rows], return_inverse=True)[1])

    def take(self, rows: np.ndarray) -> Outcomes:
        """Return the outcomes of ``rows`` alone."""
        return Outcomes(self.task, self.targets[rows], np.unique(self.speakers[rows], return_inverse=True)[1])

    @property
    def scored(self) -> bool:
        """Whether the outcome is a score, and not a class."""
        return self.task == "mmse"

    @cached_property
    def weights(self) -> np.ndarray:
        """Each row's share of its speaker."""
        return 1 / np.bincount(self.speakers)[self.speakers]

    @cached_property
    def coded(self) -> np.ndarray:
        """The targets as [rows, outputs]: the score, or a 1 in the column of the row's class."""
        return self.targets[:, None] if self.scored else np.eye(OUTPUTS[self.task])[self.targets]

    @cached_property
    def balanced(self) -> np.ndarray:
        """The weights, scaled so that each class has the same total."""
        if self.scored:
            return self.weights
        weights = self.weights / (self.weights @ self.coded)[self.targets]
        return weights * self.weights.sum() / weights.sum()

    @cached_property
    def smoothed(self) -> np.ndarray:
        """The coded targets, moved inwards as in Platt's scaling, so that few speakers give no certainty."""
        if self.scored:
            return self.coded
        doubt = (1 / (self.weights @ self.coded + 2))[self.targets, None]
        return self.coded * (1 - doubt) + (1 - self.coded) * doubt / (self.coded.shape[1] - 1)

    @cached_property
    def prior(self) -> np.ndarray:
        """The outputs of a model that knows nothing: the mean score, or the logarithms of the classes' shares."""
        mean = np.average(self.smoothed, 0, self.weights)
        return mean if self.scored else np.log(mean)

    @cached_property
    def variance(self) -> float:
        """The variance of the scores, or 1 if they are all the same."""
        return float(np.average((self.targets - self.prior[0]) ** 2, 0, self.weights)) or 1.0

    def losses(self, outputs: np.ndarray, smoothed: bool = False) -> np.ndarray:
        """Return each row's loss for ``outputs`` [..., rows, outputs], against the ``smoothed`` targets if asked.

        That is the cross-entropy or, as for a network, the squared error over the variance of the scores.
        """
        if self.scored:
            return (outputs[..., 0] - self.targets) ** 2 / self.variance
        return -(log_probabilities(outputs) * (self.smoothed if smoothed else self.coded)).sum(-1)

    def loss(self, outputs: np.ndarray) -> float:
        """Return the mean over the speakers of the ``losses`` of ``outputs``."""
        return float(np.average(self.losses(outputs), 0, self.weights))

    def calibration(self, outputs: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the slope and the intercepts that turn out-of-fold ``outputs`` into the best logits, or score.

        The slope is never negative: outputs that run against the outcomes get a slope of 0.
        """
        weights, mean = self.weights, np.average(outputs, 0, self.weights)
        centred = outputs - mean
        centred -= 0 if self.scored else centred.mean(1, keepdims=True)
        spread, agreement = (weights @ (centred * other).sum(1) for other in (centred, self.smoothed))
        if spread < 1e-20 or agreement <= 0:
            return 0.0, self.prior
        if self.scored:
            return agreement / spread, self.prior - agreement / spread * mean
        unit = np.sqrt(spread / weights.sum())
        slope, *intercepts = self._logistic(centred / unit)
        return slope / unit, np.array(intercepts) - slope / unit * mean

    def _logistic(self, outputs: np.ndarray) -> np.ndarray:
        """Return the slope and the intercepts of least smoothed cross-entropy, by Newton's method."""
        classes = outputs.shape[1]
        design = np.concatenate([outputs[..., None], np.broadcast_to(np.eye(classes), (*outputs.shape, classes))], -1)
        found = np.array([0, *self.prior])

        def loss(parameters: np.ndarray) -> float:
            return self.weights @ self.losses(design @ parameters, smoothed=True)

        for _ in range(NEWTON_STEPS):
            chances = np.exp(log_probabilities(design @ found))
            gradient = np.einsum("r,rc,rcp->p", self.weights, chances - self.smoothed, design)
            apart = (design - np.einsum("rc,rcp->rp", chances, design)[:, None]).reshape(-1, classes + 1)
            hessian = apart.T @ (apart * (self.weights[:, None] * chances).reshape(-1, 1))
            step, before = np.linalg.solve(hessian + 1e-9 * np.eye(classes + 1), gradient), loss(found)
            if gradient @ step < 1e-10:
                break
            while loss(found - step) > before:
                step /= 2
            found -= step
        return found
