"""Which of the search's choices mattered, and the loss under each."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.runs.search_files import completed, settings_of
from nas.reporting.plots.study import PRUNED
from nas.reporting.plots.style import BLUE, RED, chart, log_ticks, loss_axis, styled
from search_spaces.branches.base import without_folders

PANELS, ACROSS = 9, 3
FEW = 6  # a number with no more distinct values than this is treated as a choice
METHOD = (
    "A bar is the share of the variance in the trials' log losses that the setting explains alone, less what chance "
    "would. It misses interactions, and a sampler that favours good trials confounds settings."
)


def _continuous(values: pd.Series) -> bool:
    return values.nunique() > FEW and pd.to_numeric(values, errors="coerce").notna().all()


def _judged(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials that say something about their settings, which a failed one does not."""
    return pd.concat([completed(trials), trials[trials["state"] == "PRUNED"].dropna(subset="valid_loss")])


def importances(trials: pd.DataFrame) -> dict[str, float]:
    """Return how much each setting that varied among ``trials`` mattered, largest first.

    The measure is epsilon squared on the logarithms of the losses, and NaN where no value was tried twice. A pruned
    trial counts by its loss when it stopped. A setting is judged within the trials to which it applied, as a share of
    the variance of all trials. Continuous settings are cut into thirds.
    """
    trials = _judged(trials)
    losses = np.log(trials["valid_loss"].clip(1e-6))
    total, shares = ((losses - losses.mean()) ** 2).sum(), {}
    for name in settings_of(trials):
        values = trials[name].dropna()
        groups = pd.qcut(values.astype(float), 3, labels=False, duplicates="drop") if _continuous(values) else values
        if (count := groups.nunique()) < 2:
            continue
        applied = losses[values.index]
        within = ((applied - applied.groupby(groups).transform("mean")) ** 2).sum()
        if len(values) == count or total == 0:
            shares[name] = math.nan
        else:
            shares[name] = max(0, (applied.var() - within / (len(values) - count)) * (len(values) - 1) / total)
    return dict(sorted(shares.items(), key=lambda item: -np.nan_to_num(item[1], nan=-1)))


def choice_label(value: str) -> str:
    """Return a setting's ``value`` as a figure shows it: a rounded number, or a name without its folders."""
    try:
        return f"{float(value):.4g}"
    except ValueError:
        return without_folders(value)


def _loss_by_choice(axes: Axes, trials: pd.DataFrame, name: str) -> None:
    trials = trials.dropna(subset=name)
    values, done = trials[name], trials["state"] == "COMPLETE"
    if _continuous(values):
        x = values.astype(float)
        if 0 < 30 * x.min() < x.max():
            axes.set_xscale("log")
            log_ticks(axes.xaxis, math.inf)
        else:
            axes.locator_params("x", nbins=4)
    else:
        distinct = values.drop_duplicates().sort_values()
        choices = list(distinct.sort_values(key=lambda text: pd.to_numeric(text, errors="coerce"), kind="stable"))
        x = values.map(choices.index).astype(float)
        medians = trials["valid_loss"][done].groupby(x[done]).median()
        axes.hlines(medians, medians.index - 0.35, medians.index + 0.35, color=RED, zorder=3)
        x += np.random.default_rng(0).uniform(-0.18, 0.18, len(x))
        labels = [choice_label(choice)[:20] for choice in choices]
        crowded = max(map(len, labels)) * len(labels) > 24
        slant = {"rotation": 90} if len(labels) > 7 else {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(len(labels)), labels, **slant if crowded else {})
        axes.set_xlim(-0.6, len(labels) - 0.4)
    axes.plot(x[~done], trials["valid_loss"][~done], ms=3.5, **PRUNED)
    axes.plot(x[done], trials["valid_loss"][done], "o", color=BLUE, ms=3.5, alpha=0.8)
    axes.set_title(name)
    axes.tick_params(labelsize=8)


@styled()
def importance_figure(trials: pd.DataFrame, note: str) -> Figure | None:
    """Draw which settings mattered among ``trials``, above ``note``. Return None if no setting took two values."""
    shares, trials = importances(trials), _judged(trials)
    if not shares:
        return None
    shown = list(shares)[:PANELS]
    rows, columns = math.ceil(len(shown) / ACROSS), min(ACROSS, len(shown))
    heights = [0.19 * len(shares) + 0.7, 2.1 * rows]
    marks = "Dots are complete trials, crosses pruned ones, and lines the median of the dots."
    figure = chart(
        7.2, sum(heights) + 1, f"Which choices mattered, in {len(trials)} trials", f"{note}. {METHOD} {marks}"
    )
    upper, lower = figure.subfigures(2, height_ratios=heights, squeeze=False).flat
    axes = upper.subplots()
    bars = axes.barh(list(shares), np.nan_to_num(list(shares.values())), color=BLUE)
    labels = [
        "too few trials" if math.isnan(share) else f"{share:.2f}" if share >= 0.005 else "within chance"
        for share in shares.values()
    ]
    axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set(xlabel="Share of variance explained", xlim=(0, 1.08), ylim=(len(shares) - 0.4, -0.6))
    grid = lower.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, name in zip(grid.flat, shown, strict=False):
        _loss_by_choice(axes, trials, name)
    for axes in grid.flat[len(shown) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel("Validation loss")
    loss_axis(grid[0, 0], trials["valid_loss"].min(), trials["valid_loss"].max())
    return figure
