"""ROC, calibration and confusion on the test speakers. No point stands for a person."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from experiments.corpus.recording import DIAGNOSES
from experiments.evaluation.groups import SMALLEST_GROUP, calibration, large_enough
from experiments.evaluation.metrics import confusion
from experiments.evaluation.outcomes import outcomes_of
from experiments.evaluation.predictions import OUTPUT_COLUMNS
from nas.reporting.plots.style import COLOURS, GREY, MARKERS, chart, styled

CLASSES = {"binary": ("control (0)", "case (1)"), "three-class": DIAGNOSES}
SIZE = 3.8, 4.0


def _targets(rows: pd.DataFrame, task: str) -> dict[str, tuple[pd.Series, pd.Series]]:
    """What was predicted and what was so: for the one output, or for each class against the rest."""
    if task != "three-class":
        return {"": (rows[OUTPUT_COLUMNS[task][0]], rows["label"])}
    columns = enumerate(OUTPUT_COLUMNS[task])
    return {DIAGNOSES[label]: (rows[column], rows["label"] == label) for label, column in columns}


def _square(figure: Figure, lines: dict[str, np.ndarray], limits: tuple[float, float], every: int) -> Axes:
    axes = figure.subplots()
    axes.plot(limits, limits, color=GREY, ls=":", lw=0.8)
    for (name, points), colour, marker in zip(lines.items(), COLOURS, MARKERS, strict=False):
        marker = marker if name or every == 1 else ""
        axes.plot(*points.T, color=colour, marker=marker, markevery=every, label=name, clip_on=False)
    axes.set(xlim=limits, ylim=limits)
    if any(lines):
        axes.legend(loc="best", fontsize=8)
    return axes


def _roc(rows: pd.DataFrame, task: str, note: str) -> Figure | None:
    grid, lines = np.linspace(0, 1, 101), {}
    weights = 1 / rows.groupby(["seed", "speaker"])["id"].transform("size")
    for name, (predicted, observed) in _targets(rows, task).items():
        if large_enough(rows[observed == 1]) and large_enough(rows[observed == 0]):
            seeds = rows.groupby("seed").groups.values()
            curves = (roc_curve(observed[seed], predicted[seed], sample_weight=weights[seed]) for seed in seeds)
            mean = np.mean([np.interp(grid, false, true) for false, true, _ in curves], axis=0)
            lines[name] = np.vstack([[0, 0], np.column_stack([grid, mean])])
    if not lines:
        return None
    against = ", for each class against the rest" if task == "three-class" else ""
    figure = chart(*SIZE, "ROC curve", f"{note}. Mean over seeds{against}.")
    _square(figure, lines, (0, 1), every=10).set(xlabel="1 − specificity", ylabel="Recall")
    return figure


def _calibration(rows: pd.DataFrame, task: str, note: str) -> Figure | None:
    lines = {name: calibration(rows["speaker"], *pair) for name, pair in _targets(rows, task).items()}
    points = np.vstack(list(lines.values()))
    if not len(points):
        return None
    figure = chart(*SIZE, "Calibration", f"{note}. A point is the mean of {SMALLEST_GROUP} or more speakers.")
    if task == "mmse":
        axes = _square(figure, lines, (np.floor(points.min()) - 1, np.ceil(points.max()) + 1), every=1)
        axes.set(xlabel="Predicted MMSE", ylabel="True MMSE")
    else:
        _square(figure, lines, (0, 1), every=1).set(xlabel="Predicted probability", ylabel="Observed share")
    return figure


def _confusion(rows: pd.DataFrame, task: str, note: str) -> Figure | None:
    names, outcomes = CLASSES[task], outcomes_of(rows, task)
    shown = [label for label in range(len(names)) if large_enough(rows[rows["label"] == label])]
    if outcomes is None or not shown:
        return None
    counts = confusion(outcomes, outcomes.weights).mean(0)[shown, :, 0]
    shares = counts / counts.sum(1, keepdims=True)
    hidden = f" A class of under {SMALLEST_GROUP} speakers has no row." if len(shown) < len(names) else ""
    figure = chart(*SIZE, "Confusion matrix", f"{note}. Speakers, as a mean over seeds.{hidden}")
    axes = figure.subplots()
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        text = f"{counts[row, column]:.1f}\n({share:.0%})"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color="w" if share > 0.6 else "k")
    axes.set_xticks(np.arange(len(names)) + 0.5, names)
    axes.set_yticks(np.arange(len(shown)) + 0.5, [names[label] for label in shown], rotation=90, va="center")
    axes.set(xlabel="Predicted", ylabel="True", ylim=(len(shown), 0))
    return figure


@styled()
def diagnostic_figures(rows: pd.DataFrame, task: str, note: str) -> dict[str, Figure]:
    """Draw those of the ROC curve, calibration and confusion matrix that apply, each with ``note`` beneath it.

    A figure applies if the ``task`` has it, and if the labelled predictions in ``rows`` hold enough speakers.
    """
    drawers = {"roc": _roc, "calibration": _calibration, "confusion": _confusion}
    figures = {name: drawers[name](rows, task, note) for name in (["calibration"] if task == "mmse" else drawers)}
    return {name: figure for name, figure in figures.items() if figure is not None}
