"""Writes that a kill cannot leave half done, and locks that it cannot leave held.

Most of what is written derives from patients, so a file is private to its user unless it is written as ``public``.
"""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from experiments.checksums import Checksums

ABANDONED_SECONDS = 600  # after which a half-written file is taken to have no writer
PARTIAL = f".{'[0-9a-f]' * 32}.partial*"  # the names of half-written files
LOCKS = ".locks"


@contextmanager
def atomic(path: Path, *, public: bool = False) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces ``path`` when the block succeeds.

    In a run folder the new file's checksum is recorded, and a file that the user has changed is kept beside it.

    Args:
        path: The file to write. Its folder is made if it is missing.
        public: Whether the file is meant for sharing, and so gets the user's usual permissions.
    """
    path.parent.mkdir(0o777 if public else 0o700, parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        partial.touch(0o666 if public else 0o600)
        yield partial
        if not public:
            make_private(partial)  # a writer may have put a file of its own in its place
        if checksums := Checksums.covering(path):
            checksums.replace(path, partial)
        else:
            partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):  # a failed write names no file
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, *, public: bool = False) -> None:
    """Write ``content`` to ``path`` atomically. Only a ``public`` file can be read by other users."""
    with atomic(path, public=public) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str, *, public: bool = False) -> None:
    """Write ``text`` to ``path`` atomically, as UTF-8. Only a ``public`` file can be read by other users."""
    write_bytes(path, text.encode(), public=public)


def write_json(path: Path, value: Any, *, public: bool = False) -> None:
    """Write ``value`` to ``path`` atomically, as JSON. Only a ``public`` file can be read by other users."""
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n", public=public)


def make_private(path: Path) -> None:
    """Take away other users' access to the file or folder at ``path``, where its file system allows that."""
    with suppress(OSError):
        if not path.is_symlink() and (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o7700)


def sweep(folder: Path, shared: bool, *, nested: bool = True) -> None:
    """Remove the half-written files that killed commands left.

    Args:
        folder: The folder to clear.
        shared: Whether other processes may be writing now, in which case recent files are left.
        nested: Whether all that lies below the folder is ours too. Otherwise only its top level is cleared.
    """
    # Names of the second form are safetensors' own.
    for partial in (*folder.rglob(PARTIAL), *folder.rglob(".tmp??????")) if nested else folder.glob(PARTIAL):
        with suppress(FileNotFoundError):
            if not shared or time.time() - partial.stat().st_mtime > ABANDONED_SECONDS:
                partial.unlink()


def lock_of(path: Path) -> FileLock:
    """Return the lock that guards ``path`` between processes."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    (folder := path.parent / LOCKS).mkdir(0o700, exist_ok=True)
    return FileLock(folder / path.name, mode=0o600)


@contextmanager
def claim(path: Path) -> Iterator[bool]:
    """Try to take the lock of ``path`` without waiting, and yield whether this block holds it."""
    lock = lock_of(path)
    with suppress(Timeout):
        lock.acquire(timeout=0)
    try:
        yield lock.is_locked
    finally:
        lock.release()


def is_free(path: Path) -> bool:
    """Return whether no process holds the lock of ``path``."""
    with claim(path) as free:
        return free
