"""Read the cells of one of the user's columns, as numbers or as categories."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from experiments.corpus.columns.names import cells_of, field_of
from experiments.corpus.formats import values
from experiments.corpus.formats.missing import coded_measures
from experiments.corpus.formats.tables import ERROR, key, refuse_error
from experiments.corpus.listing import Listing
from experiments.corpus.recording import Row
from search_spaces.branches.columns import OTHER, Value

LARGEST = 1e18  # whose square still fits in float32
FEWEST_SPEAKERS = 3  # of a category that is stored by its name, so that a genotype holds no one person's value
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
MEASURE = re.compile(r"[+-]?\d+([.,]\d+)?\s*(%|y|yrs?\.?|years?)?", re.IGNORECASE)  # a number with its unit


def holds_numbers(cells: Sequence[str]) -> bool:
    """Tell whether half of the filled ``cells`` or more are numbers, so that any other is a mistake among them."""
    filled = [cell for cell in cells if key(cell) not in values.BLANKS and not ERROR.fullmatch(cell)]
    return 2 * sum(bool(values.is_number(cell) or MEASURE.fullmatch(cell)) for cell in filled) >= max(len(filled), 1)


def numbers(rows: Sequence[Row], name: str, listing: Listing) -> list[Value]:
    """Return the number in each cell of a column, or None where it is empty.

    Args:
        rows: The rows to read.
        name: The column.
        listing: Collects a problem for the first cell that is no number, and for each code for a missing value.
    """
    cells, found = _checked_cells(rows, name), list[float | None]()
    for row, cell in zip(rows, cells, strict=True):
        if key(cell) not in values.BLANKS and not (
            values.is_number(cell) and abs(values.number(cell, name) or 0) < LARGEST
        ):
            listing.problems.append(
                f"recording {row.id}: the {name} cell is not a plain number. Write one without a unit, or leave the "
                f"cell empty. If the column holds categories, train with --set columns.categories={name}."
            )
            return [None] * len(rows)
        found.append(values.number(cell, name))
    commas = [cell for cell in cells if "," in cell]
    others = [number for number, cell in zip(found, cells, strict=True) if number and "," not in cell]
    if commas and all(map(THOUSANDS.fullmatch, commas)) and any(abs(n) >= 100 or not n.is_integer() for n in others):
        listing.problems.append(
            f"the comma in the {name} {commas[0]} may be a decimal comma or mark thousands. Write the column's "
            "numbers without a mark for thousands, and all with the same decimal mark."
        )
    if field_of(name) not in ("age", "score"):  # which every reader has checked
        located = [(f"recording {row.id}", number) for row, number in zip(rows, found, strict=True)]
        listing.problems += coded_measures(located, name)
    return list(found)


def categories(rows: Sequence[Row], name: str, known: Collection[str] = ()) -> list[Value]:
    """Return the category in each cell of a column, without its case and spacing, or None where the cell is empty.

    Args:
        rows: The rows to read.
        name: The column.
        known: The categories of a trained model.
    """
    cells = [" ".join(unicodedata.normalize("NFKC", cell).casefold().split()) for cell in _checked_cells(rows, name)]
    cells = [re.sub(r"^(\d+)[.,]0+$", r"\1", cell.replace("\u2212", "-")) for cell in cells]
    # "None" is an answer among categories, as for schooling or medication, and so is a minus sign beside a plus.
    answers = {"none", *(("+", "-") if "+" in (*cells, *known) else ())}
    return [cell if cell in answers or key(cell) not in values.BLANKS else None for cell in cells]


def pooled(rows: Sequence[Row], found: Sequence[Value]) -> list[Value]:
    """Return the values ``found`` in ``rows``, with those that only one or two speakers have made one category."""
    speakers = defaultdict(set)
    for row, value in zip(rows, found, strict=True):
        speakers[value].add(row.speaker)
    return [value if value is None or len(speakers[value]) >= FEWEST_SPEAKERS else OTHER for value in found]


def _checked_cells(rows: Sequence[Row], name: str) -> list[str]:
    cells = cells_of(rows, name)
    for row, cell in zip(rows, cells, strict=True):
        if cell != "#N/A":
            refuse_error(f"recording {row.id}", name, cell)
    return cells
