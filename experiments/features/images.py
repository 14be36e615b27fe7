"""The image of a recording: its log-Mel spectrogram, with the delta and the delta-delta as two more channels.

The Mel filters and the deltas are librosa's. Its STFT is not used, because importing that compiles numba code for
many seconds and it holds the whole spectrogram in memory.
"""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import PIL.Image

from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import SAMPLE_RATE, Recording
from experiments.corpus.survey import file_digest
from experiments.features import cache
from experiments.features.spectra import decibels, power_blocks
from experiments.parallel import over_files
from search_spaces.branches.image import Image
from search_spaces.errors import InputError

VERSION = 1  # of the cached numbers
DELTA_FRAMES = 9


def images(recordings: Sequence[Recording], spec: Image) -> list[np.ndarray]:
    """Return a float32 image for each recording, and compute only those that the cache lacks.

    Args:
        recordings: The recordings, each of which must have audio.
        spec: The settings of the spectrogram and the size of the image.
    """
    entries, missing = [], {}
    for recording in recordings:
        if recording.audio is None:
            raise InputError(f"{recording.id} has no audio")
        content = recording.digest or file_digest(recording.audio)
        entries.append(cache.entry("images", VERSION, content, recording.keep, spec.model_dump()))
        if not cache.has(entries[-1]):
            missing[entries[-1]] = recording, recording.audio
    jobs = [(recording, spec, entry) for entry, (recording, _) in missing.items()]
    over_files("Spectrograms", _store, jobs, [file for _, file in missing.values()])
    return [np.array(cache.load(entry)) for entry in entries]  # copied: each map would hold a file open


def image(samples: np.ndarray, spec: Image) -> np.ndarray:
    """Compute an image [3, size, size] in dB, with low bands in the first rows and time along the columns.

    Args:
        samples: The waveform, at 16 kHz.
        spec: The image's settings. If they give a window, time is not resized, and a recording that is shorter than
            the window is repeated until it fills it.
    """
    filters = _mel_filters(spec.bands, spec.n_fft)
    mel = np.concatenate([decibels(filters @ power.T) for power in power_blocks(samples, spec.n_fft, spec.hop)], 1)
    planes = np.stack([mel, _delta(mel, 1), _delta(mel, 2)])
    if spec.window:
        planes = planes[..., np.arange(max(spec.window, mel.shape[1])) % mel.shape[1]]
    size, antialiased = (planes.shape[2] if spec.window else spec.size, spec.size), PIL.Image.Resampling.BILINEAR
    return np.stack(
        [np.asarray(PIL.Image.fromarray(np.ascontiguousarray(plane)).resize(size, antialiased)) for plane in planes]
    )


def _store(recording: Recording, spec: Image, entry: Path) -> None:
    cache.save(entry, image(waveform(recording), spec))


def _delta(mel: np.ndarray, order: int) -> np.ndarray:
    from librosa.feature import delta

    mode = "interp" if mel.shape[1] >= DELTA_FRAMES else "nearest"  # interpolation needs a whole window
    return delta(mel, width=DELTA_FRAMES, order=order, mode=mode).astype(np.float32)


@lru_cache
def _mel_filters(bands: int, n_fft: int) -> np.ndarray:
    from librosa.filters import mel

    # In float32, librosa rounds twice, and the last digits would differ from those that stored models were trained on.
    return mel(sr=SAMPLE_RATE, n_fft=n_fft, n_mels=bands, dtype=np.float64).astype(np.float32)
