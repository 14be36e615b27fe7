"""Read tables as people save them: with any usual separator or as .xlsx, with titles, padding and empty rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.corpus.formats.reading import read_text
from experiments.corpus.formats.spreadsheet import csv_text, unguarded
from experiments.corpus.formats.workbook import UNCALCULATED, Grid, read_workbook
from experiments.corpus.listing import some
from experiments.files import write_text
from search_spaces.errors import InputError

MOST_BYTES = 50 * 10**6
END = "\0"  # a last line of our own: a quote that is never closed swallows it
ERROR = re.compile(r"#(N/A|NAME\?|[A-Z]+(/0)?!|#+)|Err:\d+")  # what a spreadsheet shows for a formula that failed
OPTIONAL = ("score", "age", "sex")  # here #N/A, a look-up that found nothing, is an ordinary missing value
GROUPING = {"speaker", "split"}  # a sheet that holds one of these cannot be passed over
# A sheet with such a title may hold rows that are not meant to be read with the others.
SET_APART = re.compile(
    r"exclu|withdr|drop|remov|reject|discard|ineligible|unus|not ?use|\bold\b|draft|back ?up|copy|archiv|pilot|example"
    r"|template|\(\d+\)",
    re.IGNORECASE,
)
ENDING = re.compile(r"(?<=\w)\.[a-z][a-z\d]{2,3}$", re.IGNORECASE)  # of a file's name

Columns = Mapping[str, Sequence[str]]  # our name for a column, and its headings, best first, as ``key`` spells them


class NoHeader(InputError):
    """No row of the table names all the columns that are required."""


@dataclass(frozen=True)
class Sheet:
    """A table that has been read. The sheets of a workbook that have the same columns are joined in one."""

    headings: dict[str, str]  # the heading of each column that was asked for and found
    rows: list[tuple[str, dict[str, str]]]  # the file and line, and a cell for every column asked for
    cells: dict[str, list[str]]  # every column by its heading, with a cell for each of ``rows``
    titles: tuple[str, ...] = ()  # of the workbook's sheets that were read
    notes: tuple[str, ...] = ()  # what the user should know of hidden and unread parts


@dataclass(frozen=True)
class _Table:
    """A grid whose header has been found."""

    grid: Grid
    start: int  # the header's index in the grid
    places: dict[str, int]  # of the columns that were asked for


def key(text: str) -> str:
    """Return ``text`` without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def read_table(path: Path, columns: Columns, required: Sequence[str]) -> Sheet:
    """Read a table whose header is the row that names the most columns. Hidden sheets are not read.

    Args:
        path: A text file or an .xlsx workbook.
        columns: The columns to look for, each with the headings that it may have.
        required: Those of the columns that the header must have.
    """
    grids = [grid for grid in map(_tidy, _grids(path)) if grid.rows]
    hidden = some(repr(grid.title) for grid in grids if grid.hidden)
    tables = [_find_header(grid, columns, required) for grid in grids if not grid.hidden]
    if not (complete := [table for table in tables if set(required) <= table.places.keys()]):
        raise NoHeader(
            f"{path}: found no header row with the column{'s' * (len(required) > 1)} {', '.join(required)}"
            + f". Hidden sheets are not read: {hidden}" * bool(hidden)
        )
    best = max(complete, key=lambda table: (table.start + 1 < len(table.grid.rows), len(table.places), -table.start))
    if not best.grid.title:
        return _read(path, best, columns)
    chosen = _same_tables(path, best, tables, required)
    sheets = [_read(path, table, columns, titled=len(grids) > 1) for table in chosen]
    titles = tuple(table.grid.title for table in chosen)
    unread = some(repr(grid.title) + " (hidden)" * grid.hidden for grid in grids if grid.title not in titles)
    notes = [note for sheet in sheets for note in sheet.notes]
    notes += [f"Read the sheets {some(map(repr, titles))} of {path.name} as one table."] * (len(titles) > 1)
    notes += [f"Sheets of {path.name} that are not read: {unread}"] * bool(unread)
    return replace(_joined(sheets), titles=titles, notes=tuple(notes))


def write_table(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Write ``header`` and ``rows`` to ``path`` as CSV, with a blank cell for None."""
    write_text(path, csv_text(["" if cell is None else str(cell) for cell in row] for row in (header, *rows)))


def refuse_error(where: str, heading: str, cell: str) -> None:
    """Refuse a ``cell`` whose formula failed or was never calculated, naming its line, ``where``, and ``heading``."""
    if cell == UNCALCULATED:
        raise InputError(
            f"{where}: the {heading} cell is a formula whose result is not stored. "
            "Open the workbook in a spreadsheet program, let it calculate, and save it."
        )
    if ERROR.fullmatch(cell):
        raise InputError(f"{where}: the {heading} cell holds the spreadsheet error {cell}. Correct its formula.")


def _find_header(grid: Grid, columns: Columns, required: Sequence[str]) -> _Table:
    tables = [_Table(grid, start, _places(cells, columns)) for start, (_, cells) in enumerate(grid.rows[:50])]
    return max(tables, key=lambda table: (set(required) <= table.places.keys(), len(table.places), -table.start))


def _places(cells: list[str], columns: Columns) -> dict[str, int]:
    keys = [key(cell) for cell in cells]
    found = {name: [keys.index(heading) for heading in known if heading in keys] for name, known in columns.items()}
    return {name: places[0] for name, places in found.items() if places}


def _same_tables(path: Path, best: _Table, tables: list[_Table], required: Sequence[str]) -> list[_Table]:
    """Return the sheets with the columns of ``best``, and refuse another that may hold part of the table."""
    same = [table for table in tables if table.places.keys() == best.places.keys()]
    titles = [table.grid.title for table in same if table.start + 1 < len(table.grid.rows)]
    if len(titles) > 1 and (apart := [title for title in titles if SET_APART.search(title.replace("_", " "))]):
        raise InputError(
            f"{path}: the sheets {some(map(repr, titles))} have the same columns, but the title {apart[0]!r} sets one "
            "apart. Hide that sheet to leave its rows out, or rename it to read them."
        )
    files = {file for table in same for file in _files(table.grid)}
    endings = {Path(file).suffix for file in files}
    for table in tables:
        names, shared = table.places.keys(), table.places.keys() & best.places.keys()
        if table in same:
            continue
        keyed = set(required) <= names and (shared - set(required) or names & GROUPING)
        if table.start + 1 < len(table.grid.rows) and (keyed or len(shared) >= max(2, len(best.places) - 1)):
            raise InputError(
                f"{path}: the sheets {best.grid.title!r} and {table.grid.title!r} both look like the table, but only "
                f"one has the column {some(sorted(names ^ best.places.keys()))}. Give them the same header to read "
                "both, or hide the one that is not meant."
            )
        if sum(Path(file).suffix in endings for file in _files(table.grid) - files) > 1:
            raise InputError(
                f"{path}: the sheet {table.grid.title!r} lists files that {best.grid.title!r} does not. Give them the "
                "same header to read both, or hide the one that is not meant."
            )
    return same


def _files(grid: Grid) -> set[str]:
    return {re.split(r"[/\\]", cell)[-1].lower() for _, cells in grid.rows for cell in cells if ENDING.search(cell)}


def _read(path: Path, table: _Table, columns: Columns, titled: bool = False) -> Sheet:
    grid, places = table.grid, table.places
    source = f"{path}, sheet {grid.title!r}" if titled else str(path)
    if grid.rows[-1][1][-1].endswith(END):
        start = grid.rows[-2][0] + 1 if len(grid.rows) > 1 else 1
        raise InputError(f"{source}, line {start}: a quote is not closed")
    (_, header), *below = grid.rows[table.start :]
    keys = [key(heading) for heading in header]
    if twice := [header[place] for place in places.values() if keys.count(keys[place]) > 1]:
        raise InputError(f"{source}: more than one column is headed {some(twice)}")
    width = max(place for place, heading in enumerate(header) if heading) + 1
    if long := [line for line, cells in below if any(cells[width:])]:
        raise InputError(
            f"{source}, line {some(long)}: more cells than the header has. Quote a value that holds the separator."
        )
    body = {}
    for line, cells in below:
        cells = cells + [""] * (width - len(cells))
        if all(key(cells[place]) == keys[place] for place in places.values()):
            continue  # the header again, where two tables were joined
        if not any(cells[place] for place in places.values()) and all(map(ERROR.fullmatch, filter(None, cells))):
            continue  # a formula that was filled down past the last row
        for name, place in places.items():
            if not (name in OPTIONAL and cells[place] == "#N/A"):
                refuse_error(f"{source}, line {line}", header[place], cells[place])
        body[line] = cells
    headings = [
        header[place] if keys[place] and keys.index(keys[place]) == place else f"{header[place]} #{place + 1}".strip()
        for place in range(width)
    ]
    blank = dict.fromkeys(columns, "")
    return Sheet(
        {name: header[place] for name, place in places.items()},
        [(f"{source}, line {n}", blank | {name: row[at] for name, at in places.items()}) for n, row in body.items()],
        {heading: [row[place] for row in body.values()] for place, heading in enumerate(headings)},
        notes=_hidden_parts(source, table, header, sorted(grid.hidden_rows & body.keys())),
    )


def _hidden_parts(source: str, table: _Table, header: list[str], lines: list[int]) -> tuple[str, ...]:
    """Say which hidden cells are read. A filter only changes the view, but a row may be hidden to withdraw it."""
    if lines and not table.grid.filtered:
        raise InputError(
            f"{source}, line {some(lines)}: the row is hidden, so it is unclear whether it counts. "
            "Unhide it to read it, or delete it."
        )
    columns = [header[place] for place in table.places.values() if place in table.grid.hidden_columns]
    notes = [f"{source}: a filter hides {len(lines)} rows. They are read like the others."] * bool(lines)
    return (*notes, *(f"{source}: the column {heading} is hidden, and is read." for heading in columns))


def _joined(sheets: list[Sheet]) -> Sheet:
    """Put sheets below one another. Each may spell a heading in its own way, or lack a column that is not asked for."""
    first = sheets[0]
    spelling = {key(heading): heading for sheet in reversed(sheets) for heading in sheet.cells}
    rows: list[tuple[str, dict[str, str]]] = []
    cells: dict[str, list[str]] = {}
    for sheet in sheets:
        usual = {heading: first.headings[name] for name, heading in sheet.headings.items()}
        for heading, column in sheet.cells.items():
            joined = cells.setdefault(usual.get(heading, spelling[key(heading)]), [])
            joined += [""] * (len(rows) - len(joined)) + column
        rows += sheet.rows
    return Sheet(first.headings, rows, {name: one + [""] * (len(rows) - len(one)) for name, one in cells.items()})


def _grids(path: Path) -> Iterator[Grid]:
    """Yield each way to read the file: a grid for each sheet, or for each separator."""
    if path.suffix.lower() in (".xls", ".xlsm", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path}: {path.suffix} is not read. Save the table as .xlsx or CSV.")
    if path.suffix.lower() == ".xlsx":
        yield from read_workbook(path, MOST_BYTES)
        return
    text = read_text(path, MOST_BYTES)
    for separator in [separator for separator in ",;\t|" if separator in text] or [","]:
        reader = csv.reader(io.StringIO(f"{text}\n{END}"), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, cells) for cells in reader]
        except csv.Error:
            raise InputError(f"{path}, line {reader.line_num}: a cell is too long, or a quote is not closed") from None
        yield Grid([row for row in rows if row[1] != [END]])


def _tidy(grid: Grid) -> Grid:
    bare = ((line, [unguarded(cell.strip().strip("\ufeff\u200b")) for cell in cells]) for line, cells in grid.rows)
    return replace(grid, rows=[(line, cells) for line, cells in bare if any(cells)])
