"""Read the values in a table's cells. A blank cell gives None, and a cell that cannot be read is an error."""

import math
import re
import unicodedata
from typing import Literal

from experiments.corpus.formats.tables import key
from search_spaces.errors import InputError

BLANKS = {"", "na", "nan", "none", "null", "unknown", "missing"}  # as ``key`` spells them: N/A, ? and - too
SEXES: dict[str, Literal["f", "m"] | None] = {
    **dict.fromkeys(("f", "female", "woman", "w"), "f"),
    **dict.fromkeys(("m", "male", "man"), "m"),
    **dict.fromkeys(("other", "x", "nonbinary", "diverse", "prefernottosay")),
}
SPLITS: dict[str, Literal["train", "test"] | None] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def number(cell: str, what: str) -> float | None:
    """Return the number in ``cell``, which an error calls ``what``. A comma is read as a decimal comma."""
    if key(cell) in BLANKS:
        return None
    if not is_number(cell):
        raise InputError(f"the {what} {cell[:40]!r} is not a number")
    return float(_plain(cell))


def is_number(cell: str) -> bool:
    """Tell whether ``cell`` holds a finite number and nothing else."""
    text = _plain(cell)
    return bool(re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text)) and math.isfinite(float(text))


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace(",", ".").replace("\u2212", "-")


def choice[T](cell: str, what: str, known: dict[str, T | None]) -> T | None:
    """Return the value that ``known`` gives for ``cell``, which an error calls ``what``."""
    if key(cell) in BLANKS:
        return None
    if key(cell) not in known:
        raise InputError(f"the {what} {cell[:40]!r} is none of {', '.join(known)}")
    return known[key(cell)]


def group(cell: str) -> str | None:
    """Return the label in ``cell``. A column of numbers with a gap in it is often saved as 1.0 and 0.0."""
    return None if key(cell) in BLANKS else re.sub(r"^(\d)[.,]0+$", r"\1", cell)
