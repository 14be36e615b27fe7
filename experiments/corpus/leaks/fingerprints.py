"""Find the same recording in two files, whatever their format, level, noise or starting point.

A fingerprint is the strongest peaks of the spectrogram, which lossy codecs and denoisers leave where they are. Triples
of peaks are hashed and sorted, so that recordings are never compared all against all. A pair that shares several
hashes at one time offset is then checked peak by peak.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from experiments.corpus.recording import SAMPLE_RATE
from experiments.features.spectra import decibels, power_blocks

VERSION = 1  # of the cached peaks and matches
N_FFT, HOP = 1024, 256
BINS = slice(8, 224)  # 125 to 3,500 Hz, which a telephone keeps
PEAKS_PER_SECOND = 12
PROMINENCE = 6  # dB over the bin's mean in the surrounding second: hum and steady tones give no peaks
FAN = 4  # each peak is hashed with every two of the next FAN
NEIGHBOURS = 3  # each hash is paired with this many equal ones at most, which keeps the work linear
LEAST_VOTES = 3
CANDIDATES = 4  # pairs checked for each recording
LEAST_PEAKS = 15
LEAST_OVERLAP = 0.45  # of the shorter recording's peaks


def peaks(samples: np.ndarray) -> np.ndarray:
    """Return the fingerprint of the audio ``samples``: the frame and frequency bin of each peak, [n, 2], by time."""
    from scipy.ndimage import maximum_filter, uniform_filter1d

    found, first = [], 0
    for power in power_blocks(samples, N_FFT, HOP, block=2048):
        level = decibels(power[:, BINS])
        prominent = level > uniform_filter1d(level, 63, axis=0) + PROMINENCE
        strong = level > level.max() - 50
        frames, bins = np.nonzero((level == maximum_filter(level, (13, 15))) & prominent & strong)
        most = round(PEAKS_PER_SECOND * len(level) * HOP / SAMPLE_RATE)
        best = np.sort(np.argsort(-level[frames, bins], kind="stable")[:most])
        found.append(np.stack([first + frames[best], bins[best]], 1))
        first += len(level)
    return np.concatenate(found)


def matches(prints: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Return the pairs of ``prints`` that are of the same recording, or of a recording and an excerpt of it."""
    return [(a, b) for a, b, offset in candidates(prints) if overlap(prints[a], prints[b], offset) >= LEAST_OVERLAP]


def candidates(prints: Sequence[np.ndarray]) -> list[tuple[int, int, int]]:
    """Return the pairs of ``prints`` worth checking, each with the frames by which the second lags the first."""
    hashed = [_hashes(one) for one in prints]
    if len(hashed) < 2:
        return []
    owners = np.repeat(np.arange(len(hashed)), [len(codes) for codes, _ in hashed])
    codes, frames = (np.concatenate(column) for column in zip(*hashed, strict=True))
    order = np.argsort(codes, kind="stable")
    codes, frames, owners = codes[order], frames[order], owners[order]
    shape = len(prints), len(prints), 2**21  # the last holds offsets of 3 hours either way
    votes = []
    for step in range(1, NEIGHBOURS + 1):
        at = np.flatnonzero((codes[step:] == codes[:-step]) & (owners[step:] != owners[:-step]))
        offsets = frames[at + step] - frames[at] + shape[2] // 2
        votes.append(np.ravel_multi_index((owners[at], owners[at + step], offsets), shape))
    choices, counts = np.unique(np.concatenate(votes), return_counts=True)
    ranked = choices[np.argsort(-counts, kind="stable")][: np.count_nonzero(counts >= LEAST_VOTES)]
    chosen: dict[tuple[int, int], int] = {}
    checks = [0] * len(prints)
    for a, b, offset in np.transpose(np.unravel_index(ranked, shape)).tolist():
        if (a, b) not in chosen and min(checks[a], checks[b]) < CANDIDATES:
            chosen[a, b] = offset - shape[2] // 2
            checks[a] += 1
            checks[b] += 1
    return [(a, b, offset) for (a, b), offset in chosen.items()]


def overlap(first: np.ndarray, second: np.ndarray, offset: int) -> float:
    """Return the share of the smaller fingerprint's peaks that the other has within two frames and one bin.

    Args:
        first: One fingerprint.
        second: The other fingerprint.
        offset: The frames by which the second lags the first.
    """
    few, many = sorted((first + (offset, 0), second), key=len)
    near = np.array([256 * frames + bins for frames in range(-2, 3) for bins in range(-1, 2)])
    shared = np.isin((few @ (256, 1))[:, None] + near, many @ (256, 1)).any(1).sum()
    return float(shared / len(few)) if shared >= LEAST_PEAKS else 0.0


def _hashes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a code for each triple of nearby peaks, from its three bins and two delays, and its first frame."""
    frames, bins = points.astype(np.int64).T
    codes, times = [], []
    for second, third in combinations(range(1, FAN + 1), 2):
        at = np.arange(max(len(points) - third, 0))
        code = bins[at]
        for step in (second, third):
            delay = np.minimum((frames[at + step] - frames[at]) // 2, 255)  # halved, to bear a shifted frame grid
            code = code << 16 | bins[at + step] << 8 | delay
        codes.append(code)
        times.append(points[at, 0])
    return np.concatenate(codes), np.concatenate(times)
