"""From a trained supernet to one architecture."""

from collections.abc import Callable

import numpy as np
import torch

from experiments.training.trainer import reseed
from nas.oneshot.strategies import FirstOrder, Weights
from search_spaces.darts.network import Network
from search_spaces.supernet.choice import Choice

SCORED_ROWS = 32  # of the alphas' rows, on which architectures are compared


def selected(strategy: FirstOrder) -> Weights:
    """Score every option of the supernet that ``strategy`` trained. The highest scores define the architecture.

    This changes the supernet in place.
    """
    trainer = strategy.trainer
    reseed(*trainer.seed, 0, 1)
    strategy.before_epoch()  # so that the rows do not depend on the epoch at which the search was resumed
    batch = trainer.data.batch(strategy.rows[torch.randperm(len(strategy.rows))[:SCORED_ROWS].numpy()])

    @torch.no_grad()
    def loss() -> float:
        """In training mode, since each architecture needs batch statistics of its own; under one dropout mask."""
        reseed(*trainer.seed, 0, 2)
        losses = trainer.losses(batch)
        return float(losses["train"] + losses.get("speech", 0))

    if strategy.search.selection == "magnitude":
        return strategy.favoured(loss)
    strategy.impose(strategy.expected, sampled=False)
    return {choice.key: _by_perturbation(choice, loss) for choice in strategy.choices}


def _by_perturbation(choice: Choice, loss: Callable[[], float]) -> np.ndarray:
    """DARTS-PT (Wang et al., 2021): keep the operation, and then the edges, whose removal raises the loss most."""
    intact = choice.weights()

    def without(place: tuple[int, ...]) -> float:
        choice.imposed = intact.clone()
        choice.imposed[place] = 0
        raised, choice.imposed = loss(), intact
        return raised

    cells = isinstance(choice, Network)
    losses = [-np.inf if cells and not place[-1] else without(place) for place in np.ndindex(*intact.shape)]
    ranks = np.reshape(losses, intact.shape).argsort(-1).argsort(-1) / intact.shape[-1]
    if cells:  # an edge's best operation carries the edge's own rank, above that of any second best
        edges = np.reshape([without(edge) for edge in np.ndindex(*intact.shape[:2])], intact.shape[:2])
        ranks += (ranks == ranks.max()) * edges.argsort(-1).argsort(-1)[..., None]
    return ranks
