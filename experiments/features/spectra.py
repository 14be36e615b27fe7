"""The short-time power spectrum, computed in blocks so that a long recording needs little memory."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def power_blocks(samples: np.ndarray, n_fft: int, hop: int, block: int = 1024) -> Iterator[np.ndarray]:
    """Yield the power spectrogram in blocks of [frames, n_fft // 2 + 1].

    As in librosa, frames are centred, padded with zeros and weighted by a periodic Hann window.

    Args:
        samples: The waveform.
        n_fft: The number of samples in a frame.
        hop: The number of samples between frames.
        block: The largest number of frames in a block.
    """
    from scipy.fft import rfft

    window = np.hanning(n_fft + 1)[:-1].astype(np.float32)
    count = 1 + max(len(samples) - n_fft % 2, 0) // hop
    for first in range(0, count, block):
        start = first * hop - n_fft // 2
        piece = np.zeros((min(block, count - first) - 1) * hop + n_fft, np.float32)
        inside = samples[max(start, 0) : start + len(piece)]
        piece[max(-start, 0) :][: len(inside)] = inside
        spectrum = rfft(sliding_window_view(piece, n_fft)[::hop] * window)
        yield spectrum.real**2 + spectrum.imag**2


def decibels(power: np.ndarray) -> np.ndarray:
    """Convert ``power`` to decibels against a fixed reference, so that silence is always the lowest value."""
    return 10 * np.log10(np.maximum(power, 1e-10))
