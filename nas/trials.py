"""Scoring one trial. Only training recordings are ever passed here, so no search can see the test set."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from optuna import TrialPruned

from experiments.data import cache
from experiments.data.dataset import Features
from experiments.data.splits import folds, hold_out
from experiments.files import write_json, write_text
from experiments.settings import Settings
from experiments.training.runtime import Runtime
from experiments.training.trainer import Epoch, Fit, Trainer, Untrainable
from nas.plan import Plan
from nas.strategies import STRATEGIES, FirstOrder
from search_spaces.darts.derivation import derive

Report = Callable[[int, float], None]


def trial_folder(run: Path, number: int) -> Path:
    return run / "trials" / f"{number:04}"


class Trials:
    """The study's objective. Every trial gets the same splits and seeds, so that only its settings differ.

    A supernet is too slow to cross-validate: a plan with one is ranked on a single validation split.
    """

    def __init__(self, plan: Plan, features: Features, rows: np.ndarray, folder: Path, runtime: Runtime) -> None:
        self.features, self.folder, self.runtime = features, folder, runtime
        self.advance: Callable[[float], None] = lambda share: None  # of one trial
        settings, recordings = plan.settings, features.recordings
        if plan.has_supernet:
            self.splits = [hold_out(recordings, rows, settings.task, settings.training.valid_fraction, settings.seed)]
        else:
            self.splits = folds(recordings, rows, settings.task, settings.search.folds, settings.seed)

    def _start(self, settings: Settings, fold: int) -> tuple[Trainer, FirstOrder | None]:
        data, train, seed = self.features.dataset(settings.architecture), self.splits[fold][0], (settings.seed, fold)
        if not settings.has_supernet:
            return Trainer(settings.architecture, settings.training, data, train, seed, self.runtime), None
        train, alpha_rows = hold_out(data.recordings, train, settings.task, 0.5, settings.seed)
        # The loss is often lowest before the alphas have moved, and cells derived then would be a random draw.
        training = settings.training.model_copy(
            update={"epochs": settings.search.epochs, "patience": 0, "settle": settings.search.settle}
        )
        trainer = Trainer(settings.architecture, training, data, train, seed, self.runtime)
        return trainer, STRATEGIES[settings.search.strategy](trainer, alpha_rows, settings.search)

    def seconds(self, settings: Settings) -> float:
        """An estimate for one trial that is neither pruned nor stopped early."""
        trainer, hook = self._start(settings, 0)
        return trainer.epoch_seconds(hook) * trainer.training.epochs * len(self.splits)

    def __call__(self, settings: Settings, number: int, report: Report) -> float:
        folder, history, losses = trial_folder(self.folder, number), list[Epoch](), []
        try:
            for fold in range(len(self.splits)):
                losses.append(self._fold(settings, fold, folder, history, report))
                if fold + 1 < len(self.splits):
                    report(fold, float(np.mean(losses)))
        except (TrialPruned, Untrainable):  # after anything else the trial will resume, and needs its checkpoints
            _finish(folder, history)
            raise
        _finish(folder, history)
        return float(np.mean(losses))

    def _fold(self, settings: Settings, fold: int, folder: Path, history: list[Epoch], report: Report) -> float:
        trainer, hook = self._start(settings, fold)
        epochs, share = trainer.training.epochs, 1 / (trainer.training.epochs * len(self.splits))

        def on_epoch(row: Epoch) -> None:
            history.append({"fold": fold, **row})
            self.advance(share)
            if hook and epochs * max(settings.search.settle, 1 / 3) < row["epoch"] < epochs:
                report(row["epoch"], Fit(history, trainer.training).best["valid_loss"])

        fit = trainer.fit(self.splits[fold][1], hook, on_epoch, folder / "checkpoints" / f"fold{fold}.safetensors")
        self.advance(share * (epochs - len(fit.history)))
        if hook:
            _write_cells(folder, hook.trace, fit.best["epoch"])
        return float(fit.best["valid_loss"])


def _finish(folder: Path, history: list[Epoch]) -> None:
    if history:
        write_text(folder / "history.csv", pd.DataFrame(history).to_csv(index=False))
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)


def _write_cells(folder: Path, trace: Sequence[torch.Tensor], best: int) -> None:
    weights = np.stack(trace)
    cache.save(folder / "alphas.npy", weights)
    write_json(folder / "cells.json", {
        "first": derive(weights[1]).model_dump(), "best": derive(weights[best]).model_dump(), "best_epoch": best,
        "top_weight": float(weights[best].max(-1).mean()), "last_top_weight": float(weights[-1].max(-1).mean()),
    })  # fmt: skip
