"""The ``data.*`` settings, which say how a corpus is read."""

import re
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator

from search_spaces.rules import setting
from search_spaces.spec import Spec

# One term of data.speaker: where the person is named and, for a name, which of its parts.
SPEAKER_TERM = re.compile(
    r"class|(?:column|filled):.+|(?:id|name|transcript|folder[2-9]?|speaker(?=:))"
    r"(?::(?:[1-9]\d*(?:-[1-9]\d*)?|(?:last|cut)[1-9]))?"
)


_fixed = partial(setting, search="never")  # every trial must see the same recordings


class DataOptions(Spec):
    """The settings that choose a corpus's recordings, label them, and say who speaks in them."""

    audio: Literal["participant", "marked", "whole"] = _fixed(
        "participant",
        "Whether the interviewer is cut out if every training recording has time marks (`participant`), wherever "
        "there are marks (`marked`), or never (`whole`).",
    )
    name: str | None = _fixed(None, "What captions, tables and the model card call the corpus.")
    test_fraction: float = _fixed(
        0.3, "The share of the speakers set aside where there is no split. At 0, everyone trains.", ge=0, lt=1
    )
    split_seed: int = _fixed(0, "The seed that chooses them.", ge=0, lt=2**31)
    task: str | None = _fixed(None, "The speaking tasks to read, joined by commas.")
    only: str | None = _fixed(None, "The rows to read, by their cell in one column, as in `site=Leeds,York`.")
    label_column: str | None = _fixed(None, "The manifest's column that holds the label, if it is not headed `label`.")
    score_column: str | None = _fixed(None, "The same for the score, such as `MoCA`.")
    cases: str | None = _fixed(None, "The groups labelled 1, such as `AD,MCI`. Other groups are left out.")
    controls: str | None = _fixed(None, "The groups labelled 0.")
    exclude: str | None = _fixed(None, "The ids or speakers to leave out.")
    speaker: str | None = _fixed(
        None, "What names the person, such as `column:code`, `folder` or `name:1-2`, or `recording` if each is another."
    )
    visit: str | None = _fixed(
        None,
        "Which of a person's recordings are pooled into one answer: those that agree in `column:HEADING`, all of them "
        "(`speaker`) or none (`recording`). Without it, a `visit` or `task` column decides.",
    )
    labels: str | None = _fixed(None, "A table of labels that lies outside the corpus.")
    media: str | None = _fixed(None, "A folder of audio that lies outside the corpus.")
    participant: str | None = _fixed(None, "The participant's tag or tier, or `most` for whoever says most.")
    transcripts: Literal["manual", "asr"] = _fixed("manual", "At `asr`, PROCESS-2's Whisper transcripts are read.")
    duplicates: Literal["sound", "bytes"] = _fixed(
        "sound", "Whether copies of a recording are found by their sound, or only as identical files."
    )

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

    @field_validator("visit")
    @classmethod
    def _visit_term(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch("speaker|recording|column:.+", value):
            raise ValueError("must be column:HEADING, speaker or recording")
        return value

    @field_validator("only")
    @classmethod
    def _condition(cls, value: str | None) -> str | None:
        if value is not None and not all(map(names, value.partition("=")[::2])):
            raise ValueError("must name a column and its values, as in site=Leeds,York")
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
