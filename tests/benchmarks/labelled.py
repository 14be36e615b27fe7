"""The rivals of taught cells: networks that learn from the labels alone, on the folds of ``tests.benchmarks.teaching``.

python -m tests.benchmarks.labelled --out FOLDER --data MANIFEST... [--device cuda] [--only cells|resnet18]

Each is the average of three models. It resumes, and several processes may share one folder.
"""

import argparse
import copy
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
from experiments.training import protocols
from experiments.training.jobs import complete
from experiments.training.protocols import parts_of
from experiments.training.retraining import Refit
from experiments.training.runtime import choose_runtime
from experiments.training.trainer import Trainer
from nas.study.planning import make_plan
from nas.study.winner import search
from search_spaces.spec import load_json

FOLDS = 5
CELLS = "label-only cells"
RATES = [5e-4, 2e-3]
RESNET = {"modalities": "speech", "speech.kind": "timm", "training.augment": True, "training.epochs": 20}
RESNET |= {"training.protocol": "average", "training.folds": 3, "training.keep": "mean", "training.settle": 0.5}


def name_of(data):
    return (data if data.is_dir() else data.parent).name


def splits(features):
    return folds(features.recordings, np.arange(len(features.recordings)), "binary", FOLDS, 0)


def features_of(data, device):
    return Features(read_corpus(data, Settings(), ["speech"]).recordings, device)


def cells(features, seed, file, runtime, advance):
    (train, held), place = splits(features)[seed], file.with_suffix("")
    plan = make_plan(None, "darts-practical", False, {"modalities": "speech", "seed": seed, "search.trials": 1})
    settings = recipe_of(search(plan, features, train, place / "search", runtime, None, inner=True)).shared
    parts = parts_of(features.recordings, train, held, "binary", settings.training, seed)
    record(file, Refit(Recipe((settings,)), features, parts, place).run(runtime, CELLS).predictions)


def kept_both_ways(member, data, part, runtime):
    """Train one network, and predict with the weights of its best epoch and with the mean of its later weights."""
    trainer = Trainer(member.architecture, member.learner, data, part.train, (part.seed, part.fold), runtime)
    lowest, best = np.inf, None

    def tested():
        return trainer.model.predict(trainer.logits(part.test)).cpu().numpy()

    def on_epoch(row):
        nonlocal lowest, best
        if row["valid_loss"] < lowest:
            lowest, best = row["valid_loss"], copy.deepcopy(trainer.model.state_dict())

    trainer.fit(part.valid, on_epoch=on_epoch)
    mean = tested()
    trainer.model.load_state_dict(best)
    return {"best": tested(), "mean": mean}


def resnet_file(folder, rate, keep="mean"):
    return folder / f"resnet18 at {rate:g}, {keep}.json"


def resnets(rate, features, seed, folder, runtime, advance):
    settings = Settings().changed(RESNET | {"training.rate": rate, "training.speech_rate": rate, "seed": seed})
    parts = parts_of(features.recordings, *splits(features)[seed], "binary", settings.training, seed)
    data = features.dataset(settings.architecture)
    found = [(part, kept_both_ways(settings.member, data, part, runtime)) for part in parts]
    for keep in ("best", "mean"):
        outputs = [(part, both[keep]) for part, both in found]
        record(resnet_file(folder, rate, keep), protocols.predictions(features.recordings, "binary", outputs))


def record(file, table):
    write_json(file, {"system": file.stem, "probability": table["probability"].tolist()})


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
    parser.add_argument("--only", choices=["cells", "resnet18"])
    parser.add_argument("--rates", type=float, nargs="+", default=RATES, help="The learning rates of resnet18.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--gpu-extra", nargs="*", default=[])
    options = parser.parse_args()
    runtime = choose_runtime(options.device, frozenset(options.gpu_extra))
    corpora = {name_of(data): features_of(data, runtime.device) for data in options.data}
    places = [
        (features, seed, options.out / corpus / f"fold{seed}")
        for corpus, features in corpora.items()
        for seed in range(FOLDS)
    ]
    jobs = {}
    if options.only != "resnet18":
        jobs |= {(file := folder / f"{CELLS}.json"): partial(cells, *fold, file) for *fold, folder in places}
    if options.only != "cells":
        jobs |= {
            resnet_file(place[-1], rate): partial(resnets, rate, *place) for rate in options.rates for place in places
        }
    for file in jobs:
        file.parent.mkdir(parents=True, exist_ok=True)
    complete(jobs, runtime, "Folds")
    for corpus, features in corpora.items():
        print(f"\n{corpus}\n{aucs_of(predictions(options.out / corpus, features)).round(3).to_string()}")


if __name__ == "__main__":
    main()
