"""What a clinic asks of a binary model beside its AUC: predictive values, calibration and net benefit.

In shapes, R counts answers, S seeds and B sets of weights.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit

from experiments.corpus.naming import subject
from experiments.evaluation.intervals import ALPHA, bayesian_weights
from experiments.evaluation.metrics import measure, number
from experiments.evaluation.outcomes import Outcomes, outcomes_of
from experiments.evaluation.tables import HEADINGS, Table, cell

LEAST = 1e-9  # how near to 0 or 1 a probability is taken to be
NEWTON_STEPS = 100
RATES = "sensitivity", "specificity", "ppv", "npv"
SHOWN = *RATES, "brier", "calibration_slope", "calibration_intercept", "net_benefit"


def clinical(predictions: pd.DataFrame, prevalence: float | None = None) -> dict[str, Any]:
    """Return the measures of ``SHOWN`` as ``score`` would, with the threshold and the prevalence that they are at.

    Args:
        predictions: A binary model's predictions. The result is empty unless they hold both classes.
        prevalence: The share of cases at which the predictive values are given. The default is that of the test set.
    """
    if (outcomes := outcomes_of(predictions, "binary")) is None or len(set(outcomes.labels)) < 2:
        return {}
    labels, threshold = outcomes.labels, float(predictions["threshold"].iloc[0]) if "threshold" in predictions else 0.5
    share = float(np.average(labels, 0, outcomes.weights[:, 0]))
    points, draws = (_rates(outcomes, prevalence, *one) for one in ((outcomes.weights,), bayesian_weights(outcomes)))
    found: dict[str, Any] = {"threshold": threshold, "prevalence": prevalence or share, "share_of_cases": share}
    for name in RATES:
        found[name] = _entry(points[name][:, 0], *np.quantile(draws[name].mean(0), [ALPHA / 2, 1 - ALPHA / 2]))
    logits = logit(outcomes.scores.clip(LEAST, 1 - LEAST))
    slopes = [_logistic(outcomes, np.column_stack([row, np.ones_like(row)]), 0) for row in logits]
    levels = [_logistic(outcomes, np.ones((len(row), 1)), row) for row in logits]
    for name, values, ends in (
        ("brier", (outcomes.scores - labels) ** 2, (0, 1)),
        ("calibration_slope", np.array(slopes), (None, None)),
        ("calibration_intercept", np.array(levels), (None, None)),
        ("net_benefit", _benefits(outcomes, outcomes.predicted, threshold), (None, 1)),
    ):
        found[name] = _mean(outcomes, values, *ends)
    return found


def _rates(
    outcomes: Outcomes, prevalence: float | None, weights: np.ndarray, extra: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Return the ``RATES`` as [S, B]. A predictive value is NaN where the model never gives that answer."""
    recall, specificity = measure(outcomes, ["recall", "specificity"], weights, extra).values()
    ill = prevalence or outcomes.labels @ weights / weights.sum(0)
    hits, rejections = ill * recall, (1 - ill) * specificity
    with np.errstate(invalid="ignore"):
        values = hits / (hits + 1 - ill - rejections), rejections / (rejections + ill - hits)
    return dict(zip(RATES, (recall, specificity, *values), strict=True))


def _benefits(outcomes: Outcomes, called: np.ndarray, threshold: float) -> np.ndarray:
    """Return what each answer adds to Vickers and Elkin's net benefit: 1 for a hit, less the odds for a false alarm."""
    return called * np.where(outcomes.labels, 1, -threshold / max(1 - threshold, LEAST))


def net_benefit(outcomes: Outcomes, threshold: float, everyone: bool = False) -> float:
    """Return the net benefit among ``outcomes`` of acting on those above ``threshold``, or else on ``everyone``."""
    called = (outcomes.scores > threshold) | everyone
    return float(np.average(_benefits(outcomes, called, threshold).mean(0), 0, outcomes.weights[:, 0]))


def _logistic(outcomes: Outcomes, design: np.ndarray, offset: Any) -> np.ndarray:
    """Fit a logistic regression, and return its first coefficient plus each answer's influence on that, [R].

    The result is NaN if no finite coefficient exists, as when the design separates the classes.
    """
    labels, weights, found = outcomes.labels, outcomes.weights[:, 0], np.zeros(design.shape[1])
    if design.shape[1] > 1 and any(design[labels == n, 0].max() <= design[labels != n, 0].min() for n in (0, 1)):
        return np.full(len(labels), np.nan)
    for _ in range(NEWTON_STEPS):
        chances = expit(design @ found + offset)
        hessian = design.T @ (design * (weights * chances * (1 - chances))[:, None])
        influences = (design * (labels - chances)[:, None]) @ np.linalg.pinv(hessian)
        if (reach := abs(design @ (step := weights @ influences)).max()) < 1e-9:
            return found[0] + weights.sum() * influences[:, 0]
        found += step / max(reach / 3, 1)  # a long step from a flat place would overshoot
    return np.full(len(labels), np.nan)


def _mean(outcomes: Outcomes, values: np.ndarray, least: float | None, most: float | None) -> dict[str, Any]:
    """Return the entry of a mean of ``values`` [S, R] over speakers, with Student's interval."""
    weights = outcomes.weights[:, 0]
    people = np.bincount(outcomes.speakers, values.mean(0) * weights)
    reach = stats.t.ppf(1 - ALPHA / 2, len(people) - 1) * people.std() / max(len(people) - 1, 1) ** 0.5
    ends = np.clip(people.mean() + np.array([-reach, reach]), least, most or np.inf)
    return _entry(np.average(values, 1, weights), *ends)


def _entry(seeds: np.ndarray, low: float, high: float) -> dict[str, Any]:
    mean = seeds.mean()
    ends = {"low": number(np.minimum(low, mean)), "high": number(np.maximum(high, mean))}
    return {"mean": number(mean), "std": number(seeds.std()), **ends, "seeds": [*map(number, seeds)]}


def clinical_table(found: Mapping[str, Any], names: Sequence[str], source: str) -> Table:
    """Tabulate what ``clinical`` has ``found`` for the classes ``names``, on the data that ``source`` describes."""
    rows = [[HEADINGS[name], cell(name, found[name])] for name in SHOWN]
    prevalence = f"{100 * found['prevalence']:.3g}%"
    if found["prevalence"] == found["share_of_cases"]:
        prevalence += ", which is the test set's. Give your own with --prevalence"
    notes = [
        f"Predictive values are at a prevalence of {prevalence}.",
        "Perfect calibration has a slope of 1 and an intercept of 0. Net benefit is in true positives for each person, "
        "at the test set's share of cases.",
    ]
    title = f"{subject(names)}, at a threshold of {found['threshold']:.3g} ({source})"
    return Table(title, ["Measure", "Result"], rows, notes)
