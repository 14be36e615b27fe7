"""How often the 95% intervals hold the true value, and how often the paired test errs, in simulation.

python tests/benchmarks/interval_coverage.py binary|three-class|mmse|paired [--repeats N]
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from scipy.stats import norm

from experiments.evaluation.intervals import intervals
from experiments.evaluation.metrics import by_seed, point_metrics
from experiments.evaluation.outcomes import outcomes_of
from experiments.evaluation.paired import paired
from experiments.evaluation.tables import HEADINGS, Table

SIZES = (20, 48, 150)
CHECKED = {
    "binary": ("precision", "recall", "f1", "accuracy", "specificity", "auc", "weighted_f1"),
    "three-class": ("accuracy", "macro_f1", "uar"),
    "mmse": ("rmse", "mae"),
}
# A classifier's level is about its binary accuracy; a regressor's is about its RMSE.
LEVELS = {"binary": (0.6, 0.75, 0.85, 0.95), "three-class": (0.7, 0.85), "mmse": (4.0,)}


def simulate(generator, task, speakers, levels, seeds=(3,), visits=2):
    """Predictions of one system for each level, on the same speakers, who have 1 to `visits` recordings each.

    Most of an error belongs to the speaker; the rest to the recording, the system and the seed.
    """
    speaker = np.repeat(np.arange(speakers), generator.integers(1, visits + 1, speakers))
    width = 3 if task == "three-class" else 1
    shared = 0.7 * generator.normal(size=(speakers, width))[speaker] + 0.3 * generator.normal(
        size=(len(speaker), width)
    )
    shares = {"binary": [0.5, 0.5], "three-class": [0.4, 0.35, 0.25], "mmse": np.full(31, 1 / 31)}[task]
    label = generator.choice(len(shares), speakers, p=shares)[speaker]
    frames = []
    for level, count in zip(levels, seeds, strict=True):
        own = 0.51 * generator.normal(size=(speakers, width))[speaker]
        noise = shared + own + 0.4 * generator.normal(size=(count, len(speaker), width))
        if task == "binary":
            outputs = {"probability": expit(noise[..., 0] + norm.ppf(level) * (2 * label - 1))}
        elif task == "three-class":
            probabilities = softmax(noise + 2 * norm.ppf(level) * np.eye(3)[label], axis=-1)
            outputs = {f"probability_{index}": probabilities[..., index] for index in range(3)}
        else:
            outputs = {"prediction": label + level * noise[..., 0]}
        rows = {"id": np.arange(len(speaker)), "speaker": speaker, "label": label}
        columns = {name: np.tile(values, count) for name, values in rows.items()}
        columns |= {name: values.ravel() for name, values in outputs.items()}
        frames.append(pd.DataFrame({**columns, "seed": np.arange(count).repeat(len(speaker))}))
    return frames


def truth(task, level):
    return point_metrics(simulate(np.random.default_rng(1), task, 200_000, [level], [1], visits=1)[0], task)


def coverage(task, speakers, level, repeats, seeds=3, visits=2, names=None):
    """For each metric, the share of simulated test sets whose interval holds the population's value."""
    generator, true, names = np.random.default_rng([speakers, seeds]), truth(task, level), names or CHECKED[task]
    held = {name: [] for name in names}
    for _ in range(repeats):
        outcomes = outcomes_of(simulate(generator, task, speakers, [level], [seeds], visits)[0], task)
        estimates = {name: values.mean() for name, values in by_seed(outcomes, names).items()}
        for name, ends in intervals(outcomes, estimates).items():
            if ends["low"] is not None:
                held[name].append(ends["low"] <= true[name] <= ends["high"])
    return {name: np.mean(values) for name, values in held.items()}


def comparison(task, speakers, levels, names, repeats):
    """For each metric, the coverage of the difference between 3 seeds and 1, and how often p is below 0.05."""
    generator, (first, second) = np.random.default_rng(speakers), (truth(task, level) for level in levels)
    results = [paired(*simulate(generator, task, speakers, levels, [3, 1]), task, names) for _ in range(repeats)]
    shares = {}
    for name in names:
        entries = pd.DataFrame([result[name] for result in results]).dropna()
        true = first[name] - second[name]
        shares[name] = ((entries.low <= true) & (true <= entries.high)).mean(), (entries.p < 0.05).mean()
    return shares


def coverage_table(task, repeats):
    rows = [
        [str(level), str(speakers), str(seeds)]
        + [f"{100 * share:.1f}" for share in coverage(task, speakers, level, repeats, seeds, visits).values()]
        for level in LEVELS[task]
        for speakers, seeds, visits in [(48, 1, 1), *((size, 3, 2) for size in SIZES)]
    ]
    columns = ["Level", "Speakers", "Seeds", *(HEADINGS[name] for name in CHECKED[task])]
    return Table(f"Coverage (%), {task}", columns, rows)


def paired_table(repeats):
    cases = [("binary", levels, ["accuracy", "auc"]) for levels in ((0.8, 0.8), (0.85, 0.7))]
    cases += [("three-class", (0.7, 0.7), ["macro_f1"]), ("mmse", (4.0, 4.0), ["rmse"])]
    rows = [
        [f"{levels[0]} and {levels[1]}", str(speakers), HEADINGS[name], *(f"{100 * share:.1f}" for share in shares)]
        for task, levels, names in cases
        for speakers in (20, 48, 120)
        for name, shares in comparison(task, speakers, levels, names, repeats).items()
    ]
    return Table("Paired differences", ["Levels", "Speakers", "Metric", "Coverage (%)", "p < 0.05 (%)"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*CHECKED, "paired"])
    parser.add_argument("--repeats", type=int, default=1000)
    part, repeats = vars(parser.parse_args()).values()
    print((paired_table(repeats) if part == "paired" else coverage_table(part, repeats)).markdown())
