"""A fusion search's winner against a linear probe on each layer, on the same five folds of all speakers.

python -m tests.benchmarks.probe GENOTYPE

The search saw the training speakers, so the last column, for the test speakers alone, is the unbiased one.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from experiments.config.recipe import recipe_of
from experiments.corpus.sample import load_sample
from experiments.corpus.splits import folds
from experiments.evaluation.simple_models import linear_model
from experiments.features.store import Features
from experiments.training.protocols import Part, parts_of
from experiments.training.retraining import Refit
from experiments.training.runtime import CPU
from search_spaces.branches.ssl import SslBranch
from search_spaces.genotype import read_genotype


def main():
    genotype = read_genotype(Path(sys.argv[1]))
    recipe, data = recipe_of(genotype), genotype.provenance.data
    settings = recipe.shared
    sample = load_sample(data and Path(data), settings, recipe.modalities)
    recordings = sample.train + sample.test
    features, pairs = Features(recordings, CPU.device), folds(recordings, np.arange(len(recordings)), "binary", 5, 0)
    parts = [
        part._replace(fold=100 * n + part.fold)
        for n, (rest, held) in enumerate(pairs)
        for part in parts_of(recordings, rest, held, "binary", settings.training, 0)
    ]
    with tempfile.TemporaryDirectory() as folder:
        found = {"winner": Refit(recipe, features, parts, Path(folder)).run(CPU, "Winner").predictions}
    outer = [Part(0, n, rest, rest[:0], held) for n, (rest, held) in enumerate(pairs)]
    layers = SslBranch(model=settings.branch("ssl").model, layer_mix="weighted").featurise(features, False).values
    for n, numbers in enumerate(layers.unbind(1), 1):
        found[f"probe, layer {n}"] = linear_model(recordings, "binary", outer, numbers=numbers.numpy())
    print("| Model | AUC, all speakers | AUC, test speakers |\n|---|---|---|")
    for name, frame in found.items():
        aucs = [roc_auc_score(rows["label"], rows["probability"]) for rows in (frame, frame[len(sample.train) :])]
        print(f"| {name} | {aucs[0]:.3f} | {aucs[1]:.3f} |")


if __name__ == "__main__":
    main()
