"""Splits by speaker, stratified by what is predicted."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np

from experiments.config.data import DataOptions
from experiments.corpus.recording import DIAGNOSES, Recording
from search_spaces.errors import InputError

SCORE_STRATA = 4
FEWEST_SPEAKERS = 3  # of a class: one each for the weights, the alphas and validation


def target(recording: Recording, task: str) -> float | None:
    """Return the class or the score that ``task`` predicts for ``recording``, or None if it is not known."""
    if task == "three-class":
        return DIAGNOSES.index(recording.diagnosis) if recording.diagnosis else None
    return recording.score if task == "mmse" else recording.label


def speakers_by_class(recordings: Sequence[Recording], task: str) -> list[int]:
    """Count the speakers among ``recordings`` in each class of the ``task``, or else all who have a score."""
    pairs = {(one.speaker, value) for one in recordings if (value := target(one, task)) is not None}
    if task == "mmse":
        return [len({speaker for speaker, _ in pairs})]
    return [sum(value == n for _, value in pairs) for n in range(3 if task == "three-class" else 2)]


def _strata(recordings: Sequence[Recording], task: str, seed: int) -> list[list[str]]:
    """Return the speakers of each class, or of each quarter of the scores, shuffled."""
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
    """Divide rows by speaker into the rest and a held-out part. Both get some of every class that has two speakers.

    Args:
        recordings: The recordings that ``rows`` index.
        rows: The rows to divide.
        task: The task whose classes or scores are balanced.
        fraction: The share of the speakers to hold out.
        seed: The seed of the draw.
    """
    held = set()
    for stratum in _strata([recordings[row] for row in rows], task, seed):
        held.update(stratum[: min(max(round(fraction * len(stratum)), 1), len(stratum) - 1)])
    mask = np.array([recordings[row].speaker in held for row in rows])
    return rows[~mask], rows[mask]


def folds(
    recordings: Sequence[Recording], rows: np.ndarray, task: str, count: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Deal rows into folds by speaker, and return the other rows and the fold's own rows for each fold.

    Args:
        recordings: The recordings that ``rows`` index.
        rows: The rows to deal.
        task: The task whose classes or scores are balanced.
        count: The number of folds.
        seed: The seed of the draw.
    """
    dealt = [speaker for stratum in _strata([recordings[row] for row in rows], task, seed) for speaker in stratum]
    if len(dealt) < count:
        raise InputError(f"{count} folds need {count} speakers, and there are {len(dealt)}")
    fold_of = {speaker: place % count for place, speaker in enumerate(dealt)}
    fold = np.array([fold_of[recordings[row].speaker] for row in rows])
    return [(rows[fold != n], rows[fold == n]) for n in range(count)]


def has_test_split(recordings: Sequence[Recording]) -> bool:
    """Tell whether any of ``recordings`` is already marked for testing."""
    return any(one.split == "test" for one in recordings)


def all_train(recordings: Sequence[Recording], options: DataOptions) -> bool:
    """Tell whether all of ``recordings`` are marked for training, and the ``options`` ask for no test speakers."""
    return all(one.split == "train" for one in recordings) and not options.changed("test_fraction", "split_seed")


def with_test_split(
    recordings: Sequence[Recording], options: DataOptions, seen: Set[str], held: Set[str] = frozenset()
) -> list[Recording]:
    """Give a split to a corpus that has none.

    After a search, everyone whom it did not see is a test speaker. If that is most of the corpus, as it is before any
    search, the test speakers are a seeded share instead.

    Args:
        recordings: The whole corpus.
        options: The settings that give the share and its seed.
        seen: The speakers whom a search saw, who always train.
        held: The speakers whom that search held out, who are always tested.
    """
    speakers = {r.speaker for r in recordings}
    tested = speakers - seen
    if not options.test_fraction:
        tested &= held
    elif len(tested) > len(speakers) * (1 + options.test_fraction) / 2:
        free, tested = tested - held, tested.intersection(held)
        if free and (wanted := options.test_fraction * len(speakers) - len(tested)) > 0:
            task = "binary" if all(r.label is not None for r in recordings) else "mmse"
            rows = np.flatnonzero([r.speaker in free for r in recordings])
            drawn = hold_out(recordings, rows, task, wanted / len(free), options.split_seed)[1]
            tested |= {recordings[row].speaker for row in drawn}
    return [replace(r, split="test" if r.speaker in tested else "train") for r in recordings]


def check_learnable(recordings: Sequence[Recording], task: str, source: object) -> None:
    """Refuse training ``recordings`` with too few speakers to learn ``task``. The error names ``source``."""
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
