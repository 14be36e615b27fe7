"""The study's objective. Only training recordings are ever passed here, so no search can see the test set."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments.config.settings import Settings, inactive
from experiments.corpus.splits import folds, hold_out
from experiments.features.store import Features
from experiments.files import write_json, write_text
from experiments.runs import paths
from experiments.training.jobs import Advance, Jobs
from experiments.training.learner import Epoch
from experiments.training.runtime import Runtime
from experiments.training.trainer import within_memory
from nas.oneshot.diagnostics import CELLS
from nas.oneshot.supernet import Supernet
from nas.study.plan import Plan
from nas.study.sampling import announce
from nas.study.stages import FitStage, Stage, SupernetStage
from search_spaces.darts.topology import OPERATIONS
from search_spaces.dimensions import Range
from search_spaces.spec import load_json

EARLIEST_PRUNING = 1 / 3  # of a stage's epochs

Report = Callable[[int, float], None]


class TrialResult(NamedTuple):
    """A trial's validation loss, the settings that its supernet chose, and a summary of how that went."""

    loss: float
    chosen: dict[str, Any]
    summary: dict[str, Any]


class Objective:
    """Scores trials. Every trial gets the same splits and seeds, so that only its settings differ.

    Cells are too slow to cross-validate, so a plan that searches for them is ranked on a single validation split.

    Args:
        plan: The search.
        features: The recordings.
        rows: The rows that the search may see.
        folder: The search's folder.
    """

    def __init__(self, plan: Plan, features: Features, rows: np.ndarray, folder: Path) -> None:
        self.plan, self.features, self.folder = plan, features, folder
        settings, recordings = plan.settings, features.recordings
        announce(plan, features)
        if plan.searches_cells:
            self.splits = [hold_out(recordings, rows, settings.task, settings.training.valid_fraction, settings.seed)]
        else:
            self.splits = folds(recordings, rows, settings.task, settings.search.folds, settings.seed)

    def supernet(self, settings: Settings, rerun: int = 0) -> Supernet | None:
        """Return the supernet of a trial's ``settings``, if they leave it a choice. Each ``rerun`` has another seed."""
        flat = settings.flat()
        options: dict[str, tuple[Any, ...]] = {CELLS: tuple(OPERATIONS)} if settings.searches_cells else {}
        for key in (key for key in self.plan.relaxed if not inactive(key, flat)):
            values = self.plan.dimension(key, flat)
            values = tuple(range(int(values.low), int(values.high) + 1)) if isinstance(values, Range) else values
            options |= {key: values} if len(values) > 1 else {}
        return Supernet(settings, options, self.features, *self.splits[0], settings.seed + rerun) if options else None

    def stages(self, settings: Settings, number: int) -> list[Stage]:
        """Return the stages of trial ``number``, which has these ``settings``, in order."""
        search, supernet, stages = settings.search, self.supernet(settings), list[Stage]()
        # Among cells, a trial is ranked by a short training of what it chose, or else by its supernet alone.
        brief = self.plan.searches_cells and (search.rank == "derived" or search.supports.supernet != "ours")
        alone = settings.searches_cells and not brief
        if supernet:
            stages.append(
                SupernetStage(
                    name="fold0" if alone else "supernet",
                    table=paths.HISTORY,
                    epochs=search.epochs if search.supports.supernet else 0,
                    ranks=alone,
                    prunes_after=search.settle if alone else None,
                    supernet=supernet,
                    number=number,
                    folder=paths.trial_folder(self.folder, number),
                )
            )
        table = paths.DERIVED_HISTORY if stages and stages[0].epochs else paths.HISTORY
        epochs = 0 if settings.learner != "gradient" else search.rank_epochs if brief else settings.training.epochs
        for fold, (train, valid) in enumerate([] if alone else self.splits):
            stages.append(
                FitStage(
                    name=f"fold{fold}",
                    table=table,
                    fold=fold,
                    epochs=epochs,
                    ranks=True,
                    prunes_after=settings.training.settle if brief else None,
                    features=self.features,
                    train=train,
                    valid=valid,
                )
            )
        return stages

    def seconds(self, settings: Settings, runtime: Runtime) -> float:
        """Estimate the time in ``runtime`` of a trial with ``settings`` that is neither pruned nor stopped early."""
        stages = self.stages(settings, 0)
        with within_memory():  # the folds are alike, so the first is timed for all
            times = {type(stage): stage.seconds(settings, runtime) for stage in stages if stage.fold == 0}
        return sum(times[type(stage)] for stage in stages)

    def score(self, settings: Settings, number: int, report: Report, runtime: Runtime, advance: Advance) -> TrialResult:
        """Run a trial's stages. The caller removes their checkpoints afterwards.

        Args:
            settings: The settings that were drawn.
            number: The trial's number.
            report: Called with a step and the loss so far. It raises an error to prune the trial.
            runtime: Where it runs.
            advance: Called with each share of the trial that has been done.
        """
        stages, losses, chosen, summary = self.stages(settings, number), [], dict[str, Any](), dict[str, Any]()
        share, histories = (
            1 / (sum(stage.epochs for stage in stages) or 1),
            {stage.name: list[Epoch]() for stage in stages},
        )
        outputs: list[list[float]] = []
        try:
            for stage in stages:
                on_epoch = partial(_on_epoch, stage, histories[stage.name], report, partial(advance, share))
                result = self._once(stage, number, settings.changed(chosen), runtime, on_epoch)
                histories[stage.name] = result["history"]
                chosen, summary = chosen | result.get("chosen", {}), summary | result.get("summary", {})
                if stage.ranks:
                    losses.append(stage.loss(result))
                    outputs += result.get("outputs", [])
                if stage.ranks and stage is not stages[-1]:
                    report(stage.fold, float(np.mean(losses)))
        finally:
            self._write_histories(stages, histories, number)
        if self.plan.pool:
            order = np.argsort(np.concatenate([valid for _, valid in self.splits]))
            write_json(paths.trial_folder(self.folder, number) / paths.OUTPUTS, [outputs[row] for row in order])
        return TrialResult(float(np.mean(losses)), chosen, summary)

    def _once(
        self, stage: Stage, number: int, settings: Settings, runtime: Runtime, on_epoch: Callable[[Epoch], None]
    ) -> dict[str, Any]:
        file, checkpoint = paths.stage_paths(self.folder, number, stage.name)
        if not file.exists():
            with within_memory():
                write_json(file, stage.run(settings, runtime, checkpoint, on_epoch))
        return dict(load_json(file))

    def _write_histories(self, stages: list[Stage], histories: dict[str, list[Epoch]], number: int) -> None:
        for table in dict.fromkeys(stage.table for stage in stages):
            if rows := [{"fold": s.fold, **row} for s in stages if s.table == table for row in histories[s.name]]:
                write_text(paths.trial_folder(self.folder, number) / table, pd.DataFrame(rows).to_csv(index=False))

    def reruns(self, settings: Settings, number: int) -> Jobs:
        """Return jobs that repeat the supernet of trial ``number``, which has ``settings``, with other seeds."""

        def job(supernet: Supernet, path: Path, runtime: Runtime, advance: Advance) -> None:
            checkpoint, share = paths.checkpoint_of(path), 1 / settings.search.epochs
            write_json(path, supernet.chosen(supernet.run(runtime, checkpoint, lambda row: advance(share), number)))
            checkpoint.unlink(missing_ok=True)

        count = settings.search.reruns if settings.search.supports.supernet else 0
        files = {n: paths.rerun_path(self.folder, number, n) for n in range(1, count + 1)}
        return {
            path: partial(job, supernet, path) for n, path in files.items() if (supernet := self.supernet(settings, n))
        }


def _on_epoch(stage: Stage, history: list[Epoch], report: Report, advance: Callable[[], None], row: Epoch) -> None:
    history.append(row)
    advance()
    if stage.prunes_after is not None and max(stage.prunes_after, EARLIEST_PRUNING) < row["epoch"] / stage.epochs < 1:
        settled = history[int(stage.prunes_after * stage.epochs) :]
        report(row["epoch"], min(epoch["valid_loss"] for epoch in settled))
