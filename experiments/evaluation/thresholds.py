"""The probability above which a person is called a case, set to reach a sensitivity or a specificity."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from search_spaces.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FOLDS = 5  # of the cross-validation inside the training speakers
USUAL = 0.5  # the threshold of a model that was given no aim


class Aim(NamedTuple):
    """The ``level``, from 0 to 1, that a threshold should give this ``metric`` on new speakers."""

    metric: Literal["sensitivity", "specificity"]
    level: float

    @property
    def label(self) -> int:
        """The class whose speakers set the threshold."""
        return int(self.metric == "sensitivity")

    @property
    def fewest(self) -> int:
        """How many of them it takes. With n, the most extreme one's probability reaches only n / (n + 1)."""
        return int(self.level / (1 - self.level) - 1e-9) + 1


def share_of(option: str, value: float) -> float:
    """Return the ``value`` of ``option`` as a share. One above 1 is a percentage."""
    if not (0 < value < 1 or 1 < value < 100):
        raise InputError(f"{option} must lie between 0 and 1, such as 0.9 for 90%, and is {value:g}")
    return value if value < 1 else value / 100


def aim_of(sensitivity: float | None, specificity: float | None) -> Aim | None:
    """Return the aim that one of the options ``sensitivity`` and ``specificity`` gives, or None if neither does."""
    if sensitivity is not None and specificity is not None:
        raise InputError("one threshold cannot fix both: give either --sensitivity or --specificity")
    if sensitivity is not None:
        return Aim("sensitivity", share_of("--sensitivity", sensitivity))
    return None if specificity is None else Aim("specificity", share_of("--specificity", specificity))


def threshold_for(predictions: pd.DataFrame, aim: Aim) -> float:
    """Return the threshold that meets the ``aim`` on average on new speakers, from out-of-fold ``predictions``.

    A new speaker falls below the k-th lowest of n probabilities with a chance of k / (n + 1), and not of k / n, so the
    threshold is interpolated between those positions.
    """
    import numpy as np

    from experiments.evaluation.outcomes import outcomes_of

    outcomes = outcomes_of(predictions, "binary")
    assert outcomes is not None
    seeds, mine = len(outcomes.scores), outcomes.labels == aim.label
    scores, weights = outcomes.scores[:, mine].ravel(), np.tile(outcomes.weights[mine, 0], seeds) / seeds
    scores, weights = np.sort(scores), weights[scores.argsort()]
    positions = (weights.cumsum() - weights / 2 + 0.5) / (weights.sum() + 1)
    if aim.metric == "specificity":
        return float(np.interp(aim.level, positions, scores))
    return float(np.nextafter(np.interp(1 - aim.level, positions, scores), -1))  # so that ties with it are cases
