"""What a model card says of a model's training. It holds aggregates only, so it may leave the machine."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from experiments.config.data import DataOptions
from experiments.corpus.naming import outcome_names
from experiments.corpus.recording import Recording, heard_seconds
from experiments.corpus.splits import FEWEST_SPEAKERS, speakers_by_class
from experiments.corpus.visits import TASK, heading_among
from search_spaces.spec import Spec

LANGUAGE = ("language", "lang", "recordinglanguage")
READING = ("task", "label_column", "score_column", "cases", "controls", "speaker", "visit")
MOST_VALUES = 8  # of the languages or tasks that are named


class Threshold(Spec):
    """A threshold's ``value``, set on so many ``speakers`` of one class to give a ``metric`` this ``level``."""

    value: float
    metric: Literal["sensitivity", "specificity"]
    level: float
    speakers: int

    def sentence(self) -> str:
        """Say how the threshold was set."""
        return (
            f"The threshold is {self.value:.3g}. It was set for a {self.metric} of {100 * self.level:g}%, from the "
            f"out-of-fold predictions of {self.speakers} training speakers of that class."
        )


class Facts(Spec):
    """The content of facts.json.

    Attributes:
        name: The name that the user gave to the corpus, if any.
        outcome: The names of the classes, or that of the score.
        people: The number of training speakers.
        speakers: That in each class. One whose diagnosis changed counts in both.
        recordings: The number of training recordings.
        seconds: The 10th, 50th and 90th percentile of the length that the model heard of one.
        languages: The languages that the manifest or the transcription names.
        tasks: The speaking tasks that the manifest names.
        pooled: Whether some answers were the mean over a visit's recordings.
        reading: The ``data.*`` settings by which a table like the training corpus's is read.
        threshold: The threshold, if one was set.
        final: Whether the test speakers trained too.
        estimates: What each nested cross-validation of the model's search found, as sentences.
    """

    name: str | None = None
    outcome: tuple[str, ...]
    people: int
    speakers: tuple[int, ...]
    recordings: int
    seconds: tuple[float, ...] = ()
    languages: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    pooled: bool = False
    reading: dict[str, str] = {}
    threshold: Threshold | None = None
    final: bool = False
    estimates: tuple[str, ...] = ()

    def size(self) -> str:
        """Say how many recordings and speakers the model was trained on."""
        classes = ", ".join(f"{count} {name}" for name, count in zip(self.outcome, self.speakers, strict=True))
        return f"{self.recordings} recordings of {self.people} speakers{f' ({classes})' * (len(self.outcome) > 1)}"

    def sentences(self) -> list[str]:
        """Say what the training recordings were like."""
        found = []
        if self.seconds:
            low, median, high = (f"{value:g}" for value in self.seconds)
            found.append(f"The median recording lasted {median} s, and eight in ten from {low} to {high} s.")
        found.append(f"Language: {', '.join(self.languages) or 'not stated in the corpus'}.")
        return found + [f"Speaking tasks: {', '.join(self.tasks)}."] * bool(self.tasks)


def facts_of(recordings: Sequence[Recording], task: str, options: DataOptions, language: str | None = None) -> Facts:
    """Return the facts of a model's training.

    Args:
        recordings: The training recordings.
        task: What the model predicts.
        options: The settings that the corpus was read with.
        language: The language in which it was transcribed, if that is known.
    """
    heard = [heard_seconds(one) for one in recordings if one.seconds]
    return Facts(
        name=options.name,
        outcome=outcome_names(recordings, task),
        people=len({one.speaker for one in recordings}),
        speakers=tuple(speakers_by_class(recordings, task)),
        recordings=len(recordings),
        seconds=tuple(float(f"{value:.2g}") for value in np.percentile(heard, [10, 50, 90])) if heard else (),
        languages=_common(recordings, LANGUAGE) or ((language,) if language else ()),
        tasks=_common(recordings, TASK),
        pooled=any(one.visit for one in recordings),
        reading={name: getattr(options, name) for name in options.changed(*READING)},
    )


def _common(recordings: Sequence[Recording], spellings: Sequence[str]) -> tuple[str, ...]:
    """Return the commonest cells in one of the user's columns, without any that only a person or two have."""
    heading = heading_among(recordings, spellings) or ""
    counts = Counter(cell for _, cell in {(one.speaker, one.columns.get(heading)) for one in recordings} if cell)
    common = sorted((-count, cell) for cell, count in counts.items() if count >= FEWEST_SPEAKERS)
    return tuple(cell for _, cell in common[:MOST_VALUES])
