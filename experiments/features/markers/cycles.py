"""Finds each cycle of the vocal folds by matching the waveform with itself one period on."""

import numpy as np
import soxr
from numba import njit

from experiments.corpus.recording import SAMPLE_RATE
from experiments.features.markers.frames import HOP
from experiments.features.markers.pitch import vertex

FINER = 2  # The waveform is interpolated to this many points for each sample.
SPREAD = 1.25  # A cycle may be this much longer or shorter than the pitch track says.
LEAST_MATCH = 0.3  # Below this correlation with its neighbour, a cycle has no length that can be told.
FINE_HOP = FINER * HOP


def cycles(samples: np.ndarray, hertz: np.ndarray) -> np.ndarray:
    """Return the cycles of one voiced run in order, as [cycles, 3].

    The columns are the length in seconds, the amplitude, and the correlation with the neighbouring cycle. All are NaN
    for a cycle that does not match its neighbour.

    Args:
        samples: The waveform of the run.
        hertz: The pitch in each of its frames.
    """
    fine = soxr.resample(samples, SAMPLE_RATE, FINER * SAMPLE_RATE)
    periods, middle = FINER * SAMPLE_RATE / hertz, len(fine) // 2
    half = int(periods[len(periods) // 2] / 2)
    start = middle - half + int(np.abs(fine[middle - half : middle + half]).argmax())
    return np.concatenate([_follow(fine, periods, start, -1)[::-1], _follow(fine, periods, start, 1)])


@njit(cache=True, fastmath={"reassoc", "contract"})
def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    product, one, other = np.float32(0), np.float32(0), np.float32(0)
    for n in range(len(first)):
        product += first[n] * second[n]
        one += first[n] * first[n]
        other += second[n] * second[n]
    return float(product) / max(np.sqrt(np.float64(one) * other), 1e-30)


@njit(cache=True)
def _amplitude(x: np.ndarray, pulse: float, reach: float) -> float:
    """Return the root mean square under a Hann window that reaches so far to each side of a pulse."""
    total = weights = 0.0
    for n in range(int(np.ceil(pulse - reach)), int(pulse + reach) + 1):
        weight = (1 + np.cos(np.pi * (n - pulse) / reach)) ** 2
        total, weights = total + weight * x[n] ** 2, weights + weight
    return np.sqrt(total / weights)


@njit(cache=True)
def _follow(x: np.ndarray, periods: np.ndarray, start: int, direction: int) -> np.ndarray:
    """Step from pulse to pulse until the run ends. Each cycle has the amplitude of the pulse that begins it."""
    found = np.full((int(len(x) * SPREAD / (periods.min() - 4)) + 1, 3), np.nan)
    pulse, count = float(start), 0
    while True:
        at = int(pulse + 0.5)
        period = periods[min(at // FINE_HOP, len(periods) - 1)]
        half, low, high = int(period / 2), int(period / SPREAD), int(period * SPREAD) + 1
        if min(at, at + direction * high) < half or max(at, at + direction * high) + half > len(x):
            return found[:count]
        matches = np.empty(high - low + 1)
        for n in range(len(matches)):
            there = at + direction * (low + n)
            matches[n] = _correlation(x[at - half : at + half], x[there - half : there + half])
        best = matches.argmax()
        if 0 < best < len(matches) - 1 and matches[best] > LEAST_MATCH:
            shift, match = vertex(matches[best - 1], matches[best], matches[best + 1])
            period = low + best + shift
            found[count, 0], found[count, 2] = period / (FINER * SAMPLE_RATE), match
            found[count, 1] = _amplitude(x, min(pulse, pulse + direction * period), 0.4 * half)
        pulse, count = pulse + direction * period, count + 1
