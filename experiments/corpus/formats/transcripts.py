"""A transcript as turns of speech, from CHAT or from plain text with or without speaker tags."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from experiments.corpus.formats import chat
from experiments.corpus.formats.marks import INTERVIEWER, PARTICIPANT, Turn
from experiments.corpus.formats.pauses import MARKS, pause_mark
from experiments.corpus.formats.reading import read_text
from experiments.corpus.formats.tables import key
from search_spaces.errors import InputError

SUFFIXES = (".cha", ".txt")
MOST_BYTES = 5 * 10**6
NUMBERED = r"(?:speaker|spk)[ _]?(?:\d+|[a-z])"
PLAIN = str.maketrans("‘’“”–\u00a0\u202f", "''\"\"-  ", "\ufeff\u200b\u00ad\x1a") | {ord("…"): "...", ord("—"): "--"}


def read_transcript(path: Path, code: str | None = None) -> list[Turn]:
    """``code`` names the participant, where the file's own names do not tell."""
    if path.suffix.lower() not in SUFFIXES:
        name = path if os.path.exists(path) else "a transcript cell"  # which may hold the speech itself
        raise InputError(f"{name}: a transcript must be the path of a .cha or .txt file")
    text = read_text(path, MOST_BYTES)
    if path.suffix.lower() == ".cha" or chat.is_chat(text):
        return chat.read_turns(text, path, code)
    return _plain_turns(text.translate(PLAIN), path, code)


def joined(turns: Sequence[Turn], *, participant: bool) -> str | None:
    """What one side says, or None if that is no word."""
    text = " ".join(turn.text for turn in turns if turn.participant == participant and turn.text)
    return text if re.search(r"\w", text) else None


def _plain_turns(text: str, path: Path, code: str | None) -> list[Turn]:
    """An untagged line continues the last speaker, and an untagged file is the participant."""
    known = "|".join((*PARTICIPANT, *INTERVIEWER, NUMBERED))
    inline = "Pat|Oth|PAR|INV|Participant|Interviewer|Investigator|Examiner"  # "the other: ..." is speech
    tag = rf"(?:^[ \t]*(?:(?:{known}|{re.escape(code or 'par')}) ?\d*)|\b(?-i:{inline}))[ \t]*:"
    if code:
        tag += r"|^[ \t]*\w+(?: \w+)?:(?!\d)"
    untagged, *rest = re.split(f"({tag})", text, flags=re.IGNORECASE | re.MULTILINE)
    speakers = [key(name) for name in rest[::2]]
    if code and speakers and key(code) not in speakers:
        raise InputError(f"{path}: no speaker is tagged {code}, as data.participant says")
    strange = sum(len(re.findall(r"\n[ \t]*[A-Z]\w*(?: \w+)?:\s", part)) for part in (f"\n{untagged}", *rest[1::2]))
    if not code and (strange > (0 if speakers else 1) or any(re.fullmatch(NUMBERED, name) for name in speakers)):
        raise InputError(
            f"{path}: lines start with tags that do not say who the participant is. Use --set data.participant=TAG."
        )
    sides = [name == key(code) if code else name.rstrip("0123456789") in PARTICIPANT for name in speakers]
    return [
        Turn(side, str(path), text=_spoken(part))
        for side, part in zip([True, *sides], [untagged, *rest[1::2]], strict=True)
    ]


def _spoken(text: str) -> str:
    """What stands in brackets is the transcriber's: a pause becomes its mark, and the rest goes."""

    def remark(match: re.Match[str]) -> str:
        inside = match[0][1:-1].strip().lower()
        if timed := re.fullmatch(r"(?:pause\W*)?(\d+(?:[.,]\d+)?) ?(?:s|secs?|seconds?)(?: pause)?", inside):
            return f" {pause_mark(float(timed[1].replace(',', '.')))} "
        size = {".": 0, "short pause": 0, "..": 1, "pause": 1, "...": 2, "long pause": 2}.get(inside)
        return " " if size is None else f" {MARKS[size]} "

    return " ".join(re.sub(r"\([^()]{0,200}\)|\[[^\[\]]{0,200}\]", remark, text).split())
