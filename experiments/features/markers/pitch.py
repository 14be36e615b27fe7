"""Tracks the pitch by Boersma's (1993) method: peaks of the normalised autocorrelation, and the best path through them.

Cycle-level markers need a track that is exact in held vowels and says when there is no voice. librosa's YIN does not
say that, and its pYIN is many times slower than all the markers together.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.fft import irfft, rfft

from experiments.corpus.recording import SAMPLE_RATE
from experiments.features.markers.frames import runs, windows

LOWEST, HIGHEST = 65, 600  # In hertz.
WIDTH = 736  # Samples in a window, which holds three of the longest periods.
FFT = 1024
FINER = 2  # The autocorrelation is interpolated to this many lags for each sample.
CANDIDATES = 8
VOICING = 0.45  # The strength of the candidate that says "no voice". This and the costs are Boersma's.
OCTAVE_COST, JUMP_COST, SWITCH_COST = 0.01, 0.35, 0.14
CEILING = 2.5  # Times the speaker's upper quartile. A higher pitch is the resonance of a consonant.
SHORTEST = 3  # In frames. A shorter voiced run is an accident of noise.


class Track(NamedTuple):
    """The pitch of each frame in hertz, and its autocorrelation there. Both are 0 where there is no voice."""

    hertz: np.ndarray
    strength: np.ndarray


def track(samples: np.ndarray, audible: np.ndarray) -> Track:
    """Return the pitch track of ``samples``, in which only the frames that are ``audible`` can be voiced."""
    taper, frames = np.hanning(WIDTH + 2)[1:-1].astype(np.float32), np.flatnonzero(audible)
    own = _autocorrelation(taper[None])
    hertz, strength = np.zeros((2, len(audible), CANDIDATES + 1))
    if len(frames):
        blocks = windows(samples, WIDTH, frames)
        found = [_candidates(_autocorrelation((one - one.mean(1, keepdims=True)) * taper) / own) for one in blocks]
        hertz[frames], strength[frames] = np.concatenate(found, 1)
    chosen = np.arange(len(audible)), _best_path(hertz, strength)
    result = Track(hertz[chosen], strength[chosen])
    if result.hertz.any():
        stray = result.hertz > CEILING * np.percentile(result.hertz[result.hertz > 0], 75)
        result.hertz[stray] = result.strength[stray] = 0
    for start, end in runs(result.hertz > 0):
        if end - start < SHORTEST:
            result.hertz[start:end] = result.strength[start:end] = 0
    return result


def _autocorrelation(block: np.ndarray) -> np.ndarray:
    spectrum = rfft(block, FFT)
    lags = irfft(spectrum.real**2 + spectrum.imag**2, FINER * FFT)[:, : FINER * SAMPLE_RATE // LOWEST + 2]
    return lags / np.maximum(lags[:, :1], 1e-20)


@njit(cache=True)
def _candidates(correlations: np.ndarray) -> np.ndarray:
    """Return the pitch and the height of each frame's best peaks, as [2, frames, 1 + candidates]. The first is none."""
    found = np.zeros((2, len(correlations), CANDIDATES + 1))
    for frame, r in enumerate(correlations):
        scores = np.zeros(CANDIDATES)
        for lag in range(FINER * SAMPLE_RATE // HIGHEST, len(r) - 1):
            if r[lag] > VOICING / 2 and r[lag - 1] < r[lag] >= r[lag + 1]:
                shift, height = vertex(r[lag - 1], r[lag], r[lag + 1])
                hertz, height = FINER * SAMPLE_RATE / (lag + shift), min(height, 1 / height)
                score, weakest = height + OCTAVE_COST * np.log2(hertz / LOWEST), scores.argmin()
                if score > scores[weakest]:
                    scores[weakest], found[0, frame, weakest + 1], found[1, frame, weakest + 1] = score, hertz, height
    return found


@njit(cache=True)
def vertex(before: float, peak: float, after: float) -> tuple[float, float]:
    """Return the offset and the height of the top of the parabola through ``before``, ``peak`` and ``after``."""
    bend = 2.0 * peak - before - after
    shift = 0.5 * (after - before) / bend if bend > 0 else 0.0
    return shift, peak + 0.25 * (after - before) * shift


@njit(cache=True)
def _best_path(hertz: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Return each frame's candidate on the path with the most strength and the fewest jumps (Viterbi's algorithm)."""
    frames, count = hertz.shape
    octaves = np.log2(np.maximum(hertz, 1) / HIGHEST)
    origins, totals = np.zeros((frames, count), np.int8), np.zeros(count)
    for frame in range(frames):
        before, totals = totals, np.full(count, -np.inf)
        for now in range(count):
            if now and not hertz[frame, now]:
                continue
            own = strength[frame, now] + OCTAVE_COST * octaves[frame, now] if now else VOICING
            for last in range(count):
                cost = SWITCH_COST if now or last else 0.0
                if now and last and frame:
                    cost = JUMP_COST * abs(octaves[frame, now] - octaves[frame - 1, last])
                if before[last] + own - cost > totals[now]:
                    totals[now], origins[frame, now] = before[last] + own - cost, last
    path, state = np.zeros(frames, np.int64), totals.argmax()
    for frame in range(frames - 1, -1, -1):
        path[frame], state = state, origins[frame, state]
    return path
