"""Reads a transcript as turns of speech, from CHAT or from plain text with or without speaker tags."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from experiments.corpus.formats import chat
from experiments.corpus.formats.marks import Turn
from experiments.corpus.formats.plain import turns as plain
from experiments.corpus.formats.reading import read_text
from search_spaces.errors import InputError

SUFFIXES = (".cha", ".txt")
MOST_BYTES = 5 * 10**6


def read_transcript(path: Path, code: str | None = None) -> list[Turn]:
    """Read the turns of a transcript, without its headers, timestamps and transcribers' codes.

    Args:
        path: A .cha or .txt file.
        code: The participant's tag or CHAT code, for a file whose own tags do not say who that is.

    Raises:
        InputError: If the file cannot be read, or does not show whose words it holds.
    """
    if path.suffix.lower() not in SUFFIXES:
        name = path if os.path.exists(path) else "a transcript cell"  # The cell may hold the speech itself.
        raise InputError(f"{name}: a transcript must be the path of a .cha or .txt file")
    text = read_text(path, MOST_BYTES)
    reader = chat if path.suffix.lower() == ".cha" or chat.is_chat(text) else plain
    return reader.read_turns(text, path, code)


def joined(turns: Sequence[Turn], *, participant: bool) -> str | None:
    """Return all that one side says, or None if it says no word.

    Args:
        turns: The turns of a transcript.
        participant: Whether to take the participant's turns, or those of everyone else.
    """
    text = " ".join(turn.text for turn in turns if turn.participant == participant and turn.text)
    return text if re.search(r"\w", text) else None
