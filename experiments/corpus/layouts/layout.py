"""Describe how a known corpus lies on disk, and compare what is found with its published counts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from experiments.config.data import DataOptions, names
from experiments.corpus.layouts.tree import Tree
from experiments.corpus.listing import Listing
from experiments.corpus.recording import Row
from search_spaces.spec import unknown

COUNTS: dict[str, Callable[[Sequence[Row]], int]] = {
    "recordings": len,
    "people": lambda rows: len({row.speaker for row in rows}),
    "training people": lambda rows: len({row.speaker for row in rows if row.split != "test"}),
    "test people": lambda rows: len({row.speaker for row in rows if row.split == "test"}),
    "training recordings": lambda rows: sum(row.split != "test" for row in rows),
    "test recordings": lambda rows: sum(row.split == "test" for row in rows),
    "training controls": lambda rows: sum(row.split != "test" and row.label == 0 for row in rows),
    "controls": lambda rows: len({row.speaker for row in rows if row.diagnosis == "HC"}),
    "people with MCI": lambda rows: len({row.speaker for row in rows if row.diagnosis == "MCI"}),
    "people with dementia": lambda rows: len({row.speaker for row in rows if row.diagnosis == "dementia"}),
}


@dataclass(frozen=True)
class Layout:
    """How to recognise and read a corpus as it is downloaded."""

    name: str
    signature: str  # a pattern for ``Tree.find`` that only this corpus matches
    read: Callable[[Tree, DataOptions, Listing], None]  # adds rows, with ``group`` in place of a label
    options: tuple[str, ...] = ()  # those of task, labels, media and transcripts that ``read`` heeds
    cases: str | None = None  # the groups labelled 1, where that is not all patients
    published: Mapping[str, int] = field(default_factory=dict)  # by the names in COUNTS

    def compare(self, rows: Sequence[Row], options: DataOptions) -> list[str]:
        """Return a note that sets the counts of ``rows``, as ``options`` chose them, beside the published ones."""
        if not self.published:
            return []
        found = {what: COUNTS[what](rows) for what in self.published}
        counts = ", ".join(f"{found[what]} {what} (published: {count})" for what, count in self.published.items())
        chosen = options.task or options.cases or options.controls or options.exclude
        verdict = "The counts match." if found == self.published and not chosen else "This is not the published cohort."
        return [f"{self.name}: {counts}. {verdict}"]


def tasks(options: DataOptions, known: Sequence[str], default: Sequence[str]) -> list[str]:
    """Return, in lower case, the ``known`` tasks that ``options`` asks for, or else the ``default`` ones."""
    for name in names(options.task):
        if name.lower() not in map(str.lower, known):
            raise unknown("data.task", name, list(known))
    return list(dict.fromkeys(name.lower() for name in names(options.task) or default))
