"""The feature cache: NumPy arrays on disk, named by a digest of what they were computed from.

An entry is a ``.npy`` file followed by its CRC-32. Features derive from patients' speech, so only the user may read
them.
"""

import hashlib
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from platformdirs import user_cache_path

from experiments.files import atomic
from search_spaces.errors import InputError

VARIABLE = "DEMENTIA_NAS_CACHE"
# The subfolders that version 0.2.0 left open to other users, and the names that it gave to what they hold.
OLD_KINDS = ("frames", "images", "lengths", "matches", "pooled", "scored", "sounds", "spectra", "text", ".locks")
OUR_NAME = re.compile(r"\.?[0-9a-f]{32}(\.lengths|\.partial)?(\.npy)?|frames|\.locks")
CHECKSUM_BYTES = 4
SECOND = 10**9  # in nanoseconds


def root() -> Path:
    """Return the cache's folder as an absolute path, and create it if need be.

    Raises:
        InputError: If the path is not a folder that the user may write in.
    """
    named = os.environ.get(VARIABLE)
    path = Path(os.path.expanduser(named)).absolute() if named else user_cache_path("dementia-nas")
    if named and named != str(path):
        os.environ[VARIABLE] = str(path)  # so that it means the same to workers, and after a change of directory
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        _prepare(path)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(
            f"{path} cannot hold the feature cache: {cause}. Set {VARIABLE} to a folder of your own."
        ) from None
    return path


@lru_cache
def _prepare(path: Path) -> None:
    """Check that the cache is writable, and make private what is ours in it. The rest may be the user's own."""
    if not os.access(path, os.W_OK | os.X_OK):
        raise PermissionError(None, "you may not write in it")
    for subfolder in (path / kind for kind in OLD_KINDS):
        if subfolder.is_dir() and subfolder.stat().st_mode & 0o077:
            inside = list(subfolder.iterdir())
            ours = [item for item in inside if OUR_NAME.fullmatch(item.name)]
            below = [file for item in ours for file in item.glob("*") if OUR_NAME.fullmatch(file.name)]
            for item in below + ours + [subfolder] * (ours == inside):
                with suppress(FileNotFoundError):  # another process has just renamed it
                    item.chmod(item.stat().st_mode & 0o700)


def folder(kind: str) -> Path:
    """Return the cache's subfolder for the entries of one ``kind``, and create it if need be."""
    (path := root() / kind).mkdir(mode=0o700, exist_ok=True)
    return path


def digest(*parts: Any) -> str:
    """Return a hash of ``parts``, which may be any JSON values, as 32 hexadecimal digits."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def entry(kind: str, *key: Any) -> Path:
    """Return the path of an entry, whether or not it exists yet.

    Args:
        kind: The name of the subfolder, such as "images".
        *key: JSON values that say everything that the array depends on.
    """
    return folder(kind) / f"{digest(*key)}.npy"


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Open a file to write in ``.npy`` format. It becomes the entry at ``path`` only if the block succeeds."""
    with atomic(path) as partial:
        partial.touch(mode=0o600)
        with partial.open("r+b") as file:
            yield file
            file.write(_checksum(file, file.seek(0, os.SEEK_END)))
        _mark_as_checked(partial)


def save(path: Path, array: np.ndarray) -> None:
    """Store ``array`` as the entry at ``path``."""
    np.save(content := io.BytesIO(), array)  # NumPy's own writes do not say that a disk is full
    with writing(path) as file:
        file.write(content.getbuffer())


def has(path: Path) -> bool:
    """Return whether the entry at ``path`` is whole. One that is missing or damaged must be computed again.

    Only the header is read, unless the file has been changed or copied since it was last checked.
    """
    try:
        array, status = np.lib.format.open_memmap(path, "r"), path.stat()
    except Exception:  # NumPy's parser raises errors of many types for a garbled header
        return False
    end = array.offset + array.nbytes
    if status.st_size != end + CHECKSUM_BYTES:
        return status.st_size == end  # the entries of version 0.2.0 have no checksum
    if status.st_mtime_ns % SECOND:
        with path.open("rb") as file:
            if _checksum(file, end) != file.read():
                return False
        _mark_as_checked(path)
    return True


def load(path: Path) -> np.ndarray:
    """Map the entry at ``path`` into memory. The array holds the file open, and changes to it stay in memory."""
    return np.load(path, mmap_mode="c", allow_pickle=False)


def _checksum(file: BinaryIO, size: int, block: int = 2**22) -> bytes:
    """Return the CRC-32 of the first ``size`` bytes, and leave the file's position after them."""
    total = file.seek(0)
    for start in range(0, size, block):
        total = zlib.crc32(file.read(min(block, size - start)), total)
    return total.to_bytes(CHECKSUM_BYTES)


def _mark_as_checked(path: Path) -> None:
    """Round the time of modification down to a whole second. Any later write undoes that, and so shows itself.

    The speech cache runs to gigabytes, which are too many to read at every start.
    """
    with suppress(OSError):  # the entry is then checked each time
        os.utime(path, (seconds := path.stat().st_mtime_ns // SECOND, seconds))
