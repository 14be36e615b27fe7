"""The difference between two systems on the same speakers, with its interval and a permutation test."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from experiments.evaluation.intervals import DRAWS, intervals
from experiments.evaluation.metrics import METRICS, by_seed, measure, number
from experiments.evaluation.outcomes import Outcomes, outcomes_of
from search_spaces.errors import InputError
from search_spaces.spec import unknown


def _check_same(a: Outcomes, b: Outcomes) -> None:
    if not np.array_equal(a.ids, b.ids):
        shared = len(set(a.ids) & set(b.ids))
        raise InputError(f"not scored on the same recordings: {len(a.ids)} and {len(b.ids)}, with {shared} in common")
    if (differing := int((a.labels != b.labels).sum())) > 0:
        raise InputError(f"not scored on the same labels: {differing} of {len(a.ids)} differ")
    if not np.array_equal(a.speakers, b.speakers):
        raise InputError("the recordings are not grouped into the same speakers")


def _side_by_side(a: Outcomes, b: Outcomes) -> Outcomes:
    """The recordings of ``a`` and then of ``b``, with seeds repeated until both have as many."""
    seeds = math.lcm(len(a.scores), len(b.scores))

    def joined(*arrays: np.ndarray) -> np.ndarray:
        return np.hstack([np.tile(array, (seeds // len(array), 1)) for array in arrays])

    # Two systems' probabilities are on different scales, so it is their ranks that change places.
    ranks = joined(rankdata(a.scores, axis=1), rankdata(b.scores, axis=1))
    ids, labels, speakers = (np.tile(array, 2) for array in (a.ids, a.labels, a.speakers))
    return replace(
        a, ids=ids, labels=labels, speakers=speakers, predicted=joined(a.predicted, b.predicted), scores=ranks
    )


def _swaps(speakers: int) -> np.ndarray:
    """[N, B] of 0 or 1: every pattern if there are few enough, or else random ones. The first swaps nobody."""
    if 2**speakers <= DRAWS:
        return (np.arange(2**speakers) >> np.arange(speakers)[:, None]) & 1
    swaps = np.random.default_rng(0).integers(2, size=(speakers, DRAWS))
    swaps[:, 0] = 0
    return swaps


def _p_values(a: Outcomes, b: Outcomes, names: Sequence[str]) -> dict[str, float]:
    """Two-sided: how often the difference is as large when speakers' predictions change systems at random."""
    both, swaps = _side_by_side(a, b), _swaps(a.speaker_count)
    kept, swapped = a.spread(1 - swaps), a.spread(swaps)
    first = measure(both, names, np.vstack([kept, swapped]))
    second = measure(both, names, np.vstack([swapped, kept]))
    sizes = {name: abs((first[name] - second[name]).mean(0)) for name in names}
    return {name: np.nan if np.isnan(size[0]) else (size >= size[0] - 1e-10).mean() for name, size in sizes.items()}


def paired(
    a: pd.DataFrame, b: pd.DataFrame, task: str, metrics: Sequence[str] | None = None
) -> dict[str, dict[str, float | None]]:
    """For each metric: ``a`` minus ``b`` in the mean over seeds, its 95% interval over speakers, and a p-value.

    Undefined values are None, and the result is empty when neither has a label.
    """
    names = METRICS[task] if metrics is None else metrics
    for name in names:
        if name not in METRICS[task]:
            raise unknown(f"{task} metric", name, list(METRICS[task]))
    first, second = outcomes_of(a, task), outcomes_of(b, task)
    if first is None and second is None:
        return {}
    if first is None or second is None:
        raise InputError("not scored on the same labels: one of the two has none")
    _check_same(first, second)
    ours, theirs = by_seed(first, names), by_seed(second, names)
    differences = {name: round(ours[name].mean() - theirs[name].mean(), 12) + 0.0 for name in names}  # never -0.0
    ends, p = intervals(first, differences, minus=second), _p_values(first, second, names)
    return {name: {"difference": number(differences[name]), **ends[name], "p": number(p[name])} for name in names}
