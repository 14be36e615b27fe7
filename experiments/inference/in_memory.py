"""Writes samples and text that Python holds as private files, so that they are read exactly as files are."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import wavfile

from experiments.corpus.formats.tables import write_table
from search_spaces.errors import InputError

MOST_CHANNELS = 8


def is_samples(value: Any) -> bool:
    """Tell whether ``value`` is one recording's samples, as an array, a tensor or a list of numbers."""
    listed = isinstance(value, list | tuple) and bool(value) and isinstance(value[0], int | float | np.number)
    return listed or (hasattr(value, "__array__") and not isinstance(next(iter(np.ravel(value[:1])), 0), str | Path))


@contextmanager
def as_files(audio: Any, sample_rate: int | None, text: Any) -> Iterator[tuple[Path, Path | None]]:
    """Yield one recording with its transcript, or a manifest of several. What was written is removed afterwards.

    Args:
        audio: Samples, an audio file, a list of either, or None.
        sample_rate: The rate of the samples, in hertz.
        text: The participant's words, a list with those of each recording, or None.
    """
    sounds, texts = _listed(audio, is_samples(audio)), _listed(text, False)
    if sounds and texts and len(sounds) != len(texts):
        raise InputError(f"there are {len(sounds)} recordings and {len(texts)} texts")
    if not (sounds or texts) or not all(isinstance(one, str) for one in texts):
        raise InputError("give a path, a corpus or samples as the audio, or a string as text=")
    if sample_rate is not None and not any(map(is_samples, sounds)):
        raise InputError("sample_rate has no effect, because no samples are given")
    with tempfile.TemporaryDirectory(prefix="dementia-nas-") as name:
        rows = []
        for number in range(max(len(sounds), len(texts))):
            stem = Path(name, f"recording{number + 1}")
            if texts:
                stem.with_suffix(".txt").write_text(texts[number], "utf-8")
            sound = _file(sounds[number], sample_rate, stem) if sounds else None
            rows.append((stem.name, sound, stem.with_suffix(".txt") if texts else None))
        if len(rows) == 1:
            _, sound, words = rows[0]
            yield (sound, words) if sound else (stem.with_suffix(".txt"), None)
        else:
            write_table(table := Path(name, "recordings.csv"), ["id", "audio", "transcript"], rows)
            yield table, None


def _listed(value: Any, single: bool) -> Sequence[Any]:
    several = not single and not isinstance(value, str | bytes | Path) and hasattr(value, "__iter__")
    return list(value) if several else [] if value is None else [value]


def _file(sound: Any, sample_rate: int | None, stem: Path) -> Path:
    if isinstance(sound, str | Path):
        return Path(sound).expanduser().absolute()
    if not is_samples(sound):
        raise InputError(f"the audio must be a path, a corpus or an array of samples, and not {type(sound).__name__}")
    if not sample_rate or sample_rate < 0:
        raise InputError("samples do not say how fast they were taken. Add their rate, as in sample_rate=16000.")
    samples = np.asarray(sound)
    samples = samples.T if samples.ndim == 2 and len(samples) < samples.shape[1] else samples
    if samples.ndim not in (1, 2) or samples[:1].size > MOST_CHANNELS:
        raise InputError(f"samples of shape {samples.shape} are not one recording. Give several as a list.")
    if samples.dtype.kind != "f" and samples.dtype not in (np.int16, np.int32):
        raise InputError(f"samples must be floats from -1 to 1, int16 or int32, and these are {samples.dtype}")
    samples = samples.astype(np.float32) if samples.dtype.kind == "f" else samples
    wavfile.write(path := stem.with_suffix(".wav"), round(sample_rate), samples)
    return path
