"""The outer search, trial by trial."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.runs.search_files import completed
from nas.reporting.plots.style import BLACK, BLUE, GREY, ORANGE, RED, chart, loss_axis, styled, whole_ticks

PRUNED: dict[str, Any] = {"marker": "x", "color": GREY, "ls": ""}


@styled()
def study_figure(trials: pd.DataFrame, winner: int | None, note: str) -> Figure:
    """Draw the validation loss of each of the ``trials``, with the ``winner`` marked and ``note`` beneath."""
    done, pruned = completed(trials), trials[trials["state"] == "PRUNED"]
    if len(pruned):
        note += ". A pruned trial is shown at its loss when it was stopped, or on the top edge if it has none."
    figure = chart(6.2, 3.6, "Search history", note)
    axes = figure.subplots()
    top: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False, "in_layout": False}
    if len(done):
        axes.plot(done["number"], done["valid_loss"], "o", color=BLUE, label="Complete")
        best = done["valid_loss"].cummin().to_numpy()
        axes.step([*done["number"], trials["number"].max()], [*best, best[-1]], RED, where="post", label="Best so far")
    if len(chosen := done[done["number"] == winner]):
        axes.plot(chosen["number"], chosen["valid_loss"], "*", color=ORANGE, mec=BLACK, mew=0.6, ms=13, label="Chosen")
    if len(pruned):
        axes.plot(pruned["number"], pruned["valid_loss"], label="Pruned", **PRUNED)
        unscored = pruned["number"][pruned["valid_loss"].isna()]
        axes.plot(unscored, np.ones(len(unscored)), **PRUNED, **top)
    if len(failed := trials[trials["state"] == "FAIL"]):
        axes.plot(failed["number"], np.ones(len(failed)), "v", color=BLACK, label="Failed", **top)
    axes.set(xlabel="Trial", ylabel="Validation loss")
    axes.margins(y=0.1)
    loss_axis(axes, trials["valid_loss"].min(), trials["valid_loss"].max())
    whole_ticks(axes.xaxis)
    if axes.lines:
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1.01), ncols=5, columnspacing=1.2, handletextpad=0.4)
    return figure
