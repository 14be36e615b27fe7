"""Bootstrap intervals over speakers, for a metric's mean over seeds or for the difference between two systems.

A percentile bootstrap is too narrow at a few dozen speakers, and has no width at a perfect score. Classification
therefore uses Rubin's Bayesian bootstrap with one extra speaker, who is right in half of the draws and wrong in the
others. For a plain proportion, that gives the mid-P binomial interval. Regression uses the studentised bootstrap.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from experiments.evaluation.metrics import METRICS, by_seed, losses, measure, number
from experiments.evaluation.outcomes import Outcomes, outcomes_of

DRAWS = 4000
ALPHA = 0.05  # the share of test sets whose interval may miss the true value
# The intervals that a p-value is read from, by their alpha. In the first, each tail holds one draw.
ALPHAS = np.arange(1, DRAWS // 2 + 1) / (DRAWS // 2)


def _quantiles(values: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Return what `np.quantile` would, which is slow for thousands of quantiles."""
    return np.interp(tails, np.linspace(0, 1, len(values)), np.sort(values))


def bayesian_weights(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """Return the bootstrap's draws of weights for ``outcomes``, and of the extra speaker's, as `measure` takes them."""
    generator = np.random.default_rng(0)
    weights = outcomes.spread(generator.standard_exponential((outcomes.speaker_count, DRAWS)))
    return weights, generator.standard_exponential(DRAWS) * np.resize([1, -1], DRAWS)


def _bayesian(
    outcomes: Outcomes, names: Sequence[str], minus: Outcomes | None, tails: np.ndarray
) -> dict[str, np.ndarray]:
    weights, extra = bayesian_weights(outcomes)
    if minus is not None and outcomes.scores.tobytes() < minus.scores.tobytes():
        extra = -extra  # so that naming the two systems in the other order mirrors every draw
    draws = {name: values.mean(0) for name, values in measure(outcomes, names, weights, extra).items()}
    if minus is not None:  # in a comparison, the extra speaker is one on whom the two disagree
        for name, values in measure(minus, names, weights, -extra).items():
            draws[name] -= values.mean(0)
    return {name: _quantiles(values, tails).round(12) for name, values in draws.items()}


def _contributions(outcomes: Outcomes, name: str) -> np.ndarray:
    """Return a value for each speaker, whose mean is the metric. RMSE is linearised about its estimate."""
    values = losses(outcomes, name)
    if name == "rmse":
        rmse = by_seed(outcomes, [name])[name][:, None]
        values = (values / np.where(rmse > 0, rmse, 1) + rmse) / 2
    return np.bincount(outcomes.speakers, values.mean(0) * outcomes.weights[:, 0])


def _studentised(outcomes: Outcomes, name: str, minus: Outcomes | None, tails: np.ndarray) -> np.ndarray:
    values = _contributions(outcomes, name) - (0 if minus is None else _contributions(minus, name))
    if minus is not None and not values.any():  # the two systems make the same errors
        return np.zeros(tails.shape)
    mean = values.mean()
    samples = np.random.default_rng(0).choice(values, (DRAWS, len(values)))
    deviations = samples.std(1)
    if (deviations < 1e-9).mean() > ALPHA / 2:  # too few distinct errors to say anything about their spread
        return np.full(tails.shape, np.nan)
    pivots = (samples.mean(1) - mean) / deviations.clip(1e-9)
    # Never narrower than Student's interval at either end: a small sample's skew is itself noisy.
    student = stats.t.ppf(tails[1], len(values) - 1) / np.sqrt(len(values) - 1)
    lower, upper = _quantiles(pivots, tails)
    if minus is not None:  # following a difference's skew gave over 6% of false alarms, so the longer side serves both
        upper = np.maximum(upper, -lower)
        lower = -upper
    ends = mean - np.array([np.maximum(upper, student), np.minimum(lower, -student)]) * values.std()
    if minus is not None:
        return ends
    return np.sqrt((2 * mean * ends - mean**2).clip(0)) if name == "rmse" else ends.clip(0)


def _ends(
    outcomes: Outcomes, estimates: dict[str, float], minus: Outcomes | None, alphas: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the lower and the upper ends of each metric's intervals, with one interval for each of ``alphas``."""
    tails = np.stack([alphas / 2, 1 - alphas / 2])
    if outcomes.task == "mmse":
        ends = {name: _studentised(outcomes, name, minus, tails) for name in estimates}
    else:
        ends = _bayesian(outcomes, list(estimates), minus, tails)
    return {
        name: (np.minimum(low, estimates[name]), np.maximum(high, estimates[name]))
        for name, (low, high) in ends.items()
    }


def intervals(outcomes: Outcomes, estimates: dict[str, float]) -> dict[str, dict[str, float | None]]:
    """Return the ``low`` and ``high`` ends of each metric's 95% interval, which always holds the estimate.

    Args:
        outcomes: The labels and one system's predictions.
        estimates: Each metric's mean over seeds.
    """
    ends = _ends(outcomes, estimates, None, np.array([ALPHA]))
    return {name: {"low": number(low[0]), "high": number(high[0])} for name, (low, high) in ends.items()}


def difference_intervals(
    first: Outcomes, second: Outcomes, differences: dict[str, float]
) -> dict[str, dict[str, float | None]]:
    """Return the ``low`` and ``high`` ends of each difference's 95% interval, and its two-sided ``p``.

    The p-value inverts the interval: it is the largest alpha whose 1 - alpha interval still holds zero. It is
    therefore below 0.05 exactly when the 95% interval leaves zero out.

    Args:
        first: The labels and one system's predictions.
        second: Another system's predictions for the same recordings.
        differences: For each metric, the first system's mean over seeds minus the second's.
    """
    found, shown = {}, ALPHAS.searchsorted(ALPHA)
    for name, (low, high) in _ends(first, differences, second, ALPHAS).items():
        p = np.nan if np.isnan(low[shown]) else ALPHAS[(low <= 0) & (high >= 0)].max(initial=ALPHAS[0])
        found[name] = {"low": number(low[shown]), "high": number(high[shown]), "p": number(p)}
    return found


def score(predictions: pd.DataFrame, task: str) -> dict[str, dict[str, Any]]:
    """Score one system's predictions on every metric of the task.

    Args:
        predictions: A row for each recording and seed, as in predictions.csv.
        task: "binary", "three-class" or "mmse".

    Returns:
        For each metric, the ``mean`` and ``std`` over seeds, the ``low`` and ``high`` ends of the mean's 95% interval
        over speakers, and the value for each of the ``seeds``. Undefined values are None, and the result is empty if
        no row has a label.
    """
    outcomes = outcomes_of(predictions, task)
    if outcomes is None:
        return {}
    values = by_seed(outcomes, METRICS[task])
    ends = intervals(outcomes, {name: seeds.mean() for name, seeds in values.items()})
    return {
        name: {"mean": number(seeds.mean()), "std": number(seeds.std()), **ends[name], "seeds": [*map(number, seeds)]}
        for name, seeds in values.items()
    }
