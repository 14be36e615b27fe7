"""The manifest: a table with a row a recording. Every corpus layout ends here."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments.corpus.cohort import DIAGNOSIS, LABEL, group_key
from experiments.corpus.formats import values
from experiments.corpus.formats.reading import folded
from experiments.corpus.formats.tables import read_table, write_table
from experiments.corpus.listing import Listing, some
from experiments.corpus.recording import Row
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
}
FILES = ("audio", "transcript", "segmentation")


def read_manifest(path: Path, corpora: Sequence[str] = ()) -> Listing:
    """A ``corpus`` column that names one of ``corpora`` in every row names the listing."""
    table = read_table(path, COLUMNS, required=["id"])
    if not table.columns & {"audio", "transcript"}:
        raise InputError(f"{path}: the manifest needs an audio or a transcript column")
    listing = Listing(path, path.absolute().parent.name if path.stem.lower() == "manifest" else path.name)
    if table.unread:
        listing.notes.append(f"Columns of {path.name} that are not read: {some(table.unread)}")
    stated = {row["corpus"] for _, row in table.rows}
    if len(stated) == 1 and stated <= set(corpora):
        listing.name = stated.pop()
    finder = _Finder(path.absolute().parent)
    for where, row in table.rows:
        if not row["id"] or any("\n" in cell for cell in row.values()):
            cause = "a cell runs over several lines; is a quote not closed?" if row["id"] else "the row has no id"
            listing.problems.append(f"{where}: {cause}")
            continue
        fields: dict[str, Any] = {name: finder.find(row[name]) for name in FILES}
        for name in ("score", "age"):
            with listing.collecting(where):
                fields[name] = values.number(row[name], name)
        with listing.collecting(where):
            fields["sex"] = values.choice(row["sex"], "sex", values.SEXES)
        with listing.collecting(where):
            fields["split"] = values.choice(row["split"], "split", values.SPLITS)
        group = values.group(row["label"]) or values.group(row["diagnosis"])
        diagnosis = DIAGNOSIS.get(group_key(row["diagnosis"]))
        if (LABEL.get(group_key(group or "")), diagnosis) in ((1, "HC"), (0, "dementia")):
            listing.problems.append(f"{where}: the label {group!r} contradicts the diagnosis {row['diagnosis']!r}")
        listing.rows.append(Row(row["id"], row["speaker"] or row["id"], group=group, diagnosis=diagnosis, **fields))
    named = [row["id"] for _, row in table.rows if row["speaker"]]
    if named and (unnamed := [row["id"] for _, row in table.rows if not row["speaker"]]):
        listing.notes.append(f"No speaker is given for {some(unnamed)}, so each counts as a person of their own.")
    return listing


def write_manifest(path: Path, rows: Sequence[Row], corpus: str | None = None) -> None:
    """Write ``rows`` with paths relative to ``path``. ``corpus`` is the layout or the demo that they came from."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: a manifest is written as CSV, so its name must end in .csv")
    folder = path.resolve().parent

    def cell(row: Row, name: str) -> object:
        value = corpus if name == "corpus" else getattr(row, name)
        if name == "label" and value is None:
            return row.group  # not recognised: left for the user to correct
        if isinstance(value, Path):
            target = value.parent.resolve() / value.name
            return (Path(os.path.relpath(target, folder)) if target.drive == folder.drive else target).as_posix()
        return int(value) if isinstance(value, float) and value.is_integer() else value

    rare = ("segmentation", "corpus")
    header = [name for name in COLUMNS if name not in rare or any(cell(row, name) for row in rows)]
    try:
        write_table(path, header, [[cell(row, name) for name in header] for row in rows])
    except OSError as error:
        raise InputError(f"{path}: cannot write the manifest: {error.strerror}") from None


class _Finder:
    """Finds files as the system that a manifest was written on would: with either slash and in any letter case."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.contents: dict[Path, dict[str, list[str]]] = {}

    def find(self, cell: str) -> Path | None:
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
