"""How the operations' weights moved during a cell search."""

import numpy as np
from matplotlib.figure import Figure

from nas.plots.style import MARKERS, OPERATION_COLOURS, chart, styled, whole_ticks
from search_spaces.genotype import EDGES, OPERATIONS

UNIFORM = 1 / len(OPERATIONS)


def _state(index: int) -> str:
    return ("cₖ₋₂", "cₖ₋₁")[index] if index < 2 else str(index - 2)


@styled()
def alphas_figure(alphas: np.ndarray, best_epoch: int | None, note: str) -> Figure:
    """``alphas`` are softmaxed, [epochs + 1, 2, edges, operations], from before the first epoch."""
    epoch = len(alphas) - 1 if best_epoch is None else min(best_epoch, len(alphas) - 1)
    legend = f"The dashed line is uniform, {UNIFORM}. The dotted line is epoch {epoch}, which the grids show."
    figure = chart(7.2, 8, "Operation weights during the search", f"{note}. {legend}")
    grid = figure.subplots(3, 2, sharey="row", height_ratios=[1, 1, 1.25])
    reach = max(abs(alphas[epoch] - UNIFORM).max(), 1e-3)
    for (means, leaders, table), name, weights in zip(
        grid.T, ("Normal", "Reduction"), alphas.swapaxes(0, 1), strict=True
    ):
        looks = [
            {"color": OPERATION_COLOURS[operation], "marker": marker, "markevery": [epoch]}
            for operation, marker in zip(OPERATIONS, MARKERS, strict=False)
        ]
        for index, operation in enumerate(OPERATIONS):
            means.plot(weights[..., index].mean(1), label=operation, **looks[index])
        for edge, leader in enumerate(weights[epoch].argmax(1)):
            leaders.plot(weights[:, edge, leader], lw=1, **looks[leader])
        means.set(title=f"{name} cell")
        leaders.set(xlabel="Epoch")
        for axes in (means, leaders):
            axes.axhline(UNIFORM, color="k", ls="--", lw=0.6)
            axes.axvline(epoch, color="k", ls=":", lw=0.6)
            whole_ticks(axes.xaxis)
        image = table.pcolormesh(weights[epoch].T, cmap="RdBu_r", vmin=UNIFORM - reach, vmax=UNIFORM + reach)
        table.set_xticks(np.arange(len(EDGES)) + 0.5, [f"{_state(a)} → {_state(b)}" for a, b in EDGES], rotation=90)
        table.set_yticks(np.arange(len(OPERATIONS)) + 0.5, OPERATIONS)
        table.set(xlabel="Edge", ylim=(len(OPERATIONS), 0))
    grid[0, 0].set_ylabel("Mean over the edges")
    grid[1, 0].set_ylabel("Strongest on each edge")
    grid[0, 1].legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    bar = figure.colorbar(image, cax=grid[2, 1].inset_axes((1.06, 0, 0.05, 1)), label="Weight")
    bar.ax.set_ylim(max(0, UNIFORM - reach), UNIFORM + reach)
    return figure
