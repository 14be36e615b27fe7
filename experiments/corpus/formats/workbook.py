"""Read an .xlsx workbook as a spreadsheet program shows it, with its merged cells, hidden parts and formulas."""

import re
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.corpus.formats.reading import opened
from search_spaces.errors import InputError

MOST_ROWS = 1_000_000
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula whose result the file does not hold


@dataclass(frozen=True)
class Grid:
    """The cells of one worksheet, or of a text file that is split at one separator."""

    rows: list[tuple[int, list[str]]]  # each with its line number
    title: str = ""
    hidden: bool = False
    hidden_rows: frozenset[int] = frozenset()  # line numbers
    hidden_columns: frozenset[int] = frozenset()  # counted from 0
    filtered: bool = False  # whether a filter is what hides the rows


def read_workbook(path: Path, most_bytes: int) -> list[Grid]:
    """Return a grid for each sheet of the workbook at ``path``, which may be ``most_bytes`` long at most."""
    import openpyxl

    with opened(path, most_bytes) as file, warnings.catch_warnings(action="ignore"):  # of styles that it drops
        try:
            # A program that cannot calculate stores 0 for each formula, and asks for a calculation on opening.
            stale = b'fullCalcOnLoad="1"' in zipfile.ZipFile(file).read("xl/workbook.xml")
            # openpyxl gives either the formulas or their results, and leaves the layout out of its streaming mode.
            layouts = openpyxl.load_workbook(file).worksheets
            results = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            return [_grid(*pair, stale) for pair in zip(results, layouts, strict=True)]
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
            raise InputError(f"{path}: this is not a readable .xlsx workbook ({type(error).__name__})") from None


def _grid(sheet: Any, layout: Any, stale: bool) -> Grid:
    sheet.reset_dimensions()  # some programs state a wrong size
    lines = zip(range(1, MOST_ROWS), sheet.iter_rows(), strict=False)
    rows = {line: shown for line, cells in lines if any(shown := [_shown(cell, layout, stale) for cell in cells])}
    for merged in layout.merged_cells.ranges:  # only the top cell holds the value that all the rows show
        top, place = rows.get(merged.min_row, []), merged.min_col - 1
        for line in range(merged.min_row + 1, merged.max_row + 1):
            if line in rows and place < len(top):
                rows[line] += [""] * (place + 1 - len(rows[line]))
                rows[line][place] = top[place]
    columns = [range(one.min - 1, one.max) for one in layout.column_dimensions.values() if one.hidden]
    return Grid(
        list(rows.items()),
        layout.title,
        layout.sheet_state != "visible",
        frozenset(line for line, row in layout.row_dimensions.items() if row.hidden),
        frozenset(place for places in columns for place in places),
        any(one and one.filterColumn for one in (layout.auto_filter, *(t.autoFilter for t in layout.tables.values()))),
    )


def _shown(cell: Any, layout: Any, stale: bool) -> str:
    """Return a cell as the spreadsheet shows it: the number 1 in the format 000 is the id 001."""
    empty = cell.value is None and cell.data_type != "str"  # a formula whose result is "" has the type str
    doubtful = hasattr(cell, "row") and (empty or (stale and cell.value == 0))
    if doubtful and layout.cell(cell.row, cell.column).data_type == "f":
        return UNCALCULATED
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)
