"""How candidates' out-of-fold outputs become the weights of an ensemble.

On a hundred speakers the best-looking candidate is mostly the luckiest, so the rule spreads its weight: half goes to
the families evenly, and half by greedy selection that is repeated on resampled speakers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from experiments.training.calibration import Outcomes

BAGS, STEPS = 20, 5
LEAST_WEIGHT = 0.02


@dataclass(frozen=True)
class Entries:
    """Candidates that have been scored on the same speakers.

    Attributes:
        outputs: Their out-of-fold logits, or scores, [candidates, rows, outputs].
        families: The name of each one's family.
        broad: Whether each stands for its whole family, as all of an encoder's layers together do.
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
        among = np.flatnonzero(np.isin(self.families, families))
        outputs, outcomes = self.outputs[among][:, rows], self.outcomes.take(rows)
        losses = outcomes.losses(outputs) @ outcomes.weights
        even = np.zeros(len(among))
        for family in families:
            own = self.families[among] == family
            broad = own & self.broad[among]
            even += (
                broad / broad.sum() if broad.any() else np.arange(len(among)) == np.where(own, losses, np.inf).argmin()
            )
        found = np.zeros(len(self.outputs))
        found[among] = (even / even.sum() + _greedy(outputs, outcomes)) / 2
        found[found < min(LEAST_WEIGHT, found.max())] = 0
        return found / found.sum()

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
        """The families of the ensemble, which are all but the encoders that add nothing."""
        return list(dict.fromkeys(self.families.tolist()))


def _greedy(outputs: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    generator, picks = np.random.default_rng(0), np.zeros(len(outputs))
    people = outcomes.speakers.max() + 1
    for _ in range(BAGS):
        weights = outcomes.weights * generator.multinomial(people, np.ones(people) / people)[outcomes.speakers]
        total = np.zeros_like(outputs[0])
        for step in range(1, STEPS + 1):
            best = (outcomes.losses((total + outputs) / step, smoothed=True) @ weights).argmin()
            total, picks[best] = total + outputs[best], picks[best] + 1
    return picks / picks.sum()
