"""Whether a model beats a baseline or a control. The 95% interval of their difference alone decides."""

from collections.abc import Mapping
from typing import Any

from experiments.evaluation import baselines, controls
from experiments.evaluation.intervals import ALPHA
from experiments.evaluation.tables import HEADINGS, figure, p_cell

ERRORS = ("rmse", "mae")  # the metrics on which lower is better
REGRESSION_TITLES = {"tfidf": "TF-IDF with ridge regression"}
OPENINGS = ("The model beats ", "The model does not beat ", "The model cannot be compared with ")


def title(name: str, task: str) -> str:
    """Return what tables call the baseline or control ``name``, whose learner may depend on the ``task``."""
    return (baselines.TITLES | controls.TITLES | (REGRESSION_TITLES if task == "mmse" else {})).get(name, name)


def p_value(versus: Mapping[str, Any]) -> float | None:
    """Return the p-value of the comparison ``versus``, or None if it contradicts the interval.

    It can do so only in a run of version 0.2.0 or earlier, whose p-value came from a separate test.
    """
    if None in (versus["p"], versus["low"], versus["high"]):
        return None
    return versus["p"] if (versus["p"] >= ALPHA) == (versus["low"] <= 0 <= versus["high"]) else None


def sentence(name: str, task: str, metric: str, ours: float | None, reference: Mapping[str, Any]) -> str:
    """Say whether the model beats one baseline or control.

    Args:
        name: The key of the baseline or control, such as "tfidf".
        task: "binary", "three-class" or "mmse".
        metric: The metric on which they are compared.
        ours: The model's mean over seeds.
        reference: The entry of the baseline or control in metrics.json, with its ``test`` and ``versus``.
    """
    beats, fails, unknown = OPENINGS
    what = f"the {'control' if name in controls.TITLES else 'baseline'} ({title(name, task)})"
    versus = reference["versus"].get(metric, {})
    if versus.get("difference") is None:
        return f"{unknown}{what}: the {HEADINGS[metric]} is undefined."
    figures = f"{HEADINGS[metric]} {figure(metric, ours)} against {figure(metric, reference['test'][metric]['mean'])}"
    if (p := p_value(versus)) is not None:
        figures += f", p {text}" if (text := p_cell(p)).startswith("<") else f", p = {text}"
    better = -1 if metric in ERRORS else 1
    if better * versus["difference"] <= 0:
        return f"{fails}{what}: {figures}."
    if versus["low"] is None:
        return f"{unknown}{what}: {figures}, but too few speakers' errors differ for an interval."
    if versus["low"] <= 0 <= versus["high"]:
        return f"{fails}{what} by more than chance could: {figures}."
    return f"{beats}{what}: {figures}."
