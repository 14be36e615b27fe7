"""The Optuna study: drawing settings from a space, pruning, and resuming."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, TrialState

from experiments.console import say
from experiments.files import write_text
from experiments.settings import Settings, idle
from experiments.training.trainer import Untrainable
from nas.plan import Plan
from search_spaces.encoders.speech_stack import speech_config
from search_spaces.errors import InputError
from search_spaces.spaces import Dimension, Range, affordable

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)

GRID_POINTS = 3  # on a range of real numbers
STARTUP_TRIALS = 3  # that must be complete before any is pruned

# Scores a trial's settings. It is given the trial's number, and reports (step, loss so far), which may prune it.
Objective = Callable[[Settings, int, Callable[[int, float], None]], float]


class _Median(optuna.pruners.BasePruner):
    """Prunes on the latest value. Optuna's own median pruner takes the best, which a mean over folds is not."""

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        step, complete = trial.last_step or 0, study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        others = [other.intermediate_values[step] for other in complete if step in other.intermediate_values]
        return len(others) >= STARTUP_TRIALS and bool(trial.intermediate_values[step] > np.median(others))


class _Grid(optuna.samplers.BruteForceSampler):
    def after_trial(self, study: optuna.Study, *arguments: Any, **keywords: Any) -> None:
        try:
            super().after_trial(study, *arguments, **keywords)
        except RuntimeError:  # how Study.stop, which ends a finished grid, answers outside Study.optimize
            study.set_user_attr("exhausted", True)


class _Unlocked:
    """The run folder's lock covers the journal, whose own lock file would outlive a kill."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def _open(path: Path, prune: bool) -> tuple[optuna.Study, optuna.storages.BaseStorage]:
    with path.open("a+b") as file:  # a kill can tear the last line, which would break the next append
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(path), _Unlocked()))  # type: ignore[arg-type]
    pruner = _Median() if prune else optuna.pruners.NopPruner()
    return optuna.create_study(storage=storage, study_name="search", pruner=pruner, load_if_exists=True), storage


def _sampler(name: str, seed: int, number: int) -> optuna.samplers.BaseSampler:
    """Seeded for each trial, so that a resumed study neither repeats its draws nor differs from an unbroken one."""
    seed = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
    if name == "tpe":
        return optuna.samplers.TPESampler(seed=seed, multivariate=False)
    return _Grid(seed=seed) if name == "grid" else optuna.samplers.RandomSampler(seed=seed)


def _grid(dimension: Range, first: Any) -> tuple[Any, ...]:
    """Every whole number of a short range; else a few points, of which the nearest gives way to ``first``."""
    low, high = dimension.low, dimension.high
    if isinstance(low, int) and high - low <= 48:
        return tuple(range(low, int(high) + 1))
    points = (np.geomspace if dimension.log else np.linspace)(low, high, GRID_POINTS).astype(type(low))
    points[np.abs(np.log(points / first) if dimension.log else points - first).argmin()] = first
    return tuple(dict.fromkeys(points.tolist()))


def draw(trial: optuna.Trial, plan: Plan) -> dict[str, Any]:
    """The trial's value for each dimension that applies to it."""
    first, drawn = plan.settings.flat(), dict[str, Any]()
    decided = {key: value for key, value in first.items() if key not in plan.dimensions}
    for key, declared in plan.dimensions.items():
        if idle(key, first | drawn):
            continue
        dimension: Dimension = declared
        if key in ("speech.layer", "speech.last_layers") and isinstance(dimension, Range):
            depth = speech_config((first | drawn)["speech.model"]).num_hidden_layers
            dimension = Range(low=min(dimension.low, depth), high=min(dimension.high, depth), log=dimension.log)
        if isinstance(dimension, Range) and plan.settings.search.sampler == "grid":
            dimension = _grid(dimension, first[key])
        if isinstance(dimension, Range):
            suggest: Any = trial.suggest_int if isinstance(dimension.low, int) else trial.suggest_float
            drawn[key] = suggest(key, dimension.low, dimension.high, log=dimension.log)
        else:
            choices = affordable(key, dimension, decided | drawn) if trial.number else dimension
            # Optuna wants a name's choices to be the same in every trial.
            drawn[key] = trial.suggest_categorical(key if choices == dimension else f"{key} of {choices}", choices)
    return drawn


def _write_trials(path: Path, study: optuna.Study, plan: Plan) -> None:
    rows = [
        {"number": t.number, "state": t.state.name, "valid_loss": t.value, "seconds": t.user_attrs["seconds"]}
        | t.user_attrs["settings"]
        for t in study.get_trials(deepcopy=False)
        if t.state.is_finished()
    ]
    columns = ["number", "state", "valid_loss", "seconds", *plan.dimensions]
    write_text(path, pd.DataFrame(rows, columns=columns, dtype=object).to_csv(index=False))


def run_study(
    plan: Plan, objective: Objective, folder: Path, on_trial: Callable[[FrozenTrial, bool], None]
) -> FrozenTrial:
    """Run or resume the study, and return its best trial. ``on_trial`` is told whether the trial ran just now."""
    search = plan.settings.search
    study, storage = _open(folder / "study.journal", search.prune)
    for earlier in study.trials:
        if earlier.state.is_finished():
            on_trial(earlier, False)
    if not study.trials:
        study.enqueue_trial({key: plan.settings.flat()[key] for key in plan.dimensions})
    while (number := sum(t.state.is_finished() for t in study.get_trials(deepcopy=False))) < search.trials:
        if study.user_attrs.get("exhausted") or (number and not plan.dimensions):
            say(f"The space is exhausted after {number} trials.")
            break
        study.sampler = _sampler(search.sampler, plan.settings.seed, number)
        if interrupted := study.get_trials(states=[TrialState.RUNNING]):
            trial_id = storage.get_trial_id_from_study_id_trial_number(storage.get_study_id_from_name("search"), number)
            trial = optuna.Trial(study, trial_id)
        else:
            trial = study.ask()
        _run_trial(trial, plan, objective, reported=set(interrupted[0].intermediate_values) if interrupted else set())
        _write_trials(folder / "trials.csv", study, plan)
        on_trial(study.get_trials(deepcopy=False)[number], True)
    _write_trials(folder / "trials.csv", study, plan)
    if not study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]):
        raise InputError(f"every trial failed. The last: {study.trials[-1].user_attrs['failure']}")
    return study.best_trial


def _run_trial(trial: optuna.Trial, plan: Plan, objective: Objective, reported: set[int]) -> None:
    def report(step: int, loss: float) -> None:
        if step not in reported:
            trial.report(loss, step)
        if step >= max(reported, default=0) and trial.should_prune():
            raise optuna.TrialPruned

    start, drawn, value, state = time.monotonic(), draw(trial, plan), None, TrialState.COMPLETE
    trial.set_user_attr("settings", drawn)
    try:
        try:
            settings = plan.settings.changed(drawn, "this combination")
        except InputError as error:
            raise Untrainable(error) from None
        value = objective(settings, trial.number, report)
    except optuna.TrialPruned:
        state = TrialState.PRUNED
    except Untrainable as error:
        state = TrialState.FAIL
        trial.set_user_attr("failure", str(error))
    trial.set_user_attr("seconds", round(time.monotonic() - start, 2))
    trial.study.tell(trial, value, state)
