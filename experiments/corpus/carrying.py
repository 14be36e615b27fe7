"""Carry a search's ``data.*`` settings to another copy or another form of its corpus. Loads without torch."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import chain, combinations
from pathlib import Path
from typing import Any

from experiments.config.data import DataOptions
from experiments.corpus.derived import TRANSCRIPTION
from experiments.corpus.layouts import LAYOUTS
from experiments.corpus.listing import Listing
from experiments.corpus.recording import Row
from experiments.corpus.sources import LAYOUT_OPTIONS, list_corpus
from search_spaces.errors import InputError

GROUPS = ("cases", "controls")
LABELLING = (*GROUPS, "label_column")
COHORT = (*GROUPS, "exclude", "only")
SPLIT = ("test_fraction", "split_seed")
_NOT_FOR_LISTING = (*SPLIT, "audio", "duplicates", "participant", "name", "visit")


def is_path(value: Any) -> bool:
    """Return whether the ``value`` of a setting names a file or a folder."""
    return isinstance(value, str) and os.path.isabs(value)


def relocated(options: Mapping[str, Any], old: Path, new: Path) -> dict[str, Any]:
    """Return ``options`` with each path that has moved along with the corpus, from ``old`` to ``new``, updated."""
    was_file = old.is_file() if old.exists() else old.suffix.lower() in (".csv", ".tsv", ".xlsx")
    before, now = old.parent if was_file else old, new.parent if new.is_file() else new
    moved = dict(options)
    for name, value in options.items():
        if is_path(value):
            with suppress(ValueError):  # on another drive, so it cannot have moved along
                if os.path.exists(place := os.path.normpath(now / os.path.relpath(value, before))):
                    moved[name] = place
    return moved


def without(options: DataOptions, names: Collection[str]) -> DataOptions:
    """Return ``options`` with the settings called ``names`` back at their defaults."""
    return options.model_copy(update={name: getattr(DataOptions(), name) for name in names})


def every_row(path: Path | None, options: DataOptions) -> list[Row]:
    """List the corpus at ``path`` with ``options``, followed by the rows that their cohort leaves out."""
    rows = list_corpus(path, options).rows
    if not options.changed(*COHORT):
        return rows
    listed = {row.id for row in rows}
    return rows + [row for row in list_corpus(path, without(options, COHORT)).rows if row.id not in listed]


def fitted(path: Path | None, options: DataOptions, given: Collection[str]) -> tuple[DataOptions, list[str]]:
    """Find the most of a search's settings with which a corpus can be listed.

    A manifest that ``check`` or ``transcribe`` wrote has the effect of some settings built in, and refuses them.

    Args:
        path: The corpus.
        options: The search's settings.
        given: The names of the settings that the user has just chosen, which always stay.

    Returns:
        The settings that list the corpus, and the names of those that this form of the corpus does not need.
        If other settings are missing from the first too, the corpus cannot be read as the search read it.
    """
    tried: list[tuple[bool, int, int, list[str]]] = []
    for dropped in _choices(options, given):
        with suppress(InputError):
            listing = list_corpus(path, without(options, dropped))
            needed = not all(_is_built_in(name, listing) for name in dropped)
            tried.append((needed, len(listing.problems), len(tried), dropped))
            if not needed and not listing.problems:
                break
    if not tried:
        list_corpus(path, without(options, dropped))  # raises the error that no setting of the search's causes
    needed, _, _, dropped = min(tried)
    return without(options, dropped), [] if needed else dropped


def _choices(options: DataOptions, given: Collection[str]) -> Iterator[list[str]]:
    """Yield the sets of settings that could be dropped, smallest first. Those that give the labels go together."""
    changed = [name for name in options.changed(*DataOptions.model_fields) if name not in (*given, *_NOT_FOR_LISTING)]
    units = [[name] for name in changed if name not in LABELLING]
    units += [groups] if (groups := [name for name in changed if name in LABELLING]) else []
    for size in range(len(units) + 1):
        yield from (list(chain(*chosen)) for chosen in combinations(units, size))


def _is_built_in(name: str, listing: Listing) -> bool:
    if not listing.source.is_file():
        taken = next((layout.options for layout in LAYOUTS if layout.name == listing.layout), LAYOUT_OPTIONS)
        return name in LAYOUT_OPTIONS and name not in taken
    return name not in GROUPS or {row.group for row in listing.rows} <= {None, "0", "1"}


def is_transcribed(path: Path | None) -> bool:
    """Return whether ``transcribe`` wrote the corpus at ``path``."""
    return path is not None and ((path if path.is_dir() else path.parent) / TRANSCRIPTION).is_file()
