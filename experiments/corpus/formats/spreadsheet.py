"""Write CSV that a spreadsheet program shows as it is, and never runs as a formula."""

import csv
import io
import re
from collections.abc import Iterable

FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")  # leading quotes count too, or `unguarded` could not undo `guarded`
NUMBER = re.compile(r"-|[+-]?\d+(\.\d+)?(e[+-]?\d+)?")


def guarded(text: str) -> str:
    """Return ``text``, behind an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def unguarded(text: str) -> str:
    """Return ``text`` without the apostrophe that ``guarded`` puts in front."""
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def csv_text(rows: Iterable[Iterable[str]]) -> str:
    """Return ``rows`` as CSV in which no cell is a formula."""
    buffer = io.StringIO()
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(map(guarded, row))  # its own CRLF ending makes it quote a lone CR too
        buffer.write(line.getvalue().removesuffix("\r\n") + "\n")
    return buffer.getvalue()
