"""Makes fixed cells from a supernet's operation weights or at random, and holds those of the DARTS paper."""

import numpy as np

from search_spaces.darts.topology import EDGES, NODES, OPERATIONS, Cells

SKIP = OPERATIONS.index("skip_connect")


def derive(weights: np.ndarray, most_skips: int = 2 * NODES) -> Cells:
    """Return the cells that keep each node's two strongest edges, each with its strongest operation other than "none".

    Args:
        weights: A score for each operation, such as the softmax of the alphas, as [2, EDGES, OPERATIONS]. The normal
            cell comes first.
        most_skips: The most skip connections in a cell. While there are more, the weakest is struck out and the cell is
            derived again, as in P-DARTS.
    """

    def cell(rows: np.ndarray) -> list[tuple[str, int]]:
        chosen = []
        for node in range(2, NODES + 2):
            incoming = rows[[target == node for _, target in EDGES], 1:]
            for source in sorted(np.argsort(-incoming.max(1), kind="stable")[:2]):
                chosen.append((OPERATIONS[1 + incoming[source].argmax()], int(source)))
        skips = [EDGES.index((s, n // 2 + 2)) for n, (name, s) in enumerate(chosen) if name == OPERATIONS[SKIP]]
        if len(skips) <= most_skips:
            return chosen
        rows = rows.copy()
        rows[min(skips, key=lambda edge: rows[edge, SKIP]), SKIP] = -np.inf
        return cell(rows)

    return Cells.model_validate({"normal": cell(weights[0]), "reduce": cell(weights[1])})


def as_weights(cells: Cells) -> np.ndarray:
    """Return weights [2, EDGES, OPERATIONS] that count how often ``cells`` use each operation on each edge."""
    weights = np.zeros((2, len(EDGES), len(OPERATIONS)))
    for rows, cell in zip(weights, (cells.normal, cells.reduce), strict=True):
        for n, (operation, source) in enumerate(cell):
            rows[EDGES.index((source, n // 2 + 2)), OPERATIONS.index(operation)] += 1
    return weights


def random_cells(seed: int) -> Cells:
    """Return a normal cell and a reduction cell that are drawn at random from ``seed``."""
    return derive(np.random.default_rng(seed).random((2, len(EDGES), len(OPERATIONS))))


# The second-order cells of Liu, Simonyan and Yang (2019).
DARTS_V2 = Cells(
    normal=(
        ("sep_conv_3x3", 0), ("sep_conv_3x3", 1), ("sep_conv_3x3", 0), ("sep_conv_3x3", 1),
        ("sep_conv_3x3", 1), ("skip_connect", 0), ("skip_connect", 0), ("dil_conv_3x3", 2),
    ),
    reduce=(
        ("max_pool_3x3", 0), ("max_pool_3x3", 1), ("skip_connect", 2), ("max_pool_3x3", 1),
        ("max_pool_3x3", 0), ("skip_connect", 2), ("skip_connect", 2), ("max_pool_3x3", 1),
    ),
)  # fmt: skip
