"""Find the same person or the same recording under two names, or on both sides of the split."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from experiments.corpus.formats.reading import folded
from experiments.corpus.leaks.fingerprints import VERSION, matches
from experiments.corpus.listing import Listing, some
from experiments.corpus.recording import Recording
from experiments.corpus.survey import remembered
from experiments.features import cache

LEAST_WORDS = 20  # two people may well say the same few words


def separate(recordings: list[Recording], prints: Mapping[str, np.ndarray], listing: Listing) -> list[Recording]:
    """Report the speakers and recordings that lie on both sides of the split.

    Args:
        recordings: The corpus.
        prints: The audio fingerprints by digest, or none if only identical files count as copies.
        listing: The listing that receives the problems and notes.

    Returns:
        The recordings, in which copies on one side have one speaker, so that no later split can part them.
    """
    people: dict[tuple[str, str | None], list[Recording]] = defaultdict(list)
    for one in recordings:
        people[_person(one)].append(one)
    for (name, split), trained in people.items():
        if split == "train" and (tested := people.get((name, "test"))):
            listing.problems.append(
                f"the speaker {trained[0].speaker} is on both sides of the split: "
                f"{some(one.id for one in trained)} in train and {some(one.id for one in tested)} in test"
            )

    parent = {person: person for person in people}

    def root(person: tuple[str, str | None]) -> tuple[str, str | None]:
        while parent[person] != person:
            person = parent[person]
        return person

    for a, b, how in _copies(recordings, prints):
        if a.split != b.split:
            listing.problems.append(
                f"the same recording is on both sides of the split ({how}): {a.id} in {a.split or 'no split'} "
                f"({a.audio or a.transcript}) and {b.id} in {b.split or 'no split'} ({b.audio or b.transcript})"
            )
            continue
        first, second = sorted((root(_person(a)), root(_person(b))))
        parent[second] = first
        clash = " Their labels differ." if {a.label, b.label} == {0, 1} else ""
        listing.warnings.append(f"{a.id} and {b.id} are the same recording ({how}) and count as one speaker.{clash}")
    return [replace(one, speaker=people[root(_person(one))][0].speaker) for one in recordings]


def copies_among(recordings: Sequence[Recording], digests: Collection[str], by_sound: bool) -> dict[str, set[str]]:
    """Find known recordings in a corpus, and return the speakers who have each one that is there, by its digest.

    Args:
        recordings: The corpus.
        digests: The content digests of the recordings to look for.
        by_sound: Whether to find re-encoded copies too, which works for originals that this machine has read.
    """
    known, speakers = set(digests), defaultdict(set)
    for one in recordings:
        speakers[one.digest].add(one.speaker)
    found = {digest: speakers[digest] for digest in known & speakers.keys()}
    if by_sound and (elsewhere := remembered(sorted(known - speakers.keys()))):
        sounds = elsewhere + remembered(sorted(speakers.keys() - known))
        for a, b in map(sorted, matches([sound.peaks for sound in sounds])):
            if a < len(elsewhere) <= b:
                found.setdefault(sounds[a].digest, set()).update(speakers[sounds[b].digest])
    return found


def _person(recording: Recording) -> tuple[str, str | None]:
    return folded(recording.speaker), recording.split


def _copies(recordings: list[Recording], prints: Mapping[str, np.ndarray]) -> list[tuple[Recording, Recording, str]]:
    firsts: dict[str, Recording] = {}
    pairs = []
    for one in recordings:
        if one.seconds is not None or len((one.text or "").split()) >= LEAST_WORDS:
            first = firsts.setdefault(one.digest, one)
            if first is not one:
                pairs.append((first, one, "the same words" if one.seconds is None else "identical files"))
    heard = [digest for digest in firsts if digest in prints]
    entry = cache.entry("matches", VERSION, heard)
    if not cache.has(entry):
        cache.save(entry, np.array(sorted(matches([prints[digest] for digest in heard])), int))
    found = cache.load(entry).tolist()
    return pairs + [(firsts[heard[a]], firsts[heard[b]], "the same sound in another file") for a, b in found]
