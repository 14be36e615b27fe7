"""The log-Mel, delta and delta-delta image of a recording.

The numbers are librosa's, and tests hold them to it. Calling librosa would cost a 19 s numba compile on first use.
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
from search_spaces.errors import InputError
from search_spaces.genotype import Image

VERSION = 1  # of the cached numbers
DELTA_FRAMES = 9


def images(recordings: Sequence[Recording], spec: Image) -> list[np.ndarray]:
    """A float32 image for each recording, computed once for each content, cut and ``spec``."""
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
    """[3, size, size] in dB, with low bands in the first rows and time along the columns.

    With a ``window`` every frame is kept, and a recording shorter than one is repeated until it fills it.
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
    from scipy.signal import savgol_filter

    mode = "interp" if mel.shape[1] >= DELTA_FRAMES else "nearest"
    return savgol_filter(mel, DELTA_FRAMES, polyorder=order, deriv=order, mode=mode).astype(np.float32)


@lru_cache
def _mel_filters(bands: int, n_fft: int) -> np.ndarray:
    """[bands, n_fft // 2 + 1] triangles of equal area on Slaney's scale: linear up to 1 kHz, which is 15 Mel."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))[:, None]
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(n_fft, 1 / SAMPLE_RATE)
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre)).clip(0)
    return (triangles * 2 / (high - low)).astype(np.float32)


def window_starts(frames: int, window: int) -> list[int]:
    """The fewest evenly spaced windows that cover every frame."""
    return np.linspace(0, frames - window, -(-frames // window)).round().astype(int).tolist()
