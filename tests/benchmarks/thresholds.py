"""Does a threshold that is set for 90% specificity or sensitivity give that on new speakers?

python -m tests.benchmarks.thresholds [--draws 200]

Each draw invents a study with 20 measures, and sets the threshold of a ridge model as `retrain` does.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from experiments.config.recipe import Recipe
from experiments.config.settings import Settings
from experiments.corpus.recording import Recording
from experiments.evaluation.metrics import point_metrics
from experiments.evaluation.out_of_fold import OutOfFold
from experiments.evaluation.thresholds import Aim, threshold_for
from experiments.features.store import Features
from experiments.training.protocols import parts_of
from experiments.training.retraining import Refit
from experiments.training.runtime import CPU

NAMES = [f"m{n}" for n in range(20)]
NEW = 400
STUDIES = [(30, 30, 1), (50, 50, 1), (50, 50, 3), (135, 15, 1), (250, 250, 1)]  # controls, cases, tasks a person


def people(generator, labels, tasks):
    own = generator.standard_normal((len(labels), 1, len(NAMES))) + 0.4 * np.array(labels)[:, None, None]
    measures = own + 0.7 * generator.standard_normal((len(labels), tasks, len(NAMES)))
    return [
        Recording(f"{n}-{task}", f"{n}", label=label, visit=f"{n}", values=dict(zip(NAMES, row, strict=True)))
        for n, label in enumerate(labels)
        for task, row in enumerate(measures[n])
    ]


def reached(controls, cases, tasks, seed):
    recordings = people(np.random.default_rng(seed), [0] * controls + [1] * cases + [0, 1] * (NEW // 2), tasks)
    settings = Settings().changed({"modalities": "columns", "learner": "ridge", "columns.names": NAMES})
    recipe, features, count = Recipe((settings,)), Features(recordings, CPU.device), (controls + cases) * tasks
    parts = parts_of(recordings, *np.split(np.arange(len(recordings)), [count]), "binary", settings.training, 0)
    with tempfile.TemporaryDirectory() as folder:
        unseen = OutOfFold(recipe, features, count, Path(folder)).predictions(CPU)
        new = Refit(recipe, features, parts, Path(folder)).run(CPU, "").predictions
    return [
        point_metrics(new.assign(threshold=threshold_for(unseen, Aim(aim, 0.9))), "binary")[metric]
        for aim, metric in (("specificity", "specificity"), ("sensitivity", "recall"))
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    draws = parser.parse_args().draws
    for study in STUDIES:
        found = 100 * np.array([reached(*study, seed) for seed in range(draws)])
        cells = (f"{mean:.1f} ± {spread:.1f}" for mean, spread in zip(found.mean(0), found.std(0), strict=True))
        print("", *study, *cells, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
