"""What mattered in a search of the auto space: its candidates, layers, families and markers."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.evaluation.tables import HEADINGS
from experiments.runs.search_files import EnsembleFiles
from nas.reporting.mattered import ADDS, MEASURES, OPTIMISTIC, TRAINING, UNCORRECTED, shortened, weight_cell
from nas.reporting.plots.style import BLACK, BLUE, COLOURS, GREY, MARKERS, RED, chart, styled, whole_ticks
from search_spaces.branches.markers import MARKERS as CATALOGUE

WIDTH, ROW = 7.2, 0.2  # of a figure, and the height of a named row, in inches
LEADERS, SPECTRAL = 20, 8  # the candidates that are drawn, and the markers of the spectrum
LINES = "The red line is the ensemble's held-out loss, and the dotted line that of knowing nothing."
POOLINGS = ("mean", "statistics", "max", "cls")


@styled()
def ensemble_figures(found: EnsembleFiles, source: str) -> dict[str, Figure]:
    """Draw every figure that the tables in ``found`` allow, each with its ``source`` named beneath it."""
    note = f"{source}. {TRAINING}{' The search found nothing, so all this may be chance.' * (not found.found_signal)}"
    figures = {"families": _families(found, note), "leaderboard": _leaderboard(found, note)}
    if found.layers["layer"].str.isdigit().any():
        figures["layers"] = _layers(found, note)
    if found.markers["effect"].notna().any():
        figures["markers"] = _markers(found.markers, note)
    return figures


def _name_rows(axes: Axes, names: Iterable[str]) -> None:
    labels = [shortened(name, 46) for name in names]
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.set_ylim(len(labels) - 0.4, -0.6)


def _weights(axes: Axes, weights: pd.Series, labels: list[str]) -> None:
    axes.bar_label(axes.barh(range(len(weights)), weights, color=GREY), labels, padding=3, fontsize=8)
    axes.set(title="Weight", xlim=(0, 1.35 * weights.max() or 1), xticks=[])
    axes.spines["bottom"].set_visible(False)


def _chance(axes: Axes, found: EnsembleFiles) -> None:
    """Mark the losses of the ensemble and of knowing nothing on the horizontal axis of ``axes``."""
    axes.axvline(found.scores["loss"], color=RED, lw=1)
    axes.axvline(found.scores["chance_loss"], color=BLACK, ls=":", lw=1)
    axes.grid(axis="y", alpha=0.3)


def _families(found: EnsembleFiles, note: str) -> Figure:
    table, rows = found.families, range(len(found.families))
    figure = chart(WIDTH, 1.8 + 1.3 * ROW * len(table), "What each family adds", f"{note} {LINES} {ADDS}")
    weights, alone, adds = figure.subplots(1, 3, sharey=True)
    labels = [weight_cell(row.weight, row.family in found.dropped) for row in table.itertuples()]
    _weights(weights, table["weight"], labels)
    _name_rows(weights, table["family"])
    alone.plot(table["loss_alone"], rows, "o", color=BLUE)
    alone.set_title("Loss alone (lower is better)")
    _chance(alone, found)
    gains = table["loss_without"] - table["loss_with"]
    adds.barh(rows, gains, color=[BLUE if gain > 0 else GREY for gain in gains])
    adds.axvline(0, color=BLACK, lw=0.8)
    adds.set_title("Adds (higher is better)")
    adds.locator_params("x", nbins=3)
    return figure


def _leaderboard(found: EnsembleFiles, note: str) -> Figure:
    table = found.leaderboard.head(LEADERS)
    title = f"The best {len(table)} of {len(found.leaderboard)} candidates"
    figure = chart(WIDTH, 1.7 + ROW * len(table), title, f"{note} {OPTIMISTIC} {LINES}")
    losses, scores, weights = figure.subplots(1, 3, sharey=True, width_ratios=[3, 2, 1.4])
    for axes, metric, name in ((losses, "loss", "Loss (lower is better)"), (scores, found.metric, None)):
        axes.plot(table[metric], range(len(table)), "o", color=BLUE)
        axes.set_title(name or HEADINGS[metric])
        axes.locator_params("x", nbins=3)
        axes.grid(axis="y", alpha=0.3)
    _chance(losses, found)
    _weights(weights, table["weight"], [weight_cell(weight) if weight else "" for weight in table["weight"]])
    _name_rows(losses, table["candidate"])
    return figure


def _layers(found: EnsembleFiles, note: str) -> Figure:
    encoders, metric = list(found.layers.groupby("family")), found.metric
    across = min(len(encoders), 3 if len(encoders) != 4 else 2)
    down = math.ceil(len(encoders) / across)
    legend = "Layer 0 is the first layer's input. A dashed line is all layers side by side. The peaks are optimistic."
    figure = chart(WIDTH, 1.2 + 2.2 * down, "The score by layer", f"{note} {legend}")
    grid = figure.subplots(down, across, sharey=True, squeeze=False)
    for axes, (family, rows) in zip(grid.flat, encoders, strict=False):
        for pooling, own in rows.groupby("pooling"):
            look = POOLINGS.index(pooling) if pooling in POOLINGS else len(POOLINGS)
            layers = pd.to_numeric(own["layer"], errors="coerce")
            axes.plot(layers, own[metric], color=COLOURS[look], marker=MARKERS[look], ms=3.5, lw=1, label=pooling)
            for value in own[metric][own["layer"] == "all"]:
                axes.axhline(value, color=COLOURS[look], ls="--", lw=0.8)
        axes.set(title=shortened(family, 24) + " (dropped)" * (family in found.dropped), xlabel="Layer")
        whole_ticks(axes.xaxis)
        axes.legend(fontsize=7)
    for axes in grid.flat[len(encoders) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(HEADINGS[metric])
    return figure


def _markers(effects: pd.DataFrame, note: str) -> Figure:
    """Draw a forest plot by family. Of the many markers of the spectrum, only those of largest effect are drawn."""
    spectral = effects["marker"][effects["family"] == "spectrum"].unique()
    hidden = set(spectral[SPECTRAL:])
    shown = [one for one in CATALOGUE if one.name in set(effects["marker"]) - hidden]
    if hidden:
        note += f" Of the {len(spectral)} markers of the spectrum, those of largest effect are shown."
    contrasts, measure = sorted(effects["contrast"].unique()), effects["measure"].iloc[0]
    legend = "Each speaker counts once. Lines are 95% intervals, and a point is filled if its interval leaves out 0."
    height = 2 + ROW * len(shown) * (0.6 + 0.3 * len(contrasts))
    figure = chart(WIDTH, height, "The markers' effect sizes", f"{note} {legend} {UNCORRECTED}")
    axes, places = figure.subplots(), {one.name: place for place, one in enumerate(shown)}
    for number, contrast in enumerate(contrasts):
        rows = effects[(effects["contrast"] == contrast) & effects["marker"].isin(places)].dropna(subset="effect")
        y, colour = rows["marker"].map(places) + 0.35 * (number - (len(contrasts) - 1) / 2), COLOURS[number]
        fills = np.where((rows["low"] > 0) | (rows["high"] < 0), colour, "white")
        axes.hlines(y, rows["low"], rows["high"], color=colour, lw=1, label=contrast)
        axes.scatter(rows["effect"], y, 18, list(fills), marker=MARKERS[number], edgecolors=colour, zorder=3)
    for place, one in enumerate(shown):
        if place == 0 or one.family != shown[place - 1].family:
            axes.axhline(place - 0.5, color=GREY, lw=0.5)
            axes.text(1.01, place, one.family, transform=axes.get_yaxis_transform(), va="center", weight="bold")
    axes.axvline(0, color=BLACK, lw=0.8)
    defined = set(effects.dropna(subset="effect")["marker"])
    _name_rows(axes, (f"{one.title} ({one.unit if one.name in defined else 'undefined'})" for one in shown))
    what = f" with the {contrasts[0]}" if measure == "r" else f", {contrasts[0]}" * (len(contrasts) == 1)
    axes.set_xlabel(MEASURES[measure] + what)
    if len(contrasts) > 1:
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(contrasts))
    return figure


@styled()
def weights_figure(weights: pd.DataFrame, source: str) -> Figure:
    """Draw each family's column of ``weights`` over the outer folds, and name their ``source`` beneath."""
    note = f"{source}. Each point is the search of one of {len(weights)} outer folds, and each bar is their mean."
    figure = chart(6.2, 1.4 + 1.5 * ROW * weights.shape[1], "The families' weights over the folds", note)
    axes, offsets = figure.subplots(), np.linspace(-0.25, 0.25, len(weights))
    axes.barh(range(weights.shape[1]), weights.mean(), color=GREY, alpha=0.35)
    for place, (_, own) in enumerate(weights.items()):
        axes.plot(own, place + offsets, "o", color=BLUE, ms=3, clip_on=False)
    _name_rows(axes, map(str, weights))
    axes.set_xlabel("Weight")
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    return figure
