"""Checksums of the files in a run folder or an export, which tell our own output from damage and from edits."""

import hashlib
import json
import os
import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from experiments.console import say

FILE = ".checksums.json"
LOCK = ".checksums.lock"
TENSORS = (".safetensors", ".checkpoint")  # too large to read before each replacement, and never edited by hand


def checksum(path: Path) -> str:
    """Return a digest of the bytes of the file at ``path``."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def backup_name(path: Path) -> str:
    """Return the name under which the file at ``path`` is kept when something else takes its place."""
    return f"replaced-{checksum(path)[:8]}-{path.name}"


@dataclass
class Checksums:
    """The checksums of the files directly in ``root``, and of those anywhere in its ``subfolders``.

    A file has two checksums while it is being replaced, so that a kill leaves it with a valid one.
    """

    root: Path
    subfolders: list[str] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, root: Path) -> Checksums:
        """Return the checksums stored in the folder ``root``. There are none if their file is absent or damaged."""
        found = cls(Path(os.path.abspath(root)))
        found._reload()
        return found

    @classmethod
    def covering(cls, path: Path) -> Checksums | None:
        """Return the checksums of the folder that keeps track of ``path``, if there is one."""
        path = Path(os.path.abspath(path))
        if not (root := next((folder for folder in path.parents if os.access(folder / FILE, os.R_OK)), None)):
            return None
        found = cls.read(root)
        return found if root == path.parent or path.relative_to(root).parts[0] in found.subfolders else None

    def track(self, subfolders: Collection[str], files: Iterable[Path]) -> None:
        """Record every later write to the root and its ``subfolders``, and accept ``files`` as they are now."""
        with self._lock():
            self._reload()
            self.subfolders = sorted(subfolders)
            for path in files:
                if not self.knows(path) and path.exists():
                    self.files[self._key(path)] = [checksum(path)]
            self._save()

    def knows(self, path: Path) -> bool:
        """Return whether there is a checksum for ``path``."""
        return self._key(path) in self.files

    def matches(self, path: Path) -> bool | None:
        """Return whether the file at ``path`` is as it was written, or None if it has no checksum."""
        if not (before := self.files.get(key := self._key(path))):
            return None
        if (found := checksum(path)) in before:
            return True
        self._reload()  # a running command may have replaced the file since the checksums were read
        return found in self.files.get(key, ())

    def replace(self, path: Path, partial: Path) -> None:
        """Move ``partial`` to ``path``, and record its checksum. A file there that we did not write is kept."""
        key, new = self._key(path), checksum(partial)
        with self._lock():
            self._reload()
            known = self.files.get(key, [])
            if path.suffix not in TENSORS and path.is_file() and checksum(path) not in (*known, new):
                kept = path.replace(path.with_name(backup_name(path)))
                say(f"{path} may hold changes of yours, so it is kept as {kept}.")
            if known == [new]:
                partial.replace(path)
                return
            self.files[key] = [*known, new]
            self._save()
            partial.replace(path)
            if known:
                self.files[key] = [new]
                self._save()

    def _key(self, path: Path) -> str:
        return Path(os.path.abspath(path)).relative_to(self.root).as_posix()

    def _lock(self) -> FileLock:
        return FileLock(self.root / LOCK, mode=0o600)

    def _reload(self) -> None:
        try:
            stored = json.loads((self.root / FILE).read_bytes())
            self.subfolders = list(stored["subfolders"])
            self.files = {name: list(known) for name, known in stored["files"].items()}
        except FileNotFoundError, PermissionError, ValueError, KeyError, TypeError, AttributeError:
            self.subfolders, self.files = [], {}

    def _save(self) -> None:
        path, partial = self.root / FILE, self.root / f".{uuid.uuid4().hex}.partial"
        try:
            partial.touch(path.stat().st_mode & 0o777 if path.exists() else 0o600)
            partial.write_text(json.dumps({"subfolders": self.subfolders, "files": self.files}, sort_keys=True))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
