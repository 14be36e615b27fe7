"""The rivals of taught cells: networks that learn from the labels alone, on the folds of ``tests.benchmarks.teaching``.

python -m tests.benchmarks.labelled --out FOLDER --data MANIFEST... [--device cuda] [--only NAME ...]

Each is the average of three models. It resumes, and several processes may share one folder.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.config.recipe import Recipe, recipe_of
from experiments.config.settings import Settings
from experiments.corpus.sample import read_corpus
from experiments.corpus.splits import folds
from experiments.evaluation.intervals import score
from experiments.features.store import Features
from experiments.files import write_json
from experiments.training.jobs import complete
from experiments.training.protocols import parts_of
from experiments.training.retraining import Refit
from experiments.training.runtime import choose_runtime
from nas.study.planning import make_plan
from nas.study.winner import search
from search_spaces.spec import load_json

FOLDS = 5
CELLS = "label-only cells"
RESNET = {"speech.kind": "timm", "training.augment": True, "training.protocol": "average", "training.folds": 3}
RESNETS = {
    f"resnet18 at {rate:g}, {keep}": RESNET
    | {"training.rate": rate, "training.speech_rate": rate, "training.epochs": 20}
    | {"training.keep": keep, "training.settle": 0.5 * (keep == "mean")}
    for rate, keep in ((5e-4, "best"), (2e-3, "mean"), (5e-4, "mean"), (2e-3, "best"))
}


def name_of(data):
    return (data if data.is_dir() else data.parent).name


def splits(features):
    return folds(features.recordings, np.arange(len(features.recordings)), "binary", FOLDS, 0)


def features_of(data, device):
    return Features(read_corpus(data, Settings(), ["speech"]).recordings, device)


def fold(name, features, seed, file, runtime, advance):
    (train, held), changes, place = splits(features)[seed], {"modalities": "speech", "seed": seed}, file.with_suffix("")
    if name == CELLS:
        plan = make_plan(None, "darts-practical", False, changes | {"search.trials": 1})
        settings = recipe_of(search(plan, features, train, place / "search", runtime, None, inner=True)).shared
    else:
        settings = Settings().changed(RESNETS[name] | changes)
    parts = parts_of(features.recordings, train, held, "binary", settings.training, seed)
    found = Refit(Recipe((settings,)), features, parts, place).run(runtime, name).predictions
    write_json(file, {"system": name, "probability": found["probability"].tolist()})


def results(folder, seed):
    return [found for file in folder.glob(f"fold{seed}/*.json") if "system" in (found := load_json(file))]


def predictions(folder, features):
    """Return the held-out predictions of each system that has finished every fold in ``folder``."""
    tables = {}
    for seed, (_, held) in enumerate(splits(features)):
        people = pd.DataFrame([vars(features.recordings[row]) for row in held])[["id", "speaker", "label"]]
        for found in results(folder, seed):
            tables.setdefault(found["system"], []).append(people.assign(seed=0, probability=found["probability"]))
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items() if len(parts) == FOLDS}


def aucs_of(tables):
    aucs = pd.DataFrame({name: score(table, "binary")["auc"] for name, table in tables.items()}).T
    return aucs[["mean", "low", "high"]].astype(float).rename(columns={"mean": "auc"})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--only", nargs="+", default=[CELLS, *RESNETS])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--gpu-extra", nargs="*", default=[])
    options = parser.parse_args()
    runtime = choose_runtime(options.device, frozenset(options.gpu_extra))
    corpora = {name_of(data): features_of(data, runtime.device) for data in options.data}
    jobs = {
        (file := options.out / corpus / f"fold{seed}" / f"{name}.json"): partial(fold, name, features, seed, file)
        for name in options.only
        for corpus, features in corpora.items()
        for seed in range(FOLDS)
    }
    for file in jobs:
        file.parent.mkdir(parents=True, exist_ok=True)
    complete(jobs, runtime, "Folds")
    for corpus, features in corpora.items():
        print(f"\n{corpus}\n{aucs_of(predictions(options.out / corpus, features)).round(3).to_string()}")


if __name__ == "__main__":
    main()
