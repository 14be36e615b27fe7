"""Tables as people save them: any usual separator or .xlsx, with titles, padding and empty rows."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.corpus.formats.reading import opened, read_text
from experiments.corpus.formats.spreadsheet import csv_text, unguarded
from experiments.corpus.listing import some
from experiments.files import write_text
from search_spaces.errors import InputError

MOST_BYTES = 50 * 10**6
MOST_ROWS = 1_000_000
END = "\0"  # a last line of our own: a quote that is never closed swallows it

Columns = Mapping[str, Sequence[str]]  # our name for a column, and its headings, best first, as ``key`` spells them
Grid = list[tuple[int, list[str]]]  # the rows that hold anything, with their line numbers


@dataclass(frozen=True)
class Sheet:
    columns: frozenset[str]
    unread: tuple[str, ...]  # the other headings
    rows: list[tuple[str, dict[str, str]]]  # the file and line, and a cell for every column asked for


def key(text: str) -> str:
    """``text`` without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", text.casefold())


def read_table(path: Path, columns: Columns, required: Sequence[str]) -> Sheet:
    """The header is the row that names the most ``columns``, the ``required`` among them."""
    candidates = [
        (len(places), -start, grid, places)
        for grid in _grids(path)
        for start, (_, cells) in enumerate(grid[:50])
        if set(required) <= set(places := _places(cells, columns))
    ]
    if not candidates:
        wanted = ", ".join(required)
        raise InputError(f"{path}: found no header row with the column{'s' * (len(required) > 1)} {wanted}")
    _, above, grid, places = max(candidates, key=lambda candidate: candidate[:2])
    if grid[-1][1][-1].endswith(END):
        start = grid[-2][0] + 1 if len(grid) > 1 else 1
        raise InputError(f"{path}, line {start}: a quote is not closed")
    (_, header), *body = grid[-above:]
    keys = [key(heading) for heading in header]
    if twice := [header[place] for place in places.values() if keys.count(keys[place]) > 1]:
        raise InputError(f"{path}: more than one column is headed {some(twice)}")
    width = max(place for place, heading in enumerate(header) if heading) + 1
    if long := [line for line, cells in body if any(cells[width:])]:
        raise InputError(
            f"{path}, line {some(long)}: more cells than the header has. Quote a value that holds the separator."
        )
    rows = []
    for line, cells in body:
        if cells != header:  # repeated where two tables were joined
            found = {name: cells[place] for name, place in places.items() if place < len(cells)}
            rows.append((f"{path}, line {line}", dict.fromkeys(columns, "") | found))
    unread = (heading for place, heading in enumerate(header) if heading and place not in places.values())
    return Sheet(frozenset(places), tuple(unread), rows)


def write_table(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    write_text(path, csv_text(["" if cell is None else str(cell) for cell in row] for row in (header, *rows)))


def _places(cells: list[str], columns: Columns) -> dict[str, int]:
    keys = [key(cell) for cell in cells]
    found = {name: [keys.index(heading) for heading in known if heading in keys] for name, known in columns.items()}
    return {name: places[0] for name, places in found.items() if places}


def _grids(path: Path) -> Iterator[Grid]:
    """Each way to read the file: a grid for each sheet, or for each separator."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: {path.suffix} is not read. Save the table as .xlsx or CSV.")
    if path.suffix.lower() == ".xlsx":
        yield from _sheets(path)
        return
    text = read_text(path, MOST_BYTES)
    for separator in [separator for separator in ",;\t|" if separator in text] or [","]:
        reader = csv.reader(io.StringIO(f"{text}\n{END}"), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, cells) for cells in reader]
        except csv.Error:
            raise InputError(f"{path}, line {reader.line_num}: a cell is too long, or a quote is not closed") from None
        yield _tidy([row for row in rows if row[1] != [END]])


def _sheets(path: Path) -> list[Grid]:
    import openpyxl

    with opened(path, MOST_BYTES) as file, warnings.catch_warnings(action="ignore"):  # of styles that it drops
        try:
            grids = []
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs state a wrong size
                rows = zip(range(1, MOST_ROWS), sheet.iter_rows(), strict=False)
                grids.append(_tidy([(line, [_shown(cell) for cell in cells]) for line, cells in rows]))
            return grids
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
            raise InputError(f"{path}: this is not a readable .xlsx workbook ({type(error).__name__})") from None


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it: the number 1 in the format 000 is the id 001."""
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)


def _tidy(rows: Grid) -> Grid:
    bare = ((line, [unguarded(cell.strip().strip("\ufeff\u200b")) for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in bare if any(cells)]
