"""A whole search: from a plan and training recordings to the winner's genotype."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial, TrialState

from experiments.config.recipe import Recipe, recipe_of
from experiments.config.settings import Settings, inactive
from experiments.console import duration, progress, say
from experiments.corpus.origin import origin_of
from experiments.features.store import Features
from experiments.files import write_json, write_text
from experiments.runs import paths
from experiments.runs.record import versions
from experiments.runs.revisions import revisions
from experiments.training.jobs import complete
from experiments.training.learners import learner_of
from experiments.training.runtime import Runtime
from experiments.training.trainer import Untrainable
from nas.ensemble.search import ensemble
from nas.oneshot.diagnostics import CELLS, agreement
from nas.study.database import Database
from nas.study.loop import Study
from nas.study.objective import Objective
from nas.study.plan import Plan
from nas.study.sampling import announce
from nas.study.teaching import TeachingObjective
from search_spaces.darts.derivation import DARTS_V2
from search_spaces.genotype import Genotype
from search_spaces.provenance import Provenance


@dataclass(frozen=True)
class _Found:
    """A study's finished ``trials``, and the ``number``, ``loss``, ``chosen`` settings and ``summary`` of its best."""

    trials: Sequence[FrozenTrial] = ()
    number: int | None = None
    loss: float = math.nan
    chosen: dict[str, Any] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)


def brief(values: dict[str, Any]) -> str:
    """Return the settings ``values`` on one line."""
    return ", ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in values.items()
    )


def search(
    plan: Plan,
    features: Features,
    rows: np.ndarray,
    folder: Path,
    runtime: Runtime,
    data: Path | None,
    *,
    title: str = "Search",
    inner: bool = False,
    database: Database | None = None,
) -> Genotype:
    """Run or resume a search, and write and return the winner's genotype.

    Args:
        plan: The search.
        features: The recordings.
        rows: The rows that the search may see.
        folder: The search's folder.
        runtime: The device and the workers.
        data: The corpus's path, for the genotype's provenance.
        title: The title of the progress bar.
        inner: Whether it is one of many searches in another command. It then prints no trials, and is not rerun.
        database: The database that holds the study, or None for a journal in the folder.
    """
    folder.mkdir(parents=True, exist_ok=True)
    rest, found, study = plan, _Found(), partial(_studied, runtime=runtime, inner=inner)
    if teaching := plan.teaching:
        announce(plan, features)
        objective = TeachingObjective(teaching, features, rows, folder / paths.TAUGHT if plan.pool else folder)
        found = study(objective, title=f"{title}: cells", database=None if plan.pool else database)
        write_text(folder / paths.STUDENTS, _students(found.trials).to_csv(index=False))
        rest = plan.after_teaching(found.chosen)
    if rest.pool:
        found = _Found()
        if rest.pool.trains:
            found = study(Objective(rest, features, rows, folder), title=title, database=database)
        complete_ones = [trial for trial in found.trials if trial.state == TrialState.COMPLETE]
        drawn = {trial.number: plan.settings.changed(trial.user_attrs["settings"]) for trial in complete_ones}
        genotype, loss, summary = ensemble(rest, drawn, features, rows, folder, runtime, title, inner)
        number, flat = None, plan.first if found.trials else {}
    else:
        if not teaching:
            found = study(Objective(plan, features, rows, folder), title=title, database=database)
        elif rest.dimensions:
            labelled = study(
                Objective(rest, features, rows, folder / paths.LABELS), title=f"{title}: labels", database=None
            )
            found = replace(
                found, chosen=found.chosen | labelled.chosen, summary=found.summary | {"label_loss": labelled.loss}
            )
        loss, number, chosen = found.loss, found.number, {k: v for k, v in found.chosen.items() if k != CELLS}
        flat, summary = plan.settings.changed(chosen).flat(), {"chosen": chosen, **found.summary}
        genotype = Recipe((plan.settings.changed(found.chosen),)).genotype(Provenance())
    settings, trials = plan.settings, found.trials
    used = {k.removeprefix("search."): v for k, v in flat.items() if k.startswith("search.") and not inactive(k, flat)}
    covariates = {"columns": list(names)} if (names := settings.branch("columns").names) else {}
    provenance = Provenance(
        **origin_of(data, settings.data, [features.recordings[row] for row in rows]),
        space=plan.space,
        preset=plan.preset,
        seed=settings.seed,
        trials=len(trials),
        trial=number,
        valid_loss=loss,
        search={**used, "encoders": plan.encoders(), "plan": plan.digest, **covariates, **summary},
        versions=versions() | revisions(recipe_of(genotype)),
    )
    genotype = genotype.model_copy(update={"provenance": provenance})
    write_json(folder / paths.GENOTYPE, genotype.model_dump(mode="json"))
    return genotype


def search_seconds(plan: Plan, features: Features, rows: np.ndarray, folder: Path, runtime: Runtime) -> float:
    """Estimate how long a search and one retraining take.

    Args:
        plan: The search.
        features: The recordings.
        rows: The rows that the search may see.
        folder: The search's folder.
        runtime: The device.
    """
    if not (teaching := plan.teaching):
        fits = plan.settings.search.trials + 1
        return fits * Objective(plan, features, rows, folder).seconds(plan.settings, runtime)
    trial = TeachingObjective(teaching, features, rows, folder).seconds(teaching.settings, runtime)
    rest = plan.after_teaching({CELLS: DARTS_V2.model_dump()})
    full = learner_of(rest.settings.member, features, runtime).shared_seconds(rows)
    labels = search_seconds(rest, features, rows, folder, runtime) if rest.dimensions else 0
    return trial * teaching.settings.search.trials + full + labels


def _students(trials: Sequence[FrozenTrial]) -> pd.DataFrame:
    """Return a row for each pair of cells that the ``trials`` taught."""
    listed = (
        (one, one.user_attrs.get("summary", {}).get("shortlist", ())) for one in sorted(trials, key=lambda t: t.number)
    )
    return pd.DataFrame(
        [{"trial": one.number, **row, **one.user_attrs["settings"]} for one, rows in listed for row in rows]
    )


def _studied(objective: Objective, runtime: Runtime, title: str, inner: bool, database: Database | None) -> _Found:
    """Run or resume the study, and return what it found."""
    objective.folder.mkdir(parents=True, exist_ok=True)
    plan, shares, trials = objective.plan, [0.0], []
    seconds = plan.pool and plan.pool.minutes and plan.pool.minutes * 60 * (runtime.crew.size if runtime.crew else 1)
    if not (inner or seconds or runtime.remote or (objective.folder / paths.GENOTYPE).exists()):
        _estimate(objective, runtime)
    with progress(title, seconds or plan.settings.search.trials) as advance:

        def partly(share: float) -> None:
            shares.append(share)
            advance(0 if seconds else share)

        def on_trial(trial: FrozenTrial, fresh: bool) -> None:
            advance(trial.user_attrs.get("seconds", 0) if seconds else 1 - sum(shares))
            shares.clear()
            trials.append(trial)
            if fresh and not inner:
                loss = trial.value or trial.intermediate_values.get(trial.last_step or 0, 0)
                outcome = trial.user_attrs.get("failure") or f"{trial.state.name.lower()}, loss {loss:.4f}"
                say(f"Trial {trial.number}: {outcome} ({brief(trial.user_attrs.get('settings', {}))})")

        best = Study(objective, database, seconds or None).run(runtime, partly, on_trial)
    cells, summary = _findings(best, objective.folder)
    chosen = best.user_attrs["settings"] | ({CELLS: cells} if cells else {})
    if not inner and summary.get("diagnostics"):
        _add_agreement(summary["diagnostics"], objective, best, plan.settings.changed(chosen), runtime)
    return _Found(trials, best.number, best.values[0], chosen, summary)


def _estimate(objective: Objective, runtime: Runtime) -> None:
    budget = objective.plan.settings.search.trials
    try:
        seconds = objective.seconds(objective.plan.settings, runtime)
    except Untrainable:  # the study will record it, and other trials may fit
        return
    say(
        f"Estimate: {duration(seconds)} for the first trial, and {duration(seconds * budget)} for {budget} like it"
        f"{' in one process' * bool(runtime.crew)}. Pruning and early stopping shorten that; larger models lengthen it."
    )


def _findings(trial: FrozenTrial, folder: Path) -> tuple[Any, dict[str, Any]]:
    """The trial's cells, and the summary of its supernet. A study from version 0.1 has them in a file."""
    if "summary" in trial.user_attrs or not (file := paths.trial_folder(folder, trial.number) / paths.CELLS).exists():
        return trial.user_attrs.get("cells"), trial.user_attrs.get("summary", {})
    stored = json.loads(file.read_bytes())
    return stored["best"], {key: stored[key] for key in ("best_epoch", "top_weight", "last_top_weight")}


def _add_agreement(
    diagnostics: dict[str, Any], objective: Objective, best: FrozenTrial, winner: Settings, runtime: Runtime
) -> None:
    plan = objective.plan
    settings = plan.settings.changed({k: v for k, v in best.user_attrs["settings"].items() if k not in plan.relaxed})
    supernet, jobs = objective.supernet(settings), objective.reruns(settings, best.number)
    try:
        complete(jobs, runtime, "The winner's search with other seeds")
    except Untrainable as error:
        say(f"With another seed, the winner's search failed: {error}")
        return
    if supernet and jobs:
        results = [winner.flat(), *(json.loads(path.read_bytes()) for path in jobs)]
        for key, options in supernet.options.items():
            diagnostics[key] |= agreement(key, [result[key] for result in results], len(options))
