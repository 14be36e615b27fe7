"""Training and validation loss by epoch."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments.runs.saved import read_log
from nas.reporting.plots.style import BLUE, RED, chart, loss_axis, styled, whole_ticks

LOSSES = {"train_loss": ("Training", BLUE, "--"), "valid_loss": ("Validation", RED, "-")}


@styled()
def curves_figure(path: Path, title: str, note: str) -> Figure:
    """Draw the history.csv at ``path``, with a line for each seed and fold, under ``title`` and above ``note``."""
    history = read_log(path, ["epoch"], list(LOSSES))
    keys = [key for key in ("member", "seed", "fold") if key in history]
    runs = [run for _, run in history.groupby(keys, dropna=False)] if keys else [history]
    if len(runs) > 1:
        note += f". Thin lines are {len(runs)} seeds or folds; thick ones are their mean until the first stops."
    figure = chart(5.5, 3.6, title, note)
    axes = figure.subplots()
    mean = history[history["epoch"] <= min((run["epoch"].max() for run in runs), default=0)]
    for column, (label, colour, dashes) in LOSSES.items():
        for run in runs if len(runs) > 1 else []:
            axes.plot(run["epoch"], run[column], color=colour, ls=dashes, lw=0.6, alpha=0.35)
        line = mean.groupby("epoch")[column].mean()
        axes.plot(line, color=colour, ls=dashes, lw=1.8, marker="." if len(line) < 4 else "", label=label)
    best = history.loc[[run["valid_loss"].idxmin() for run in runs if run["valid_loss"].notna().any()]]
    axes.plot(best["epoch"], best["valid_loss"], "o", color="k", mfc="none", label="Lowest validation loss")
    axes.set(xlabel="Epoch", ylabel="Loss")
    loss_axis(axes, history["valid_loss"].min(), history[list(LOSSES)].max(axis=None))
    whole_ticks(axes.xaxis)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return figure
