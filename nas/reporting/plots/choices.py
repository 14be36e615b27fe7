"""The weights that a one-shot search gave to fusion operators, poolings and layers."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from nas.reporting.plots.style import BLUE, GREY, chart, styled


@styled()
def choices_figure(found: Mapping[str, Any], note: str) -> Figure | None:
    """Draw the weights of a supernet's choices other than cells, if it had any, with ``note`` beneath them.

    They are read from ``found``, which is a genotype's ``provenance.search``.
    """
    choices = {key: one["weights"] for key, one in found.get("diagnostics", {}).items() if "weights" in one}
    if not choices:
        return None
    legend = "Blue was chosen. The dashed line is uniform."
    figure = chart(1.2 + 2.4 * len(choices), 3.6, "The supernet's choices", f"{note}. {legend}")
    for axes, (key, weights) in zip(figure.subplots(1, len(choices), squeeze=False)[0], choices.items(), strict=True):
        colours = [BLUE if name == str(found["chosen"].get(key)) else GREY for name in weights]
        axes.barh(range(len(weights)), list(weights.values()), color=colours, tick_label=list(weights))
        axes.axvline(1 / len(weights), color="k", ls="--", lw=0.6)
        axes.set(title=key, xlabel="Weight")
        axes.invert_yaxis()
    return figure
