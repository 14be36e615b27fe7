"""One look for every figure, and how figures are saved. Nothing here touches pyplot."""

import io
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from experiments.files import atomic
from search_spaces.errors import InputError
from search_spaces.genotype import DARTS_OPERATIONS

# Okabe and Ito's palette, which stays distinct under colour blindness. Markers differ too, for print in grey.
COLOURS = BLUE, RED, GREEN, PINK, ORANGE, SKY, BLACK, GREY = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C",
)  # fmt: skip
MARKERS = "os^Dv<>PX"
OPERATION_COLOURS = defaultdict(
    lambda: "#7A4F1D",  # for those of plug-ins
    zip(DARTS_OPERATIONS, (GREY, RED, ORANGE, BLACK, BLUE, SKY, GREEN, PINK), strict=True),
)
NOTE: dict[str, Any] = {"fontsize": 8, "color": "#555555"}
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "figure.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "text.parse_math": False,  # a corpus may have a dollar sign in its name
    "savefig.dpi": 200,
    "svg.hashsalt": "dementia-nas",  # the same figure gives the same file
}


@contextmanager
def styled() -> Iterator[None]:
    """Our style in place of the user's matplotlibrc, as a decorator or a block."""
    with matplotlib.style.context(["default", STYLE]):
        yield


def blank(width: float, height: float) -> Figure:
    figure = Figure((width, height))
    FigureCanvasAgg(figure)
    return figure


def chart(width: float, height: float, title: str, note: str) -> Figure:
    """An empty figure, in inches, that lays out its own axes between a title and a note."""
    figure = blank(width, height)
    figure.set_layout_engine("constrained")
    figure.suptitle(textwrap.fill(title, int(width * 11)))
    figure.supxlabel(textwrap.fill(note, int(width * 16)), x=0.01, ha="left", **NOTE)
    return figure


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def log_ticks(axis: Axis, ratio: float) -> None:
    """Plain numbers on a logarithmic axis whose values span a factor of ``ratio``."""
    axis.set_major_locator(LogLocator(subs=(1,) if ratio > 100 else (1, 3), numticks=6))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def loss_axis(axes: Axes, lowest: float, highest: float) -> None:
    """Go logarithmic when one run that diverged would flatten all the others."""
    if 0 < 20 * lowest < highest:
        axes.set_yscale("log")
        log_ticks(axes.yaxis, highest / lowest)


@styled()
def rendered(figure: Figure, kind: str) -> bytes:
    """The figure as "png" or "svg"."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata={"Date": None} if kind == "svg" else None)
    figure.set_layout_engine("none")  # laying out takes as long as drawing, and once is enough
    return buffer.getvalue()


def save(figures: Mapping[str, Figure], folder: Path) -> list[Path]:
    """Write each figure under its name, as PNG and SVG."""
    paths = []
    for name, figure in figures.items():
        for kind in ("png", "svg"):
            paths.append(folder / f"{name}.{kind}")
            try:
                with atomic(paths[-1]) as partial:
                    partial.write_bytes(rendered(figure, kind))
            except OSError as error:
                raise InputError(f"{paths[-1]}: cannot be written: {error.strerror}") from None
    return paths
