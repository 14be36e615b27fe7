"""Fixed cells: from a supernet's weights, from chance, or from the DARTS paper."""

import numpy as np

from search_spaces.genotype import EDGES, NODES, OPERATIONS, Cells

SKIP = OPERATIONS.index("skip_connect")


def derive(weights: np.ndarray, most_skips: int = 2 * NODES) -> Cells:
    """Keep each node's two strongest edges, each with its strongest operation other than "none".

    ``weights`` is the softmax of the alphas, [2, EDGES, OPERATIONS]. While a cell has over ``most_skips`` skip
    connections, its weakest is struck out, as in P-DARTS.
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
    """[2, EDGES, OPERATIONS], with 1 for each of the cells' edges."""
    weights = np.zeros((2, len(EDGES), len(OPERATIONS)))
    for rows, cell in zip(weights, (cells.normal, cells.reduce), strict=True):
        for n, (operation, source) in enumerate(cell):
            rows[EDGES.index((source, n // 2 + 2)), OPERATIONS.index(operation)] += 1
    return weights


def random_cells(seed: int) -> Cells:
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
