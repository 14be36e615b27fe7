"""The image of a recording: its log-Mel spectrogram, with the delta and the delta-delta as two more channels.

The Mel filters and the deltas are librosa's. Its STFT is not used, because importing that compiles numba code for
many seconds and it holds the whole spectrogram in memory.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import PIL.Image

from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import SAMPLE_RATE, Recording
from experiments.corpus.survey import file_digest
from experiments.features import cache
from experiments.features.spectra import decibels, power_blocks
from experiments.parallel import over_files
from search_spaces.branches import taught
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
    return _cached(recordings, partial(image, spec=spec), spec.model_dump())


def spectrograms(recordings: Sequence[Recording]) -> list[np.ndarray]:
    """Return the log-Mel spectrogram [bands, frames] that taught cells hear of each of the ``recordings``."""
    shape = taught.BANDS, taught.N_FFT, taught.HOP
    return _cached(recordings, partial(log_mel, bands=shape[0], n_fft=shape[1], hop=shape[2]), shape)


def _cached(recordings: Sequence[Recording], make: Callable[[np.ndarray], np.ndarray], key: object) -> list[np.ndarray]:
    entries, missing = [], {}
    for recording in recordings:
        if recording.audio is None:
            raise InputError(f"{recording.id} has no audio")
        content = recording.digest or file_digest(recording.audio)
        entries.append(cache.entry("images", VERSION, content, recording.keep, key))
        if not cache.has(entries[-1]):
            missing[entries[-1]] = recording, recording.audio
    jobs = [(recording, make, entry) for entry, (recording, _) in missing.items()]
    over_files("Spectrograms", _store, jobs, [file for _, file in missing.values()])
    return [np.array(cache.load(entry)) for entry in entries]  # copied: each map would hold a file open


def log_mel(samples: np.ndarray, bands: int, n_fft: int, hop: int) -> np.ndarray:
    """Return the spectrogram [``bands``, frames] in dB of 16 kHz ``samples``, in frames of ``n_fft`` every ``hop``."""
    filters = mel_filters(bands, n_fft)
    return np.concatenate([decibels(filters @ power.T) for power in power_blocks(samples, n_fft, hop)], 1)


def image(samples: np.ndarray, spec: Image) -> np.ndarray:
    """Compute an image [3, size, size] in dB, with low bands in the first rows and time along the columns.

    Args:
        samples: The waveform, at 16 kHz.
        spec: The image's settings. If they give a window, time is not resized, and a recording that is shorter than
            the window is repeated until it fills it.
    """
    mel = log_mel(samples, spec.bands, spec.n_fft, spec.hop)
    planes = np.stack([mel, _delta(mel, 1), _delta(mel, 2)])
    if spec.window:
        planes = planes[..., np.arange(max(spec.window, mel.shape[1])) % mel.shape[1]]
    size, antialiased = (planes.shape[2] if spec.window else spec.size, spec.size), PIL.Image.Resampling.BILINEAR
    return np.stack(
        [np.asarray(PIL.Image.fromarray(np.ascontiguousarray(plane)).resize(size, antialiased)) for plane in planes]
    )


def _store(recording: Recording, make: Callable[[np.ndarray], np.ndarray], entry: Path) -> None:
    cache.save(entry, make(waveform(recording)))


def _delta(mel: np.ndarray, order: int) -> np.ndarray:
    from librosa.feature import delta

    whole = mel.shape[1] >= DELTA_FRAMES  # interpolation needs a whole window
    return delta(mel, width=DELTA_FRAMES, order=order, mode="interp" if whole else "nearest").astype(np.float32)


@lru_cache
def mel_filters(bands: int, n_fft: int) -> np.ndarray:
    """Return the weights [bands, frequencies] that turn the power of frames of ``n_fft`` into so many Mel ``bands``."""
    from librosa.filters import mel

    # In float32, librosa rounds twice, and the last digits would differ from those that stored models were trained on.
    return mel(sr=SAMPLE_RATE, n_fft=n_fft, n_mels=bands, dtype=np.float64).astype(np.float32)
