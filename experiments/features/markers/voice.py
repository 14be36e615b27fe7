"""The markers of the voice: its pitch, and how regular its cycles are."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft

from experiments.corpus.recording import SAMPLE_RATE
from experiments.features.markers.cycles import cycles
from experiments.features.markers.frames import HOP, RATE, runs, windows
from experiments.features.markers.pitch import FFT, HIGHEST, LOWEST, WIDTH

FEWEST = 10  # Frames or cycles. Fewer give no estimate.
LENGTH_STEP, AMPLITUDE_STEP = 1.3, 1.6  # Neighbours that differ by a larger factor are a break, as in Praat.
BEST_MATCH = 1 - 1e-6  # This bounds the harmonics-to-noise ratio at 60 dB.


def voice_markers(samples: np.ndarray, hertz: np.ndarray, level: np.ndarray) -> dict[str, float]:
    """Return those markers of the voice that are defined, by name.

    Args:
        samples: The waveform.
        hertz: The pitch of each frame, which is 0 where there is no voice.
        level: The level of each frame in decibels.
    """
    voiced = hertz > 0
    if voiced.sum() < FEWEST:
        return {}
    semitones = 12 * np.log2(hertz, out=np.full(len(hertz), np.nan), where=voiced)
    gap = np.full((1, 3), np.nan)  # It keeps the cycles of different runs from being neighbours.
    pieces = [cycles(samples[start * HOP : end * HOP], hertz[start:end]) for start, end in runs(voiced)]
    lengths, amplitudes, matches = np.concatenate([part for piece in pieces for part in (piece, gap)]).T
    found = {
        "pitch_median": np.median(hertz[voiced]),
        "pitch_sd": semitones[voiced].std(),
        "pitch_range": np.ptp(np.percentile(semitones[voiced], [10, 90])),
        "cpp": _cepstral_prominence(samples, np.flatnonzero(voiced)),
        "loudness_sd": level[voiced].std(),
    }
    if (steps := np.abs(np.diff(semitones))[voiced[1:] & voiced[:-1]]).size:
        found["pitch_speed"] = RATE * np.median(steps)
    if (known := np.isfinite(lengths)).sum() >= FEWEST:
        match = np.minimum(matches[known], BEST_MATCH)
        found["hnr"] = np.average(10 * np.log10(match / (1 - match)), weights=lengths[known])
        found["jitter"], found["jitter_ppq5"] = (_perturbation(lengths, n, LENGTH_STEP) for n in (2, 5))
        found["shimmer"], found["shimmer_apq5"] = (_perturbation(amplitudes, n, AMPLITUDE_STEP) for n in (2, 5))
    return found


def _perturbation(values: np.ndarray, count: int, largest_step: float) -> float:
    """Return the mean difference of two neighbours, or of a value from the mean of more, in percent of the mean."""
    groups = sliding_window_view(values, count)
    groups = groups[(np.abs(np.diff(np.log(np.maximum(groups, 1e-20)))) <= np.log(largest_step)).all(1)]
    if len(groups) < FEWEST:
        return np.nan
    differences = np.diff(groups) if count == 2 else groups[:, count // 2] - groups.mean(1)
    return 100 * np.abs(differences).mean() / groups.mean()


def _cepstral_prominence(samples: np.ndarray, frames: np.ndarray) -> float:
    """Return the mean height of the cepstrum's peak above its regression line (Hillenbrand and others, 1994)."""
    taper, first = np.hanning(WIDTH).astype(np.float32), SAMPLE_RATE // 1000
    quefrencies = np.arange(first, FFT // 2, dtype=np.float32)
    centred, low, high = quefrencies - quefrencies.mean(), SAMPLE_RATE // HIGHEST - first, SAMPLE_RATE // LOWEST - first
    heights = []
    for block in windows(samples, WIDTH, frames):
        power = np.abs(rfft(block * taper, FFT)) ** 2
        spectrum = np.log(power + 1e-9 * power.max(1, keepdims=True) + 1e-30)
        cepstrum = 10 * np.log10(irfft(spectrum)[:, first : FFT // 2] ** 2 + 1e-20)
        peaks = low + cepstrum[:, low:high].argmax(1)
        line = cepstrum.mean(1) + cepstrum @ centred / (centred @ centred) * centred[peaks]
        heights.append(cepstrum[np.arange(len(block)), peaks] - line)
    return float(np.concatenate(heights).mean())
