"""Cuts a waveform into the 10 ms frames that all speech markers share, and says which frames hold sound."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks

from experiments.corpus.recording import SAMPLE_RATE

RATE = 100  # Frames in a second.
HOP = SAMPLE_RATE // RATE
RANGE = 30  # In decibels under the loud level. Anything fainter is not taken for the voice.
LOUD = 10  # In decibels under the loud level. Anything louder is never taken for background.
BURST = 15  # In decibels. The level of running speech keeps rising and falling by more, and a held vowel's does not.
FEWEST_BURSTS = 6  # The rises of that size which show running speech.
ABOVE_BACKGROUND = 6  # In decibels.
SILENT = -100  # In decibels, for a waveform of unit variance.


def windows(samples: np.ndarray, width: int, frames: np.ndarray, block: int = 256) -> Iterator[np.ndarray]:
    """Yield the samples around the middle of some frames, in blocks of [frames, width].

    Args:
        samples: The waveform, which is taken to be silent beyond its ends.
        width: The number of samples in a window, which is at least a frame's.
        frames: The numbers of the frames.
        block: The most frames in a block.
    """
    view = sliding_window_view(np.pad(samples, ((width - HOP) // 2, width)), width)[::HOP]
    for first in range(0, len(frames), block):
        yield view[frames[first : first + block]]


def levels(samples: np.ndarray, span: int = 3) -> np.ndarray:
    """Return the level of each frame of ``samples`` in decibels, averaged over ``span`` frames."""
    frames = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
    power = uniform_filter1d(np.einsum("ij,ij->i", frames, frames).astype(float) / HOP, span)
    return 10 * np.log10(np.maximum(power, 10 ** (SILENT / 10)))


def runs(mask: np.ndarray) -> np.ndarray:
    """Return the start and the end of each run of true values in ``mask``, as [runs, 2]."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def audible(level: np.ndarray) -> np.ndarray:
    """Return which frames are loud enough to be the speaker's, given the ``level`` of each.

    In running speech the quietest frames are the room's noise or hum, and the speaker must rise above them. In held
    vowels the quietest frames may be the softest vowel.
    """
    sounding = level[level > SILENT]
    if not len(sounding):
        return np.zeros(len(level), bool)
    background, peak = np.percentile(sounding, [5, 99.5])
    held = len(find_peaks(level, prominence=BURST)[0]) < FEWEST_BURSTS
    return level > max(peak - RANGE, SILENT if held else min(background + ABOVE_BACKGROUND, peak - LOUD))
