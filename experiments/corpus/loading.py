"""Load a corpus: list it, read its files and check the whole. Loads without torch."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from experiments.config.data import DataOptions
from experiments.corpus.confounds import confounds
from experiments.corpus.contents import cut, read_contents
from experiments.corpus.formats.reading import folded
from experiments.corpus.leaks.copies import separate
from experiments.corpus.listing import Listing, some
from experiments.corpus.recording import Recording
from experiments.corpus.sources import DEMO_NAME, list_corpus
from experiments.corpus.visits import with_visits

WARNING = "Warning: "  # begins each note that is a warning


@dataclass(frozen=True)
class LoadedCorpus:
    """The recordings of a corpus, with all that the user should be told about how they were read."""

    recordings: tuple[Recording, ...]
    name: str
    layout: str | None = None
    synthetic: bool = False
    notes: tuple[str, ...] = ()  # everything to tell the user, with the warnings last
    audio: Literal["marked", "whole"] = "whole"  # the data.audio that treats new recordings as these were treated
    warnings: tuple[str, ...] = ()  # what may make results wrong, but does not stop a run
    origin: str | None = None  # what a manifest that is written from this corpus gives in its corpus column


def load_corpus(
    path: Path | None, options: DataOptions, *, audio: bool, text: bool, labels: bool = True
) -> LoadedCorpus:
    """Load a corpus, or raise one ``InputError`` that lists all of its problems.

    Args:
        path: A manifest, a corpus folder, one file, or None for the demo.
        options: The ``data.*`` settings.
        audio: Whether every row must have audio.
        text: Whether every row must have a transcript.
        labels: Whether every training row must have a label or a score.
    """
    listing = list_corpus(path, options)
    corpus = examine(listing, options, audio=audio, text=text, labels=labels)
    listing.refuse()
    return corpus


def examine(
    listing: Listing, options: DataOptions, *, audio: bool, text: bool, labels: bool, every: bool = True
) -> LoadedCorpus:
    """Read all that can be read, and add what is wrong to ``listing.problems``.

    Args:
        listing: The rows to read. Its notes gain the warnings, so that whoever shows the notes shows both.
        options: The ``data.*`` settings.
        audio: Whether the audio is needed.
        text: Whether the transcripts are needed.
        labels: Whether every training row must have a label or a score.
        every: Whether it is a problem when a row names no file of a kind that is needed.
    """
    _check_rows(listing, labels)
    check_needs(listing, audio and every, text and every)
    recordings, prints = read_contents(listing, options, audio=audio, text=text)
    recordings = separate(recordings, prints if options.duplicates == "sound" else {}, listing)
    recordings, rule = cut(recordings, options, listing if audio else Listing(listing.source, listing.name))
    recordings = with_visits(recordings, options.visit, listing) if labels else recordings
    listing.problems[:] = dict.fromkeys(listing.problems)
    listing.warnings += confounds(recordings)
    warnings = tuple(dict.fromkeys(listing.warnings))
    listing.notes += [WARNING + warning for warning in warnings]
    notes, synthetic = tuple(dict.fromkeys(listing.notes)), listing.name == DEMO_NAME
    origin = listing.name if listing.layout or synthetic else None
    name = listing.name if synthetic else options.name or listing.name
    return LoadedCorpus(tuple(recordings), name, listing.layout, synthetic, notes, rule, warnings, origin)


def _check_rows(listing: Listing, labels: bool) -> None:
    rows, name = listing.rows, listing.source
    if not rows and not listing.problems:
        listing.problems.append(f"{name}: there are no recordings")
    counts = Counter(folded(row.id) for row in rows)
    if twice := dict.fromkeys(row.id for row in rows if counts[folded(row.id)] > 1):
        listing.problems.append(f"{name}: duplicate id: more than one recording is called {some(twice)}")
    if 0 < len(unsplit := [row.id for row in rows if row.split is None]) < len(rows):
        listing.problems.append(f"{name}: the split must be train or test in every row or in none: see {some(unsplit)}")
    if not labels:
        return
    unlabelled = [row for row in rows if row.group is None]
    if blank := [row.id for row in unlabelled if row.split != "test" and row.score is None]:
        listing.problems.append(f"{name}: a training row needs a label or a score, and there is none for {some(blank)}")
    if blind := [row.id for row in unlabelled if row.split == "test" and row.score is None]:
        listing.notes.append(f"No label for {len(blind)} test recordings ({some(blind, 3)}): they cannot be scored.")


def check_needs(listing: Listing, audio: bool, text: bool) -> None:
    """Add a problem to ``listing`` for rows that lack a file, where every row needs ``audio`` or ``text``."""
    if audio and (mute := [row.id for row in listing.rows if row.audio is None]):
        listing.problems.append(
            f"{listing.source}: there is no audio for {some(mute)}. {listing.audio_advice}, leave them out with "
            "--set data.exclude=IDS, or use --modalities text."
        )
    if text and (unwritten := [row.id for row in listing.rows if row.transcript is None]):
        listing.problems.append(
            f"{listing.source}: there is no transcript for {some(unwritten)}. Make transcripts with "
            "`dementia-nas transcribe`, or use --modalities speech."
        )
