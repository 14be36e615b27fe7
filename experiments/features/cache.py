"""The feature cache: arrays keyed by content and settings, written atomically and memory-mapped."""

import hashlib
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from experiments.files import atomic


def root() -> Path:
    """Features derive from patients' speech, so only the user may open a folder made here."""
    folder = Path(os.environ.get("DEMENTIA_NAS_CACHE") or user_cache_path("dementia-nas"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def entry(kind: str, *key: Any) -> Path:
    """Where the array for ``key``, which is any JSON values, lies or will lie."""
    return root() / kind / f"{digest(*key)}.npy"


def save(path: Path, array: np.ndarray) -> None:
    np.save(content := io.BytesIO(), array)  # NumPy's own writes do not say that a disk is full
    with atomic(path) as partial:
        partial.write_bytes(content.getbuffer())


def load(path: Path) -> np.ndarray:
    # Copy-on-write: torch wants writable memory, and the file must never change.
    return np.load(path, mmap_mode="c", allow_pickle=False)


def has(path: Path) -> bool:
    """Whether the entry at ``path`` is whole. One that is missing or damaged must be computed again."""
    try:
        np.lib.format.open_memmap(path, "r")
    except Exception:  # NumPy's parser raises errors of many types for a garbled header
        return False
    return True
