"""Read a plain folder that has a subfolder for each class, and perhaps for each split, task and person."""

from collections import Counter, defaultdict
from pathlib import Path

from experiments.config.data import DataOptions, names
from experiments.corpus.cohort import LABEL, group_key
from experiments.corpus.formats import audio, transcripts
from experiments.corpus.formats.reading import folded
from experiments.corpus.formats.tables import key
from experiments.corpus.formats.values import SPLITS
from experiments.corpus.layouts.tree import Tree, by_stem, report_unread
from experiments.corpus.listing import Listing, some
from experiments.corpus.recording import Row
from experiments.corpus.speakers import assign
from experiments.corpus.speakers.clues import Clues, classes, folder_term, gather, grouped
from experiments.corpus.speakers.names import KINDS, is_occasion, words
from experiments.corpus.speakers.repeats import Suspect, suspects

PAPERWORK = {"readme", "license", "licence", "notes"}
SERIAL_WORDS = {"rec", "recording", "audio", "file", "sample", "track", "clip", "new"}  # these number files, not people

Place = tuple[str, ...]  # the folders down to a file, without those that only sort files by kind


def read_folders(tree: Tree, options: DataOptions, listing: Listing, *, people: bool = True) -> None:
    """Add a row for each recording in a plain folder.

    Args:
        tree: The folder's files.
        options: The data.* settings, which may name the classes and say what names the person.
        listing: The corpus to add the rows to.
        people: Whether to stop where it is unclear who is who.
    """
    found = _recordings(tree, listing)
    known = {*LABEL, *map(group_key, names(options.cases) + names(options.controls))}
    repeats = Counter(folded(stem) for _, stem, _, _ in found)
    below = []  # for each row, the levels of the folders between its class and its file
    for place, stem, sound, text in found:
        split = next((SPLITS[key(part)] for part in place if key(part) in SPLITS), None)
        levels = [level for level, part in enumerate(place) if key(part) not in SPLITS]
        at = next((index for index, level in enumerate(levels) if _is_class(place, level, known)), 0)
        id = stem if repeats[folded(stem)] == 1 else "-".join([*place, stem])
        listing.rows.append(Row(id, id, sound, text, split=split, group=place[levels[at]] if levels else None))
        below.append([len(place) - 1 - level for level in levels[at + 1 :]])
    if not found:
        return
    clues = gather(list(listing.rows), [place for place, _, _, _ in found], {})
    del clues.names["id"]  # here an id only repeats the names of the folders and the file
    if options.speaker:
        assign.name_speakers(listing, assign.by_setting(listing, clues, options.speaker))
    else:
        _usual_speakers(listing, clues, below, people)


def _is_class(place: Place, level: int, known: set[str]) -> bool:
    """Say whether a folder names a class. In 1/AD/p01.wav, the 1 is a visit."""
    named = [group_key(part) in known and not part.isdigit() for part in place]
    return named[level] or (group_key(place[level]) in known and not any(named))


def _recordings(tree: Tree, listing: Listing) -> list[tuple[Place, str, Path | None, Path | None]]:
    """Return the place, name, audio and transcript of each recording, and report every other file."""
    places: dict[Place, list[Path]] = defaultdict(list)
    others, heard = [], {folded(file.stem) for file in tree.audio()}
    for file in tree.files:
        beside = not heard or folded(file.stem) in heard
        if file.suffix.lower() in audio.SUFFIXES or transcripts.may_be_transcript(file, beside):
            folders = file.relative_to(tree.root).parts[:-1]
            places[tuple(part for part in folders if key(part) not in KINDS)].append(file)
        else:
            others.append(file)
    found, stray = [], []
    for place, files in places.items():
        sounds = by_stem((file for file in files if file.suffix.lower() in audio.SUFFIXES), listing)
        texts = by_stem((file for file in files if file.suffix.lower() not in audio.SUFFIXES), listing)
        for name, file in sorted((texts | sounds).items()):
            prose = file.suffix.lower() not in (*audio.SUFFIXES, ".cha")
            if prose and (name in PAPERWORK or (not place and len(places) > 1)):
                stray.append(str(file.relative_to(tree.root)))
            else:
                found.append((place, file.stem, sounds.get(name), texts.get(name)))
    listing.exclude(stray, "not a transcript of anyone in a class")
    report_unread(tree, others, [stem for _, stem, _, _ in found], listing)
    return found


def _usual_speakers(listing: Listing, clues: Clues, below: list[list[int]], strict: bool) -> None:
    """Take the person from the first folder inside the class that is no task or visit, or else from the file's name."""
    rows, stems = clues.rows, clues.names["name"]
    inside = [[folder_term(level) for level in levels if folder_term(level) in clues.names] for levels in below]
    # V01/cookie.wav lies in a person's folder, although v1/p01.wav lies in a visit's.
    sorts = {term: _mostly_occasions(found) for term, found in clues.names.items()}
    terms = [next((term for term in found if not sorts[term]), "name") for found in inside]
    if sorts["name"] and len(set(stems)) < len(set(clues.names.get("folder", ()))):
        terms = [found[0] if found and term == "name" else term for found, term in zip(inside, terms, strict=True)]
    own = [clues.names[term][index] for index, term in enumerate(terms)]
    people = [
        name if term == "name" and row.id == stem else "-".join(filter(None, (row.group, name)))
        for row, stem, term, name in zip(rows, stems, terms, own, strict=True)
    ]
    if strict:
        taken = [(row.group, words(name)) for row, name in zip(rows, own, strict=True)]
        _stop_at_two_classes(listing, clues, own, terms)
        assign.stop_at_repeats(listing, clues, (), taken)
    assign.name_speakers(listing, people)
    if "name" in terms:
        listing.notes.append(
            "Each file name counts as a person. If someone has several, give them a subfolder, or use data.speaker."
        )


def _mostly_occasions(found: list[str]) -> bool:
    distinct = set(found) - {""}
    return 2 * sum(map(is_occasion, distinct)) > len(distinct)


def _stop_at_two_classes(listing: Listing, clues: Clues, own: list[str], terms: list[str]) -> None:
    """Refuse a name that lies under two classes, unless each class merely numbers its files from the start."""
    kinds = classes(clues.rows)
    shared = [group for group in grouped(own) if len({kinds[index] for index in group}) > 1]
    numbers = defaultdict(set)
    for name, kind in zip(own, kinds, strict=True):
        if (number := _serial(name)) is not None:
            numbers[kind].add(number)
    afresh = all(len(found) >= 0.7 * max(found) for found in numbers.values())  # from 1 in each class, with few gaps
    if all(afresh and _serial(own[group[0]]) is not None for group in shared):
        return
    term = terms[shared[0][0]]
    settings = [term, f"class,{term}", *["name"] * (term != "name")]
    found = [Suspect(one, grouped(clues.people(one))) for one in settings]
    found += [one for one in suspects(clues, (), range(len(own))) if all(one.groups != x.groups for x in found)][:2]
    first = shared[0]
    assign.stop(
        listing,
        f"The name {own[first[0]]} lies under the classes {some(dict.fromkeys(clues.rows[at].group for at in first))}"
        f"{f', and so do {len(shared) - 1} more' * (len(shared) > 1)}. It may stand for one person or for several.",
        {one.setting: assign.offer(clues, one) for one in found},
    )


def _serial(name: str) -> int | None:
    """Return the number in a name that is no more than a serial number, such as 07 or Recording 7."""
    rest = [word for word in words(name) if word not in SERIAL_WORDS]
    return int(rest[0]) if len(rest) == 1 and rest[0].isdecimal() else None
