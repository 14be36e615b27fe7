"""The stages of a trial: a supernet that makes the open choices, and then the fits that score what it chose."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from experiments.config.settings import Settings
from experiments.features import cache
from experiments.features.store import Features
from experiments.files import write_json
from experiments.runs import paths
from experiments.training.learner import Epoch, Learner
from experiments.training.learners import learner_of
from experiments.training.runtime import Runtime
from nas.oneshot.diagnostics import CELLS
from nas.oneshot.supernet import Supernet
from search_spaces.darts.derivation import DARTS_V2, derive
from search_spaces.darts.topology import OPERATIONS

NNI_SLOWER = 7  # than our first-order step, roughly


@dataclass(frozen=True, kw_only=True)
class Stage(ABC):
    """One piece of a trial. Its result is kept, so a resumed trial does not repeat it.

    Attributes:
        name: The name of its files.
        table: The file that its epochs' losses go to.
        fold: The fold that they are listed under.
        epochs: The most epochs that it takes.
        ranks: Whether its loss counts towards the trial's.
        prunes_after: The share of its epochs after which they can prune the trial, or None if they never do.
    """

    name: str
    table: str
    fold: int = 0
    epochs: int
    ranks: bool
    prunes_after: float | None = None

    @abstractmethod
    def run(
        self, settings: Settings, runtime: Runtime, checkpoint: Path, on_epoch: Callable[[Epoch], None]
    ) -> dict[str, Any]:
        """Do the work, and return its "history" with either its "loss" or what was "chosen" and its "summary".

        Args:
            settings: The trial's settings, with the choices of the earlier stages.
            runtime: Where it runs.
            checkpoint: Where unfinished work is kept and continued from.
            on_epoch: Called with each epoch's losses.
        """

    @abstractmethod
    def seconds(self, settings: Settings, runtime: Runtime) -> float:
        """Estimate how long the stage takes with the trial's ``settings`` in ``runtime``."""

    def loss(self, result: dict[str, Any]) -> float:
        """Return the validation loss in the stage's ``result``."""
        return float(result["loss"])


@dataclass(frozen=True, kw_only=True)
class SupernetStage(Stage):
    """Trains the ``supernet`` of trial ``number``, and writes its alphas into the trial's ``folder``."""

    supernet: Supernet
    number: int
    folder: Path

    def run(
        self, settings: Settings, runtime: Runtime, checkpoint: Path, on_epoch: Callable[[Epoch], None]
    ) -> dict[str, Any]:
        """Return the choices. See ``Stage`` for ``settings``, ``runtime``, ``checkpoint`` and ``on_epoch``."""
        trained = self.supernet.run(runtime, checkpoint, on_epoch, self.number)
        chosen = self.supernet.chosen(trained)
        if CELLS in trained.traces:
            cache.save(self.folder / paths.ALPHAS, trained.traces[CELLS])
            cells = {"first": derive(trained.traces[CELLS][1]).model_dump(), "best": chosen[CELLS]}
            write_json(self.folder / paths.CELLS, {**cells, "best_epoch": trained.best_epoch, "operations": OPERATIONS})
        return {"history": trained.history, "chosen": chosen, "summary": self.supernet.summary(trained)}

    def seconds(self, settings: Settings, runtime: Runtime) -> float:
        """Estimate the time in ``runtime`` from a few steps of our own supernet with these ``settings``."""
        if (whose := settings.search.supports.supernet) is None:
            return 0.0
        timed = settings.changed({"search.warmup": 0} | ({} if whose == "ours" else {"search.strategy": "darts"}))
        strategy = replace(self.supernet, settings=timed).strategy(runtime)
        return strategy.trainer.epoch_seconds(strategy) * self.epochs * (1 if whose == "ours" else NNI_SLOWER)

    def loss(self, result: dict[str, Any]) -> float:
        """Return the supernet's validation loss in ``result``."""
        return float(result["summary"]["supernet_loss"])


@dataclass(frozen=True, kw_only=True)
class FitStage(Stage):
    """Fits the chosen model to the rows ``train`` of ``features``, and scores it on ``valid``."""

    features: Features
    train: np.ndarray
    valid: np.ndarray

    def _learner(self, settings: Settings, runtime: Runtime) -> Learner:
        member = settings.changed({"training.epochs": self.epochs} if self.epochs else {}).member
        return learner_of(member, self.features, runtime)

    def run(
        self, settings: Settings, runtime: Runtime, checkpoint: Path, on_epoch: Callable[[Epoch], None]
    ) -> dict[str, Any]:
        """Return the loss and outputs. See ``Stage`` for ``settings``, ``runtime``, ``checkpoint`` and ``on_epoch``."""
        learner = self._learner(settings, runtime)
        fitted = learner.fit(self.train, self.valid, (settings.seed, self.fold), on_epoch, checkpoint)
        return fitted._asdict() | {"outputs": learner.predict(self.valid).tolist()}

    def seconds(self, settings: Settings, runtime: Runtime) -> float:
        """Estimate the time in ``runtime``. DARTS_V2 stands in for cells that ``settings`` do not hold yet."""
        fixed = settings.changed({CELLS: DARTS_V2.model_dump()} if settings.searches_cells else {})
        return self._learner(fixed, runtime).seconds(self.train)
