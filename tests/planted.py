"""A task that only convolutions can solve, and the 5x5 ones most easily.

Each image holds red stripes, and a green one a fixed distance to the right of each (label 1) or to the left (label 0).
That is too far for the stem to see both, and pools and skip connections cannot tell left from right.
There are too many images to memorise.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch

from experiments.config.settings import Settings
from experiments.corpus.recording import Recording
from experiments.features.batches import Dataset
from experiments.training.runtime import CPU
from nas.oneshot.diagnostics import CELLS
from nas.oneshot.supernet import Supernet
from search_spaces.branches.sources import Stacked
from search_spaces.darts.topology import OPERATIONS

CHANCE = {"conv": 4 / 7, "5x5": 2 / 7}  # the share of the operations with that in their name
BAR = 0.45  # the share of 5x5 convolutions that a search must pass; shuffled labels give up to 0.34 on average
ROWS, BLOCKS, DISTANCE = 1312, (4, 12), 4  # the last two are in blocks of 8 pixels, the stem's stride
DENSITY = 0.2


class Planted:
    """Stands in for ``Features``. With ``shuffled``, the labels say nothing."""

    def __init__(self, seed, shuffled=False):
        generator, labels = torch.Generator().manual_seed(seed), torch.arange(ROWS) % 2
        red = (torch.rand(ROWS, 1, BLOCKS[1], generator=generator) < DENSITY).float().expand(ROWS, *BLOCKS)
        green = torch.where(labels[:, None, None] == 1, red.roll(DISTANCE, 2), red.roll(-DISTANCE, 2))
        self.images = torch.stack([red, green, 0 * red], 1).repeat_interleave(8, 2).repeat_interleave(8, 3)
        self.labels = labels[torch.randperm(ROWS, generator=generator)] if shuffled else labels
        self.recordings = [Recording(str(n), str(n), label=int(label)) for n, label in enumerate(self.labels)]

    def to(self, device):
        return self

    def dataset(self, architecture):
        summary = torch.tensor([[DENSITY] * 3] * 2).expand(ROWS, 2, 3)
        return Dataset(self.recordings, {"cells": Stacked(self.images, summary)}, self.labels)


def shares(changes, seed, shuffled=False):
    """Of each kind in CHANCE, among the edges that a search chooses for the network's one cell."""
    shape = {"modalities": "speech", "speech.depth": 1, "speech.channels": 8, "speech.projection": 0}
    rates = {"training.rate": 1e-2, "training.batch_size": 32, "search.alpha_rate": 3e-2, "search.epochs": 4}
    settings, rows = Settings().changed(shape | rates | changes), np.arange(ROWS)
    supernet = Supernet(settings, {CELLS: tuple(OPERATIONS)}, Planted(seed, shuffled), rows[32:], rows[:32], seed)
    with tempfile.TemporaryDirectory() as folder:
        trained = supernet.run(CPU, Path(folder, "checkpoint"), lambda row: None, 0)
    return [np.mean([kind in name for name, _ in supernet.chosen(trained)[CELLS]["reduce"]]) for kind in CHANCE]


RECIPES = {
    **{name: {"search.strategy": name} for name in ("darts", "darts2", "pc-darts", "drnas")},
    # These two train one path at a time.
    **{name: {"search.strategy": name, "search.epochs": epochs} for name, epochs in (("gdas", 40), ("random", 100))},
    "darts, by perturbation": {"search.selection": "perturbation"},
}
