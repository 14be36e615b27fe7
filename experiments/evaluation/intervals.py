"""95% intervals over speakers, for a metric's mean over seeds.

A percentile bootstrap is too narrow at a few dozen speakers, and has no width at a perfect score. Classification
uses Rubin's Bayesian bootstrap with one extra speaker, who is right in half of the draws and wrong in the others:
for a plain proportion that is exactly the mid-P binomial interval. Regression uses the studentised bootstrap.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from experiments.evaluation.metrics import METRICS, by_seed, losses, measure, number
from experiments.evaluation.outcomes import Outcomes, outcomes_of

DRAWS = 4000
TAILS = (0.025, 0.975)


def _bayesian(outcomes: Outcomes, names: Sequence[str], minus: Outcomes | None) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(0)
    weights = outcomes.spread(generator.standard_exponential((outcomes.speaker_count, DRAWS)))
    extra = generator.standard_exponential(DRAWS) * np.resize([1, -1], DRAWS)
    draws = {name: values.mean(0) for name, values in measure(outcomes, names, weights, extra).items()}
    if minus is not None:  # in a comparison, the extra speaker is one on whom the two disagree
        for name, values in measure(minus, names, weights, -extra).items():
            draws[name] -= values.mean(0)
    return {name: np.quantile(values, TAILS).round(12) for name, values in draws.items()}


def _contributions(outcomes: Outcomes, name: str) -> np.ndarray:
    """A value for each speaker, whose mean is the metric. For RMSE, that is the square root's tangent."""
    values = losses(outcomes, name)
    if name == "rmse":
        rmse = by_seed(outcomes, [name])[name][:, None]
        values = (values / np.where(rmse > 0, rmse, 1) + rmse) / 2
    return np.bincount(outcomes.speakers, values.mean(0) * outcomes.weights[:, 0])


def _studentised(outcomes: Outcomes, name: str, minus: Outcomes | None) -> np.ndarray:
    values = _contributions(outcomes, name) - (0 if minus is None else _contributions(minus, name))
    mean = values.mean()
    samples = np.random.default_rng(0).choice(values, (DRAWS, len(values)))
    deviations = samples.std(1)
    if (deviations < 1e-9).mean() > TAILS[0]:  # too few distinct errors to say anything about their spread
        return np.full(2, np.nan)
    pivots = (samples.mean(1) - mean) / deviations.clip(1e-9)
    # Never narrower than Student's interval at either end: a small sample's skew is itself noisy.
    student = stats.t.ppf(TAILS[1], len(values) - 1) / np.sqrt(len(values) - 1)
    lower, upper = np.quantile(pivots, TAILS)
    ends = mean - np.array([max(upper, student), min(lower, -student)]) * values.std()
    if minus is not None:
        return ends
    return np.sqrt((2 * mean * ends - mean**2).clip(0)) if name == "rmse" else ends.clip(0)


def intervals(
    outcomes: Outcomes, estimates: dict[str, float], minus: Outcomes | None = None
) -> dict[str, dict[str, float | None]]:
    """The interval of each estimated metric, or of its difference from ``minus``. It always holds the estimate."""
    if outcomes.task == "mmse":
        ends = {name: _studentised(outcomes, name, minus) for name in estimates}
    else:
        ends = _bayesian(outcomes, list(estimates), minus)
    return {
        name: {"low": number(np.minimum(low, estimates[name])), "high": number(np.maximum(high, estimates[name]))}
        for name, (low, high) in ends.items()
    }


def score(predictions: pd.DataFrame, task: str) -> dict[str, dict[str, Any]]:
    """For each metric: the mean and deviation over seeds, the mean's interval over speakers, and each seed's value.

    Undefined values are None, and the result is empty when no row has a label.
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
