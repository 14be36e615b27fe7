"""From a supernet's weights to a few cells that are worth a short teaching, within a cap on their cost."""

from collections.abc import Iterator

import numpy as np

from experiments.config.search import SearchSettings
from search_spaces.branches.taught import TaughtBranch
from search_spaces.branches.taught.cost import costs
from search_spaces.darts.derivation import as_weights, derive
from search_spaces.darts.topology import Cells

PRICES = (0, *np.geomspace(0.01, 1e4, 60))  # of the dearest operation, in the units of the logarithm of a weight
NOISE = 0.5  # of the draws. At 1 they would follow the weights, and most would be far worse than the favourite.
MOST_DRAWS = 20  # for each place on the shortlist


def cheapest(branch: TaughtBranch) -> float:
    """Return the millions of multiply-adds a second that ``branch`` takes with cells that only pool."""
    return costs(branch)[0]


def shortlist(weights: np.ndarray, branch: TaughtBranch, search: SearchSettings) -> Iterator[Cells]:
    """Yield different cells, with the supernet's favourite first.

    Args:
        weights: The supernet's score for each operation, [2, EDGES, OPERATIONS].
        branch: The student that the cells will be part of.
        search: The length of the list, and the caps on cost and on skip connections.
    """
    scores, (fixed, table) = np.log(weights.clip(1e-9)), costs(branch)
    generator = np.random.default_rng(np.frombuffer(scores.tobytes(), np.uint32))

    def affordable(scores: np.ndarray) -> Cells:
        """Return the best cells at the lowest price for cost that brings them under the cap."""
        priced = (derive(scores - price * table / table.max(), search.most_skips) for price in PRICES)
        cap = search.most_multiply_adds or np.inf
        cells = next(cells for cells in priced if fixed + (table * as_weights(cells)).sum() <= cap)
        return Cells(normal=cells.reduce, reduce=cells.reduce) if branch.only_reduces else cells

    found: set[Cells] = set()
    for draw in range(MOST_DRAWS * search.shortlist):
        if len(found) == search.shortlist:
            return
        if (cells := affordable(scores + NOISE * bool(draw) * generator.gumbel(size=scores.shape))) not in found:
            found.add(cells)
            yield cells
