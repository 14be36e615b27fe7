"""Invented run folders, for the tests of what reads them. Everything private in them holds the word SECRET."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from scipy.special import softmax

from experiments.evaluation.intervals import score
from experiments.evaluation.paired import paired
from experiments.evaluation.predictions import write_predictions
from experiments.evaluation.tables import Table
from experiments.files import write_json
from search_spaces.darts.topology import NODES, OPERATIONS, Cells
from search_spaces.spec import load_json
from tests.benchmarks.interval_coverage import simulate

MAIN = {"binary": "auc", "three-class": "macro_f1", "mmse": "rmse"}
WINNER = 3


def random_cells(generator):
    def cell():
        return [(str(generator.choice(OPERATIONS[1:])), int(generator.integers(e // 2 + 2))) for e in range(2 * NODES)]

    return Cells(normal=cell(), reduce=cell())


def random_trials(count=40):
    """The operator matters most, then the rate; the weight decay not at all."""
    generator = np.random.default_rng(0)
    trials = pd.DataFrame({"number": range(count), "state": "COMPLETE", "valid_loss": 0.0, "seconds": 1.5})
    trials["modalities"] = generator.choice(["both", "speech"], count, p=[0.85, 0.15])
    operators = pd.Series(generator.choice(["block", "concat", "cross_attention"], count))
    trials["fusion.operator"] = operators.where(trials.modalities == "both")
    trials["training.rate"] = 10 ** generator.uniform(-4, -2, count)
    trials["training.weight_decay"] = generator.uniform(0, 0.1, count)
    trials["speech.model"] = generator.choice(["/home/SECRET/hubert", "facebook/wav2vec2-base-960h"], count)
    trials["valid_loss"] = 0.5 + 0.2 * (trials["fusion.operator"] == "concat") + generator.normal(0, 0.01, count)
    trials["valid_loss"] -= 0.05 * np.log10(trials["training.rate"])
    trials.loc[trials.number % 9 == 8, "state"] = "PRUNED"
    trials.loc[trials.number == 5, ["state", "valid_loss"]] = "FAIL", np.nan
    trials.loc[trials.number == WINNER, "valid_loss"] = 0.55
    return trials


def _history(folder, seeds):
    generator = np.random.default_rng(0)
    rows = [
        (seed, 0, epoch, 5, 0.7 * 0.8**epoch, 0.4 + 0.006 * (epoch - 7) ** 2 + 0.05 * generator.random())
        for seed in range(seeds)
        for epoch in range(1, 11 + seed)
    ]
    columns = ["seed", "fold", "epoch", "steps", "train_loss", "valid_loss"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "history.csv", index=False)


def _about(folder, kind, task, synthetic):
    about = {"format": 1, "kind": kind, "corpus": "demo" if synthetic else "<i>clinic</i> $1$", "task": task}
    settings = {"data": "/home/SECRET", "training.seeds": 3, "repeats": 3, "storage": "SECRET"}
    settings |= {"folds": 5, "preset": "joint-practical"}
    extras = {"synthetic": synthetic, "settings": settings, "versions": {"torch": "2.14.1"}}
    write_json(folder / "run.json", about | extras)


def _genotype(folder, task, synthetic, cells):
    speech = {"kind": "cells", "cells": cells.model_dump()} if cells else {"kind": "ssl", "model": "/SECRET/hubert"}
    architecture = {"task": task, "speech": speech, "text": {"model": "C:\\SECRET\\bert"}, "fusion": {}}
    provenance = {"data": None if synthetic else "/SECRET/manifest.csv", "space": "joint", "trial": WINNER}
    write_json(folder / "genotype.json", {"format": 1, "architecture": architecture, "provenance": provenance})


def _search_files(folder, cells):
    generator, trial = np.random.default_rng(1), folder / "trials" / f"{WINNER:04d}"
    trial.mkdir(parents=True)
    random_trials().to_csv(folder / "trials.csv", index=False)
    _history(trial, seeds=1)
    if cells:
        first = random_cells(generator).model_dump()
        write_json(trial / "cells.json", {"first": first, "best": cells.model_dump(), "best_epoch": 7})
        steps = generator.normal(0, 0.1, (11, 2, 14, 8)) * (np.arange(11) > 0)[:, None, None, None]
        np.save(trial / "alphas.npy", softmax(steps.cumsum(0), axis=-1))


def search_run(folder, cells=True):
    chosen = random_cells(np.random.default_rng(0)) if cells else None
    _about(folder, "search", "binary", synthetic=True)
    _genotype(folder, "binary", True, chosen)
    _search_files(folder, chosen)
    return folder


def rescore(folder, predictions):
    """Give a binary run other predictions, and the metrics that go with them."""
    write_predictions(folder / "predictions.csv", predictions)
    write_json(folder / "metrics.json", load_json(folder / "metrics.json") | {"test": score(predictions, "binary")})


def scored_run(folder, task="binary", kind="retrain", speakers=48, level=0.85, synthetic=True, searched=False):
    """Runs of the same task and size share their test set. Just two speakers are 80 or over."""
    levels = (level, 0.6) if task != "mmse" else (3, 5)
    model, reference = simulate(np.random.default_rng(0), task, speakers, levels, (3, 1))
    for frame in (model, reference):
        frame["age"] = np.where(frame.speaker < 2, 91, 55 + frame.speaker % 25)
        frame["sex"] = np.where(frame.speaker % 2, "f", "m")
        frame[["id", "speaker"]] = "SECRET" + frame[["id", "speaker"]].astype(str)
    _about(folder, kind, task, synthetic)
    write_predictions(folder / "predictions.csv", model)
    ids = list(model.id.unique())
    write_json(folder / "splits.json", {"train": ids * (kind == "evaluate"), "test": ids * (kind == "retrain")})
    other = {"test": score(reference, task), "versus": paired(model, reference, task, [MAIN[task]])}
    metrics = {"test": score(model, task), "speakers": speakers, "recordings": model.id.nunique(), "times_scored": 2}
    verdict = ["The model beats every control.", "Nothing here is <script>run()</script>."]
    references = {"baselines": {"tfidf": other}, "controls": {"duration": other}}
    write_json(folder / "metrics.json", metrics | references | {"verdict": verdict})
    table = Table("Published on ADReSS", ["System", "Accuracy"], [["<b>BERT</b>", "87.50 ± 4.37"]], ["Not comparable."])
    write_json(folder / "comparison.json", [asdict(table)])
    if kind == "retrain":
        cells = random_cells(np.random.default_rng(0)) if searched else None
        _genotype(folder, task, synthetic, cells)
        _history(folder, seeds=3)
        if searched:
            _search_files(folder / "search", cells)
    return folder
