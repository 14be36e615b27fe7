"""A whole search: from a plan and training recordings to the winner's genotype."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from optuna.trial import FrozenTrial

from experiments.console import duration, progress, say
from experiments.data.dataset import Features
from experiments.files import write_json
from experiments.runs import versions
from experiments.sample import marks
from experiments.settings import Settings, idle
from experiments.training.runtime import Runtime
from nas.plan import Plan
from nas.study import run_study
from nas.trials import Trials, trial_folder
from search_spaces.encoders import pretrained
from search_spaces.genotype import FORMAT, OPERATIONS, Genotype, Pretrained, Provenance, SslSpeech


def brief(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in values.items()
    )


def fetch_models(plan: Plan) -> dict[str, str]:
    """Every model's revision. If one cannot be had, this fails now and not in some later trial."""
    names = ["speech", "text"] if isinstance(plan.settings.speech, SslSpeech) else ["text"]
    return {
        f"revision of {model}": pretrained.revision(model, f"--{name}-model")
        for name in names
        if not plan.idle(f"{name}.model")
        for model in plan.values(f"{name}.model")
    }


def revisions(settings: Settings) -> dict[str, str]:
    parts = {"speech": settings.architecture.speech, "text": settings.architecture.text}
    return {
        f"{name} model": pretrained.revision(part.model, f"--{name}-model")
        for name, part in parts.items()
        if isinstance(part, Pretrained)
    }


def search(
    plan: Plan,
    features: Features,
    rows: np.ndarray,
    folder: Path,
    runtime: Runtime,
    data: Path | None,
    *,
    title: str = "Search",
    quiet: bool = False,
) -> Genotype:
    """Search on ``rows`` of ``features``, and write the winner into ``folder``."""
    folder.mkdir(parents=True, exist_ok=True)
    trials, budget = Trials(plan, features, rows, folder, runtime), plan.settings.search.trials
    if not quiet and not (folder / "genotype.json").exists():
        seconds = trials.seconds(plan.settings)
        say(
            f"Estimate: {duration(seconds)} for the first trial, and {duration(seconds * budget)} for {budget} "
            "like it. Pruning and early stopping shorten that; larger models lengthen it."
        )
    with progress(title, budget) as advance:
        shares, numbers = [0.0], []

        def partly(share: float) -> None:
            shares.append(share)
            advance(share)

        def on_trial(trial: FrozenTrial, fresh: bool) -> None:
            advance(1 - sum(shares))
            shares.clear()
            numbers.append(trial.number)
            if fresh and not quiet:
                outcome = trial.user_attrs.get("failure") or f"{trial.state.name.lower()}, loss {trial.value:.4f}"
                say(f"Trial {trial.number}: {outcome} ({brief(trial.user_attrs['settings'])})")

        trials.advance = partly
        best = run_study(plan, trials, folder, on_trial)
    settings = plan.settings.changed(best.user_attrs["settings"])
    flat = settings.flat()
    found = {
        key.removeprefix("search."): v for key, v in flat.items() if key.startswith("search.") and not idle(key, flat)
    }
    found["chosen"] = best.user_attrs["settings"]
    if settings.has_supernet:
        cells = json.loads((trial_folder(folder, best.number) / "cells.json").read_bytes())
        settings = settings.changed({"speech.cells": cells["best"]})
        found |= {key: cells[key] for key in ("best_epoch", "top_weight", "last_top_weight")}
    provenance = Provenance(
        data=str(data.resolve()) if data else None,
        data_options=settings.data.model_dump(exclude_defaults=True),
        searched=marks([features.recordings[row] for row in rows]),
        space=plan.space,
        preset=plan.preset,
        seed=settings.seed,
        trials=len(numbers),
        trial=best.number,
        valid_loss=best.value,
        search=found,
        versions=versions() | revisions(settings),
    )
    genotype = Genotype(
        format=FORMAT, architecture=settings.architecture, training=settings.training, provenance=provenance
    )
    write_json(folder / "genotype.json", genotype.model_dump(mode="json"))
    return genotype


def alpha_movement(genotype: Genotype) -> str | None:
    found, uniform = genotype.provenance.search, 1 / len(OPERATIONS)
    if "top_weight" not in found:
        return None
    text = (
        f"Alphas: an edge's top operation had a mean weight of {found['top_weight']:.3f} in the best epoch, "
        f"{found['best_epoch']}, and {found['last_top_weight']:.3f} in the last; uniform is {uniform}."
    )
    if found["top_weight"] < 1.1 * uniform:
        text += " They barely moved, so these cells are close to a random draw. Raise --epochs or search.alpha_rate."
    return text
