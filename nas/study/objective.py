"""Scoring one trial. Only training recordings are ever passed here, so no search can see the test set."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments.config.effects import idle
from experiments.config.settings import NNI, OURS, Settings
from experiments.corpus.splits import folds, hold_out
from experiments.features import cache
from experiments.features.batches import Features
from experiments.files import write_json, write_text
from experiments.runs.paths import checkpoint_of, rerun_path, stage_paths, trial_folder
from experiments.training.jobs import Advance, Jobs
from experiments.training.runtime import Runtime
from experiments.training.trainer import Epoch, Fit, Trainer, within_memory
from nas.oneshot.diagnostics import CELLS
from nas.oneshot.supernet import Supernet
from nas.study.plan import Plan
from search_spaces.darts.derivation import DARTS_V2, derive
from search_spaces.encoders.speech_stack import speech_config
from search_spaces.genotype import OPERATIONS, Training
from search_spaces.spaces import Dimension, Range

NNI_SLOWER = 7  # than our first-order step, roughly

Report = Callable[[int, float], None]


class TrialResult(NamedTuple):
    loss: float
    chosen: dict[str, Any]  # the settings that the supernet chose
    summary: dict[str, Any]  # how it went


def within_depth(key: str, dimension: Dimension, values: dict[str, Any]) -> Dimension:
    """A range of layers, cut to the encoder's depth."""
    section, _, name = key.partition(".")
    if name not in ("layer", "last_layers") or not isinstance(dimension, Range):
        return dimension
    depth = speech_config(values[f"{section}.model"]).num_hidden_layers
    return Range(low=min(dimension.low, depth), high=min(dimension.high, depth), log=dimension.log)


def _once(path: Path, make: Callable[[], Any]) -> Any:
    """A stage of a trial that has finished is not run again."""
    if not path.exists():
        write_json(path, make())
    return json.loads(path.read_bytes())


class Trials:
    """The study's objective. Every trial gets the same splits and seeds, so that only its settings differ.

    Cells are too slow to cross-validate: a plan that searches them is ranked on a single validation split.
    """

    def __init__(self, plan: Plan, features: Features, rows: np.ndarray, folder: Path) -> None:
        self.plan, self.features, self.folder = plan, features, folder
        settings, recordings = plan.settings, features.recordings
        if plan.searches_cells:
            self.splits = [hold_out(recordings, rows, settings.task, settings.training.valid_fraction, settings.seed)]
        else:
            self.splits = folds(recordings, rows, settings.task, settings.search.folds, settings.seed)

    def supernet(self, settings: Settings, rerun: int = 0) -> Supernet | None:
        """None if the trial has drawn all its settings."""
        flat = settings.flat()
        options: dict[str, tuple[Any, ...]] = {CELLS: tuple(OPERATIONS)} if settings.searches_cells else {}
        for key in (key for key in self.plan.relaxed if not idle(key, flat)):
            values = within_depth(key, self.plan.dimensions[key], flat)
            values = tuple(range(int(values.low), int(values.high) + 1)) if isinstance(values, Range) else values
            options |= {key: values} if len(values) > 1 else {}
        return Supernet(settings, options, self.features, *self.splits[0], settings.seed + rerun) if options else None

    def _ranking(self, settings: Settings) -> Training | None:
        """How the model that ranks a trial is trained; None if that is its supernet."""
        search = settings.search
        if not self.plan.searches_cells:
            return settings.training
        if search.rank == "derived" or search.strategy not in OURS:
            return settings.training.model_copy(update={"epochs": search.rank_epochs})
        return None if settings.searches_cells else settings.training

    def _trainer(self, settings: Settings, training: Training, fold: int, runtime: Runtime) -> Trainer:
        data = self.features.to(runtime.device).dataset(settings.architecture)
        return Trainer(settings.architecture, training, data, self.splits[fold][0], (settings.seed, fold), runtime)

    def seconds(self, settings: Settings, runtime: Runtime) -> float:
        """An estimate for one trial that is neither pruned nor stopped early."""
        total, name, ranking = 0.0, settings.search.strategy, self._ranking(settings)
        timed = settings.changed({"search.strategy": name if name in OURS else "darts", "search.warmup": 0})
        with within_memory():
            if name != "draw" and (supernet := self.supernet(timed)):
                strategy = supernet.strategy(runtime)
                total = strategy.trainer.epoch_seconds(strategy) * settings.search.epochs
                total *= NNI_SLOWER if name in NNI else 1
            if ranking:
                fixed = settings.changed({CELLS: DARTS_V2.model_dump()} if settings.searches_cells else {})
                total += self._trainer(fixed, ranking, 0, runtime).epoch_seconds() * ranking.epochs * len(self.splits)
        return total

    def score(self, settings: Settings, number: int, report: Report, runtime: Runtime, advance: Advance) -> TrialResult:
        """``report`` is given (step, loss so far), and may prune the trial. The caller removes ``checkpoints``."""
        folder, supernet, ranking = trial_folder(self.folder, number), self.supernet(settings), self._ranking(settings)
        epochs = settings.search.epochs if supernet and settings.search.strategy != "draw" else 0
        share = 1 / (epochs + (ranking.epochs * len(self.splits) if ranking else 0))
        histories: dict[str, list[Epoch]] = {}

        def stage(table: str, name: str, fold: int, pruned_by: Training | None, run: Callable[..., Any]) -> Any:
            rows = histories.setdefault(table, [])

            def on_epoch(row: Epoch) -> None:
                rows.append({"fold": fold, **row})
                advance(share)
                if pruned_by and max(pruned_by.settle, 1 / 3) < row["epoch"] / pruned_by.epochs < 1:
                    report(row["epoch"], Fit(rows, pruned_by).best["valid_loss"])

            before, (file, checkpoint) = len(rows), stage_paths(self.folder, number, name)
            result = _once(file, partial(run, runtime, checkpoint, on_epoch))
            rows[before:] = [{"fold": fold, **row} for row in result["history"]]
            return result

        try:
            with within_memory():
                found: dict[str, Any] = {"chosen": {}, "summary": {}}
                if supernet:
                    own = settings.training.model_copy(update={"epochs": epochs, "settle": settings.search.settle})
                    run = partial(self._search, supernet, number, folder)
                    found = stage("history", "supernet" if ranking else "fold0", 0, None if ranking else own, run)
                if not ranking:
                    return TrialResult(found["summary"]["supernet_loss"], found["chosen"], found["summary"])
                derived, losses = settings.changed(found["chosen"]), []
                table, by_epoch = "derived" if epochs else "history", ranking is not settings.training
                for fold in range(len(self.splits)):
                    run = partial(self._fold, derived, ranking, fold)
                    losses.append(stage(table, f"fold{fold}", fold, ranking if by_epoch else None, run)["loss"])
                    if fold + 1 < len(self.splits):
                        report(fold, float(np.mean(losses)))
                return TrialResult(float(np.mean(losses)), found["chosen"], found["summary"])
        finally:
            for name, rows in histories.items():
                if rows:
                    write_text(folder / f"{name}.csv", pd.DataFrame(rows).to_csv(index=False))

    def _fold(
        self,
        settings: Settings,
        training: Training,
        fold: int,
        runtime: Runtime,
        checkpoint: Path,
        on_epoch: Callable[[Epoch], None],
    ) -> dict[str, Any]:
        fit = self._trainer(settings, training, fold, runtime).fit(self.splits[fold][1], None, on_epoch, checkpoint)
        return {"history": fit.history, "loss": fit.loss}

    @staticmethod
    def _search(
        supernet: Supernet,
        number: int,
        folder: Path,
        runtime: Runtime,
        checkpoint: Path,
        on_epoch: Callable[[Epoch], None],
    ) -> dict[str, Any]:
        trained = supernet.run(runtime, checkpoint, on_epoch, number)
        chosen = supernet.chosen(trained)
        if CELLS in trained.traces:
            cache.save(folder / "alphas.npy", trained.traces[CELLS])
            cells = {"first": derive(trained.traces[CELLS][1]).model_dump(), "best": chosen[CELLS]}
            write_json(folder / "cells.json", {**cells, "best_epoch": trained.best_epoch, "operations": OPERATIONS})
        return {"history": trained.history, "chosen": chosen, "summary": supernet.summary(trained)}

    def reruns(self, settings: Settings, number: int) -> Jobs:
        """Jobs that repeat a trial's supernet with other seeds, and write what it chooses."""

        def job(supernet: Supernet, path: Path, runtime: Runtime, advance: Advance) -> None:
            checkpoint, share = checkpoint_of(path), 1 / settings.search.epochs
            write_json(path, supernet.chosen(supernet.run(runtime, checkpoint, lambda row: advance(share), number)))
            checkpoint.unlink(missing_ok=True)

        count = 0 if settings.search.strategy == "draw" else settings.search.reruns
        paths = {n: rerun_path(self.folder, number, n) for n in range(1, count + 1)}
        return {
            path: partial(job, supernet, path) for n, path in paths.items() if (supernet := self.supernet(settings, n))
        }
