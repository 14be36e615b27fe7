"""Look for the traces of a search in a corpus: its settings, its files and its people. Loads without torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.config.data import DataOptions, names
from experiments.corpus.carrying import (
    COHORT,
    GROUPS,
    every_row,
    fitted,
    is_transcribed,
    relocated,
    without,
)
from experiments.corpus.formats.reading import folded
from experiments.corpus.leaks.copies import copies_among
from experiments.corpus.leaks.recognition import LEAST_SHARE, has_lengths, is_same_corpus
from experiments.corpus.leaks.roster import Entry, Matching, Role, Roster, match, opened
from experiments.corpus.loading import examine
from experiments.corpus.recording import Recording, Row
from experiments.corpus.sources import DEMO, list_corpus
from search_spaces.errors import InputError
from search_spaces.provenance import Provenance


@dataclass(frozen=True)
class Trace:
    """What a corpus holds of a search, when it is read as the search read its own."""

    options: DataOptions  # the search's, as they apply to this corpus
    needless: list[str]  # the settings whose effect this form of the corpus has built in
    altered: list[str]  # the cohort settings that could not be applied as they were
    roster: Roster | None  # None if the genotype has none, or if no file here opens it
    matching: Matching
    recordings: Sequence[Recording]
    heard: dict[str, set[str]]  # the speakers who have each searched digest

    def is_searched_corpus(self, origin: Provenance, source: object) -> bool:
        """Return whether this is the corpus that ``origin`` describes. An error calls it ``source``."""
        if self.roster:
            same = is_same_corpus(self.roster.of("searched"), self.matching, self.heard, source)
        else:
            identical = any(one.digest in origin.searched for one in self.recordings)
            same = identical or len(self.heard) >= LEAST_SHARE * len(origin.searched)
        return same or has_lengths(self.recordings, origin.lengths)


def trace(file: Path, origin: Provenance, data: Path | None, given: Mapping[str, Any]) -> Trace:
    """Read a corpus as a search read its own, and find the search's recordings and people in it.

    Args:
        file: The genotype's path, for messages.
        origin: The genotype's provenance.
        data: The corpus, or None for the demo.
        given: The ``data.*`` settings that the user gave, by their bare names.
    """
    stored = relocated(origin.data_options, Path(origin.data or DEMO), (data or DEMO).resolve())
    # The user's choice of cohort comes later, so that searched people whom it leaves out are still found.
    reading = {name: value for name, value in given.items() if name not in (*COHORT, "task")}
    carried = DataOptions(**stored).model_copy(update=reading)
    # transcribe's manifest names the speakers itself, and its files hold the participant's turns under other names.
    spent = [name for name in ("participant", "speaker") if name not in given and is_transcribed(data)]
    usable, needless = fitted(data, without(carried, ["exclude", *spent]), reading)
    needless += spent
    rows = every_row(data, usable)
    try:
        roster = opened(origin.roster, origin.locks, rows) if origin.roster else None
    except ValueError:
        raise InputError(f"{file}: provenance.roster or provenance.locks is damaged. Restore the file.") from None
    matching = match(roster or Roster([], {}), rows)
    if roster:
        carried = carried.model_copy(update=roster.options | reading)
        pairs = [(entry, row) for entry in roster.of("searched") for row in matching.by_file.get(entry, [])]
        if all(row.group == str(e.label) for e, row in pairs) and any(row.label != e.label for e, row in pairs):
            needless = [*needless, *GROUPS]  # the corpus's own groups were called 0 and 1, and have been relabelled
    out: list[Role] = ["excluded", "outside"] if set(needless) & set(GROUPS) else ["excluded"]
    exclude = _exclusions(carried.exclude, roster.of(*out) if roster else [], matching, rows, data, usable)
    options = without(carried, needless).model_copy(update={"exclude": exclude})

    readable = without(usable, needless).model_copy(update={"exclude": exclude, "participant": options.participant})
    recordings = examine(list_corpus(data, readable), readable, audio=False, text=False, labels=False).recordings
    heard = copies_among(recordings, origin.searched, by_sound=options.duplicates == "sound")
    altered = [name for name in COHORT if getattr(options, name) != getattr(carried, name)]
    return Trace(options, carried.changed(*dict.fromkeys(needless)), altered, roster, matching, recordings, heard)


def _exclusions(
    before: str | None,
    left_out: Sequence[Entry],
    matching: Matching,
    rows: Sequence[Row],
    data: Path | None,
    options: DataOptions,
) -> str | None:
    """Return the ``data.exclude`` that leaves out the same people as ``before`` did, whatever they are now called."""
    renumbered = matching.reused or (matching.by_file and not matching.by_name)
    kept = [] if renumbered else names(before)
    if kept and list_corpus(data, options.model_copy(update={"exclude": before})).problems:
        kept = [name for name in kept if any(is_named(row, name) for row in rows)]
    for entry in left_out:
        whole = is_named(Row(entry.speaker, entry.speaker), before) and entry.role == "excluded"
        named = [] if renumbered else [row for row in rows if folded(row.id) == folded(entry.id)]
        for row in matching.by_file.get(entry) or named:
            # A copy of an excluded file may be the very recording that was kept in its place.
            wanted = any(row in matching.by_file.get(e, ()) for e in matching.by_file if e.role == "searched")
            if not (wanted or (named and row not in named) or is_named(row, ",".join(kept))):
                kept.append(row.speaker if whole else row.id)
    return before if kept == names(before) else ",".join(kept) or None


def is_named(row: Row, option: str | None) -> bool:
    """Return whether the list of names in ``option`` holds the id or the speaker of ``row``."""
    return any(folded(name) in (folded(row.id), folded(row.speaker)) for name in names(option))
