"""The markers of the spectrum: statistics of the Mel-frequency cepstral coefficients (MFCCs) of the audible frames."""

import numpy as np
from scipy.fft import dct, rfft

from experiments.corpus.recording import SAMPLE_RATE
from experiments.features.markers.frames import RATE, windows
from search_spaces.branches.markers.catalogue import COEFFICIENTS

WIDTH, FFT, BANDS = 400, 512, 40
DEPTH = 1e-8  # The share of a frame's strongest band at which the others are floored, so that gain has no effect.
FEWEST = 10  # Pairs of neighbouring frames.


def spectrum_markers(samples: np.ndarray, audible: np.ndarray) -> dict[str, float]:
    """Return the markers of the spectrum of ``samples`` by name, or none if too few frames are ``audible``."""
    from librosa.filters import mel

    frames = np.flatnonzero(audible)
    if (neighbours := np.diff(frames) == 1).sum() < FEWEST:
        return {}
    filters, taper = mel(sr=SAMPLE_RATE, n_fft=FFT, n_mels=BANDS).T, np.hanning(WIDTH + 1)[:-1].astype(np.float32)
    bands = np.concatenate([np.abs(rfft(one * taper, FFT)) ** 2 @ filters for one in windows(samples, WIDTH, frames)])
    decibels = 10 * np.log10(bands + DEPTH * bands.max(1, keepdims=True) + 1e-30, dtype=float)
    mfcc = dct(decibels, norm="ortho")[:, 1 : COEFFICIENTS + 1]
    speed = RATE * np.abs(np.diff(mfcc, axis=0)[neighbours]).mean(0)
    statistics = {"mean": mfcc.mean(0), "sd": mfcc.std(0), "speed": speed}
    return {f"mfcc{n}_{name}": value for name, values in statistics.items() for n, value in enumerate(values, 1)}
