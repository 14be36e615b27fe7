"""Find the columns that a user names, by their headings or by a pattern."""

import difflib
import fnmatch
import re
from collections.abc import Sequence

from experiments.corpus.formats.tables import key
from experiments.corpus.listing import some
from experiments.corpus.manifest import COLUMNS
from experiments.corpus.recording import Row
from experiments.corpus.speakers.columns import HEADING
from search_spaces.errors import InputError

FACTS = ("age", "sex", "score")  # the fields of a row that a model may read, which the known corpora have too
REPEATED = re.compile(r" #\d+$")  # ends a heading that an earlier column has too


def field_of(name: str) -> str | None:
    """Return the manifest's own column that the heading ``name`` stands for, such as sex for gender, if any."""
    return next((field for field, headings in COLUMNS.items() if key(name) in headings), None)


def has_column(rows: Sequence[Row], name: str) -> bool:
    """Tell whether ``rows`` have the column ``name``. An age, sex or score counts only if some row gives one."""
    return _heading(rows[0], name) is not None or any(cells_of(rows, name))


def _heading(row: Row, name: str) -> str | None:
    return name if name in row.columns else next((one for one in row.columns if key(one) == key(name)), None)


def cells_of(rows: Sequence[Row], name: str) -> list[str]:
    """Return the cell of each of ``rows`` in the column ``name``. A column that is absent has only empty cells."""
    if (heading := _heading(rows[0], name)) is None:
        field = field_of(name)
        facts = [getattr(row, field) if field in FACTS else None for row in rows]
        return ["" if fact is None else str(fact).removesuffix(".0") for fact in facts]
    if any(" #" in one and key(REPEATED.sub("", one)) == key(heading) for one in rows[0].columns if one != heading):
        raise InputError(f"more than one column is headed {heading}. Give each a heading of its own.")
    return [row.columns.get(heading, "") for row in rows]


def expanded(asked: Sequence[str], rows: Sequence[Row]) -> dict[str, bool]:
    """Return the columns of ``rows`` that the names and patterns in ``asked`` select, or refuse one that selects none.

    Each column comes with whether it was named itself, and not only matched by a pattern.
    """
    facts = [name for name in FACTS if any(getattr(row, name) is not None for row in rows)]
    known = {key(name): name for name in (*facts, *rows[0].columns)}
    found: dict[str, bool] = {}
    for entry in asked:
        whole = key(entry) in known and not re.search(r"[*?]", entry)
        for name in [entry] if whole or entry in known.values() else map(str.strip, entry.split(",")):
            if re.search(r"[*?]", name) and name not in known.values():
                found |= {one: found.get(one, False) for one in _matches(name, list(known.values()))}
            else:
                found[_named(name, known)] = True
    return found


def _matches(pattern: str, known: list[str]) -> list[str]:
    plain = pattern.casefold().replace("[", "[[]")  # openSMILE's headings hold brackets, as in mfcc_sma[1]
    if found := sorted(name for name in known if fnmatch.fnmatchcase(name.casefold(), plain)):
        return found
    raise InputError(f"no column matches '{pattern}'. A model can read: {some(known) or 'none'}.")


def _named(name: str, known: dict[str, str]) -> str:
    field = field_of(name)
    if found := known.get(key(name)) or known.get(field or ""):
        return found
    if field in ("label", "diagnosis"):
        raise InputError(f"the column {name} is the label, which a model must not read")
    if (field and field not in FACTS) or HEADING.fullmatch(key(name)):
        raise InputError(f"the column {name} names the recording, its speaker or its split, and is no measure")
    near = difflib.get_close_matches(name, known.values(), 1)
    hint = f"Did you mean {near[0]}?" if near else f"A model can read: {some(known.values()) or 'none'}."
    raise InputError(f"there is no column '{name}' with any value in it. {hint}")
