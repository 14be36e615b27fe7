"""The learning curve: the cross-validated score by the number of training speakers."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments.evaluation.tables import HEADINGS
from experiments.runs.saved import read_log
from nas.reporting.plots.style import BLUE, chart, styled, whole_ticks

METHOD = (
    "Cross-validated inside the training speakers, with a 95% band. A search that saw them lifts the whole curve, so "
    "read its slope: one that still improves at the right says that more speakers would help."
)


@styled()
def learning_figure(path: Path, note: str) -> Figure:
    """Draw the learning_curve.csv at ``path``, above ``note``."""
    curve = read_log(path, ["speakers"], ["mean", "low", "high"])
    figure = chart(4.8, 4, "Learning curve", f"{note}. {METHOD}")
    axes = figure.subplots()
    axes.plot(curve["speakers"], curve["mean"], "o-", color=BLUE)
    axes.fill_between(curve["speakers"], curve["low"], curve["high"], color=BLUE, alpha=0.15, lw=0)
    axes.set(xlabel="Training speakers", ylabel=HEADINGS[curve["metric"].iloc[0]], xlim=(0, None))
    whole_ticks(axes.xaxis)
    return figure
