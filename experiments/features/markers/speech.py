"""The speech markers of recordings, each measured in one pass over its kept audio and then read from the cache."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import SAMPLE_RATE, Recording
from experiments.features import cache
from experiments.parallel import over_files
from search_spaces.branches.markers.catalogue import SPEECH_FAMILIES, names

VERSION = 2  # Of the cached numbers.
COLUMNS = names(*SPEECH_FAMILIES)
RUMBLE = 50  # In hertz. Sound under this is removed, with any constant offset.


def speech_markers(recordings: Sequence[Recording]) -> np.ndarray:
    """Return the markers of ``recordings`` as float32 [rows, markers], with NaN where one is undefined."""
    paths = [cache.entry("markers", VERSION, COLUMNS, one.digest, one.keep) for one in recordings]
    missing = {path: one for path, one in zip(paths, recordings, strict=True) if not cache.has(path)}
    over_files("Speech markers", _fill, list(missing.items()), [one.audio or Path() for one in missing.values()])
    return np.stack([np.load(path) for path in paths])


def _fill(path: Path, recording: Recording) -> None:
    joins = list(accumulate(end - start for start, end in (recording.keep or ())[:-1]))
    found = measure(waveform(recording), joins)
    cache.save(path, np.array([found[name] for name in COLUMNS], np.float32))


def measure(samples: np.ndarray, joins: Sequence[float] = ()) -> dict[str, float]:
    """Return every speech marker by its name. One that is undefined is NaN.

    Args:
        samples: The waveform at 16 kHz.
        joins: The seconds at which another speaker's turn has been cut out of it.
    """
    # These load numba and SciPy's filters, which a run with a full cache need not wait for.
    from scipy.signal import butter, sosfilt

    from experiments.features.markers.frames import HOP, RATE, audible, levels
    from experiments.features.markers.pitch import track
    from experiments.features.markers.spectrum import spectrum_markers
    from experiments.features.markers.timing import timing_markers
    from experiments.features.markers.voice import voice_markers

    found = dict.fromkeys(COLUMNS, np.nan)
    if len(samples) < HOP or not np.ptp(samples):
        return found
    high_pass = butter(2, RUMBLE, "highpass", fs=SAMPLE_RATE, output="sos")
    samples = (samples - samples.mean()) / samples.std()
    clean = sosfilt(high_pass, samples).astype(np.float32)
    level, cuts = levels(clean), [round(join * RATE) for join in joins]
    sounding = audible(level)
    pitch = track(clean, sounding)
    found |= timing_markers(samples, level, pitch, cuts)
    for cut in cuts:  # A window that spans a join holds a click.
        sounding[max(cut - 2, 0) : cut + 2] = False
    found |= voice_markers(clean, pitch.hertz * sounding, level) | spectrum_markers(clean, sounding)
    return {name: float(value) for name, value in found.items()}
