"""The trials of a search for taught cells, which are ranked by the teacher's loss on speakers who did not teach."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.config.settings import Settings
from experiments.files import write_json
from experiments.runs import paths
from experiments.training.learner import Epoch
from experiments.training.runtime import Runtime
from nas.oneshot.diagnostics import CELLS, skips
from nas.oneshot.taught import TaughtSupernet
from nas.study.objective import Objective
from nas.study.stages import Stage, SupernetStage
from search_spaces.branches.taught.cost import multiply_adds
from search_spaces.darts.derivation import DARTS_V2
from search_spaces.darts.topology import OPERATIONS, Cells
from search_spaces.spec import load_json


@dataclass(frozen=True, kw_only=True)
class ShortlistStage(Stage):
    """Briefly teaches each of the cells that the ``supernet`` listed in its result, the file ``listed``."""

    supernet: TaughtSupernet
    listed: Path

    def run(
        self, settings: Settings, runtime: Runtime, checkpoint: Path, on_epoch: Callable[[Epoch], None]
    ) -> dict[str, Any]:
        """Return the best cells. See ``Stage`` for ``settings``, ``runtime``, ``checkpoint`` and ``on_epoch``."""
        summary, tried = load_json(self.listed)["summary"], []
        for number, cells in enumerate(summary["shortlist"]):
            if not (file := checkpoint.with_name(f"student{number}.json")).exists():
                trainer = self.supernet.derived(Cells.model_validate(cells), runtime)
                fit = trainer.fit(self.supernet.scored(), None, on_epoch, paths.checkpoint_of(file))
                branch = self.supernet.branch.model_copy(update={"cells": Cells.model_validate(cells)})
                size = sum(weight.numel() for weight in trainer.student.parameters())
                scores = {"multiply_adds": round(multiply_adds(branch), 3), "parameters": size, "loss": fit.loss}
                write_json(file, {"cells": cells, "history": fit.history, "scores": scores})
            tried.append(load_json(file))
        best = min(tried, key=lambda one: one["scores"]["loss"])
        diagnostics = {CELLS: summary["diagnostics"][CELLS] | {"skips": skips(best["cells"])}}
        found = {"shortlist": [one["scores"] for one in tried], "student": best["scores"], "diagnostics": diagnostics}
        return {
            "history": best["history"],
            "loss": best["scores"]["loss"],
            "chosen": {CELLS: best["cells"]},
            "summary": found,
        }

    def seconds(self, settings: Settings, runtime: Runtime) -> float:
        """Estimate the time in ``runtime``. DARTS_V2 stands in for the cells, which ``settings`` do not hold yet."""
        return self.supernet.derived(DARTS_V2, runtime).epoch_seconds() * self.epochs


class TeachingObjective(Objective):
    """Scores the shape of a student by the best of a supernet's shortlist, after a short teaching of each."""

    def supernet(self, settings: Settings, rerun: int = 0) -> TaughtSupernet:
        """Return the supernet of a trial's ``settings``. Each ``rerun`` has another seed."""
        return TaughtSupernet(
            settings, {CELLS: tuple(OPERATIONS)}, self.features, *self.splits[0], settings.seed + rerun
        )

    def stages(self, settings: Settings, number: int) -> list[Stage]:
        """Return the stages of trial ``number``, which has these ``settings``, in order."""
        search, supernet = settings.search, self.supernet(settings)
        supernet.check()
        first = SupernetStage(
            name="supernet",
            table=paths.HISTORY,
            epochs=search.epochs if search.supports.supernet else 0,
            ranks=False,
            supernet=supernet,
            number=number,
            folder=paths.trial_folder(self.folder, number),
        )
        second = ShortlistStage(
            name="shortlist",
            table=paths.DERIVED_HISTORY if first.epochs else paths.HISTORY,
            epochs=search.rank_epochs * search.shortlist,
            ranks=True,
            supernet=supernet,
            listed=paths.stage_paths(self.folder, number, first.name)[0],
        )
        return [first, second]
