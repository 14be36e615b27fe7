"""Protocols: which rows each model trains, stops and is tested on, and how the models' outputs become predictions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments.config.recipe import Recipe
from experiments.config.settings import Settings
from experiments.corpus.recording import Recording
from experiments.corpus.sample import Sample
from experiments.corpus.splits import folds, hold_out, target
from experiments.evaluation.predictions import VISIT
from experiments.training.calibration import log_probabilities
from search_spaces.errors import InputError
from search_spaces.learners import Protocol


class Part(NamedTuple):
    """The rows that one model trains, validates and is tested on. They index the training, then the test recordings."""

    seed: int
    fold: int
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray

    @property
    def name(self) -> str:
        """The name of this part's files."""
        return f"seed{self.seed}-fold{self.fold}"


def plan(sample: Sample, settings: Settings, final: bool = False) -> list[Part]:
    """Return the parts of ``sample`` for every seed, by the protocol in ``settings``. ``final`` ones test nobody."""
    training, task, recordings = settings.training, settings.task, sample.train + sample.test
    train, test = np.arange(len(sample.train)), np.arange(len(sample.train), len(recordings))
    if training.protocol == "kfold" and training.folds < 3:
        raise InputError("the kfold protocol needs training.folds of 3 or more: one tests, one validates, one trains")
    if training.protocol != "kfold" and not (sample.test or final):
        raise InputError(
            f"{sample.name}: the search saw every speaker, so none is left to test on. `evaluate` estimates a model's "
            "score by cross-validation, and `retrain --final` trains it on everyone."
        )
    seeds = range(settings.seed, settings.seed + training.seeds)
    return [part for seed in seeds for part in parts_of(recordings, train, test, task, training, seed)]


def parts_of(
    recordings: Sequence[Recording], train: np.ndarray, test: np.ndarray, task: str, training: Protocol, seed: int
) -> list[Part]:
    """Return the parts of one seed, one for each model that it trains.

    Args:
        recordings: The recordings that the rows index.
        train: The training rows.
        test: The test rows. The ``kfold`` protocol pools them with the training rows, and tests on each fold in turn.
        task: The task whose classes or scores the folds balance.
        training: The protocol and its number of folds or its validation share.
        seed: The seed that divides the speakers.
    """
    if training.protocol == "holdout":
        return [Part(seed, 0, *hold_out(recordings, train, task, training.valid_fraction, seed), test)]
    if training.protocol != "kfold":
        return [
            Part(seed, n, *pair, test) for n, pair in enumerate(folds(recordings, train, task, training.folds, seed))
        ]
    known = np.array([row for row in (*train, *test) if target(recordings[row], task) is not None])
    pairs = folds(recordings, known, task, training.folds, seed)
    return [
        Part(seed, n, np.setdiff1d(rest, pairs[n - 1][1]), pairs[n - 1][1], held)
        for n, (rest, held) in enumerate(pairs)
    ]


def combined(recipe: Recipe, outputs: Sequence[Any]) -> np.ndarray:
    """Return the weighted mean that ``recipe`` takes of its members' ``outputs``, [members, ..., outputs]."""
    if recipe.mean_of == "probabilities" or recipe.shared.task == "mmse":
        return np.tensordot(recipe.shares, outputs, 1)
    return np.exp(log_probabilities(np.tensordot(recipe.shares, np.log(np.clip(outputs, 1e-30, 1)), 1)))


def predictions(
    recordings: Sequence[Recording], task: str, outputs: Sequence[tuple[Part, np.ndarray]], vote: bool = False
) -> pd.DataFrame:
    """Combine the models' outputs into a table with a row for each seed and test recording.

    Args:
        recordings: The recordings that the parts' rows index.
        task: The task, which decides the columns.
        outputs: Each part with its model's outputs for the part's test rows.
        vote: Whether a probability is the share of the models' votes, and not the mean of their probabilities.
    """
    gathered: dict[tuple[int, int], list[np.ndarray]] = {}
    for part, output in outputs:
        for row, values in zip(part.test, output, strict=True):
            gathered.setdefault((part.seed, row), []).append(values)
    records, pooled = [], any(recordings[row].visit for _, row in gathered)
    for (seed, row), found in sorted(gathered.items()):
        recording, mean = recordings[row], np.array(found, np.float64).mean(0)
        if vote and task != "mmse":
            shares = np.eye(len(mean))[np.argmax(found, 1)].mean(0)
            mean = shares + 1e-6 * (mean - shares)  # a tie goes to the higher mean probability
        if task == "three-class":
            predicted = {f"probability_{n}": value for n, value in enumerate(mean)}
        else:
            predicted = {"prediction" if task == "mmse" else "probability": mean[-1]}
        about = {"speaker": recording.speaker, "age": recording.age, "sex": recording.sex}
        about |= {VISIT: recording.visit or recording.id} if pooled else {}
        records.append({"id": recording.id, "seed": seed, "label": target(recording, task), **predicted, **about})
    return pd.DataFrame(records, columns=None if records else ["id", "seed", "label", "age"]).astype(
        {"label": float, "age": float}
    )
