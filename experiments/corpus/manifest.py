"""Read and write the manifest, a table with a row for each recording. Every corpus layout can be written as one."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from experiments.config.data import DataOptions, names
from experiments.corpus.cohort import DIAGNOSIS, LABEL, class_name, group_key
from experiments.corpus.formats import values
from experiments.corpus.formats.missing import coded_ages, coded_scores
from experiments.corpus.formats.reading import folded
from experiments.corpus.formats.tables import NoHeader, Sheet, key, read_table, write_table
from experiments.corpus.listing import Listing, some
from experiments.corpus.recording import Row
from experiments.corpus.speakers import assign
from experiments.corpus.speakers.clues import gather
from experiments.corpus.speakers.columns import filled_down, is_blank, person_columns
from experiments.corpus.speakers.names import words
from search_spaces.errors import InputError

COLUMNS = {
    "id": ("id", "recordingid"),
    "speaker": ("speaker", "speakerid", "participant", "participantid", "subject", "subjectid", "patientid"),
    "audio": ("audio", "audiopath", "audiofile"),
    "transcript": ("transcript", "transcriptpath", "transcriptfile"),
    "label": ("label",),
    "diagnosis": ("diagnosis", "dx"),
    "split": ("split",),
    "score": ("score", "mmse"),
    "age": ("age",),
    "sex": ("sex", "gender"),
    "segmentation": ("segmentation",),
    "corpus": ("corpus",),
    "class_name": ("classname",),
    "score_name": ("scorename",),
}
LOOSE_AUDIO = ("file", "filename", "filepath", "path", "recording", "recordingfile", "audiofilename", "wav")
FILES = ("audio", "transcript", "segmentation")
PERSONAL = ("label", "diagnosis", "split", "sex")  # the columns that are merged along with the person's


def read_manifest(
    path: Path, corpora: Sequence[str] = (), options: DataOptions | None = None, *, people: bool = True
) -> Listing:
    """Read a manifest. Faults in its cells are collected as the listing's problems.

    Args:
        path: The table.
        corpora: The known corpora. The listing is named for one if the ``corpus`` column gives it in every row.
        options: The data.* settings, of which those that name the person, the label and the score are used.
        people: Whether to stop where it is unclear who is who.
    """
    options = options or DataOptions()
    table, speaker = _table(path, options), options.speaker
    tested = [any(values.SPLITS.get(word) == "test" for word in words(title)) for title in table.titles]
    if "split" not in table.headings and any(tested) and not all(tested):
        raise InputError(f"{path}: the sheets {some(table.titles)} look like a split. Give each a split column.")
    listing = Listing(path, path.absolute().parent.name if path.stem.lower() == "manifest" else path.name)
    listing.notes += table.notes
    table = _unmerged(_sound_rows(_with_ids(table, speaker), listing), speaker, listing)
    stated = {row["corpus"] for _, row in table.rows}
    if len(stated) == 1 and stated <= set(corpora):
        listing.name = stated.pop()
    finder = _Finder(path.absolute().parent)
    # A second column of people would contradict the speaker column of a manifest that is written from these rows.
    taken = {*table.headings.values(), *person_columns(table.cells, None)}
    others = {heading: cells for heading, cells in table.cells.items() if heading not in taken}
    others = {heading: cells for heading, cells in others.items() if not re.fullmatch(r"#\d+", heading)}
    for index, (where, row) in enumerate(table.rows):
        fields: dict[str, Any] = {name: finder.find(row[name]) for name in FILES}
        fields["columns"] = {heading: cells[index] for heading, cells in others.items()}
        for name in ("score", "age"):
            with listing.collecting(where):
                fields[name] = values.number(row[name], table.headings.get(name, name))
        with listing.collecting(where):
            fields["sex"] = values.choice(row["sex"], "sex", values.SEXES)
        with listing.collecting(where):
            fields["split"] = values.choice(row["split"], "split", values.SPLITS)
        group = values.group(row["label"]) or values.group(row["diagnosis"])
        diagnosis = DIAGNOSIS.get(group_key(row["diagnosis"]))
        if (LABEL.get(group_key(group or "")), diagnosis) in ((1, "HC"), (0, "dementia")):
            listing.problems.append(f"{where}: the label {group!r} contradicts the diagnosis {row['diagnosis']!r}")
        fields["class_name"] = row["class_name"] or class_name(group) or class_name(values.group(row["diagnosis"]))
        fields["score_name"] = row["score_name"] or _score_name(table.headings.get("score", "score"))
        listing.rows.append(Row(row["id"], row["id"], group=group, diagnosis=diagnosis, **fields))
    located = [(where, row) for (where, _), row in zip(table.rows, listing.rows, strict=True)]
    listing.problems += coded_scores([(at, row.score) for at, row in located], table.headings.get("score", "score"))
    listing.problems += coded_ages([(at, row.age) for at, row in located])
    folders = [(row["audio"] or row["transcript"]).replace("\\", "/").split("/")[:-1] for _, row in table.rows]
    used = assign.from_table(listing, gather(list(listing.rows), folders, table.cells), table, speaker, people)
    if unread := [one for one in table.cells if one not in {*table.headings.values(), *used} and one[0] != "#"]:
        listing.notes.append(f"Columns of {path.name} that, unless --column names them, are not read: {some(unread)}")
    return listing


def _table(path: Path, options: DataOptions) -> Sheet:
    """Read the table, whose header is known by its id column or, failing that, by its column of files."""
    named = {name: heading for name in ("label", "score") if (heading := getattr(options, f"{name}_column"))}
    columns = {**COLUMNS, **{name: (key(heading),) for name, heading in named.items()}}
    loose = columns | {"audio": LOOSE_AUDIO}
    for known, required in ((columns, "id"), (columns, "audio"), (columns, "transcript"), (loose, "audio")):
        with suppress(NoHeader):
            if (table := read_table(path, known, [required])).headings.keys() & {"audio", "transcript"}:
                break
    else:
        read_table(path, columns, ["id"])  # which says so if there is no header at all
        raise InputError(f"{path}: the manifest needs an audio or a transcript column")
    for name, heading in named.items():
        if name not in table.headings:
            raise InputError(f"{path}: data.{name}_column={heading}, but its columns are {some(table.cells, 30)}")
    return table


def _with_ids(table: Sheet, speaker: str | None) -> Sheet:
    """Name the rows after their files, if there is no id column or data.speaker says that it names the person."""
    ids, terms = [row["id"] for _, row in table.rows], {key(term.partition(":")[2]) for term in names(speaker)}
    if "id" in table.headings and (key(table.headings["id"]) not in terms or len(set(ids)) == len(ids)):
        return table
    files = [PurePosixPath((row["audio"] or row["transcript"]).replace("\\", "/")) for _, row in table.rows]
    stems = [file.stem for file in files if file.name]
    unique = len(set(map(folded, stems))) == len(stems)
    ids = [file.stem if unique or not file.name else f"{file.parent.name}-{file.stem}".lstrip("-") for file in files]
    return replace(table, rows=[(where, row | {"id": id}) for (where, row), id in zip(table.rows, ids, strict=True)])


def _score_name(heading: str) -> str | None:
    return None if key(heading) == "score" else "MMSE" if key(heading) == "mmse" else heading


def write_manifest(path: Path, rows: Sequence[Row], corpus: str | None = None) -> None:
    """Write ``rows`` as a manifest at ``path``, with relative paths. ``corpus`` names their layout or the demo."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: a manifest is written as CSV, so its name must end in .csv")
    folder = path.resolve().parent

    def cell(row: Row, name: str) -> object:
        value = corpus if name == "corpus" else getattr(row, name)
        if name == "class_name" and value == row.diagnosis:
            return None
        if name == "label" and value is None:
            return row.group  # not recognised: left for the user to correct
        if isinstance(value, Path):
            target = value.parent.resolve() / value.name
            return (Path(os.path.relpath(target, folder)) if target.drive == folder.drive else target).as_posix()
        return int(value) if isinstance(value, float) and value.is_integer() else value

    rare = ("segmentation", "corpus", "class_name", "score_name")
    header = [name for name in COLUMNS if name not in rare or any(cell(row, name) for row in rows)]
    others = list(dict.fromkeys(heading for row in rows for heading in row.columns))
    body = [[*(cell(row, name) for name in header), *map(row.columns.get, others)] for row in rows]
    try:
        write_table(path, header + apart_from(header, others), body)
    except OSError as error:
        raise InputError(f"{path}: cannot write the manifest: {error.strerror}") from None


def apart_from(ours: Sequence[str], headings: Sequence[str]) -> list[str]:
    """Return the user's ``headings``, with a mark on each that would be taken for one of ``ours`` beside it."""
    taken = set(map(key, ours))
    return [f"{heading} (original)" if key(heading) in taken else heading for heading in headings]


def _sound_rows(table: Sheet, listing: Listing) -> Sheet:
    """Return ``table`` without the rows that cannot be read at all, which become problems."""
    kept, what = [], "id" if "id" in table.headings else "file"
    for index, (where, row) in enumerate(table.rows):
        if not row["id"] or any("\n" in cell for cell in row.values()):
            cause = "a cell runs over several lines; is a quote not closed?" if row["id"] else f"the row has no {what}"
            listing.problems.append(f"{where}: {cause}")
        else:
            kept.append(index)
    cells = {heading: [column[index] for index in kept] for heading, column in table.cells.items()}
    return replace(table, rows=[table.rows[index] for index in kept], cells=cells)


def _unmerged(table: Sheet, speaker: str | None, listing: Listing) -> Sheet:
    """Fill down the columns that data.speaker calls ``filled``, and those that were merged in the same way."""
    wanted = {key(term.removeprefix("filled:")) for term in names(speaker) if term.startswith("filled:")}
    cells, rows = dict(table.cells), [(where, dict(row)) for where, row in table.rows]
    for heading in (heading for heading in cells if key(heading) in wanted):
        blank = [index for index, cell in enumerate(cells[heading]) if is_blank(cell)]
        if not blank:
            raise InputError(f"{listing.source}: data.speaker={speaker} has nothing to fill. Use column: for filled:.")
        cells[heading] = filled_down(cells[heading])
        for name in PERSONAL:
            if name in table.headings and not any(rows[index][1][name] for index in blank):
                listing.notes.append(f"A blank {table.headings[name]} cell is taken from the same person's row above.")
                for index in filter(None, blank):
                    rows[index][1][name] = rows[index - 1][1][name]
    return replace(table, rows=rows, cells=cells)


class _Finder:
    """Finds files as the system that a manifest was written on would: with either slash and in any letter case."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.contents: dict[Path, dict[str, list[str]]] = {}

    def find(self, cell: str) -> Path | None:
        """Return the file that ``cell`` names, or None if it names none."""
        if cell.upper() in ("", "NA", "N/A", "-"):
            return None
        return self._existing(self.folder / os.path.expanduser(cell.replace("\\", "/")))

    def _existing(self, path: Path) -> Path:
        if os.path.lexists(path) or path == path.parent:
            return path
        parent = self._existing(path.parent)
        if parent not in self.contents:
            self.contents[parent] = {}
            for name in os.listdir(parent) if os.path.isdir(parent) and os.access(parent, os.R_OK) else ():
                self.contents[parent].setdefault(folded(name), []).append(name)
        matches = self.contents[parent].get(folded(path.name), [])
        return parent / (matches[0] if len(matches) == 1 else path.name)
