"""How the operations' weights moved during a cell search."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from nas.reporting.plots.style import MARKERS, OPERATION_COLOURS, chart, styled, whole_ticks
from search_spaces.darts.topology import DARTS_OPERATIONS, EDGES


def _state(index: int) -> str:
    return ("cₖ₋₂", "cₖ₋₁")[index] if index < 2 else str(index - 2)


@styled()
def alphas_figure(
    alphas: np.ndarray, best_epoch: int | None, note: str, operations: Sequence[str] = DARTS_OPERATIONS
) -> Figure:
    """Draw how the weight of each operation on each edge changed during a search.

    Args:
        alphas: The weights [epochs + 1, 2, edges, operations], starting before the first epoch.
        best_epoch: The epoch from which the cells were derived, if it is known.
        note: The line beneath the figure, which says where its data came from.
        operations: The names of the operations.
    """
    epoch = len(alphas) - 1 if best_epoch is None else min(best_epoch, len(alphas) - 1)
    uniform = 1 / len(operations)
    legend = f"The dashed line is uniform, {uniform:.3f}. The dotted line is epoch {epoch}, which the grids show."
    figure = chart(7.2, 8, "Operation weights during the search", f"{note}. {legend}")
    grid = figure.subplots(3, 2, sharey="row", height_ratios=[1, 1, 1.25])
    reach = max(abs(alphas[epoch] - uniform).max(), 1e-3)
    for (means, leaders, table), name, weights in zip(
        grid.T, ("Normal", "Reduction"), alphas.swapaxes(0, 1), strict=True
    ):
        looks = [
            {"color": OPERATION_COLOURS[operation], "marker": marker, "markevery": [epoch]}
            for operation, marker in zip(operations, cycle(MARKERS), strict=False)
        ]
        for index, operation in enumerate(operations):
            means.plot(weights[..., index].mean(1), label=operation, **looks[index])
        for edge, leader in enumerate(weights[epoch].argmax(1)):
            leaders.plot(weights[:, edge, leader], lw=1, **looks[leader])
        means.set(title=f"{name} cell")
        leaders.set(xlabel="Epoch")
        for axes in (means, leaders):
            axes.axhline(uniform, color="k", ls="--", lw=0.6)
            axes.axvline(epoch, color="k", ls=":", lw=0.6)
            whole_ticks(axes.xaxis)
        image = table.pcolormesh(weights[epoch].T, cmap="RdBu_r", vmin=uniform - reach, vmax=uniform + reach)
        table.set_xticks(np.arange(len(EDGES)) + 0.5, [f"{_state(a)} → {_state(b)}" for a, b in EDGES], rotation=90)
        table.set_yticks(np.arange(len(operations)) + 0.5, operations)
        table.set(xlabel="Edge", ylim=(len(operations), 0))
    grid[0, 0].set_ylabel("Mean over the edges")
    grid[1, 0].set_ylabel("Strongest on each edge")
    grid[0, 1].legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    bar = figure.colorbar(image, cax=grid[2, 1].inset_axes((1.06, 0, 0.05, 1)), label="Weight")
    bar.ax.set_ylim(max(0, uniform - reach), uniform + reach)
    return figure
