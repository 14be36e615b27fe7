"""Decode each audio file once, and keep its length, encoding, repairs and fingerprint in the cache."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from experiments.corpus.formats.audio import MOST_BYTES
from experiments.corpus.formats.audio import read_audio as decode
from experiments.corpus.formats.reading import opened
from experiments.corpus.leaks.fingerprints import VERSION, peaks
from experiments.corpus.recording import SAMPLE_RATE, Encoding
from experiments.features import cache
from experiments.parallel import over_files
from search_spaces.errors import InputError

READER = 1  # the version of the decoder; raise it when any file would give other samples


@dataclass(frozen=True)
class Sound:
    """What an audio file holds.

    Attributes:
        digest: The key of everything computed from the sound. It is the file's digest unless the samples were
            repaired, so that features cached from the unrepaired samples are never used.
        seconds: The length of the sound.
        peaks: Its fingerprint.
        encoding: How the file stores it.
        repairs: A sentence for each thing that was repaired or guessed, mapped to this file's figures for it.
    """

    digest: str
    seconds: float
    peaks: np.ndarray
    encoding: Encoding | None = None
    repairs: Mapping[str, str] = field(default_factory=dict)


def file_digest(path: Path) -> str:
    """Return a hash of the bytes of the file at ``path``."""
    with opened(path, MOST_BYTES) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]  # type: ignore[call-overload]


def survey(paths: Iterable[Path]) -> dict[Path, Sound | InputError]:
    """Return what each of the files at ``paths`` holds, or the error that refuses it."""
    unique = list(dict.fromkeys(paths))
    with ThreadPoolExecutor() as pool:
        digests = dict(zip(unique, pool.map(_digest, unique), strict=True))
    found = {path: _recalled(digest) if isinstance(digest, str) else digest for path, digest in digests.items()}
    new = {path: str(digests[path]) for path, sound in found.items() if sound is None}
    jobs = [(path, _facts_entry(key), _peaks_entry(key), _peaks_entry(_repaired(key))) for path, key in new.items()]
    for path, fault in zip(new, over_files("Reading audio", _store, jobs, list(new)), strict=True):
        found[path] = fault or _recalled(new[path])
    lost = "the cache was emptied while the file was read. Run the command again."
    return {path: sound or InputError(f"{path}: {lost}") for path, sound in found.items()}


def remembered(digests: Iterable[str]) -> list[Sound]:
    """Return the fingerprints that this machine has for ``digests``, which may be those of files or of sounds."""
    sounds = ((digest, _recalled(digest) or _fingerprinted(digest)) for digest in digests)
    return [replace(sound, digest=digest) for digest, sound in sounds if sound]


def _digest(path: Path) -> str | InputError:
    try:
        return file_digest(path)
    except InputError as error:
        return error


def _peaks_entry(digest: str) -> Path:
    """The first row of this entry holds the number of samples, and the others the peaks."""
    return cache.entry("sounds", VERSION, digest)


def _facts_entry(digest: str) -> Path:
    """This entry holds the bytes of a JSON list. A file without one is decoded, whatever else the cache has."""
    return cache.entry("readings", READER, digest)


def _repaired(digest: str) -> str:
    return cache.digest(digest, READER)


def _fingerprinted(digest: str) -> Sound | None:
    if not cache.has(entry := _peaks_entry(digest)):
        return None
    stored = np.array(cache.load(entry))
    return Sound(digest, int(stored[0, 0]) / SAMPLE_RATE, stored[1:])


def _recalled(digest: str) -> Sound | None:
    if not cache.has(entry := _facts_entry(digest)):
        return None
    plain, encoding, repairs = json.loads(cache.load(entry).tobytes())
    sound = _fingerprinted(digest if plain else _repaired(digest))
    return sound and replace(sound, encoding=Encoding(*encoding), repairs=repairs)


def _store(path: Path, facts_entry: Path, plain_entry: Path, repaired_entry: Path) -> InputError | None:
    try:
        decoded = decode(path)
    except InputError as error:
        return error
    rows = np.vstack([[len(decoded.samples), 0], peaks(decoded.samples)]).astype(np.int32)
    cache.save(plain_entry if decoded.plain else repaired_entry, rows)
    facts = json.dumps([decoded.plain, decoded.encoding, decoded.repairs])
    cache.save(facts_entry, np.frombuffer(facts.encode(), np.uint8))
    return None
