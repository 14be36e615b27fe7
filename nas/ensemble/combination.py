"""How candidates' out-of-fold outputs become the weights of an ensemble.

On a hundred speakers the best-looking candidate is mostly the luckiest, so the weights start from a safe guess and move
only as far as the evidence carries them. Within a family, the guess is the candidate that reads all of it. Among the
families, it is equal weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from experiments.training.calibration import Outcomes, log_probabilities

TEMPERATURE = 4  # by which the candidates' log-likelihoods are divided, since they come from the same few speakers
PULL = 20  # of the families' coefficients towards equality, as the precision of a normal prior
LEAST_SHARE = 0.05  # of a candidate in its family, and of a family in the ensemble
LEAST_SWAY = 0.1  # the share of the output's spread for which an encoder is worth its time


@dataclass(frozen=True)
class Entries:
    """Candidates that have been scored on the same speakers.

    Attributes:
        outputs: Their out-of-fold logits, or scores, [candidates, rows, outputs].
        families: The name of each one's family.
        broad: Whether each reads the whole of its family, as all of an encoder's layers side by side do.
        outcomes: The rows' classes or scores.
        encoders: The families that are slow at prediction, and so must earn their place.
        folds: The training and the held-out rows of each fold, by which the rule itself is scored.
    """

    outputs: np.ndarray
    families: np.ndarray
    broad: np.ndarray
    outcomes: Outcomes
    encoders: Sequence[str]
    folds: Sequence[tuple[np.ndarray, np.ndarray]]

    def weights(self, rows: np.ndarray, families: Sequence[str]) -> np.ndarray:
        """Return each candidate's weight, as these ``rows`` give it when only these ``families`` take part."""
        shares, coefficients = self._stacked(rows, families)
        return _without_small(coefficients) @ shares

    def _stacked(self, rows: np.ndarray, families: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the candidates' shares in each family, [families, candidates], and the families' coefficients."""
        outputs, outcomes = self.outputs[:, rows], self.outcomes.take(rows)
        losses = outcomes.losses(outputs, smoothed=True) @ outcomes.weights
        # A squared error becomes a normal log-likelihood, whose variance is the best candidate's.
        unit = outcomes.weights.sum() / (2 * max(losses.min(), 1e-9)) if outcomes.scored else 1.0
        shares = np.zeros((len(families), len(outputs)))
        for row, own in zip(shares, (self.families == family for family in families), strict=True):
            broad = self.broad[own]  # which has as much of the prior as all the others together
            prior = np.where(broad, 1 / max(broad.sum(), 1), 1 / max((~broad).sum(), 1))
            row[own] = _without_small(prior * np.exp(-unit * (losses[own] - losses[own].min()) / TEMPERATURE))
        return shares, _coefficients(np.tensordot(shares, outputs, 1), outcomes, unit)

    def held_out(self, families: Sequence[str]) -> np.ndarray:
        """Return each row's output under the weights that the other folds give to these ``families``."""
        found = np.empty_like(self.outputs[0])
        for rest, held in self.folds:
            found[held] = np.tensordot(self.weights(rest, families), self.outputs[:, held], 1)
        return found

    def calibrated(self, families: Sequence[str]) -> tuple[float, np.ndarray]:
        """Return the sharpness that calibrates the ensemble of ``families``, and its held-out outputs with that."""
        prior, found = self.outcomes.prior, self.held_out(families)
        sharpness = self.outcomes.calibration(found)[0]
        return sharpness, prior + sharpness * (found - prior)

    @cached_property
    def kept(self) -> list[str]:
        """The families of the ensemble: all but the encoders that would hardly move its output."""
        families = list(dict.fromkeys(self.families.tolist()))
        shares, coefficients = self._stacked(np.arange(len(self.outcomes.targets)), families)
        sway = coefficients * np.tensordot(shares, self.outputs, 1).std(1).sum(1)
        needed = (sway > LEAST_SWAY * sway.sum()) | ~np.isin(families, self.encoders)
        return np.array(families)[needed].tolist() or [families[sway.argmax()]]


def _coefficients(outputs: np.ndarray, outcomes: Outcomes, unit: float) -> np.ndarray:
    """Regress ``outcomes`` on the families' ``outputs``, whose loss times ``unit`` is a negative log-likelihood."""
    even, evidence, weights = np.full(len(outputs), 1 / len(outputs)), outputs - outcomes.prior, unit * outcomes.weights

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        total, apart = outcomes.prior + np.tensordot(coefficients, evidence, 1), coefficients - even
        if outcomes.scored:
            slopes = 2 * (total - outcomes.coded) / outcomes.variance
        else:
            slopes = np.exp(log_probabilities(total)) - outcomes.smoothed
        value = weights @ outcomes.losses(total, smoothed=True) + PULL * apart @ apart / 2
        return value, np.tensordot(evidence, weights[:, None] * slopes) + PULL * apart

    found = minimize(loss, even, jac=True, bounds=[(0, None)] * len(even)).x
    return found if found.any() else even


def _without_small(weights: np.ndarray) -> np.ndarray:
    """Return ``weights`` as shares, without those that are too small to be worth a member."""
    kept = np.where(weights >= min(LEAST_SHARE * weights.sum(), weights.max()), weights, 0)
    return kept / kept.sum()
