"""Reads subtitles and Whisper's JSON, which are lists of timed pieces of text that may name their speaker."""

import json
import re
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, ValidationError

from experiments.corpus.formats.marks import Turn
from experiments.corpus.formats.plain.lines import Line, remove_markup
from experiments.corpus.formats.plain.turns import PLAIN, turns_of
from search_spaces.errors import InputError


class _Segment(BaseModel):
    start: FiniteFloat
    end: FiniteFloat
    text: str
    speaker: str | int | None = None


class _Recognised(BaseModel):
    segments: list[_Segment]


def read_subtitles(text: str, path: Path, code: str | None) -> list[Turn]:
    """Read the ``text`` of the SRT or WebVTT file at ``path``. ``code`` is the participant's tag, if needed."""
    import webvtt

    kind = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    timings = [number for number, row in enumerate(text.split("\n"), 1) if re.match(r"\s*[\d:.,]+\s*-+>", row)]
    try:
        captions = webvtt.from_string(text.lstrip(), format=kind).captions
    except webvtt.WebVTTError:  # whose message may quote the speech
        raise InputError(f"{path}: this is not a valid SRT or WebVTT file") from None
    lines = [
        Line(number, row.translate(PLAIN), False, span=(one.start_in_milliseconds / 1e3, one.end_in_milliseconds / 1e3))
        for number, one in zip(timings, captions, strict=False)
        for row in one.raw_text.split("\n")
    ]
    if len(captions) != len(timings) or any("-->" in line.text for line in lines):
        raise InputError(f"{path}: some cues cannot be read. Each needs its times, its text and then a blank line.")
    voices = {one.identifier: re.fullmatch(r'\d+ "(.+)" \(\d+\)', one.identifier or "") for one in captions}
    for number, one in zip(timings, captions, strict=True):
        if voice := voices[one.identifier]:  # Webex names its speakers so.
            next(line for line in lines if line.number == number).speaker = voice[1]
    remove_markup(lines)
    return turns_of(lines, path, code)


def read_recognised(text: str, path: Path, code: str | None) -> list[Turn]:
    """Read the ``text`` of Whisper's or WhisperX's JSON at ``path``. ``code`` is the participant's tag, if needed."""
    try:
        found = json.loads(text)
        segments = _Recognised.model_validate({"segments": found} if isinstance(found, list) else found).segments
    except ValidationError as error:
        place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in error.errors()[0]["loc"][:3])
        raise InputError(f"{path}: this is not Whisper's JSON: {place or 'segments'} is missing or wrong") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}, line {getattr(error, 'lineno', 1)}: this is not valid JSON") from None
    lines = [
        Line(number, one.text.translate(PLAIN).strip(), False, speaker=speaker, span=(one.start, one.end))
        for number, one in enumerate(segments, 1)
        for speaker in [None if one.speaker is None else str(one.speaker)]
    ]
    if (nameless := [line for line in lines if line.text and not line.speaker]) and any(one.speaker for one in lines):
        raise InputError(f'{path}, segment {nameless[0].number}: it has no "speaker", though others do. Give it one.')
    return numbered_turns(lines, path, code, "segment")


def numbered_turns(lines: list[Line], path: Path, code: str | None, unit: str) -> list[Turn]:
    """Return ``turns_of`` these ``lines``, ``path`` and ``code``, with errors that call a line by the word ``unit``."""
    try:
        return turns_of(lines, path, code)
    except InputError as error:
        raise InputError(str(error).replace(f"{path}, line ", f"{path}, {unit} ")) from None
