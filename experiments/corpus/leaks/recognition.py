"""Decide whether a corpus is the one that a search saw, and who is who in it. Loads without torch."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from experiments.corpus.formats.reading import folded
from experiments.corpus.leaks.roster import Entry, Matching, Roster
from experiments.corpus.listing import some
from experiments.corpus.recording import Recording, Row
from experiments.corpus.splits import has_test_split
from search_spaces.errors import InputError

LEAST_SHARE = 0.25  # of the searched recordings; a corpus with fewer merely overlaps with the search's
LEAST_LENGTHS = 6  # fewer could agree by chance


@dataclass(frozen=True)
class People:
    """The speakers of a corpus, by what a search did with them."""

    seen: set[str]
    held: set[str]
    revisits: set[str]  # unknown, but named like a searched person's later visit


def people_of(
    roster: Roster,
    matching: Matching,
    heard: dict[str, set[str]],
    recordings: Sequence[Recording],
    source: object,
) -> People:
    """Sort the speakers of the search's own corpus, or stop if a searched person could be hiding among the new ones.

    Args:
        roster: The search's roster.
        matching: Where its entries are in the corpus.
        heard: For each searched digest that the corpus holds in some form, the speakers who have it.
        recordings: The cohort that is to be divided.
        source: The corpus's name in messages.
    """
    searched = roster.of("searched")
    suspects = [row for entry in searched for row in matching.by_file.get(entry, []) + matching.by_name.get(entry, [])]
    seen = _speakers(suspects, recordings).union(*heard.values())
    others = [row for entry in roster.entries if entry.role != "searched" for row in matching.rows(entry)]
    new = {one.speaker for one in recordings} - seen - _speakers(others, recordings)
    found = {entry.speaker for entry in searched if matching.rows(entry) or entry.digest in heard}
    vanished = sorted({entry.speaker for entry in searched} - found)
    suspicious = sorted(
        new & {one.speaker for one in recordings if one.split == "test"} if has_test_split(recordings) else new
    )
    if vanished and suspicious:
        raise InputError(
            f"{source}: the search saw the speakers {some(vanished)}, who cannot be found now, and it did not know "
            f"{some(suspicious)}. They may be the same people, and must then not be tested on. Give them their old "
            "names or files back, leave the unknown ones out with --set data.exclude=IDS, or search again."
        )
    revisits: set[str] = set()
    if not has_test_split(recordings):
        bearers = Counter(stem for speaker in {one.speaker for one in recordings} - new for stem in _stems(speaker))
        own = {stem for speaker in seen for stem in _stems(speaker) if bearers[stem] == 1}
        revisits = {speaker for speaker in new if own & _stems(speaker)}
    held = _speakers([row for entry in roster.of("held") for row in matching.rows(entry)], recordings)
    return People(seen, held - seen, revisits)


def is_same_corpus(searched: Sequence[Entry], matching: Matching, heard: Iterable[str], source: object) -> bool:
    """Return whether a corpus at a new path is the search's own, or stop if that cannot be told.

    Args:
        searched: The entries of the recordings that the search saw.
        matching: Where they are in the corpus.
        heard: The searched digests that the corpus holds in some form.
        source: The corpus's name in messages.
    """
    digests = set(heard)
    found = [entry for entry in searched if entry in matching.by_file or entry.digest in digests]
    named = [entry for entry in searched if matching.by_name.get(entry)]
    if len(found) >= LEAST_SHARE * len(searched) or 0 < len(named) <= 2 * len(found):
        return True
    if named:
        raise InputError(
            f"{source} has {len(named)} of the names that the search saw, but only {len(found)} of its recordings "
            f"({some(entry.id for entry in found)}), so it is not clear whether these are the same people. If they "
            "are, copy the corpus over the searched one, or search again. If not, take those recordings out."
        )
    return False


def has_lengths(recordings: Sequence[Recording], lengths: Sequence[float], *, only: bool = False) -> bool:
    """Return whether recordings last as long as the searched ones did, more closely than chance allows.

    That is all that is left to go by when every file has been converted to another format.

    Args:
        recordings: The recordings of the corpus at hand.
        lengths: The lengths of the searched recordings, in ascending order.
        only: Whether the two must pair off one to one. Otherwise nine in ten of ``lengths`` must be there.
    """
    seconds = np.sort([one.seconds for one in recordings if one.seconds])
    if not lengths or not len(seconds):
        return False
    # The commonest length says nothing if it is a task's time limit, which another corpus may share.
    limit, count = Counter(lengths).most_common(1)[0]
    ours, theirs = (one[np.abs(one - limit) > 0.1] if count > 2 else one for one in (seconds, np.array(lengths)))
    if min(len(ours), len(theirs)) < LEAST_LENGTHS:
        return False
    tolerance = 0.1 * np.median(np.diff(ours))
    if only:
        return len(seconds) == len(lengths) and bool(np.abs(seconds - lengths).max() < tolerance)
    return bool(np.mean(np.abs(np.subtract.outer(theirs, ours)).min(1) < tolerance) >= 0.9)


def _speakers(rows: Sequence[Row], recordings: Sequence[Recording]) -> set[str]:
    """Return the speakers of ``rows`` as ``recordings`` call them, which differs where copies have merged two."""
    ids, speakers = {row.id for row in rows}, {folded(row.speaker) for row in rows}
    return {one.speaker for one in recordings if one.id in ids or folded(one.speaker) in speakers}


def _stems(name: str) -> set[str]:
    """Return the beginnings of ``name`` that could be a person's: p07 for p07, p07_2 and p07b, but not for p071."""
    name = folded(name)
    return {name[: end.start()] for end in re.finditer(r"[\W_]|(?<=\d)(?=[^\W\d])|$", name)}
