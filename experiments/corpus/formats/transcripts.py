"""Reads a transcript as turns of speech, from CHAT, from plain text, or from the file that a tool saved."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from experiments.corpus.formats import chat
from experiments.corpus.formats.marks import Turn
from experiments.corpus.formats.plain import turns as plain
from experiments.corpus.formats.reading import opened, read_text
from experiments.corpus.formats.timed import cues, tiers, word
from search_spaces.errors import InputError

TIMED = (".textgrid", ".eaf", ".srt", ".vtt", ".json", ".docx")
SUFFIXES = (".cha", ".txt", *TIMED)  # In the order of preference, where a recording has several.
MOST_BYTES = 5 * 10**6  # Of CHAT and plain text. The other formats may have ten times as many.


def read_transcript(path: Path, code: str | None = None) -> list[Turn]:
    """Read the turns of a transcript, without its headers, timestamps and transcribers' codes.

    Args:
        path: A file that ends in one of ``SUFFIXES``.
        code: The participant's tag or CHAT code, for a file whose own tags do not say who that is.

    Raises:
        InputError: If the file cannot be read, or does not show whose words it holds.
    """
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        name = path if os.path.exists(path) else "a transcript cell"  # The cell may hold the speech itself.
        raise InputError(f"{name}: a transcript must be the path of a file that ends in {', '.join(SUFFIXES)}")
    if suffix in (".srt", ".vtt", ".json"):
        read = cues.read_recognised if suffix == ".json" else cues.read_subtitles
        return read(read_text(path, 10 * MOST_BYTES), path, code)
    if suffix in TIMED:
        with opened(path, 10 * MOST_BYTES) as file:
            if suffix == ".docx":
                return word.read_word(file, path, code)
            return (tiers.read_elan if suffix == ".eaf" else tiers.read_textgrid)(path, code)
    text = read_text(path, MOST_BYTES)
    reader = chat if suffix == ".cha" or chat.is_chat(text) else plain
    return reader.read_turns(text, path, code)


def may_be_transcript(path: Path, heard: bool) -> bool:
    """Tell whether a file at ``path`` in a folder is a transcript. JSON and Word files are often something else.

    With ``heard``, there is audio of the same name, or else the folder has no audio at all.
    """
    if (suffix := path.suffix.lower()) == ".json":
        with suppress(InputError), opened(path, 10 * MOST_BYTES) as file:
            return (
                bool(re.search(rb'^\W*"(?:start|end|text|id|speaker)"|"segments"', data := file.read()))
                and b'"start"' in data
            )
        return False
    return suffix in SUFFIXES and (heard or suffix != ".docx")


def joined(turns: Sequence[Turn], *, participant: bool) -> str | None:
    """Return all that one side says, or None if it says no word.

    Args:
        turns: The turns of a transcript.
        participant: Whether to take the participant's turns, or those of everyone else.
    """
    text = " ".join(turn.text for turn in turns if turn.participant == participant and turn.text)
    return text if re.search(r"\w", text) else None
