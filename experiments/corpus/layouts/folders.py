"""A plain folder with a subfolder for each class, and perhaps for each split and each person."""

from collections import Counter, defaultdict
from pathlib import Path

from experiments.config.data import DataOptions, names
from experiments.corpus.cohort import LABEL, group_key
from experiments.corpus.formats.audio import SUFFIXES
from experiments.corpus.formats.reading import folded
from experiments.corpus.formats.tables import key
from experiments.corpus.formats.values import SPLITS
from experiments.corpus.layouts.tree import AUDIO, Tree, by_stem
from experiments.corpus.listing import Listing
from experiments.corpus.recording import Row

# Folders that sort files by kind, and say nothing about who speaks.
KINDS = {"audio", "audios", "recordings", "media", "text", "texts", "transcript", "transcripts", "transcription"}
KINDS |= {"transcriptions", "cha", "chat", "txt", "wavs", "data", *(suffix[1:] for suffix in SUFFIXES)}
PAPERWORK = {"readme", "license", "licence", "notes"}


def read_folders(tree: Tree, options: DataOptions, listing: Listing) -> None:
    places: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for file in tree.find(rf"[^/]+(?:{AUDIO}|\.cha|\.txt)"):
        places[tuple(part for part in file.relative_to(tree.root).parts[:-1] if key(part) not in KINDS)].append(file)
    classes = {*LABEL, *map(group_key, names(options.cases) + names(options.controls))}
    found, stray = [], []
    for place, files in places.items():
        sounds = by_stem((file for file in files if file.suffix.lower() in SUFFIXES), listing)
        texts = by_stem((file for file in files if file.suffix.lower() not in SUFFIXES), listing)
        for name, file in sorted((texts | sounds).items()):
            if file.suffix.lower() == ".txt" and (name in PAPERWORK or (not place and len(places) > 1)):
                stray.append(str(file.relative_to(tree.root)))
            else:
                found.append((place, file.stem, sounds.get(name), texts.get(name)))
    listing.exclude(stray, "not a transcript of anyone in a class")

    repeats = Counter(folded(stem) for _, stem, _, _ in found)
    by_file = False
    for place, stem, sound, text in found:
        split = next((SPLITS[key(part)] for part in place if key(part) in SPLITS), None)
        parts = [part for part in place if key(part) not in SPLITS]
        at = next((index for index, part in enumerate(parts) if group_key(part) in classes), 0)
        group, person = (parts[at] if parts else None), parts[at + 1 : at + 2]
        unique = repeats[folded(stem)] == 1
        speaker = stem if unique and not person else "-".join([*parts[at : at + 1], *(person or [stem])])
        by_file |= not person
        id = stem if unique else "-".join([*place, stem])
        listing.rows.append(Row(id, speaker, sound, text, split=split, group=group))
    if by_file:
        listing.notes.append(
            "Each file counts as a person. If someone has several, give them a subfolder or a speaker in a manifest."
        )
