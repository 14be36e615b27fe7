"""One recording, as the manifest lists it and as it is once its files have been read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

SAMPLE_RATE = 16_000
DIAGNOSES = ("HC", "MCI", "dementia")

Spans = tuple[tuple[float, float], ...]  # (start, end) in seconds


class Encoding(NamedTuple):
    """How a file stores its sound: the sample rate in hertz, FFmpeg's name for the codec, and the channel count."""

    rate: int
    codec: str
    channels: int


@dataclass(frozen=True)
class Row:
    """A row of the manifest, which names one recording's files and gives what is known of its speaker."""

    id: str
    speaker: str
    audio: Path | None = None
    transcript: Path | None = None
    label: int | None = None
    diagnosis: str | None = None  # one of DIAGNOSES, where the corpus says which
    split: Literal["train", "test"] | None = None
    score: float | None = None
    age: float | None = None
    sex: Literal["f", "m"] | None = None
    segmentation: Path | None = None
    group: str | None = None  # the label as the corpus spells it, such as ProbableAD
    columns: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)  # the manifest's other cells
    class_name: str | None = field(default=None, compare=False)  # what results call its class, such as aMCI
    score_name: str | None = field(default=None, compare=False)  # and its score, such as MoCA


@dataclass(frozen=True)
class Recording(Row):
    """A row whose files have been read and checked."""

    digest: str = ""  # of the audio file's bytes and any repair to its sound, or of the text where there is no audio
    seconds: float | None = None  # of the whole file
    keep: Spans | None = None  # the audio that a model hears; None is all of it
    interviewer: Spans | None = None  # None where there are no time marks
    text: str | None = field(default=None, repr=False)  # what the text encoder is given
    interviewer_text: str | None = field(default=None, repr=False)  # for the controls alone
    encoding: Encoding | None = None  # None where there is no audio
    visit: str | None = None  # names the visit, where the speaker has other recordings from the same one
    # The number or the category in each column that the run's models read, or None for an empty cell.
    values: Mapping[str, float | str | None] = field(default_factory=dict, repr=False, compare=False)


def heard_seconds(recording: Recording) -> float:
    """Return how many seconds of ``recording`` a model hears, which are only its kept spans if it has any."""
    return sum(end - start for start, end in recording.keep) if recording.keep else recording.seconds or 0.0
