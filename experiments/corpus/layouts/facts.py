"""Read the label tables that ship with the corpora, and join them on the recording's or the person's name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from experiments.config.data import DataOptions
from experiments.corpus.cohort import LABEL, group_key
from experiments.corpus.formats import values
from experiments.corpus.formats.missing import coded_ages, coded_scores
from experiments.corpus.formats.reading import folded
from experiments.corpus.formats.tables import key, read_table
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
    """What a corpus's label tables say of each recording or person, as fields of ``Row``.

    Args:
        tree: The corpus's files.
        usual: Patterns for the names that the tables ship under.
        options: The data.* settings, in which ``labels`` names one more table.
        listing: The corpus, which collects the problems and notes.
    """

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
        """Return the fields for ``name``, among them those that its file's place implies, which are ``given``."""
        self.used.add(folded(name))
        fields = {field: value for field, value in given.items() if value is not None}
        self._merge(name, fields, self.known.get(folded(name), {}))
        return fields

    def finish(self) -> None:
        """Report the recordings that the tables list and the folder lacks, and any labels that are missing."""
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
            table = read_table(path, columns, required=["id"])
            self.listing.notes += table.notes
            scores, ages = [], []
            for where, row in table.rows:
                name = re.sub(f"{AUDIO}$", "", row["id"], flags=re.IGNORECASE)
                with self.listing.collecting(where):
                    fields = {field: value for field, value in _fields(row).items() if value is not None}
                    scores.append((where, fields.get("score")))
                    ages.append((where, fields.get("age")))
                    self.spelling[folded(name)] = name or where
                    self._merge(name, self.known[folded(name)], fields)
                    labelled |= {folded(name)} if fields.keys() & {"group", "score"} else set()
            scale = "score" if key(table.headings.get("score", "")) == "score" else "MMSE"
            self.listing.problems += coded_scores(scores, scale) + coded_ages(ages)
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
    """Return ``fields`` with the group named as the ADReSS family means it: 1 is Alzheimer's disease, 0 a control."""
    group = fields.get("group")
    return fields | {"group": {"1": "AD", "0": "control"}.get(group or "", group)}
