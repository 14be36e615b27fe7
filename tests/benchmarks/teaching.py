"""Searched cells against random ones and DARTS_V2, all taught alike and scored on speakers whom none of them heard.

python -m tests.benchmarks.teaching --out FOLDER --data MANIFEST... [--seeds 5] [--set KEY=VALUE ...]

Seed n holds out fold n of 5. Random search gets the processor time that the search took. It draws shapes from the same
space, and keeps those that cost from half of the searched cells' multiply-adds to all of them. DARTS_V2 gets the
searched shape, with as many channels as that cost allows. The same command again resumes.
"""

import argparse
import json
import time
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from experiments.config.changes import TEACHER, parse_changes
from experiments.corpus.sample import read_corpus
from experiments.corpus.splits import folds
from experiments.evaluation.baselines import Baselines
from experiments.features.store import Features
from experiments.training.calibration import Outcomes
from experiments.training.protocols import Part
from experiments.training.ridge import ridge
from experiments.training.runtime import CPU
from experiments.training.teaching.lessons import Lessons, speech_of
from experiments.training.teaching.trainer import Teaching
from nas.oneshot.diagnostics import CELLS, agreement
from nas.study.planning import make_plan
from nas.study.teaching import TeachingObjective
from nas.study.winner import search
from search_spaces.branches.taught.cost import multiply_adds
from search_spaces.darts.derivation import DARTS_V2, random_cells
from search_spaces.darts.topology import OPERATIONS


def best_random(objective, cost, seconds, seed):
    plan, generator, tried, start = objective.plan, np.random.default_rng(seed), {}, time.process_time()
    while not tried or time.process_time() - start < seconds:
        shape = {key: generator.choice(values).item() for key, values in plan.dimensions.items()}
        supernet, cells = objective.supernet(plan.settings.changed(shape)), random_cells(generator.integers(2**31))
        if cost / 2 <= multiply_adds(branch := supernet.branch.model_copy(update={"cells": cells})) <= cost:
            tried[branch] = supernet.derived(cells, CPU).fit(supernet.scored()).loss
    return min(tried, key=tried.get), len(tried)


def widest(branch, cost):
    widths = (branch.model_copy(update={"cells": DARTS_V2, "channels": channels}) for channels in count(2, 2))
    return [*takewhile(lambda one: multiply_adds(one) <= cost, widths)][-1]


def scored(branch, features, train, held, seed):
    """Teach in full, and return the loss and a ridge model's AUC on the speakers who are ``held`` out."""
    lessons, places = (
        Lessons(speech_of(features, branch, train, held), branch.window),
        np.arange(len(features.recordings)),
    )
    trainer = Teaching(branch, lessons, lessons.rows_of(places[: len(train)]), branch.teaching_epochs, (seed,), CPU)
    trainer.fit(trainer.train[: trainer.training.batch_size])
    loss = trainer._valid_loss(lessons.rows_of(places[len(train) :]))
    with torch.no_grad():
        vectors = trainer.student.eval().vectors(features.spectrograms()).double().numpy()
    vectors = (vectors - vectors[train].mean(0)) / (vectors[train].std(0) + 1e-9) / vectors.shape[1] ** 0.5
    slopes = ridge(vectors[train], Outcomes.of(features.recordings, train, "binary")).slopes
    auc = roc_auc_score([features.recordings[row].label for row in held], vectors[held] @ (slopes[:, 1] - slopes[:, 0]))
    size = sum(weight.numel() for weight in trainer.student.parameters())
    return {"loss": loss, "auc": auc, "multiply_adds": multiply_adds(branch), "parameters": size}


def study(data, seed, folder, changes):
    plan = make_plan(
        "darts_speech", None, False, {TEACHER: "openai/whisper-base", "modalities": "speech", "seed": seed} | changes
    )
    features = Features(read_corpus(data, plan.settings, ["speech"]).recordings, CPU.device)
    train, held = folds(features.recordings, np.arange(len(features.recordings)), "binary", 5, 0)[seed % 5]
    objective = TeachingObjective(plan.teaching, features, train, folder)
    objective.supernet(plan.settings).scored()  # the teacher's time counts for neither side
    start = time.process_time()
    searched = search(plan, features, train, folder, CPU, data, inner=True).members[0].architecture.branches["taught"]
    seconds, cost = time.process_time() - start, multiply_adds(searched)
    drawn, tried = best_random(objective, cost, seconds, seed)
    systems = {"searched": searched, "random": drawn, "DARTS_V2": widest(searched, cost)}
    rows = [{"system": name, **scored(branch, features, train, held, seed)} for name, branch in systems.items()]
    probe = Baselines(plan.recipe(), searched=plan.encoders()).run(
        "probe", features, [Part(0, 0, train, train[:0], held)], folder, CPU
    )
    rows.append({"system": "teacher's probe", "auc": roc_auc_score(probe["label"], probe["probability"])})
    return {"rows": rows, "seconds": seconds, "drawn": tried, "cells": searched.cells.model_dump()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    options = parser.parse_args()
    for data in options.data:
        name, results = (data if data.is_dir() else data.parent).name, []
        for seed in range(options.seeds):
            if not (file := options.out / name / f"{seed}.json").exists():
                # A search that resumed would seem to have taken less time, so each attempt has a folder of its own.
                found = study(data, seed, file.with_name(f"{seed}-{time.time_ns()}"), parse_changes(options.set))
                file.write_text(json.dumps(found))
            results.append(json.loads(file.read_text()))
        table = pd.DataFrame([{"seed": seed, **row} for seed, one in enumerate(results) for row in one["rows"]])
        losses = table.pivot(index="seed", columns="system", values="loss")
        print(f"{name}\n{table.drop(columns='seed').groupby('system', sort=False).mean().round(4)}")
        print(f"The search wins in {(losses.idxmin(axis=1) == 'searched').sum()} of {len(results)} seeds.")
        print("Seconds, and random cells drawn in them:", *((round(one["seconds"]), one["drawn"]) for one in results))
        if len(results) > 1:
            print(agreement(CELLS, [one["cells"] for one in results], len(OPERATIONS)))


if __name__ == "__main__":
    main()
