"""Reads a Word document as plain text, with the times that stand at the head of its turns."""

import re
import unicodedata
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from experiments.corpus.formats import chat
from experiments.corpus.formats.marks import Turn
from experiments.corpus.formats.plain import turns as plain
from experiments.corpus.formats.plain.lines import STAMP, TIME, is_certain
from experiments.corpus.formats.times import read_time
from search_spaces.errors import InputError

MOST_UNPACKED = 200 * 10**6  # In bytes.
HEAD = 70  # The characters at the start of a turn among which its tag and its times stand.


def read_word(file: BinaryIO, path: Path, code: str | None) -> list[Turn]:
    """Read the open ``file`` from ``path`` with its tracked changes accepted. ``code`` is the participant's tag."""
    import docx

    try:
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MOST_UNPACKED:
            raise InputError(f"{path}: unpacked, the document is over the limit of {MOST_UNPACKED // 10**6} MB")
        blocks = docx.Document(file).element.body.xpath(".//w:tr | .//w:p[not(ancestor::w:tr | ancestor::w:p)]")
    except zipfile.BadZipFile, KeyError, ValueError, SyntaxError:
        raise InputError(f"{path}: this is not a Word document (.docx), or it has a password") from None
    text = unicodedata.normalize("NFC", "\n".join(map(_text, blocks)))
    if chat.is_chat(text):
        return chat.read_turns(text, path, code)
    opening, *tagged = plain.read_turns(text, path, code)
    return [opening, *_timed(tagged, text.split("\n"))]


def _text(block: Any) -> str:
    """Return a paragraph's text, or a table's row with a tab between its cells."""
    if cells := block.xpath("./w:tc"):
        return "\t".join(" ".join(" ".join(map(_text, cell.xpath(".//w:p"))).split()) for cell in cells)
    return "".join(run.text for run in block.xpath(".//w:r[not(ancestor::w:moveFrom | ancestor::w:txbxContent)]"))


def _timed(turns: list[Turn], rows: list[str]) -> list[Turn]:
    """Give the ``turns`` their times, if each has some and they rise. A turn without an end lasts until the next."""
    heads = []
    for turn in turns:
        above = rows[turn.line - 2] if turn.line > 1 and re.fullmatch(rf"\W*{STAMP}\W*", rows[turn.line - 2]) else ""
        heads.append(re.search(STAMP, rows[turn.line - 1][:HEAD]) or re.search(STAMP, above))
    stamps = [head[0] for head in heads if head]
    if len(stamps) < len(turns) or not any(map(is_certain, stamps)):
        return turns
    times = [[read_time(one, "seconds")[0] for one in re.findall(rf"{TIME}|\d+\.\d+", stamp)] for stamp in stamps]
    starts = [found[0] or 0.0 for found in times]
    if starts != sorted(starts):
        return turns
    ends = [found[1] if found[1:] else later for found, later in zip(times, [*starts[1:], None], strict=True)]
    last = ((starts[-1],) * 2,) * turns[-1].participant  # Someone else's last turn, left untimed, runs to the end.
    return [
        replace(turn, spans=last if end is None else ((start, end),), unit="stated")
        for turn, start, end in zip(turns, starts, ends, strict=True)
    ]
