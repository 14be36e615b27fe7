"""Plain charts of given numbers, for the papers' figures. Each is written as STEM.png and STEM.svg."""

import textwrap
from collections.abc import Mapping
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox
from scipy.stats import pearsonr

from nas.reporting.plots.style import BLUE, COLOURS, MARKERS, SKY, chart, save, styled, whole_ticks

OFFSETS = [(x * reach, y * reach) for reach in (1, 2) for x, y in ((1, 1), (-1, 1), (1, -1), (-1, -1))]


@styled()
def plot_series(
    stem: Path, title: str, xlabel: str, ylabel: str, series: Mapping[str, Mapping[float, float]], note: str
) -> list[Path]:
    """Write a chart with a line for each series, and return its files.

    Args:
        stem: The path of the files, without a suffix.
        title: The title of the chart.
        xlabel: The name of the horizontal axis.
        ylabel: The name of the vertical axis.
        series: For each line, by its name, the y at each x.
        note: The line beneath the figure, which says where its data came from.
    """
    figure = chart(6.2, 3.6, title, note)
    axes = figure.subplots()
    lines = [
        axes.plot(sorted(points), [points[x] for x in sorted(points)], color=colour, marker=marker)[0]
        for points, colour, marker in zip(series.values(), cycle(COLOURS), cycle(MARKERS))
    ]
    xs = sorted({x for points in series.values() for x in points})
    if all(float(x).is_integer() for x in xs):
        axes.set_xticks(xs) if len(xs) <= 13 else whole_ticks(axes.xaxis)
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.grid(axis="y", alpha=0.3)
    if any(series):
        axes.legend(lines, [textwrap.fill(name, 20) for name in series], loc="upper left", bbox_to_anchor=(1, 1))
    return save({stem.name: figure}, stem.parent)


def _label_points(figure: Figure, axes: Axes, names: Mapping[tuple[float, float], list[str]]) -> None:
    """Put each label at the first corner of its point where it covers no point and no other label."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    taken = [Bbox([pixel - 3, pixel + 3]) for pixel in map(axes.transData.transform, names)]
    for point, together in names.items():
        label = axes.annotate(textwrap.fill(", ".join(together), 16), point, (0, 0), textcoords="offset points", size=8)
        crowding = {}
        for offset in OFFSETS:
            extent = _place(label, offset)
            outside = not (axes.bbox.contains(*extent.p0) and axes.bbox.contains(*extent.p1))
            crowding[offset] = extent.count_overlaps(taken) + outside
        taken.append(_place(label, min(crowding, key=crowding.__getitem__)))


def _place(label: Text, offset: tuple[int, int]) -> Bbox:
    x, y = offset
    label.set(position=(3 * x, 3 * y), ha="left" if x > 0 else "right", va="bottom" if y > 0 else "top")
    return label.get_window_extent()


@styled()
def plot_scatter(
    stem: Path, title: str, xlabel: str, ylabel: str, points: Mapping[str, tuple[float, float]], note: str
) -> list[Path]:
    """Write a scatter plot with Pearson's r and its p-value, and return its files.

    Args:
        stem: The path of the files, without a suffix.
        title: The title of the chart.
        xlabel: The name of the horizontal axis.
        ylabel: The name of the vertical axis.
        points: The x and y of each point, by its name. Points that coincide share a label.
        note: The line beneath the figure, which says where its data came from.
    """
    finite = {name: point for name, point in points.items() if np.isfinite(np.array(point, float)).all()}
    x, y = np.array(list(finite.values()), float).reshape(-1, 2).T
    figure = chart(5, 4.4, title, note)
    axes = figure.subplots()
    axes.plot(x, y, "o", color=BLUE)
    axes.margins(0.12)
    correlation = "Pearson's r is undefined: it needs three points and spread on both axes"
    if len(x) > 2 and min(np.ptp(x), np.ptp(y)) > 1e-9:
        r, p = pearsonr(x, y)
        correlation = f"Pearson r = {r:.2f}, p = {p:.2g}"
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.set_title(correlation, fontsize=8.5)
    names: dict[tuple[float, float], list[str]] = {}
    for name, (a, b) in finite.items():
        names.setdefault((round(a, 9), round(b, 9)), []).append(name)
    _label_points(figure, axes, names)
    return save({stem.name: figure}, stem.parent)


@styled()
def plot_bars(
    stem: Path, title: str, ylabel: str, bars: Mapping[str, tuple[float, float, float]], note: str
) -> list[Path]:
    """Write a bar chart with intervals, and return its files.

    Args:
        stem: The path of the files, without a suffix.
        title: The title of the chart.
        ylabel: The name of the vertical axis.
        bars: The mean, low and high of each bar, by its name. An end that is None or NaN leaves out the interval.
        note: The line beneath the figure, which says where its data came from.
    """
    mean, low, high = np.array(list(bars.values()), float).reshape(-1, 3).T
    figure = chart(max(4, 1 + len(bars)), 3.8, title, note)
    axes = figure.subplots()
    axes.bar(range(len(bars)), mean, 0.6, yerr=np.array([mean - low, high - mean]).clip(0), color=SKY, capsize=4)
    for index, (value, top) in enumerate(zip(mean, np.fmax(mean, high), strict=True)):
        if np.isfinite(value):
            axes.annotate(f"{value:.3g}", (index, top), (0, 3), textcoords="offset points", ha="center", size=8)
    axes.set_xticks(range(len(bars)), [textwrap.fill(name, 12) for name in bars])
    axes.set(ylabel=ylabel, ymargin=0.1)
    return save({stem.name: figure}, stem.parent)
