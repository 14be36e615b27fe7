"""The Optuna study: workers that each take the next trial, and the command that watches them."""

import shutil
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from experiments.console import say
from experiments.files import write_text
from experiments.runs.paths import TRIALS_TABLE, trial_checkpoints
from experiments.training.jobs import POLL_SECONDS, Advance
from experiments.training.runtime import Runtime
from experiments.training.trainer import Untrainable
from nas.oneshot.diagnostics import CELLS
from nas.study.database import Database
from nas.study.objective import Objective
from nas.study.sampling import draw
from nas.study.storage import Storage, opened
from search_spaces.errors import InputError

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
warnings.filterwarnings("ignore", "Heartbeat of storage is supposed")  # storage.py sends the heartbeat itself

STARTUP_TRIALS = 3  # that must be complete before any is pruned
MOST_DEATHS = 3  # of a trial's workers with no checkpoint in between, after which the trial has failed


class _Median(optuna.pruners.BasePruner):
    """Prunes on the latest value. Optuna's own median pruner takes the best, which a mean over folds is not."""

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        step, complete = trial.last_step or 0, study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        others = [other.intermediate_values[step] for other in complete if step in other.intermediate_values]
        return len(others) >= STARTUP_TRIALS and bool(trial.intermediate_values[step] > np.median(others))


@dataclass(frozen=True)
class Study:
    """The trials of a search, kept in a database or, without one, in the journal in their folder.

    No trial begins once the finished ones have together taken ``seconds``, if that is given.
    """

    objective: Objective
    database: Database | None = None
    seconds: float | None = None

    def _open(self, storage: Storage) -> list[int]:
        """Return the numbers of the trials that a worker could take now."""
        plan, known = self.objective.plan, _begun(storage)
        budget = 1 if plan.has_one_trial else plan.settings.search.trials
        unfinished = [t.number for t in known[:budget] if not t.state.is_finished() and storage.abandoned(t.number)]
        late = self.seconds and sum(trial.user_attrs.get("seconds", 0) for trial in known) >= self.seconds
        ended = late or storage.study.user_attrs.get("exhausted")
        return unfinished + ([] if ended else list(range(len(known), budget)))

    def _checkpoints(self, number: int) -> Path:
        return trial_checkpoints(self.objective.folder, number)

    def work(
        self, runtime: Runtime, advance: Advance = lambda share: None, finished: Callable[[], object] = lambda: None
    ) -> None:
        """Run trials until none is left to take.

        Args:
            runtime: This worker's device and name.
            advance: Called with each share of a trial that is done.
            finished: Called after each trial.
        """
        plan = self.objective.plan
        with opened(self.objective.folder, self.database) as storage:
            study = storage.study
            study.pruner = _Median() if plan.settings.search.prune else optuna.pruners.NopPruner()
            while True:
                with ExitStack() as held:
                    with storage.turn():
                        if not (numbers := self._open(storage)):
                            return
                        if not study.get_trials(deepcopy=False):
                            study.enqueue_trial({key: plan.settings.flat()[key] for key in plan.dimensions})
                        begun = numbers[0] < len(_begun(storage))
                        trial = storage.trial(numbers[0]) if begun else study.ask()
                        held.enter_context(storage.holding(trial.number))
                        trial.set_user_attr("worker", runtime.worker)
                        drawn = draw(trial, plan)
                    with suppress(UpdateFinishedTrialError):  # by a worker that took this one for dead
                        self._run(trial, drawn, runtime, advance)
                    shutil.rmtree(self._checkpoints(trial.number), ignore_errors=True)
                finished()

    def _run(self, trial: optuna.Trial, drawn: dict[str, Any], runtime: Runtime, advance: Advance) -> None:
        plan, start, earlier = self.objective.plan, time.monotonic(), trial.study.get_trials(deepcopy=False)
        reported = set(earlier[trial.number].intermediate_values)

        def report(step: int, loss: float) -> None:
            if step not in reported:
                trial.report(loss, step)
            if step >= max(reported, default=0) and trial.should_prune():
                raise optuna.TrialPruned

        value, state, notes = None, TrialState.COMPLETE, dict[str, Any](settings=drawn)
        try:
            if (deaths := trial.user_attrs.get("deaths", [])) and deaths.count(deaths[-1]) >= MOST_DEATHS:
                raise Untrainable(f"its worker was killed {MOST_DEATHS} times at one point, as by a lack of memory")
            repeats = any(other.params == trial.params for other in earlier[: trial.number])
            if repeats and plan.settings.search.sampler == "grid":  # other workers hold the grid's last points
                trial.study.set_user_attr("exhausted", True)
                raise optuna.TrialPruned
            try:
                settings = plan.settings.changed(drawn, "this combination").checked("this combination")
            except InputError as error:
                raise Untrainable(error) from None
            value, chosen, notes["summary"] = self.objective.score(settings, trial.number, report, runtime, advance)
            notes["cells"] = chosen.pop(CELLS, None)
            notes["settings"] = drawn | chosen
        except optuna.TrialPruned:
            state = TrialState.PRUNED
        except Untrainable as error:
            state, notes["failure"] = TrialState.FAIL, str(error)
        for name, note in (notes | {"seconds": round(time.monotonic() - start, 2)}).items():
            trial.set_user_attr(name, note)
        trial.study.tell(trial, value, state, skip_if_finished=True)

    def run(self, runtime: Runtime, advance: Advance, on_trial: Callable[[FrozenTrial, bool], None]) -> FrozenTrial:
        """Run or resume the study, and return its best trial.

        Args:
            runtime: The device, and the workers if there are any.
            advance: Called with each share of a trial that this process has done.
            on_trial: Called once with each finished trial, and with whether it finished during this call.
        """
        budget, seen = self.objective.plan.settings.search.trials, set[int]()
        with opened(self.objective.folder, self.database) as storage:

            def saved(number: int) -> float:
                with suppress(FileNotFoundError):
                    return max((file.stat().st_mtime for file in self._checkpoints(number).glob("[!.]*")), default=0)
                return 0

            def watch(fresh: bool = True) -> object:
                known = _begun(storage)
                if ended := [t for t in known if t.state.is_finished() and t.number not in seen]:
                    self._write_trials(known)
                for trial in ended:
                    seen.add(trial.number)
                    shutil.rmtree(self._checkpoints(trial.number), ignore_errors=True)
                    on_trial(trial, fresh)
                return len(seen), [saved(t.number) for t in known if t.number not in seen]

            def died(worker: str) -> None:
                for trial in _begun(storage):
                    if trial.number not in seen and trial.user_attrs.get("worker") == worker:
                        deaths = [*trial.user_attrs.get("deaths", []), saved(trial.number)]
                        with suppress(UpdateFinishedTrialError):
                            storage.trial(trial.number).set_user_attr("deaths", deaths)

            watch(fresh=False)
            while True:
                with storage.turn():
                    numbers = self._open(storage)
                    running = any(not trial.state.is_finished() for trial in _begun(storage)[:budget])
                if numbers and runtime.crew:
                    runtime.crew.run(self.work, len(numbers), watch, died)
                elif numbers:
                    self.work(runtime, advance, watch)
                elif running:
                    time.sleep(POLL_SECONDS)
                watch()
                if not (numbers or running):
                    break
            if len(seen) < budget and not self.seconds:
                say(f"The space is exhausted after {len(seen)} trials.")
            if not storage.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]):
                failed = storage.study.get_trials(deepcopy=False, states=[TrialState.FAIL])
                raise InputError(f"every trial failed. The last: {failed[-1].user_attrs['failure']}")
            return storage.study.best_trial

    def _write_trials(self, known: list[FrozenTrial]) -> None:
        rows = [
            {"number": t.number, "state": t.state.name, "valid_loss": t.value, "seconds": t.user_attrs.get("seconds")}
            | t.user_attrs.get("settings", {})
            for t in known
            if t.state.is_finished()
        ]
        columns = ["number", "state", "valid_loss", "seconds", *self.objective.plan.dimensions]
        table = pd.DataFrame(rows, columns=columns, dtype=object)
        write_text(self.objective.folder / TRIALS_TABLE, table.to_csv(index=False))


def _begun(storage: Storage) -> list[FrozenTrial]:
    return [trial for trial in storage.study.get_trials(deepcopy=False) if trial.state != TrialState.WAITING]
