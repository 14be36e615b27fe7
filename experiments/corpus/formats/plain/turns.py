"""Turns a plain-text transcript into turns of speech, and stops wherever it cannot tell whose words a line holds."""

import re
from collections import Counter
from pathlib import Path

from experiments.corpus.formats.marks import CLOSE, MOST, Turn, named_keys
from experiments.corpus.formats.pauses import MARKS, pause_mark
from experiments.corpus.formats.plain.headers import first_in_doubt, without_headers
from experiments.corpus.formats.plain.lines import Line, is_certain, read_lines, remove_inner_times, unclear
from experiments.corpus.formats.plain.tags import REMARK, find_tags, split_at_inner_tags
from experiments.corpus.formats.plain.wording import SPOKEN, role
from experiments.corpus.formats.tables import key
from search_spaces.errors import InputError

PLAIN = str.maketrans("‘’“”–\u00a0\u202f", "''\"\"-  ", "\ufeff\u200b\u00ad\x1a") | {ord("…"): "...", ord("—"): "--"}


def read_turns(text: str, path: Path, code: str | None) -> list[Turn]:
    """Read a plain-text transcript.

    An untagged line continues the last speaker's turn, and an untagged file is all the participant's.

    Args:
        text: The file's text.
        path: The file, for error messages.
        code: The participant's tag, or several joined by commas if it differs between files. With None, the tags
            must name known roles.

    Returns:
        The participant's untagged opening words, which may be none, and then a turn for each tag.
    """
    return turns_of(read_lines(text.translate(PLAIN), path), path, code)


def turns_of(lines: list[Line], path: Path, code: str | None) -> list[Turn]:
    """Return the turns of ``lines``, as ``read_turns`` does for ``path`` and ``code``. Only tagged turns have times."""
    named, doubtful = named_keys(None if code == MOST else code), set[int]()
    if not all(line.speaker and line.span for line in lines):  # Where a format gives both, the text is all speech.
        find_tags(lines, named)
        remove_inner_times(lines)
        lines, doubtful = without_headers(lines)
        lines = split_at_inner_tags(lines, named)
    turns: list[list[Line]] = [[]]
    for line in lines:
        if line.speaker is not None:
            turns.append([])
        turns[-1].append(line)
    opening, *tagged = turns
    if code == MOST:
        named = named_keys(code := _speaks_most(tagged, path))
    participants = _participants(tagged, named, path, code)
    _check_untagged(opening, tagged, participants, path)
    if participants and (first_in_doubt(opening, doubtful, lines) or not _opens_the_talk(opening, tagged[0][0])):
        if not code:
            cause = "cannot tell whose words come before the first tag. Tag them; or leave them out"
            raise unclear(path, opening[0], cause)
        opening = []
    untagged = [line for first, *rest in tagged if first.speaker in participants for line in rest[not first.text :]]
    if doubt := first_in_doubt(opening + untagged, doubtful, lines):
        cause = "this may be a title, a header or a note. Delete it or put it in brackets; or tag each turn"
        raise unclear(path, doubt, cause)
    timed = [line for line in opening if is_certain(re.sub(REMARK, "", line.text))]
    if len(timed) > max(1, len(opening) / 2):
        raise InputError(f"{path}, line {timed[0].number}: cannot part the times from the speech. Leave the times out.")
    return [Turn(True, str(path), text=_spoken(opening)), *(_turn(turn, participants, path) for turn in tagged)]


def _turn(lines: list[Line], participants: set[str], path: Path) -> Turn:
    who, at, spans = lines[0].speaker, lines[0].number, tuple(dict.fromkeys(line.span for line in lines if line.span))
    return Turn(who in participants, f"{path}, line {at}", spans, _spoken(lines), speaker=who, line=at)


def _speaks_most(turns: list[list[Line]], path: Path) -> str | None:
    """Return the tag that has clearly the most text, other than an interviewer's, or None if all tags name roles."""
    said = Counter[str]()
    for turn in turns:
        said[turn[0].speaker or ""] += len(_spoken(turn))
    if all(map(role, said)) or any(role(tag) == "participant" for tag in said):
        return next((tag for tag in said if role(tag) == "participant"), None)
    (tag, most), *others = [(tag, size) for tag, size in said.most_common() if not role(tag)]
    if others and others[0][1] > CLOSE * most:
        raise InputError(f"{path}: two speakers say about as much. Change the participant's tag to PAR in this file.")
    return tag


def _participants(turns: list[list[Line]], named: set[str], path: Path, code: str | None) -> set[str]:
    """Return the participant's tags, as the file spells them."""
    tags = {turn[0].speaker or "": turn[0] for turn in reversed(turns)}
    if code:
        found = {tag for tag in tags if key(tag) in named}
        numbered = {tag for tag in tags if key(tag).rstrip("0123456789") in named}  # P07, or A1 and A2
        if not found and (len(numbered) < len(tags) or len(tags) == 1):
            return numbered or _none_named(tags, path, code)
        if len({key(tag) for tag in found}) > 1:
            raise InputError(f"{path}: data.participant names more than one of the speakers in this file")
        return found or _none_named(tags, path, code)
    if strangers := [line for tag, line in tags.items() if role(tag) is None]:
        cause = (
            "this tag does not say who the participant is. Delete the line if it is a header, or its colon if it is "
            "speech; or keep it"
        )
        raise unclear(path, min(strangers, key=lambda line: line.number), cause)
    found = {tag for tag in tags if role(tag) == "participant"}
    people = {re.sub(r"\D", "", turn[0].speaker or ""): turn[0] for turn in turns if turn[0].speaker in found}
    if len(people.keys() - {""}) > 1 or {"", "2"} <= people.keys():
        raise unclear(path, list(people.values())[-1], "the tags name more than one participant. Choose one")
    return found


def _none_named(tags: dict[str, Line], path: Path, code: str) -> set[str]:
    if tags:
        raise InputError(f"{path}: no speaker is tagged {code}, as data.participant says")
    return set()


def _check_untagged(opening: list[Line], turns: list[list[Line]], participants: set[str], path: Path) -> None:
    """Refuse a conversation in which the participant's turns have no tags."""
    dashes = [line for line in opening if re.match(r"-+ ?\w|>>", line.text)]
    if not turns and len(dashes) > 1 and any(re.search(r"^>>|\?|(?:\s\S+){4}", line.text) for line in dashes):
        raise unclear(path, dashes[0], "the speakers change here, but are not named. Tag each turn")
    if turns and not participants:
        first = turns[0][0]
        continued = first.speaker != "Oth" and any(len(turn) > 1 for turn in turns)
        if continued or not _spoken(opening):
            raise unclear(path, first, "others' turns are tagged, but not the participant's. Tag those too")


def _opens_the_talk(opening: list[Line], tagged: Line) -> bool:
    """Tell whether the lines before the first tag are the participant's, whom an interviewer then answers.

    So it is in PROCESS-2, where only an interruption, tagged ``Oth``, makes the transcriber start to use tags.
    """
    text = _spoken(opening)
    if not re.search(r"\w", text) or tagged.speaker == "Oth":
        return True
    foreign = re.search(r"\b(?:you|please|tell me|interview|record|session|visit)|\?", text, re.IGNORECASE)
    return role(tagged.speaker or "") == "other" and not tagged.gap and not foreign and bool(SPOKEN.search(text))


def _spoken(lines: list[Line]) -> str:
    """Join a turn's lines. Brackets hold the transcriber's remarks: a pause becomes its mark, and the rest goes."""

    def remark(match: re.Match[str]) -> str:
        inside = match[0][1:-1].strip().lower()
        if timed := re.fullmatch(r"(?:pause\W*)?(\d+(?:[.,]\d+)?) ?(?:s|secs?|seconds?)(?: pause)?", inside):
            return f" {pause_mark(float(timed[1].replace(',', '.')))} "
        size = {".": 0, "short pause": 0, "..": 1, "pause": 1, "...": 2, "long pause": 2}.get(inside)
        return " " if size is None else f" {MARKS[size]} "

    text = "\n".join(line.text for line in lines)
    return " ".join(re.sub(REMARK, remark, re.sub(REMARK, remark, text)).split())  # Remarks may hold remarks.
