"""Cells as graphs.

No label can overlap anything, whatever the cell. Each node has a row to itself, with a lane for each of its two
edges, and a column by its depth. Edges change height only in the gutters, and labels lie only outside them.
"""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nas.reporting.plots.diagram import INNER, INPUT, OUTPUT, Point, arrow, box, sheet
from nas.reporting.plots.style import GREY, OPERATION_COLOURS, styled
from search_spaces.darts.topology import NODES, Cells

Cell = Sequence[tuple[str, int]]

BOX, GUTTER, LABEL = 0.46, 0.5, 1.05  # the widths that make up a column, in inches
COLUMN = BOX + GUTTER + LABEL
ROW, LANE = 0.62, 0.12
TITLE, MARGIN = 0.42, 0.15
HEIGHT = TITLE + NODES * ROW
ROWS = (1, 2.2, *(node + 0.5 for node in range(NODES)))  # of the two inputs, then the nodes


def _depths(cell: Cell) -> list[int]:
    depths = [0, 0]
    for node in range(NODES):
        depths.append(1 + max(depths[source] for _, source in cell[2 * node : 2 * node + 2]))
    return depths


def _width(cell: Cell) -> float:
    return max(_depths(cell)) * COLUMN + 2 * BOX + GUTTER + 0.2 + 2 * MARGIN


def _draw(axes: Axes, cell: Cell, title: str, corner: Point) -> None:
    xs = [corner[0] + MARGIN + depth * COLUMN for depth in _depths(cell)]  # the boxes' left sides
    ys = [corner[1] + TITLE + row * ROW for row in ROWS]
    output = corner[0] + _width(cell) - MARGIN - BOX, corner[1] + TITLE + NODES * ROW / 2
    axes.text(corner[0] + MARGIN, corner[1] + TITLE / 2, title, va="center", fontsize=11)
    for state, name in enumerate(["cₖ₋₂", "cₖ₋₁", *map(str, range(NODES))]):
        box(axes, (xs[state] + BOX / 2, ys[state]), (BOX, 0.38), name, INPUT if state < 2 else INNER, 11)
    box(axes, (output[0] + BOX / 2, output[1]), (BOX, 0.38), "cₖ", OUTPUT, 11)
    for node in range(NODES):
        x, y = xs[node + 2], ys[node + 2]
        edges = sorted(cell[2 * node : 2 * node + 2], key=lambda edge: (-xs[edge[1]], ys[edge[1]]))
        for (operation, source), lane in zip(edges, (y - LANE, y + LANE), strict=True):
            start = xs[source] + BOX
            arrow(axes, (start, ys[source]), (start, start + GUTTER), (x, lane), OPERATION_COLOURS[operation])
            axes.text(x - LABEL + 0.03, lane - 0.025, operation, va="bottom", fontsize=9)
        gutter = max(xs) + BOX
        arrow(axes, (x + BOX, y), (gutter, gutter + GUTTER), (output[0], output[1] + 0.08 * (node - 1.5)), GREY, 0.7)


@styled()
def _grid(rows: list[dict[str, Cell]], note: str) -> Figure:
    widths = [max(map(_width, column)) for column in zip(*(row.values() for row in rows), strict=True)]
    figure, axes = sheet(sum(widths), HEIGHT * len(rows), note)
    for index, row in enumerate(rows):
        for column, (title, cell) in enumerate(row.items()):
            _draw(axes, cell, title, (sum(widths[:column]), index * HEIGHT))
    return figure


def cell_figures(cells: Cells, note: str) -> dict[str, Figure]:
    """Draw the normal and the reduction cell of ``cells``, each with ``note`` beneath it."""
    return {
        "normal_cell": _grid([{"Normal cell": cells.normal}], note),
        "reduce_cell": _grid([{"Reduction cell": cells.reduce}], note),
    }


def first_and_best(first: Cells, best: Cells, best_epoch: int, note: str) -> Figure:
    """Draw the four panels of DARTS-BERT's Fig. 2.

    Args:
        first: The cells derived after the first epoch.
        best: The cells derived at the best epoch.
        best_epoch: The number of that epoch.
        note: The line beneath the figure, which says where its data came from.
    """
    when = f"best epoch ({best_epoch})"
    normal: dict[str, Cell] = {"(a) Normal cell, first epoch": first.normal, f"(b) Normal cell, {when}": best.normal}
    reduce: dict[str, Cell] = {
        "(c) Reduction cell, first epoch": first.reduce,
        f"(d) Reduction cell, {when}": best.reduce,
    }
    return _grid([normal, reduce], note)
