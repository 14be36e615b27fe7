"""How much evidence does an ensemble get from labels that mean nothing? This sets the bar for "found nothing".

python -m tests.benchmarks.luck [--draws 150]. It needs no data: the features are random, and every other family has
four correlated candidates, as an encoder has.
"""

import argparse

import numpy as np

from experiments.runs.search_files import evidence, least_evidence
from experiments.training.calibration import Outcomes
from experiments.training.ridge import ridge
from nas.ensemble.combination import Entries
from nas.ensemble.tables import scores

CASES = [("binary", 60, 1), ("binary", 60, 3), ("binary", 60, 7), ("binary", 120, 7), ("three-class", 60, 7)]
CASES += [("mmse", 60, 7)]


def by_luck(task, speakers, families, draws):
    generator, rows, candidates = np.random.default_rng(0), np.arange(speakers), []
    for family in range(families):
        shared, *own = generator.normal(size=(2 if family % 2 else 5, speakers, 40)) / np.arange(1, 41) ** 0.5
        candidates += [(str(family), n == 0, (shared + 0.7 * one) / 2.5) for n, one in enumerate(own)]
    names, broad, matrices = map(np.array, zip(*candidates, strict=True))
    folds = [(rows[rows % 5 != fold], rows[rows % 5 == fold]) for fold in range(5)]
    for _ in range(draws):
        classes = generator.permutation(rows % (2 if task == "binary" else 3))
        outcomes = Outcomes(task, generator.normal(size=speakers) if task == "mmse" else classes, rows)
        entries = Entries(
            np.stack([ridge(one, outcomes).left_out for one in matrices]), names, broad, outcomes, [], folds
        )
        yield evidence(scores(entries.calibrated(entries.kept)[1], outcomes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=150)
    draws = parser.parse_args().draws
    for task, speakers, families in CASES:
        found, bar = np.array(list(by_luck(task, speakers, families, draws))), least_evidence(families)
        print(f"{task}, {speakers} speakers, {families} families: {(found > bar).mean():.1%} pass the bar of {bar:.1f}")
