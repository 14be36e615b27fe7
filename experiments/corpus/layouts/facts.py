"""The label tables that ship with the corpora, joined on the recording's or the person's name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from experiments.config.data import DataOptions
from experiments.corpus.cohort import LABEL, group_key
from experiments.corpus.formats import values
from experiments.corpus.formats.reading import folded
from experiments.corpus.formats.tables import read_table
from experiments.corpus.layouts.tree import AUDIO, Tree, beside
from experiments.corpus.listing import Listing

COLUMNS = {
    "id": ("adressfname", "addressfname", "tkdname", "recordid", "ids", "id"),
    "group": ("dx", "label", "diagnosis", "class"),
    "score": ("mmse", "convertedmmse", "score"),
    "age": ("age",),
    "sex": ("sex", "gender"),
    "split": ("split", "trainordev"),
    "speaker": ("sid",),
}
SEXES = values.SEXES | {"0": "m", "1": "f"}  # as ADReSS codes them
SPLITS = values.SPLITS | {"dev": "test"}  # PROCESS withholds its test set


class Facts:
    """Fields of ``Row`` by name. ``usual`` is the pattern of the tables' names, and ``data.labels`` adds one."""

    def __init__(self, tree: Tree, usual: Iterable[str], options: DataOptions, listing: Listing) -> None:
        self.listing = listing
        self.known: dict[str, dict[str, Any]] = defaultdict(dict)
        self.spelling: dict[str, str] = {}
        self.used: set[str] = set()
        named = Path(options.labels) if options.labels else None
        tables = [table for one in usual for table in tree.nearby(one) or (beside(named, one) if named else [])]
        self.named = self._read(named) if named else None
        self.source = named
        for table in dict.fromkeys(tables):
            if not (named and table.resolve() == named.resolve()):
                self._read(table)
                if not table.is_relative_to(tree.root):
                    listing.notes.append(f"Read {table}, which lies outside the corpus folder.")

    def of(self, name: str, **given: Any) -> dict[str, Any]:
        """The fields for ``name``. ``given`` are those that the file's place implies."""
        self.used.add(folded(name))
        fields = {field: value for field, value in given.items() if value is not None}
        self._merge(name, fields, self.known.get(folded(name), {}))
        return fields

    def finish(self) -> None:
        """Account for what the tables list and the folder lacks."""
        absent = [self.spelling[name] for name in self.known if name not in self.used]
        self.listing.exclude(absent, "listed in a table, but there is no file")
        if self.named is not None and not self.named & self.used:
            self.listing.problems.append(f"data.labels: {self.source} gives no label or score for any recording here")
        elif any(row.group is None for row in self.listing.rows):
            self.listing.notes.append("Labels are missing. If they ship separately, use --set data.labels=FILE.")

    def _read(self, path: Path) -> set[str]:
        """Add a table, and return the names that it gives a label or a score."""
        answer = "score" if "task2" in path.name.lower() else "group"  # ADReSSo's filled-in submission forms
        columns = {**COLUMNS, answer: (*COLUMNS[answer], "prediction")}
        if path.stem.lower() == "dx-mmse":  # its id is the Pitt visit, and only its speakers are news
            columns = dict.fromkeys(COLUMNS, ()) | {"id": ("adressfname",), "speaker": ("sid",)}
        labelled = set()
        with self.listing.collecting():
            for where, row in read_table(path, columns, required=["id"]).rows:
                name = re.sub(f"{AUDIO}$", "", row["id"], flags=re.IGNORECASE)
                with self.listing.collecting(where):
                    fields = {field: value for field, value in _fields(row).items() if value is not None}
                    self.spelling[folded(name)] = name or where
                    self._merge(name, self.known[folded(name)], fields)
                    labelled |= {folded(name)} if fields.keys() & {"group", "score"} else set()
        return labelled

    def _merge(self, name: str, fields: dict[str, Any], more: dict[str, Any]) -> None:
        if "group" in fields and "group" in more:
            first, second = (LABEL.get(group_key(one["group"]), one["group"]) for one in (fields, more))
            if first != second:
                self.listing.problems.append(f"{name} is labelled both {fields['group']} and {more['group']}")
        fields |= more | fields


def _fields(row: dict[str, str]) -> dict[str, Any]:
    return {
        "group": values.group(row["group"]),
        "score": values.number(row["score"], "MMSE"),
        "age": None if row["age"].endswith("*") else values.number(row["age"], "age"),  # a stand-in for an unknown age
        "sex": values.choice(row["sex"], "sex", SEXES),
        "split": values.choice(row["split"], "split", SPLITS),
        "speaker": values.group(row["speaker"]),
    }


def alzheimers(fields: dict[str, Any]) -> dict[str, Any]:
    """In the ADReSS family, 1 is Alzheimer's disease and 0 a control."""
    group = fields.get("group")
    return fields | {"group": {"1": "AD", "0": "control"}.get(group or "", group)}
