"""Which way of searching for cells works on a small corpus? Speech only, inside the training speakers.

python -m tests.benchmarks.recipes --data MANIFEST --out FOLDER [--only NAME ...]

It resumes, and several processes may share one folder.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.config.recipe import Recipe, recipe_of
from experiments.config.settings import Settings
from experiments.corpus.sample import load_sample
from experiments.corpus.splits import folds
from experiments.evaluation.intervals import score
from experiments.evaluation.paired import paired
from experiments.evaluation.predictions import read_predictions, write_predictions
from experiments.features.store import Features
from experiments.files import write_json
from experiments.training.jobs import complete
from experiments.training.protocols import Part, parts_of
from experiments.training.retraining import Refit
from experiments.training.runtime import CPU
from nas.study.planning import make_plan
from nas.study.winner import search
from search_spaces.darts.derivation import DARTS_V2
from search_spaces.model import build_model
from search_spaces.spec import load_json

SEEDS, FOLDS = 3, 3
TRAINING = {"training.epochs": 100, "training.rate": 3e-3, "training.settle": 0.5, "training.keep": "mean"}
TRAINING |= {"training.augment": True, "training.protocol": "holdout"}
SMALL = TRAINING | {"speech.depth": 4, "search.most_skips": 2}
GUARDED = {"search.warmup": 0.25, "search.redraw": True, "search.beta_decay": 1}
PLAIN = {"search.warmup": 0, "search.redraw": False, "search.beta_decay": 0, "search.most_skips": 8}


def searching(strategy, trials, more):
    return "darts-practical", SMALL | {"search.strategy": strategy, "search.trials": trials} | more


# name: the preset, and the changes to it. The searches take about the same time.
SEARCHES = {
    "drnas": searching("drnas", 2, GUARDED | {"search.epochs": 30}),
    "gdas": searching("gdas", 3, GUARDED | {"search.epochs": 40}),
    "darts": searching("darts", 2, PLAIN | {"search.epochs": 30}),
    "draw": searching("draw", 12, {}),
    "paper": ("darts-bert", {"search.trials": 1}),
}
FIXED = {
    "darts_v2": TRAINING | {"speech.cells": DARTS_V2.model_dump(), "speech.depth": 4},
    "resnet18": TRAINING | {"speech.kind": "timm", "training.rate": 5e-4, "training.epochs": 40},
}
# NAME+VARIANT retrains the same cells in another way.
VARIANTS = {
    "": {},
    "best": {"training.keep": "best", "training.epochs": 40},
    "short": {"training.keep": "best", "training.epochs": 20},
    "average": {"training.protocol": "average", "training.folds": 3},
}
VARIANTS["short_average"] = VARIANTS["short"] | VARIANTS["average"]
TABLE = ["drnas+average", "draw+average", "darts_v2+average", "resnet18+short_average", "resnet18+short", "resnet18"]
TABLE += ["drnas", "darts", "gdas", "draw", "darts_v2", "drnas+best", "draw+best", "darts_v2+best", "paper"]


def fold(name, features, part, place, runtime, advance):
    recipe, _, variant = name.partition("+")
    start, changes = time.process_time(), {"modalities": "speech", "seed": part.seed}
    if recipe in SEARCHES:
        plan = make_plan(None, SEARCHES[recipe][0], False, SEARCHES[recipe][1] | changes)
        searched = place.parents[2] / recipe / "folds" / part.name
        settings = recipe_of(search(plan, features, part.train, searched, runtime, None, inner=True)).shared
    else:
        settings = Settings().changed(FIXED[recipe] | changes)
    seconds, settings = time.process_time() - start, settings.changed(VARIANTS[variant])
    parts = parts_of(features.recordings, part.train, part.test, "binary", settings.training, part.seed)
    retrained = Refit(Recipe((settings,)), features, parts, place).run(runtime, name)
    write_predictions(place / "predictions.csv", retrained.predictions)
    size = sum(weights.numel() for weights in build_model(settings.architecture).parameters()) * len(parts)
    write_json(place / "cost.json", {"search seconds": seconds, "parameters": size})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="*", default=TABLE)
    options = parser.parse_args()
    recordings = load_sample(options.data, Settings(), ["speech"]).train
    features, rows = Features(recordings, CPU.device), np.arange(len(recordings))
    outer = [
        Part(seed, n, rest, rest[:0], held)
        for seed in range(SEEDS)
        for n, (rest, held) in enumerate(folds(recordings, rows, "binary", FOLDS, seed))
    ]
    places = {name: [options.out / name / "folds" / part.name for part in outer] for name in options.only}
    jobs = {
        place / "cost.json": partial(fold, name, features, part, place)
        for name in places
        for part, place in zip(outer, places[name], strict=True)
    }
    complete(jobs, CPU, "Folds")
    found = {
        name: pd.concat([read_predictions(place / "predictions.csv") for place in places[name]], ignore_index=True)
        for name in places
    }
    first = options.only[0]
    print(f"| Recipe | Parameters | Search, s | AUC | By seed | {first} minus it | p |\n|---|---|---|---|---|---|---|")
    for name, predictions in found.items():
        cost = pd.DataFrame([load_json(place / "cost.json") for place in places[name]]).mean()
        auc, gap = score(predictions, "binary")["auc"], paired(found[first], predictions, "binary")["auc"]
        seeds = ", ".join(f"{value:.3f}" for value in auc["seeds"])
        print(
            f"| {name} | {cost['parameters']:,.0f} | {cost['search seconds']:.0f} "
            f"| {auc['mean']:.3f} [{auc['low']:.3f}, {auc['high']:.3f}] | {seeds} "
            f"| {gap['difference']:+.3f} [{gap['low']:+.3f}, {gap['high']:+.3f}] | {gap['p']:.2f} |"
        )


if __name__ == "__main__":
    main()
