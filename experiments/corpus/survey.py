"""Decode each audio file once, and remember its length and fingerprint under its content."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from experiments.corpus.formats.audio import MOST_BYTES, decode
from experiments.corpus.formats.reading import opened
from experiments.corpus.leaks.fingerprints import VERSION, peaks
from experiments.corpus.recording import SAMPLE_RATE
from experiments.features import cache
from experiments.parallel import over_files
from search_spaces.errors import InputError


@dataclass(frozen=True)
class Sound:
    digest: str
    seconds: float
    peaks: np.ndarray


def file_digest(path: Path) -> str:
    with opened(path, MOST_BYTES) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]  # type: ignore[call-overload]


def survey(paths: Iterable[Path]) -> dict[Path, Sound | InputError]:
    """What each file holds, or why it is refused."""
    unique = list(dict.fromkeys(paths))
    with ThreadPoolExecutor() as pool:
        digests = dict(zip(unique, pool.map(_digest, unique), strict=True))
    found: dict[Path, Sound | InputError] = {p: fault for p, fault in digests.items() if not isinstance(fault, str)}
    entries = {path: _entry(str(digests[path])) for path in unique if path not in found}
    new = [path for path, entry in entries.items() if not entry.exists()]
    faults = over_files("Reading audio", _store, [(path, entries[path]) for path in new], new)
    found |= {path: fault for path, fault in zip(new, faults, strict=True) if fault}
    for path in entries.keys() - found.keys():
        found[path] = _read(str(digests[path]))
    return found


def remembered(digests: Iterable[str]) -> list[Sound]:
    """Those of ``digests`` whose files have been surveyed on this machine."""
    return [_read(digest) for digest in digests if _entry(digest).exists()]


def _entry(digest: str) -> Path:
    return cache.entry("sounds", VERSION, digest)


def _read(digest: str) -> Sound:
    stored = np.array(cache.load(_entry(digest)))
    return Sound(digest, int(stored[0, 0]) / SAMPLE_RATE, stored[1:])


def _digest(path: Path) -> str | InputError:
    try:
        return file_digest(path)
    except InputError as error:
        return error


def _store(path: Path, entry: Path) -> InputError | None:
    """The first row holds the number of samples, and the others the peaks."""
    try:
        samples = decode(path)
    except InputError as error:
        return error
    cache.save(entry, np.vstack([[len(samples), 0], peaks(samples)]).astype(np.int32))
    return None
