"""Fixed cells: from a supernet's weights, from chance, or from the DARTS paper."""

import numpy as np

from search_spaces.genotype import EDGES, NODES, OPERATIONS, Cells


def derive(weights: np.ndarray) -> Cells:
    """Keep each node's two strongest edges, each with its strongest operation other than "none".

    ``weights`` is the softmax of the alphas, [2, EDGES, OPERATIONS].
    """

    def cell(rows: np.ndarray) -> list[tuple[str, int]]:
        chosen = []
        for node in range(2, NODES + 2):
            incoming = rows[[target == node for _, target in EDGES], 1:]
            for source in sorted(np.argsort(-incoming.max(1), kind="stable")[:2]):
                chosen.append((OPERATIONS[1 + incoming[source].argmax()], int(source)))
        return chosen

    return Cells.model_validate({"normal": cell(weights[0]), "reduce": cell(weights[1])})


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
