"""List the files under a folder, and find them by pattern in any letter case."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from experiments.corpus.formats import transcripts
from experiments.corpus.formats.audio import SUFFIXES
from experiments.corpus.formats.reading import folded
from experiments.corpus.listing import Listing, some
from search_spaces.errors import InputError

AUDIO = rf"\.(?:{'|'.join(suffix[1:] for suffix in SUFFIXES)})"
TABLE = r"\.(?:csv|tsv|txt|xlsx)"
MOST_FILES = 500_000
CLUTTER = (".ini", ".db", ".lnk", ".png", ".jpg", ".jpeg", ".py", ".md", ".npy")  # never a recording or a transcript


class Tree:
    """The files under the folder ``root``, without those that the system hides."""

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
        """Return the files whose path, in lower case and with forward slashes, ends in a match of ``pattern``."""
        return _matching(self.files, pattern)

    def audio(self) -> list[Path]:
        """Return the audio files."""
        return list(self.find(f"[^/]+{AUDIO}"))

    def nearby(self, pattern: str) -> list[Path]:
        """Return the files that match ``pattern`` in the tree or, since some ship separately, else those beside it."""
        return list(self.find(pattern)) or beside(self.root, pattern)


def beside(path: Path, pattern: str) -> list[Path]:
    """Return the files that match ``pattern`` in the folder that holds ``path``."""
    return list(_matching(sorted(file for file in path.parent.glob("*") if _visible(file.name)), pattern))


def by_stem(files: Iterable[Path], listing: Listing) -> dict[str, Path]:
    """Return one of ``files`` for each name, and report the others in ``listing``.

    Of one recording in several formats, the least lossy is taken. CHAT is taken before other transcripts.
    """
    order = (*SUFFIXES, ".cha", *transcripts.SUFFIXES)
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


def report_unread(tree: Tree, files: Iterable[Path], read: Iterable[str], listing: Listing) -> None:
    """Report files in a format that is not read. One in a subfolder may be a lost recording, and gets a warning.

    Args:
        tree: The corpus's files.
        files: Those that are not read.
        read: The names, without suffix, of the recordings that are read. A file of such a name loses no one.
        listing: The corpus to report in.
    """
    known = set(map(folded, read))
    unread = [file.relative_to(tree.root) for file in files if file.suffix.lower() not in CLUTTER]
    lost = {file for file in unread if file.parent.name and folded(file.name.partition(".")[0]) not in known}
    lost = {file for file in lost if folded(file.stem) not in known}
    if lost:
        listing.warnings.append(
            f"{len(lost)} files are in a format that is not read, so any recording or transcript among them is left "
            f"out: {some(sorted(lost))}. Convert audio to WAV, and transcripts to plain text."
        )
    if rest := [file for file in unread if file not in lost]:
        listing.notes.append(f"{len(rest)} other files are not read: {some(rest)}")


def _matching(files: Iterable[Path], pattern: str) -> dict[Path, re.Match[str]]:
    search = re.compile(f"/(?:{pattern})$").search
    return {file: match for file in files if (match := search(file.as_posix().lower()))}


def _visible(name: str) -> bool:
    return not name.startswith((".", "~$", "__MACOSX"))


def _unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot read the folder: {error.strerror}")
