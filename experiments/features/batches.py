"""Batches: for each branch of a model, the output of whatever is frozen before it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from experiments.corpus.recording import Recording
from search_spaces.branches.sources import Input, Source
from search_spaces.learners import Gradient
from search_spaces.model import Model


class Batch(NamedTuple):
    """The input of each branch, by its name, and the targets of the same recordings."""

    inputs: dict[str, Input]
    targets: Tensor


class Dataset(NamedTuple):
    """The recordings, with the source of each branch's inputs by its name, and a target for each recording."""

    recordings: Sequence[Recording]
    sources: Mapping[str, Source[Input]]
    targets: Tensor

    def batch(self, rows: np.ndarray, training: Gradient | None = None) -> Batch:
        """Return the batch of ``rows``. With ``training`` it is for learning from, and may be augmented at random."""
        inputs = {name: source.take(rows, training) for name, source in self.sources.items()}
        return Batch(inputs, self.targets[torch.from_numpy(rows).to(self.targets.device)])

    def calibrate(self, model: Model, rows: np.ndarray) -> None:
        """Fit every standardisation in ``model`` to ``rows`` alone."""
        for name, source in self.sources.items():
            if source.summary is not None:
                model.branches[name].calibrate(source.summary[rows])
        if model.score:
            model.score.fit(self.targets[rows])
