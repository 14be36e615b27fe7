"""How a model's answers for the test speakers went right and wrong. Only the scatter plot has a point for a person."""

import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.corpus.naming import subject
from experiments.evaluation.clinical import net_benefit
from experiments.evaluation.groups import SMALLEST_GROUP, calibration, large_enough
from experiments.evaluation.outcomes import by_visit, outcomes_of
from experiments.evaluation.people import answers
from experiments.evaluation.predictions import OUTPUT_COLUMNS, VISIT
from experiments.evaluation.thresholds import USUAL
from nas.reporting.plots.roc import roc_figure
from nas.reporting.plots.style import BLACK, BLUE, COLOURS, GREY, MARKERS, RED, chart, styled, whole_ticks

SIZE = 3.8, 4.2
RISKS = np.linspace(0.02, 0.8, 40)  # the thresholds of the decision curve

Names = tuple[str, ...]


def _targets(rows: pd.DataFrame, task: str, names: Names) -> dict[str, tuple[pd.Series, pd.Series]]:
    """What was predicted and what was so: for the one output, or for each class against the rest."""
    if task != "three-class":
        return {"": (rows[OUTPUT_COLUMNS[task][0]], rows["label"])}
    return {names[label]: (rows[column], rows["label"] == label) for label, column in enumerate(OUTPUT_COLUMNS[task])}


def _square(figure: Figure, lines: dict[str, np.ndarray], limits: tuple[float, float], style: str = "-") -> Axes:
    axes = figure.subplots()
    axes.plot(limits, limits, color=GREY, ls=":", lw=0.8)
    for (name, points), colour, marker in zip(lines.items(), COLOURS, MARKERS, strict=False):
        axes.plot(
            *points.T, color=colour, marker=marker, ls=style, label=name, alpha=1 if style else 0.5, clip_on=False
        )
    axes.set(xlim=limits, ylim=limits)
    if any(lines):
        axes.legend(loc="best", fontsize=8)
    return axes


def _around(points: np.ndarray) -> tuple[float, float]:
    margin = 0.05 * (np.ptp(points) or 1)
    return points.min() - margin, points.max() + margin


def _counted(found: pd.DataFrame) -> str:
    """Return what a row of the ``answers`` that were ``found`` stands for."""
    return "People" if found["speaker"].is_unique else "Visits" if VISIT in found else "Recordings"


def _calibration(rows: pd.DataFrame, task: str, names: Names, note: str) -> Figure | None:
    lines = {name: calibration(rows["speaker"], *pair) for name, pair in _targets(rows, task, names).items()}
    points = np.vstack(list(lines.values()))
    if not len(points):
        return None
    figure = chart(*SIZE, "Calibration", f"{note}. A point is the mean of {SMALLEST_GROUP} or more speakers.")
    if task == "mmse":
        _square(figure, lines, _around(points)).set(xlabel=f"Predicted {names[0]}", ylabel=f"True {names[0]}")
    else:
        _square(figure, lines, (0, 1)).set(xlabel="Predicted probability", ylabel="Observed share")
    return figure


def _scatter(rows: pd.DataFrame, task: str, names: Names, note: str) -> Figure | None:
    if not large_enough(rows):
        return None
    points = answers(rows, task)[["label", "prediction"]].to_numpy()
    figure = chart(*SIZE, "Predicted against true", f"{note}. A point is one answer, by its mean over seeds.")
    _square(figure, {"": points}, _around(points), "").set(xlabel=f"True {names[0]}", ylabel=f"Predicted {names[0]}")
    return figure


def _confusion(rows: pd.DataFrame, task: str, names: Names, note: str) -> Figure | None:
    found, classes = answers(rows, task), range(len(names))
    if not (shown := [label for label in classes if large_enough(found[found["label"] == label])]):
        return None
    counts = np.array([np.bincount(found["decision"][found["label"] == n], minlength=len(names)) for n in shown])
    shares = counts / counts.sum(1, keepdims=True)
    hidden = f" A class of under {SMALLEST_GROUP} speakers has no row." if len(shown) < len(names) else ""
    figure = chart(*SIZE, "Confusion matrix", f"{note}. {_counted(found)}, by their mean output over seeds.{hidden}")
    axes = figure.subplots()
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        text = f"{counts[row, column]}\n({share:.0%})"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color="w" if share > 0.6 else "k")
    labels = [textwrap.fill(name, 36 // len(names), max_lines=2, placeholder="…") for name in names]
    axes.set_xticks(np.arange(len(names)) + 0.5, labels)
    axes.set_yticks(np.arange(len(shown)) + 0.5, [labels[label] for label in shown], rotation=90, va="center")
    axes.set(xlabel="Predicted", ylabel="True", ylim=(len(shown), 0))
    return figure


def _probabilities(rows: pd.DataFrame, task: str, names: Names, note: str) -> Figure | None:
    found = answers(rows, task)
    if not all(large_enough(found[found["label"] == label]) for label in (0, 1)):
        return None
    figure = chart(*SIZE, "Probabilities by class", f"{note}. Means over seeds. The line is the threshold.")
    for label, axes, colour in zip((1, 0), figure.subplots(2, sharex=True), (RED, BLUE), strict=True):
        axes.hist(found["probability"][found["label"] == label], np.linspace(0, 1, 21), color=colour, ec="w", lw=0.5)
        axes.axvline(np.ravel(found.get("threshold", USUAL))[0], color=BLACK, ls="--", lw=1)
        axes.set(title=names[label], ylabel=_counted(found), xlim=(0, 1))
        whole_ticks(axes.yaxis)
    axes.set_xlabel(textwrap.fill(f"Predicted probability of {names[1]}", 45))
    return figure


def _net_benefit(rows: pd.DataFrame, task: str, names: Names, note: str) -> Figure | None:
    outcomes = outcomes_of(rows, task)
    if outcomes is None or not all(large_enough(rows[rows["label"] == label]) for label in (0, 1)):
        return None
    figure = chart(*SIZE, "Decision curve", f"{note}. At the test set's share of cases. The highest line is best.")
    axes, most = figure.subplots(), net_benefit(outcomes, 0, everyone=True)
    axes.plot(RISKS, [net_benefit(outcomes, risk) for risk in RISKS], color=BLUE, lw=2, label="Refer by the model")
    axes.plot(RISKS, [net_benefit(outcomes, risk, True) for risk in RISKS], color=RED, ls="--", label="Refer everyone")
    axes.axhline(0, color=BLACK, lw=0.8, label="Refer nobody")
    axes.set(xlabel="Probability above which to refer", ylabel="Net benefit", ylim=(-0.15 * most, 1.3 * most))
    axes.legend(loc="upper right", fontsize=8)
    return figure


DRAWERS = {
    "binary": (_calibration, _confusion, _probabilities, _net_benefit),
    "three-class": (_calibration, _confusion),
    "mmse": (_scatter, _calibration),
}


@styled()
def diagnostic_figures(
    rows: pd.DataFrame, task: str, names: Names, note: str, references: Mapping[str, pd.DataFrame]
) -> dict[str, Figure]:
    """Draw each figure of a model's errors that its task has, and for which there are enough speakers.

    Args:
        rows: The model's labelled predictions.
        task: "binary", "three-class" or "mmse".
        names: The names of the classes, or that of the score.
        note: The words that say where the data came from.
        references: The predictions of the baselines and controls.
    """
    rows, note = by_visit(rows, task), f"{subject(names)}, {note}"
    figures = {} if task == "mmse" else {"roc": roc_figure(rows, task, names, note, references)}
    figures |= {drawer.__name__[1:]: drawer(rows, task, names, note) for drawer in DRAWERS[task]}
    return {name: figure for name, figure in figures.items() if figure is not None}
