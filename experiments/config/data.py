"""How a corpus is read: the ``data.*`` settings."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from search_spaces.spec import Spec


class DataOptions(Spec):
    # "participant" cuts the interviewer out if every training recording has time marks, "marked" wherever one has.
    audio: Literal["participant", "marked", "whole"] = "participant"
    test_fraction: float = Field(default=0.3, gt=0, lt=1)  # set aside when the corpus has no test split
    split_seed: int = Field(default=0, ge=0, lt=2**31)
    task: str | None = None  # this and the next three are names joined by commas
    cases: str | None = None  # the groups labelled 1
    controls: str | None = None  # the groups labelled 0
    exclude: str | None = None  # ids or speakers
    labels: str | None = None  # a label table that ships separately
    media: str | None = None  # a folder of audio that ships separately
    participant: str | None = None  # the participant's code in transcripts and segmentations
    transcripts: Literal["manual", "asr"] = "manual"
    duplicates: Literal["sound", "bytes"] = "sound"  # how two recordings are found to be the same

    @field_validator("task", "cases", "controls", "exclude", "participant", mode="before")
    @classmethod
    def _joined(cls, value: Any) -> Any:
        """A config file may give a list, and a name may look like a number."""
        if isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        if isinstance(value, str) and not names(value):
            raise ValueError("names nothing")
        return str(value) if type(value) is int else value

    @field_validator("labels", "media", mode="before")
    @classmethod
    def _absolute(cls, value: Any) -> Any:
        """A genotype records these, and may be retrained from another folder."""
        return str(Path(value).expanduser().absolute()) if isinstance(value, str | Path) else value

    def changed(self, *keys: str) -> list[str]:
        """Those of ``keys`` that are not at their default."""
        return [key for key in keys if getattr(self, key) != DataOptions.model_fields[key].default]


def names(option: str | None) -> list[str]:
    return [name.strip() for name in (option or "").split(",") if name.strip()]
