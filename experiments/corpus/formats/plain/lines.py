"""Splits a plain-text transcript into lines, and removes what its layout adds: cues, columns, numbers and times."""

import csv
import html
import re
from dataclasses import dataclass
from pathlib import Path

from experiments.corpus.formats.tables import key
from search_spaces.errors import InputError

TIME = r"(?<![\d:])\d{1,3}(?:(?::\d\d){1,3}|:\d\d?:\d\d?(?=\.\d))(?:[.,]\d{1,3}|-\d(?=#))?(?![\d:]\d)"
_SECONDS = r"\d{1,6}\.\d{1,18}s?"
_TO = r"\s*(?:-+>|-+|,|\s)\s*+"
_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4},?[ T]"
STAMP = rf"(?:(?:{_DATE})?#?{TIME}#?(?: ?[AP]M\b)?(?:{_TO}{TIME})?|{_SECONDS}{_TO}{_SECONDS})"
_BRACKETED = rf"[\[(<（【]\s*(?:{STAMP}|{_SECONDS}(?<!s))\s*[\])>）】]"
# These times cannot be times of day, which a participant may well say.
_CERTAIN = re.compile(rf"{_BRACKETED}|(?<![\d:])00?:\d\d|:\d\d[:.,]\d|{_SECONDS}{_TO}{_SECONDS}")
_NUMBER = re.compile(rf"\s*(?:{STAMP}|\d+(?:[.,]\d+)?)\s*")
_SPEAKER_COLUMNS = ("speaker", "speakername", "speakerid", "who", "role", "tier", "name", "participant")
_TEXT_COLUMNS = ("text", "transcript", "transcription", "utterance", "content", "annotation", "value", "words", "word")
_OTHER_FORMATS = re.compile(r'\s*(?:\{\\rtf|\[?\s*\{\s*"|File type = "|<\?xml|<!doctype|<html|\[Script Info\])', re.I)


@dataclass
class Line:
    """A line that is not blank."""

    number: int
    text: str
    gap: bool  # Whether a blank line comes before it.
    timed: bool = False  # Whether a timestamp was removed from its start.
    speaker: str | None = None  # Its tag, which is no longer part of ``text``.
    span: tuple[float, float] | None = None  # When it was spoken, in a format that says so.


def unclear(path: Path, line: Line, cause: str) -> InputError:
    """Make the error for a line that may not be the participant's speech. It never quotes the line.

    Args:
        path: The transcript.
        line: The line in doubt.
        cause: What is wrong with it, and how to correct the file.
    """
    return InputError(f"{path}, line {line.number}: {cause}, and name the participant with --set data.participant=TAG.")


def read_lines(text: str, path: Path) -> list[Line]:
    """Return the lines of ``text``, which was read from ``path``, without cues, columns and leading timestamps."""
    if _OTHER_FORMATS.match(text):
        raise InputError(
            f"{path}: this is RTF, JSON, XML or a TextGrid, not plain text. Give it its own ending, or export it."
        )
    rows = re.sub(r"([^\w\n])\1{40,}", lambda run: run[1] * 40, text).split("\n")  # Long runs slow the patterns down.
    lines = [Line(n + 1, row, n > 0 and not rows[n - 1].strip()) for n, row in enumerate(rows) if row.strip()]
    lines = _without_cues(lines)
    remove_markup(lines)
    lines = _without_columns(lines, path)
    _remove_line_numbers(lines)
    _remove_leading_times(lines)
    return [line for line in lines if line.text or line.speaker]


def remove_markup(lines: list[Line]) -> None:
    """Take the tags and entities of subtitles out of ``lines``, and keep any speaker that they name."""
    for line in lines:
        if voice := re.search(r"<v(?:\.[\w.]+)? ([^<>]+)>", line.text):  # WebVTT names its speakers so.
            line.speaker = voice[1].strip()
            line.text = re.sub(r"<v(?:\.[\w.]+)? ([^<>]+)>", r" \1: ", line.text.replace(voice[0], "", 1))
        line.text = re.sub(r"</?(?:[vibuc]|font)\b[^<>]{0,40}>|\{\\an\d\}", "", line.text)
        line.text = re.sub(r"&#?\w{2,8};", lambda entity: html.unescape(entity[0]), line.text)


def is_certain(text: str) -> bool:
    """Tell whether ``text`` holds a time that can only be a timestamp, such as 0:03 or 01:15:20."""
    return bool(_CERTAIN.search(text))


def remove_inner_times(lines: list[Line]) -> None:
    """Remove the timestamps that remain in ``lines`` once their tags are off. A spoken time of day stays."""
    for pattern in (rf"^\s*{STAMP}", rf"{STAMP}\s*$"):
        found = [(line, match) for line in lines if (match := re.search(pattern, line.text))]
        if 2 * len(found) >= len(lines) and any(is_certain(match[0]) for _, match in found):
            for line, match in found:
                line.text = line.text[: match.start()] + line.text[match.end() :]
    for line in lines:
        line.text = re.sub(
            rf"(?=[<]){_BRACKETED}|(?<![\[(\d:.])(?=[#\d]+:){STAMP}",
            lambda match: " " if is_certain(match[0]) else match[0],
            line.text,
        ).strip()


def _without_cues(lines: list[Line]) -> list[Line]:
    """Drop the timing lines of SRT, WebVTT and SBV subtitles, with their numbers and WebVTT's own blocks."""
    timing = [bool(re.fullmatch(rf"\s*{TIME}\s*(?:-+>|,)\s*{TIME}(?:\s+\w+:\S+)*\s*", line.text)) for line in lines]
    if not any(timing):
        return lines
    vtt, kept, skipping = lines[0].text.startswith("WEBVTT"), list[Line](), False
    for line, timed, before_timing in zip(lines, timing, [*timing[1:], False], strict=True):
        if line.gap or line is lines[0] or timed:
            skipping = vtt and bool(re.match(r"(?:WEBVTT|NOTE|STYLE|REGION)\b", line.text))
        identifier = before_timing and (line.text.strip().isdigit() and (line.gap or not kept) or vtt and line.gap)
        if not (timed or skipping or identifier or before_timing and _counts_cues(line, lines, timing)):
            line.gap = False
            kept.append(line)
        elif identifier and (
            voice := re.fullmatch(r'\d+ "(.+)" \(\d+\)\s*', line.text)
        ):  # Webex names its speakers so.
            kept.append(Line(line.number, "", False, speaker=voice[1]))
    return kept


def _counts_cues(line: Line, lines: list[Line], timing: list[bool]) -> bool:
    """Tell whether a line is a cue's number in subtitles that have lost their blank lines."""
    return line.text.strip().isdigit() and lines[0].text.strip().isdigit() and timing[1]


def _without_columns(lines: list[Line], path: Path) -> list[Line]:
    """Take the speaker and the text from the rows of a table, such as ELAN, Audacity and spreadsheets export."""
    for delimiter in "\t,;|":
        for at, line in enumerate(lines[:20]):
            titles = [key(cell) for cell in _cells(line, delimiter)]
            text = next((titles.index(name) for name in _TEXT_COLUMNS if name in titles), None)
            who = next((titles.index(name) for name in _SPEAKER_COLUMNS if name in titles), None)
            if text is not None and (who is not None or any(re.match("start|begin|time", one) for one in titles)):
                for row in lines[at + 1 :]:
                    cells = _cells(row, delimiter)
                    if len(cells) > len(titles) and text < len(titles) - 1:
                        raise unclear(path, row, "this row has more cells than the table has columns. Correct it")
                    cells[len(titles) - 1 :] = [delimiter.join(cells[len(titles) - 1 :])]
                    cells += [""] * len(titles)
                    row.text, row.speaker = cells[text], None if who is None else cells[who].strip() or None
                return lines[:at] + lines[at + 1 :]
    for delimiter in "\t,;|":
        rows = [[cell for cell in _cells(line, delimiter) if cell.strip()] for line in lines]
        numbers = [sum(bool(_NUMBER.fullmatch(cell)) for cell in cells[:-1]) for cells in rows]
        spaced = any(re.search(r"\d, \d", line.text) for line in lines)  # Someone who counts aloud is no table.
        if delimiter == "\t" or len(lines) > 1 and min(numbers) >= 2 and not spaced:
            for line, cells, count in zip(lines, rows, numbers, strict=True):
                if count:
                    _take_row(line, cells, delimiter, path)
    return lines


def _cells(line: Line, delimiter: str) -> list[str]:
    if delimiter == "\t" or len(line.text) > csv.field_size_limit():
        return [re.sub(r'^"(.*)"$', r"\1", cell) for cell in line.text.split(delimiter)]
    return next(csv.reader([line.text], delimiter=delimiter))


def _take_row(line: Line, cells: list[str], delimiter: str, path: Path) -> None:
    """Read a row without column titles: the text comes last, and the speaker first among the cells that are words."""
    numbers = [at for at, cell in enumerate(cells[:-1]) if _NUMBER.fullmatch(cell)]
    names = [cell.strip() for at, cell in enumerate(cells[:-1]) if at not in numbers]
    after = len(cells) - 1 - numbers[-1]
    if len(numbers) == 1 and not names and cells[0].strip().isdigit() and not re.search(r"[^\W\d]", cells[-1]):
        return
    if after > (1 if len(names) >= after else 2):
        raise unclear(path, line, "cannot tell which column holds the speech. Title the columns 'speaker' and 'text'")
    empty = line.text.endswith(delimiter) and _NUMBER.fullmatch(cells[-1])
    line.text, line.speaker, line.timed = "" if empty else cells[-1], names[0].rstrip(":：") if names else None, True


def _remove_line_numbers(lines: list[Line]) -> None:
    """Remove the numbers of a transcript whose lines are numbered consecutively."""
    found = [(line, match) for line in lines if (match := re.match(r"\s*(\d+)[.)]?\s+(?=\S)", line.text))]
    numbers = [int(match[1][:9]) for _, match in found]
    if len(found) >= max(2, len(lines) / 2) and numbers == list(range(numbers[0], numbers[0] + len(numbers))):
        for line, match in found:
            line.text = line.text[match.end() :]


def _remove_leading_times(lines: list[Line]) -> None:
    """Remove the times that start lines, unless they are as few and as ordinary as spoken times of day."""
    pattern = re.compile(rf"\s*({_BRACKETED}|{STAMP})(?:\s*(?:[|:]|-+(?=\s)))?\s*")
    found = [(line, match) for line in lines if (match := pattern.match(line.text))]
    bare = [match for _, match in found if not re.match(_BRACKETED, match[1])]
    padded = len(bare) >= 2 and all(re.match(r"\d\d:", match[1]) for match in bare)
    stamped = any(is_certain(match[1]) for match in bare) or (padded or len(bare) > 2) and 2 * len(bare) >= len(lines)
    for line, match in found:
        if stamped or match not in bare:
            line.text, line.timed = line.text[match.end() :], True
    for line in lines:
        line.text = line.text.strip()
