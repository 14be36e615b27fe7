"""The difference between two systems that were scored on the same speakers, with its interval and p-value."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from experiments.evaluation.intervals import difference_intervals
from experiments.evaluation.metrics import METRICS, by_seed, number
from experiments.evaluation.outcomes import Outcomes, outcomes_of
from experiments.evaluation.predictions import VISIT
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


def _pooled_like(own: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Give predictions that name no visits those of the ``other`` system, so that both are scored on the same."""
    if VISIT in own or VISIT not in other:
        return own
    return own.assign(**{VISIT: own["id"].map(dict(zip(other["id"], other[VISIT], strict=True))).fillna(own["id"])})


def paired(
    a: pd.DataFrame, b: pd.DataFrame, task: str, metrics: Sequence[str] | None = None
) -> dict[str, dict[str, float | None]]:
    """Compare two systems, speaker by speaker.

    Args:
        a: The first system's predictions, with a row for each recording and seed.
        b: The second system's predictions for the same recordings. It may have another number of seeds.
        task: "binary", "three-class" or "mmse".
        metrics: The metrics to compare. The default is all those of the task.

    Returns:
        For each metric, the ``difference`` of ``a`` minus ``b`` in the mean over seeds, the ``low`` and ``high`` ends
        of its 95% interval, and a two-sided ``p`` that is below 0.05 exactly when the interval leaves zero out.
        Undefined values are None, and the result is empty if neither system has a label.

    Raises:
        InputError: If the two differ in their recordings, labels or speakers.
    """
    names = METRICS[task] if metrics is None else metrics
    for name in names:
        if name not in METRICS[task]:
            raise unknown(f"{task} metric", name, list(METRICS[task]))
    first, second = outcomes_of(_pooled_like(a, b), task), outcomes_of(_pooled_like(b, a), task)
    if first is None and second is None:
        return {}
    if first is None or second is None:
        raise InputError("not scored on the same labels: one of the two has none")
    _check_same(first, second)
    ours, theirs = by_seed(first, names), by_seed(second, names)
    differences = {name: round(ours[name].mean() - theirs[name].mean(), 12) + 0.0 for name in names}  # never -0.0
    ends = difference_intervals(first, second, differences)
    return {name: {"difference": number(differences[name]), **ends[name]} for name in names}
