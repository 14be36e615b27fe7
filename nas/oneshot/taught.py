"""The supernet of cells that learn from a teacher. It ends with a shortlist of cells, and not with one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from experiments.training.learner import Epoch
from experiments.training.runtime import Runtime
from experiments.training.teaching.lessons import Lessons, speech_of
from experiments.training.teaching.trainer import Teaching
from experiments.training.trainer import Untrainable
from nas.oneshot.diagnostics import CELLS
from nas.oneshot.shortlist import cheapest, shortlist
from nas.oneshot.strategies import HOOKS, FirstOrder
from nas.oneshot.supernet import Supernet
from nas.oneshot.trained import Trained
from search_spaces.branches.taught import TaughtBranch
from search_spaces.darts.topology import Cells

SCORED_SPANS = 64  # of the validation speakers' speech, which is 164 s
CHANNELS = 8  # that a supernet's operations read. Wider ones choose no better cells, and take three times as long.


@dataclass(frozen=True)
class TaughtSupernet(Supernet):
    """A supernet whose loss is its distance from the teacher. The alphas learn from other speakers than the weights."""

    @property
    def branch(self) -> TaughtBranch:
        """The student, with its cells open."""
        return self.settings.branch(TaughtBranch.name)  # type: ignore[no-any-return]

    @cached_property
    def lessons(self) -> Lessons:
        """The windows of the training rows, of any unlabelled recordings, and then of the validation rows."""
        return Lessons(speech_of(self.features, self.branch, self.train, self.valid), self.branch.window)

    def _recordings(self) -> list[np.ndarray]:
        """Return the places among the lessons' recordings of those that teach, and of those that validate."""
        return np.split(np.arange(len(self.lessons.speech.lengths)), [-len(self.valid)])

    def scored(self) -> np.ndarray:
        """Return the windows of the validation speakers on which every student is scored."""
        return self.lessons.rows_of(self._recordings()[1], SCORED_SPANS)

    def strategy(self, runtime: Runtime) -> FirstOrder:
        """Return the strategy, with a fresh supernet in ``runtime`` for it to train."""
        self.features.to(runtime.device)
        search, judges = self.settings.search, np.flatnonzero(np.isin(self.train, self.halves()[1]))
        train = self.lessons.rows_of(np.setdiff1d(self._recordings()[0], judges))
        partial = search.supports.partial
        narrow = self.branch.model_copy(update={"channels": min(self.branch.channels, CHANNELS * (1 + partial))})
        trainer = Teaching(narrow, self.lessons, train, search.epochs, (self.seed, 0), runtime, partial)
        return HOOKS[search.strategy](trainer, self.lessons.rows_of(judges), self.settings)

    def run(self, runtime: Runtime, checkpoint: Path, on_epoch: Callable[[Epoch], None], number: int) -> Trained:
        """Train the supernet. See ``Supernet`` for ``runtime``, ``checkpoint``, ``on_epoch`` and ``number``.

        In a stack without a normal cell, that cell's alphas stay noise, and so are replaced by the reduction cell's.
        """
        trained = super().run(runtime, checkpoint, on_epoch, number)
        if self.branch.only_reduces:
            for scores in (*trained.weights.values(), *trained.traces.values()):
                scores[..., 0, :, :] = scores[..., 1, :, :]
        return trained

    def derived(self, cells: Cells, runtime: Runtime) -> Teaching:
        """Return the trainer of a short teaching of ``cells`` in ``runtime``, which is the same for all cells."""
        self.features.to(runtime.device)
        branch, train = self.branch.model_copy(update={"cells": cells}), self.lessons.rows_of(self._recordings()[0])
        return Teaching(branch, self.lessons, train, self.settings.search.rank_epochs, (self.seed, 1), runtime)

    def check(self) -> None:
        """Refuse a shape that is over the cap whatever its cells."""
        if (cap := self.settings.search.most_multiply_adds) and (least := cheapest(self.branch)) > cap:
            raise Untrainable(
                f"these depth, channels and stride take {least:.1f} million multiply-adds a second at least. Lower "
                "speech.channels or speech.depth, or raise speech.stride or search.most_multiply_adds."
            )

    def chosen(self, trained: Trained) -> dict[str, Any]:
        """Return the cells that head the shortlist of ``trained``."""
        return {CELLS: next(self._shortlist(trained))}

    def summary(self, trained: Trained) -> dict[str, Any]:
        """Return what a genotype's provenance says of the supernet ``trained``, with its shortlist."""
        return super().summary(trained) | {"shortlist": list(self._shortlist(trained))}

    def _shortlist(self, trained: Trained) -> Iterator[dict[str, Any]]:
        found = shortlist(trained.weights[CELLS], self.branch, self.settings.search)
        return (cells.model_dump(mode="json") for cells in found)
