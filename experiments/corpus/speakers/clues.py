"""Gather everything that may name the person in a recording, and read a ``data.speaker`` setting from it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from experiments.config.data import names
from experiments.corpus.cohort import group_key
from experiments.corpus.formats.tables import key
from experiments.corpus.listing import some
from experiments.corpus.recording import Row
from experiments.corpus.speakers.names import KINDS, piece, words
from search_spaces.errors import InputError

MOST_FOLDERS = 9


@dataclass(frozen=True)
class Clues:
    """The names and cells that belong to a corpus's recordings. Each list has an entry for each row."""

    rows: Sequence[Row]
    names: dict[str, list[str]]  # by the words of data.speaker: id, name, transcript, folder, folder2 and so on
    columns: Mapping[str, list[str]] = field(default_factory=dict)  # a manifest's columns, by heading

    def heading(self, wanted: str) -> str:
        """Return the heading that the user means by ``wanted``."""
        for heading in self.columns:
            if key(heading) == key(wanted):
                return heading
        found = f"The columns are {some(self.columns, 30)}." if self.columns else "A plain folder has no columns."
        raise InputError(f"data.speaker: there is no column {wanted!r}. {found}")

    def term(self, term: str) -> list[str]:
        """Return what one ``term`` of data.speaker gives for each row, which is blank where it gives nothing."""
        source, _, rest = term.partition(":")
        if source == "class":
            return [row.group or "-" for row in self.rows]
        if source in ("column", "filled"):
            return self.columns[self.heading(rest)]
        return [piece(name, rest) for name in self.names.get(source, [""] * len(self.rows))]

    def people(self, setting: str) -> list[str]:
        """Return each row's person under a ``setting`` of data.speaker, which is blank where a term gives nothing."""
        return ["-".join(found) if all(found) else "" for found in zip(*map(self.term, names(setting)), strict=True)]


def gather(rows: Sequence[Row], folders: Sequence[Sequence[str]], columns: Mapping[str, list[str]]) -> Clues:
    """Return the clues of ``rows``, given the ``folders`` down to each one's file and a manifest's ``columns``."""
    found = {
        "name": [file.stem if (file := row.audio or row.transcript) else "" for row in rows],
        "id": [row.id for row in rows],
        "transcript": [row.transcript.stem if row.transcript else "" for row in rows],
    }
    upwards = [[name for name in reversed(place) if key(name) not in KINDS] for place in folders]
    for level in range(min(max(map(len, upwards), default=0), MOST_FOLDERS)):
        found[folder_term(level)] = [place[level] if level < len(place) else "" for place in upwards]
    return Clues(rows, found, columns)


def folder_term(level: int) -> str:
    """Return the word of data.speaker for the folder that lies ``level`` folders above a file's own."""
    return f"folder{level + 1}" if level else "folder"


def grouped(people: Sequence[str]) -> list[list[int]]:
    """Return the rows of each of ``people``, however the name is spelt. Blank names are left out."""
    groups = defaultdict(list)
    for index, name in enumerate(people):
        if spelt := words(name):
            groups[spelt].append(index)
    return list(groups.values())


def classes(rows: Sequence[Row]) -> list[str | None]:
    """Return the class of each of ``rows`` without its spelling, or None where it has none."""
    return [group_key(row.group) if row.group else None for row in rows]
