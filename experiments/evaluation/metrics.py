"""Every metric, as a function of weights on the recordings.

A point estimate and a bootstrap draw differ only in their weights, so both call `measure`. In shapes, R counts
recordings, S seeds, K classes and B sets of weights.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from experiments.evaluation.outcomes import Outcomes, outcomes_of
from search_spaces.architecture import OUTPUTS

RATES = ("precision", "recall", "f1")
METRICS = {
    "binary": (
        *RATES, "accuracy", "specificity", "auc",
        *(f"{average}_{rate}" for average in ("macro", "weighted") for rate in RATES),
    ),
    "three-class": ("accuracy", "macro_f1", "uar"),
    "mmse": ("rmse", "mae"),
}  # fmt: skip
ONE_CLASS = {"precision": 1, "recall": 1, "f1": 1, "specificity": 0}  # the class that each of these looks at
SYNONYMS = {"specificity": "recall", "uar": "macro_recall", "accuracy": "weighted_recall"}
# How much of an interval's extra speaker joins each class. For binary recall, precision and accuracy this makes one
# whole speaker. For the AUC a wrong speaker loses every pair, which is rare; the share was set in simulation.
EXTRA_SHARE = {"one class": 1, "average": 1 / 2, "auc": 1 / 4}


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divide, with 0 / 0 as 0. As in scikit-learn, a model that never predicts a class has a precision of 0 for it."""
    return top / np.where(bottom > 0, bottom, 1)


def confusion(outcomes: Outcomes, weights: np.ndarray) -> np.ndarray:
    """Return the confusion matrices [S, K true, K predicted, B] of ``outcomes`` under the ``weights`` [R, B]."""
    classes = OUTPUTS[outcomes.task]
    cell = outcomes.labels * classes + outcomes.predicted
    members = (cell[:, None] == np.arange(classes**2)[:, None]).reshape(-1, len(weights))
    return (members.astype(float) @ weights).reshape(len(cell), classes, classes, -1)


def _rate(name: str, counts: np.ndarray, present: np.ndarray, extra: np.ndarray) -> np.ndarray:
    average, _, rate = SYNONYMS.get(name, name).rpartition("_")
    share = EXTRA_SHARE["one class" if name in ONE_CLASS else "average"]
    right = np.eye(len(present))[..., None]
    added = right * extra.clip(0) + (1 - right) * (-extra).clip(0) / (len(present) - 1)
    counts = counts + share * added * present[:, None, None]
    hits, support, called = np.einsum("skkb->skb", counts), counts.sum(2), counts.sum(1)
    values = _ratio(hits, {"precision": called, "recall": support, "f1": (called + support) / 2}[rate])
    if average == "macro":
        return values[:, present].mean(1)
    if average == "weighted":
        return (values * support).sum(1) / support.sum(1)
    return values[:, ONE_CLASS[name]] if present[ONE_CLASS[name]] else np.full_like(values[:, 0], np.nan)


def _auc(outcomes: Outcomes, weights: np.ndarray, extra: np.ndarray) -> np.ndarray:
    """Return the weighted share of (positive, negative) pairs that are in the right order. A tie is half right."""
    positive = outcomes.labels == 1
    if positive.all() or not positive.any():
        return np.full((len(outcomes.scores), weights.shape[1]), np.nan)
    positives, negatives = weights[positive], weights[~positive]
    below = np.zeros((len(negatives) + 1, weights.shape[1]))
    ordered = []
    for scores in outcomes.scores:
        order = scores[~positive].argsort()
        np.cumsum(negatives[order], axis=0, out=below[1:])
        ranked = scores[~positive][order]
        first, last = ranked.searchsorted(scores[positive], "left"), ranked.searchsorted(scores[positive], "right")
        ordered.append(np.einsum("rb,rb->b", positives, below[first] + below[last]) / 2)
    real = positives.sum(0) * negatives.sum(0)
    added = EXTRA_SHARE["auc"] * abs(extra)
    pairs = (positives.sum(0) + added) * (negatives.sum(0) + added)
    return (np.array(ordered) + (extra > 0) * (pairs - real)) / pairs


def losses(outcomes: Outcomes, name: str) -> np.ndarray:
    """Return the errors [S, R] of ``outcomes``, which are squared if ``name`` is "rmse" and absolute otherwise."""
    return abs(outcomes.predicted - outcomes.labels) ** (2 if name == "rmse" else 1)


def measure(
    outcomes: Outcomes, names: Sequence[str], weights: np.ndarray, extra: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Return each metric as [S, B], with NaN where the labels leave it undefined.

    Args:
        outcomes: The labels and predictions.
        names: The metrics to compute.
        weights: The weights of the recordings, [R, B].
        extra: The weights [B] of one more speaker, whom a classifier gets right where the weight is positive and
            wrong where it is negative.
    """
    if outcomes.task == "mmse":
        means = {name: losses(outcomes, name) @ weights / weights.sum(0) for name in names}
        return {name: np.sqrt(mean) if name == "rmse" else mean for name, mean in means.items()}
    extra = np.zeros(weights.shape[1]) if extra is None else extra
    counts = confusion(outcomes, weights)
    present = np.isin(range(OUTPUTS[outcomes.task]), outcomes.labels)
    return {
        name: _auc(outcomes, weights, extra) if name == "auc" else _rate(name, counts, present, extra) for name in names
    }


def by_seed(outcomes: Outcomes, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return each of the metrics ``names`` for each seed of ``outcomes``, with every speaker counted once."""
    values = {name: value[:, 0] for name, value in measure(outcomes, names, outcomes.weights).items()}
    # Weights such as 1/3 can leave a perfect score a rounding error away from 1.
    return values if outcomes.task == "mmse" else {name: value.round(14) for name, value in values.items()}


def number(value: float) -> float | None:
    """Return ``value`` as a float for JSON, or None if it is not finite."""
    return float(value) if np.isfinite(value) else None


def point_metrics(predictions: pd.DataFrame, task: str) -> dict[str, float | None]:
    """Return the mean over seeds of each metric of the ``task``, or nothing if the ``predictions`` have no label."""
    outcomes = outcomes_of(predictions, task)
    if outcomes is None:
        return {}
    return {name: number(values.mean()) for name, values in by_seed(outcomes, METRICS[task]).items()}
