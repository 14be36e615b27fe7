"""The ROC curve on the test speakers, with its AUC and band, the baselines, and the operating point."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from experiments.evaluation import baselines, verdicts
from experiments.evaluation.groups import large_enough
from experiments.evaluation.intervals import ALPHA, bayesian_weights, score
from experiments.evaluation.metrics import by_seed
from experiments.evaluation.outcomes import Outcomes, outcomes_of
from experiments.evaluation.predictions import OUTPUT_COLUMNS
from experiments.evaluation.tables import cell
from experiments.evaluation.thresholds import USUAL
from nas.reporting.plots.style import BLACK, COLOURS, GREY, chart

GRID = np.linspace(0, 1, 201)
BAND_DRAWS = 400
DASHES = "--", "-.", (0, (1, 1)), (0, (4, 1, 1, 1, 1, 1))


def _curve(outcomes: Outcomes) -> np.ndarray:
    """Return the sensitivity at each false positive rate of the grid, as a mean over seeds."""
    curves = (roc_curve(outcomes.labels, row, sample_weight=outcomes.weights[:, 0]) for row in outcomes.scores)
    return np.mean([np.interp(GRID, false, true) for false, true, _ in curves], 0)


def _band(outcomes: Outcomes) -> np.ndarray:
    """Return the ends [2, grid] of that curve's pointwise 95% interval over speakers."""
    weights, total = bayesian_weights(outcomes)[0][:, :BAND_DRAWS], np.zeros((BAND_DRAWS, len(GRID)))
    for scores in outcomes.scores:
        order = np.argsort(-scores)
        ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))  # of each run of ties
        false, true = ((weights * (outcomes.labels == n)[:, None])[order].cumsum(0)[ends] for n in (0, 1))
        total += [np.interp(GRID, [0, *x / x[-1]], [0, *y / y[-1]]) for x, y in zip(false.T, true.T, strict=True)]
    return np.quantile(total / len(outcomes.scores), [ALPHA / 2, 1 - ALPHA / 2], 0)


def _one_against_rest(rows: pd.DataFrame, task: str, names: tuple[str, ...]) -> dict[str, pd.DataFrame]:
    if task == "binary":
        return {"This model": rows}
    pairs = enumerate(zip(names, OUTPUT_COLUMNS[task], strict=True))
    return {
        name: rows.assign(label=(rows["label"] == n) * 1.0, probability=rows[column]) for n, (name, column) in pairs
    }


def roc_figure(
    rows: pd.DataFrame, task: str, names: tuple[str, ...], note: str, references: Mapping[str, pd.DataFrame]
) -> Figure | None:
    """Draw the ROC curve, or return None if a class has too few speakers.

    Args:
        rows: The model's labelled predictions.
        task: "binary" or "three-class".
        names: The names of the classes.
        note: The line beneath the figure, which says where its data came from.
        references: The predictions of the baselines and controls. The best of each are drawn.
    """
    frames = _one_against_rest(rows, task, names)
    frames = {name: one for name, one in frames.items() if all(large_enough(one[one["label"] == n]) for n in (0, 1))}
    if not frames:
        return None
    against = ", for each class against the rest" * (task != "binary")
    figure = chart(4.4, 5.6, "ROC curve", f"{note}. Mean over seeds{against}, with a pointwise 95% band.")
    axes = figure.subplots()
    axes.plot((0, 1), (0, 1), color=GREY, ls=":", lw=0.8)
    for (name, frame), colour in zip(frames.items(), COLOURS, strict=False):
        outcomes, entry = outcomes_of(frame, "binary"), score(frame, "binary")["auc"]
        assert outcomes is not None
        label = f"{name}: AUC {cell('auc', entry | {'std': None})}"
        axes.plot([0, *GRID], [0, *_curve(outcomes)], color=colour, lw=2, label=label, clip_on=False, zorder=3)
        axes.fill_between(GRID, *_band(outcomes), color=colour, alpha=0.15, lw=0)
    if task == "binary" and outcomes:
        recall, specificity = (values.mean() for values in by_seed(outcomes, ["recall", "specificity"]).values())
        threshold = np.ravel(rows.get("threshold", USUAL))[0]
        label = f"At {threshold:.3g}: sensitivity {recall:.0%}, specificity {specificity:.0%}"
        axes.plot(
            1 - specificity, recall, "o", color="w", mec=BLACK, mew=1.5, ms=7, label=label, clip_on=False, zorder=4
        )
        others = {name: found for name, frame in references.items() if (found := outcomes_of(frame, task))}
        aucs = {name: by_seed(found, ["auc"])["auc"].mean() for name, found in others.items()}
        ranked = sorted(aucs, key=lambda name: -aucs[name])
        shown = [name for name in ranked if name in baselines.TITLES][: len(DASHES) - 1]
        shown += [name for name in ranked if name not in baselines.TITLES][:1]
        for name, colour, dashes in zip(shown, COLOURS[1:], DASHES, strict=False):
            title = verdicts.title(name, task)
            label = f"{title[0].upper()}{title[1:]}: {aucs[name]:.3f}"
            axes.plot([0, *GRID], [0, *_curve(others[name])], color=colour, lw=1, ls=dashes, label=label, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="1 − specificity", ylabel="Sensitivity")
    axes.legend(loc="upper left", bbox_to_anchor=(-0.12, -0.14), fontsize=8)
    return figure
