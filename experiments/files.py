"""Writes that a kill cannot leave half done, and locks that it cannot leave held."""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

ABANDONED_SECONDS = 600  # after which a half-written file is taken to have no writer


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces ``path`` when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):  # a failed write names no file
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def sweep(folder: Path, shared: bool) -> None:
    """Remove what killed writers left. In a ``shared`` folder, others may be writing now."""
    for partial in (*folder.rglob(".*.partial*"), *folder.rglob(".tmp??????")):  # the second are safetensors' own
        with suppress(FileNotFoundError):
            if not shared or time.time() - partial.stat().st_mtime > ABANDONED_SECONDS:
                partial.unlink()


def lock_of(path: Path) -> FileLock:
    (folder := path.parent / ".locks").mkdir(parents=True, exist_ok=True)
    return FileLock(folder / path.name)


@contextmanager
def claim(path: Path) -> Iterator[bool]:
    """Whether the making of ``path`` is this block's, and not another process's."""
    lock = lock_of(path)
    with suppress(Timeout):
        lock.acquire(timeout=0)
    try:
        yield lock.is_locked
    finally:
        lock.release()


def is_free(path: Path) -> bool:
    with claim(path) as free:
        return free
