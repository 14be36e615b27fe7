"""A search and a retraining inside each outer fold."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.config.recipe import recipe_of
from experiments.console import say
from experiments.features.store import Features
from experiments.files import write_json
from experiments.runs import paths
from experiments.training.jobs import Advance, complete
from experiments.training.protocols import Part, parts_of
from experiments.training.retraining import Refit
from experiments.training.runtime import Runtime
from nas.study.plan import Plan
from nas.study.winner import brief, search
from search_spaces.genotype import read_genotype
from search_spaces.spec import load_json


def nested(
    plan: Plan, features: Features, outer: Sequence[Part], folder: Path, runtime: Runtime, data: Path | None
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """Search and retrain in each outer fold. Return the predictions for the folds' test rows, and each fold's winner.

    Args:
        plan: The search to run in each fold.
        features: The recordings that the folds' rows index.
        outer: The outer folds.
        folder: The run folder, which gets a subfolder for each fold.
        runtime: The device and the workers.
        data: The corpus's path, for the winners' provenance.
    """
    places = [paths.fold_folder(folder, part.seed, part.fold) for part in outer]
    jobs = {
        place / paths.WINNER: partial(_fold, plan, features, part, place, data, f"Outer fold {n} of {len(outer)}")
        for n, (part, place) in enumerate(zip(outer, places, strict=True), 1)
    }
    complete(jobs, runtime, "Outer folds")
    frames = [_retrained(features, part, place, runtime, "") for part, place in zip(outer, places, strict=True)]
    return pd.concat(frames, ignore_index=True), list(map(load_json, jobs))


def _fold(
    plan: Plan,
    features: Features,
    part: Part,
    place: Path,
    data: Path | None,
    title: str,
    runtime: Runtime,
    advance: Advance,
) -> None:
    plan = replace(plan, settings=plan.settings.changed({"seed": part.seed}))
    origin = search(plan, features, part.train, place, runtime, data, title=title, inner=True).provenance
    _retrained(features, part, place, runtime, f"{title}: retraining")
    winner = {"seed": part.seed, "fold": part.fold, "valid_loss": origin.valid_loss, **origin.search["chosen"]}
    write_json(place / paths.WINNER, winner)
    say(f"{title}: loss {origin.valid_loss:.4f} ({brief(origin.search['chosen'])})")


def _retrained(features: Features, part: Part, place: Path, runtime: Runtime, title: str) -> pd.DataFrame:
    settings = (recipe := recipe_of(read_genotype(place / paths.GENOTYPE))).shared
    inner = parts_of(features.recordings, part.train, part.test, settings.task, settings.training, part.seed)
    return Refit(recipe, features, inner, place).run(runtime, title).predictions
