"""The files under a folder, found by pattern in any letter case."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from experiments.corpus.formats.audio import SUFFIXES
from experiments.corpus.formats.reading import folded
from experiments.corpus.listing import Listing
from search_spaces.errors import InputError

AUDIO = rf"\.(?:{'|'.join(suffix[1:] for suffix in SUFFIXES)})"
TABLE = r"\.(?:csv|tsv|txt|xlsx)"
MOST_FILES = 500_000


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: list[Path] = []
        seen = set()
        for folder, folders, files in os.walk(root, onerror=_unreadable, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:  # a link back up the tree
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(filter(_visible, folders))
            self.files += [Path(folder, name) for name in sorted(filter(_visible, files))]
            if len(self.files) > MOST_FILES:
                raise InputError(f"{root}: the folder holds more than the limit of {MOST_FILES:,} files")

    def find(self, pattern: str) -> dict[Path, re.Match[str]]:
        """The files whose path, in lower case and with forward slashes, ends in whole parts that match."""
        return _matching(self.files, pattern)

    def audio(self) -> list[Path]:
        return list(self.find(f"[^/]+{AUDIO}"))

    def nearby(self, pattern: str) -> list[Path]:
        """Files that ship separately: those in the tree, or else those beside it."""
        return list(self.find(pattern)) or beside(self.root, pattern)


def beside(path: Path, pattern: str) -> list[Path]:
    return list(_matching(sorted(file for file in path.parent.glob("*") if _visible(file.name)), pattern))


def by_stem(files: Iterable[Path], listing: Listing) -> dict[str, Path]:
    """One file for each name. Of one recording in several formats the least lossy is taken, and CHAT before text."""
    order = (*SUFFIXES, ".cha")
    chosen: dict[str, Path] = {}
    others = []
    for file in sorted(files, key=lambda file: (*order, file.suffix.lower()).index(file.suffix.lower())):
        first = chosen.setdefault(folded(file.stem), file)
        if first != file and first.suffix.lower() == file.suffix.lower():
            listing.problems.append(f"one name stands for two files: {first} and {file}")
        elif first != file:
            others.append(file.name)
    listing.exclude(others, "a file of the same name is read in another format")
    return dict(sorted(chosen.items()))


def _matching(files: Iterable[Path], pattern: str) -> dict[Path, re.Match[str]]:
    search = re.compile(f"/(?:{pattern})$").search
    return {file: match for file in files if (match := search(file.as_posix().lower()))}


def _visible(name: str) -> bool:
    return not name.startswith((".", "~$", "__MACOSX"))


def _unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot read the folder: {error.strerror}")
