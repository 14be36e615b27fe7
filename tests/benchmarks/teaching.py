"""Searched cells against random ones and DARTS_V2, all taught alike and scored on speakers whom none of them heard.

python -m tests.benchmarks.teaching --out FOLDER --data MANIFEST... [--set KEY=VALUE ...]

Seed n holds out fold n of 5. Random search gets the searched shape, and the processor time that the whole search took.
It draws only cells that cost from 80% of the searched cells' multiply-adds to all of them, since cheaper ones do worse.
DARTS_V2 gets the depth and the channels that bring it nearest to that cost.

It resumes, and several processes may share one folder. The report includes what ``tests.benchmarks.labelled`` has
written there.
"""

import argparse
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from torch.nn import functional as F

from experiments.config.changes import TEACHER, parse_changes
from experiments.evaluation.baselines import Baselines
from experiments.files import write_json
from experiments.training.calibration import Outcomes
from experiments.training.jobs import complete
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
from search_spaces.branches.taught.student import pooled
from search_spaces.darts.derivation import DARTS_V2, random_cells
from search_spaces.darts.topology import OPERATIONS
from search_spaces.spec import load_json
from tests.benchmarks.labelled import FOLDS, aucs_of, features_of, name_of, predictions, results, splits

STUDENTS = "searched", "random", "DARTS_V2"
LEAST_SHARE = 0.8
DARTS_V2_SHAPES = list(product((4, 5, 6), (8, 16, 24, 32)))  # With fewer than 4 cells it does far worse.
TUNING_STEPS, TUNING_BATCH, TUNING_RATE = 50, 8, 1e-3


def best_random(objective, searched, seconds, seed):
    shape = {f"speech.{name}": getattr(searched, name) for name in ("depth", "channels", "stride", "window")}
    supernet, generator = objective.supernet(objective.plan.settings.changed(shape)), np.random.default_rng(seed)
    cost, tried, spent = multiply_adds(searched), {}, 0
    while spent < seconds:  # only the teaching counts against it, and the last draw may overrun
        branch = searched.model_copy(update={"cells": random_cells(generator.integers(2**31))})
        if LEAST_SHARE * cost <= multiply_adds(branch) <= cost:
            start = time.process_time()
            tried[branch] = supernet.derived(branch.cells, CPU).fit(supernet.scored()).loss
            spent += time.process_time() - start
    return min(tried, key=tried.get), len(tried)


def darts_v2(searched):
    shapes = ({"cells": DARTS_V2, "depth": depth, "channels": channels} for depth, channels in DARTS_V2_SHAPES)
    branches = (searched.model_copy(update=shape) for shape in shapes)
    return min(branches, key=lambda one: abs(multiply_adds(one) - multiply_adds(searched)))


def taught(branch, features, train, held, seed):
    """Teach in full, and return the student with its size and its loss on the speakers who are ``held`` out."""
    lessons = Lessons(speech_of(features, branch, train, held), branch.window)
    heard, unheard = np.split(np.arange(len(features.recordings)), [len(train)])
    trainer = Teaching(branch, lessons, lessons.rows_of(heard), branch.teaching_epochs, (seed,), CPU)
    trainer.fit(trainer.train[: trainer.training.batch_size])
    size = sum(weight.numel() for weight in trainer.student.parameters())
    facts = {"loss": trainer._valid_loss(lessons.rows_of(unheard)), "parameters": size}
    return trainer.student.eval(), facts | {"multiply_adds": multiply_adds(branch)}


@torch.no_grad()
def probabilities(student, features, train, held):
    vectors = student.vectors(features.spectrograms()).double().numpy()
    vectors = (vectors - vectors[train].mean(0)) / (vectors[train].std(0) + 1e-9) / vectors.shape[1] ** 0.5
    found = ridge(vectors[train], Outcomes.of(features.recordings, train, "binary"))
    return softmax(vectors[held] @ found.slopes + found.intercepts, 1)[:, 1].tolist()


def fine_tuned(student, features, train):
    """Train all of ``student`` on the labels, through a linear head on one window of each recording in a batch."""
    windows = [student.windows(features.spectrograms()[row]) for row in train]
    labels = torch.tensor([features.recordings[row].label for row in train])
    head = torch.nn.Linear(2 * student(windows[0][:1]).shape[2], 2)
    torch.nn.init.zeros_(head.weight)
    optimizer = torch.optim.Adam([*student.parameters(), *head.parameters()], TUNING_RATE)
    for _ in range(TUNING_STEPS):
        rows = torch.randperm(len(train))[:TUNING_BATCH]
        frames = student.train()(torch.stack([windows[row][torch.randint(len(windows[row]), ())] for row in rows]))
        vectors = torch.cat([pooled(one) for one in frames])
        F.cross_entropy(head(vectors - vectors.mean(0)), labels[rows]).backward()
        optimizer.step()
        optimizer.zero_grad()
    return student.eval()


def fold(data, features, seed, changes, file, runtime, advance):
    changes = {TEACHER: "openai/whisper-base", "modalities": "speech", "seed": seed} | changes
    plan, (train, held) = make_plan("darts_speech", None, False, changes), splits(features)[seed]
    folder = file.with_name(f"search-{time.time_ns()}")  # a search that resumed would seem to have taken less time
    objective = TeachingObjective(plan.teaching, features, train, folder)
    objective.supernet(plan.settings).scored()  # the teacher's time counts for neither side
    start = time.process_time()
    searched = search(plan, features, train, folder, CPU, data, inner=True).members[0].architecture.branches["taught"]
    seconds = time.process_time() - start
    drawn, tried = best_random(objective, searched, seconds, seed)
    part = Part(0, 0, train, train[:0], held)
    probe = Baselines(plan.recipe(), searched=plan.encoders()).run("probe", features, [part], folder, CPU)

    def write(system, probability, facts):
        write_json(file.with_name(f"{system}.json"), {"system": system, "probability": probability, **facts})

    write("teacher's probe", probe["probability"].tolist(), {})
    for system, branch in {"random": drawn, "DARTS_V2": darts_v2(searched), "searched": searched}.items():
        student, facts = taught(branch, features, train, held, seed)
        write(system, probabilities(student, features, train, held), facts)
    write("searched, fine-tuned", probabilities(fine_tuned(student, features, train), features, train, held), {})
    write_json(file, {"seconds": seconds, "drawn": tried, **searched.model_dump()})


def report(folder, features):
    searches = [load_json(file) for file in sorted(folder.glob("fold*/search.json"))]
    rows = [{"seed": seed, **found} for seed in range(FOLDS) for found in results(folder, seed)]
    tables = predictions(folder, features)
    students = sum(tables[name]["probability"] for name in STUDENTS) / len(STUDENTS)
    tables["the three students, averaged"] = tables["searched"].assign(probability=students)
    table = pd.DataFrame(rows).drop(columns=["seed", "probability"]).groupby("system").mean()
    table = table.join(aucs_of(tables), how="right")
    losses = pd.DataFrame(rows).pivot(index="seed", columns="system", values="loss").dropna(axis=1, how="all")
    print(f"\n{folder.name}\n{table.round(3).to_string()}\n{losses.round(4)}")
    print(f"The search wins in {(losses.idxmin(axis=1) == 'searched').sum()} of {len(searches)} seeds.")
    print(pd.DataFrame(searches)[["seconds", "drawn", "depth", "channels", "stride", "window"]].round())
    cells = [{"reduce": one["cells"]["reduce"]} for one in searches]  # a stack of two has no normal cell
    print(agreement(CELLS, cells, len(OPERATIONS)))
    return table["auc"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    options = parser.parse_args()
    corpora, changes = {data: features_of(data, CPU.device) for data in options.data}, parse_changes(options.set)
    jobs = {}
    for seed in range(FOLDS):
        for data, features in corpora.items():
            (file := options.out / name_of(data) / f"fold{seed}" / "search.json").parent.mkdir(
                parents=True, exist_ok=True
            )
            jobs[file] = partial(fold, data, features, seed, changes, file)
    complete(jobs, CPU, "Folds")
    aucs = [report(options.out / name_of(data), features) for data, features in corpora.items()]
    print(f"\nMean AUC\n{pd.concat(aucs, axis=1).mean(axis=1, skipna=False).round(3)}")


if __name__ == "__main__":
    main()
