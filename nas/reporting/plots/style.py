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

from experiments.checksums import Checksums
from experiments.files import write_bytes
from experiments.runs.paths import is_output
from experiments.runs.record import find_record
from experiments.stamps import check_replaceable, stamped
from search_spaces.darts.topology import DARTS_OPERATIONS
from search_spaces.errors import InputError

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
    """Use our style in place of the user's matplotlibrc, as a decorator or a block."""
    with matplotlib.style.context(["default", STYLE]):
        yield


def blank(width: float, height: float) -> Figure:
    """Return an empty figure of this ``width`` and ``height`` in inches."""
    figure = Figure((width, height))
    FigureCanvasAgg(figure)
    return figure


def chart(width: float, height: float, title: str, note: str) -> Figure:
    """Return an empty figure that lays out its own axes.

    Args:
        width: The width in inches.
        height: The height in inches.
        title: The text above the axes.
        note: The small text below them.
    """
    figure = blank(width, height)
    figure.set_layout_engine("constrained")
    figure.suptitle(textwrap.fill(title, int(width * 11)))
    figure.supxlabel(textwrap.fill(note, int(width * 16)), x=0.01, ha="left", **NOTE)
    return figure


def whole_ticks(axis: Axis) -> None:
    """Put the ticks of ``axis`` at whole numbers only."""
    axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def log_ticks(axis: Axis, ratio: float) -> None:
    """Write plain numbers on a logarithmic ``axis`` whose values span a factor of ``ratio``."""
    axis.set_major_locator(LogLocator(subs=(1,) if ratio > 100 else (1, 3), numticks=6))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def loss_axis(axes: Axes, lowest: float, highest: float) -> None:
    """Give ``axes`` a logarithmic scale if the ``highest`` loss would flatten those near the ``lowest``."""
    if 0 < 20 * lowest < highest:
        axes.set_yscale("log")
        log_ticks(axes.yaxis, highest / lowest)


@styled()
def rendered(figure: Figure, kind: str) -> bytes:
    """Return ``figure`` as the bytes of a file of this ``kind``, which is "png" or "svg"."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata={"Date": None} if kind == "svg" else None)
    figure.set_layout_engine("none")  # laying out takes as long as drawing, and once is enough
    return buffer.getvalue()


def save(figures: Mapping[str, Figure], folder: Path) -> list[Path]:
    """Write each of ``figures`` into ``folder`` under its name, as PNG and SVG, and return the paths.

    Nothing is written if one would replace a file of the user's. A run folder keeps such a file under another name.
    """
    files = {folder / f"{name}.{kind}": rendered(figures[name], kind) for name in figures for kind in ("png", "svg")}
    run = find_record(folder)
    for path, content in files.items():
        own = bool(run and is_output(path.name, run.kind))
        if not (own and Checksums.covering(path)):
            check_replaceable(path, content, old_figure=own)
    for path, content in files.items():
        try:
            write_bytes(path, stamped(content), public=not run)
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    return list(files)
