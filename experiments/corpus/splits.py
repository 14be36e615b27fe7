"""Splits by speaker, stratified by what is predicted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from experiments.config.data import DataOptions
from experiments.corpus.recording import DIAGNOSES, Recording
from search_spaces.errors import InputError

SCORE_STRATA = 4
FEWEST_SPEAKERS = 3  # of a class: one each for the weights, the alphas and validation


def target(recording: Recording, task: str) -> float | None:
    if task == "three-class":
        return DIAGNOSES.index(recording.diagnosis) if recording.diagnosis else None
    return recording.score if task == "mmse" else recording.label


def _strata(recordings: Sequence[Recording], task: str, seed: int) -> list[list[str]]:
    """The speakers of each class, or of each quarter of the scores, shuffled."""
    worst: dict[str, float] = {}
    for recording in recordings:
        value = target(recording, task)
        worst[recording.speaker] = max(worst.get(recording.speaker, -1), -1 if value is None else value)
    speakers = sorted(worst, key=lambda speaker: (worst[speaker], speaker))
    if task == "mmse":
        count = max(1, min(SCORE_STRATA, len(speakers) // FEWEST_SPEAKERS))
        strata = [part.tolist() for part in np.array_split(speakers, count)]
    else:
        strata = [[s for s in speakers if worst[s] == value] for value in sorted(set(worst.values()))]
    generator = np.random.default_rng(seed)
    return [generator.permutation(stratum).tolist() for stratum in strata]


def hold_out(
    recordings: Sequence[Recording], rows: np.ndarray, task: str, fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Divide ``rows`` into the rest and a ``fraction``, each with a speaker of every class that has two."""
    held = set()
    for stratum in _strata([recordings[row] for row in rows], task, seed):
        held.update(stratum[: min(max(round(fraction * len(stratum)), 1), len(stratum) - 1)])
    mask = np.array([recordings[row].speaker in held for row in rows])
    return rows[~mask], rows[mask]


def folds(
    recordings: Sequence[Recording], rows: np.ndarray, task: str, count: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each of ``count`` folds, the rest of ``rows`` and the fold."""
    dealt = [speaker for stratum in _strata([recordings[row] for row in rows], task, seed) for speaker in stratum]
    if len(dealt) < count:
        raise InputError(f"{count} folds need {count} speakers, and there are {len(dealt)}")
    fold_of = {speaker: place % count for place, speaker in enumerate(dealt)}
    fold = np.array([fold_of[recordings[row].speaker] for row in rows])
    return [(rows[fold != n], rows[fold == n]) for n in range(count)]


def with_test_split(recordings: Sequence[Recording], options: DataOptions, seen: set[str]) -> list[Recording]:
    """Give a corpus without a split one, among the speakers not ``seen`` by a search.

    On the search's own corpus, even one that has grown, that is all of them. Otherwise it is a seeded share.
    """
    speakers = {r.speaker for r in recordings}
    held = speakers - seen
    if len(held) > len(speakers) * (1 + options.test_fraction) / 2:
        task = "binary" if all(r.label is not None for r in recordings) else "mmse"
        unseen = np.flatnonzero([r.speaker in held for r in recordings])
        fraction = options.test_fraction * len(speakers) / len(held)
        held = {recordings[row].speaker for row in hold_out(recordings, unseen, task, fraction, options.split_seed)[1]}
    return [replace(r, split="test" if r.speaker in held else "train") for r in recordings]


def check_learnable(recordings: Sequence[Recording], task: str, source: object) -> None:
    pairs = {(r.speaker, target(r, task)) for r in recordings}
    counts = Counter(value for _, value in pairs)
    if task == "mmse":
        if len(counts) < 2 or len({speaker for speaker, _ in pairs}) < 2 * FEWEST_SPEAKERS:
            raise InputError(f"{source}: regression needs {2 * FEWEST_SPEAKERS} training speakers whose scores differ")
        return
    names = DIAGNOSES if task == "three-class" else ("label 0", "label 1")
    found = ", ".join(f"{counts[n]} with {name}" for n, name in enumerate(names))
    if len(counts) < 2:
        raise InputError(
            f"{source}: the training speakers are all of one class ({found}); a single class teaches nothing"
        )
    if min(counts[n] for n in range(len(names))) < FEWEST_SPEAKERS:
        raise InputError(f"{source}: each class needs {FEWEST_SPEAKERS} training speakers, and there are {found}")
