"""The ``data.*`` settings, which say how a corpus is read."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from search_spaces.spec import Spec

# One term of data.speaker: where the person is named and, for a name, which of its parts.
SPEAKER_TERM = re.compile(
    r"class|(?:column|filled):.+|(?:id|name|transcript|folder[2-9]?)(?::(?:[1-9]\d*(?:-[1-9]\d*)?|last[1-9]))?"
)


class DataOptions(Spec):
    """The settings that choose a corpus's recordings, label them, and say who speaks in them."""

    # "participant" cuts the interviewer out if every training recording has time marks, "marked" wherever one has.
    audio: Literal["participant", "marked", "whole"] = "participant"
    test_fraction: float = Field(default=0.3, gt=0, lt=1)  # set aside when the corpus has no test split
    split_seed: int = Field(default=0, ge=0, lt=2**31)
    task: str | None = None  # this and the next three are names joined by commas
    cases: str | None = None  # the groups labelled 1
    controls: str | None = None  # the groups labelled 0
    exclude: str | None = None  # ids or speakers
    speaker: str | None = None  # what names the person, such as column:code, folder or name:1-2; or "recording"
    labels: str | None = None  # a label table that ships separately
    media: str | None = None  # a folder of audio that ships separately
    participant: str | None = None  # the participant's code in transcripts and segmentations
    transcripts: Literal["manual", "asr"] = "manual"
    duplicates: Literal["sound", "bytes"] = "sound"  # how two recordings are found to be the same

    @field_validator("task", "cases", "controls", "exclude", "speaker", "participant", mode="before")
    @classmethod
    def _joined(cls, value: Any) -> Any:
        """Accept a list from a config file, and a name that looks like a number."""
        if isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        if isinstance(value, str) and not names(value):
            raise ValueError("names nothing")
        return str(value) if type(value) is int else value

    @field_validator("speaker")
    @classmethod
    def _speaker_terms(cls, value: str | None) -> str | None:
        if value != "recording" and not all(map(SPEAKER_TERM.fullmatch, names(value))):
            raise ValueError(
                "must be recording, or say what names the person: column:HEADING, filled:HEADING, folder, folder2, "
                "name, id, or some of a name's parts, as in name:1-2"
            )
        return value

    @field_validator("labels", "media", mode="before")
    @classmethod
    def _absolute(cls, value: Any) -> Any:
        """Make a path absolute, because a genotype records it and may be retrained from another folder."""
        return str(Path(value).expanduser().absolute()) if isinstance(value, str | Path) else value

    def changed(self, *keys: str) -> list[str]:
        """Return those of ``keys`` that are not at their default."""
        return [key for key in keys if getattr(self, key) != DataOptions.model_fields[key].default]


def names(option: str | None) -> list[str]:
    """Return the names that ``option`` joins with commas."""
    return [name.strip() for name in (option or "").split(",") if name.strip()]
