"""Boxes and arrows on a sheet that is measured in inches, from the top left."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from nas.reporting.plots.style import NOTE, blank

Point = tuple[float, float]
INPUT, INNER, OUTPUT = "#D9F0E8", "#D9EAF5", "#FBEBC8"
FOOT = 0.3  # the height kept for the note


def sheet(width: float, height: float, note: str) -> tuple[Figure, Axes]:
    """Return an empty figure of this ``width`` and ``height`` in inches, with ``note`` at its foot, and its axes."""
    figure = blank(width, height + FOOT)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height + FOOT, 0))
    axes.set_axis_off()
    axes.text(0.1, height + FOOT / 2, note, va="center", **NOTE)
    return figure, axes


def box(axes: Axes, centre: Point, size: Point, text: str, colour: str, fontsize: float) -> None:
    """Draw a box of this ``size`` and ``colour`` at ``centre`` on ``axes``, holding ``text`` at ``fontsize``."""
    corner = centre[0] - size[0] / 2, centre[1] - size[1] / 2
    axes.add_artist(FancyBboxPatch(corner, *size, "round,pad=0,rounding_size=0.06", fc=colour, lw=0.8, zorder=3))
    axes.text(*centre, text, ha="center", va="center", fontsize=fontsize, linespacing=1.4, zorder=4)


def arrow(axes: Axes, start: Point, bend: tuple[float, float], end: Point, colour: str, width: float = 1.2) -> None:
    """Draw an arrow of this ``colour`` and ``width`` from ``start`` to ``end`` on ``axes``.

    It runs level, except between the two x of ``bend``, where it moves from one height to the other.
    """
    (left, right), middle = bend, sum(bend) / 2
    points = [start, (left, start[1]), (middle, start[1]), (middle, end[1]), (right, end[1]), end]
    path = Path(points, [Path.MOVETO, Path.LINETO, Path.CURVE4, Path.CURVE4, Path.CURVE4, Path.LINETO])
    axes.add_artist(
        FancyArrowPatch(path=path, arrowstyle="->", mutation_scale=9, edgecolor=colour, fill=False, lw=width)
    )
