"""What is measured in a recording's sound to judge whether a model should be applied to it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.signal import find_peaks

from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import SAMPLE_RATE, Recording
from experiments.diarization import segments, voices
from experiments.features import cache
from experiments.features.markers import pitch
from experiments.features.markers.frames import RATE, audible, levels, runs
from experiments.features.spectra import decibels, power_blocks
from experiments.parallel import over_files
from experiments.transcription.voice import speech_frames

VERSION = 3  # Of the cached numbers.
LEAST_SECONDS = 1.0  # Of speech.
PIECES, PIECE = 6, 10 * SAMPLE_RATE  # A longer recording is judged by so many pieces, spread evenly.
MOST_WINDOWS = 40  # Of the speaker encoder.
SECOND_VOICE = 0.88  # The likeness under which a recording surely holds two voices.
INTERRUPTED = 0.12  # So it does if this share of its speech is not that of each segment's main speaker.
SILENT_BAND = 50  # In decibels under the mean level from 300 to 3,000 Hz.
HELD = 30  # In frames. The pitch of a held vowel is judged over stretches of this length.
WAVERING = 1.5e-3  # In octaves. A person cannot hold a pitch more steadily, and a machine does.
FEWEST_HARMONICS = 4
COEFFICIENTS, LAG = 13, 5  # Of the cepstrum, and the frames over which its change is taken.


class Heard(NamedTuple):
    """The measures of one recording.

    Attributes:
        speech: Its seconds of speech or of held vowels, which are counted only in a minute of it if that has enough.
        bandwidth: The highest frequency at which it has sound, in hertz.
        likeness: How alike the two most different voices in it are, or NaN without the diarize extra.
        others: The share of its speech that is not that of the main speaker in each ten seconds.
        spectrum: The mean of its cepstral coefficients, and the log deviation of those and of their changes.
    """

    speech: float
    bandwidth: float
    likeness: float
    others: float
    spectrum: np.ndarray

    @property
    def is_speech(self) -> bool:
        """Whether it has enough speech for a model."""
        return self.speech >= LEAST_SECONDS

    @property
    def two_voices(self) -> bool:
        """Whether a second voice was found in it."""
        return self.likeness < SECOND_VOICE or self.others > INTERRUPTED


def hear(recordings: Sequence[Recording]) -> list[Heard]:
    """Measure what a model hears of each of the ``recordings``, unless the cache holds the result."""
    entries = [cache.entry("heard", VERSION, one.digest, one.keep, voices.can_tell_voices()) for one in recordings]
    jobs = [(one, entry) for one, entry in zip(recordings, entries, strict=True) if not cache.has(entry)]
    over_files("Listening", _store, jobs, [one.audio or Path() for one, _ in jobs])
    return [Heard(*found[:4].tolist(), np.array(found[4:])) for found in map(cache.load, entries)]  # type: ignore[call-arg]


def _store(recording: Recording, entry: Path) -> None:
    cache.save(entry, np.hstack(measured(waveform(recording))))


def measured(samples: np.ndarray) -> Heard:
    """Return the measures of ``samples``, which are mono at 16 kHz."""
    if len(samples) > PIECES * PIECE:
        starts = np.linspace(0, len(samples) - PIECE, PIECES).astype(int)
        if (found := _measured(np.concatenate([samples[start : start + PIECE] for start in starts]))).is_speech:
            return found
    return _measured(np.pad(samples, (0, max(SAMPLE_RATE // 10 - len(samples), 0))))


def _measured(samples: np.ndarray) -> Heard:
    frames, mel = speech_frames(samples, margins=False), voices.mel_frames(samples)
    likeness, others = 1.0 if voices.can_tell_voices() else np.nan, 0.0
    if len(frames) < LEAST_SECONDS * RATE:
        frames = np.union1d(frames, _held_vowels(samples))
    elif voices.can_tell_voices() and (spare := len(frames) - voices.WINDOW) > 2 * voices.WINDOW:
        starts = np.arange(0, spare + 1, max(voices.WINDOW // 2, spare // MOST_WINDOWS))
        likeness = voices.halved(voices.embedded(mel[frames], starts), starts)[1]
        others = 1 - segments.agreement(segments.segmented(samples, frames, PIECE), 0 * frames)
    cepstra = dct(decibels(mel[frames] if len(frames) else mel), norm="ortho")[:, :COEFFICIENTS]
    changes = cepstra - np.roll(cepstra, LAG, 0)
    spectrum = np.r_[cepstra.mean(0)[1:], np.log(np.r_[cepstra.std(0), changes.std(0)] + 1e-3)]
    return Heard(len(frames) / RATE, _bandwidth(samples), likeness, others, spectrum)


def _mean_spectrum(samples: np.ndarray, size: int) -> np.ndarray:
    return decibels(sum(block.sum(0) for block in power_blocks(samples, size, size // 2)) / samples.var().clip(1e-12))


def _bandwidth(samples: np.ndarray, size: int = 256) -> float:
    level, hertz = _mean_spectrum(samples, size), np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    return float(hertz[level >= level[(hertz >= 300) & (hertz <= 3000)].mean() - SILENT_BAND].max())


def _held_vowels(samples: np.ndarray) -> np.ndarray:
    """Return the frames of held vowels, which the detector of speech misses.

    A vowel has several harmonics, as a tone or a siren has not, and its pitch wavers, as that of a buzz does not.
    """
    samples = (samples - samples.mean()) / samples.std().clip(1e-9)
    hertz, found = pitch.track(samples, audible(levels(samples))).hertz, [np.zeros(0, int)]
    for start, end in (run for run in runs(hertz > 0) if run[1] - run[0] >= HELD):
        octaves = median_filter(np.log2(hertz[start:end]), 9)
        wavering = np.median(sliding_window_view(octaves, HELD).std(1))
        middle = (start + end) // 2 * SAMPLE_RATE // RATE
        level = _mean_spectrum(samples[middle - 2048 : middle + 2048], 1024)
        clear = np.maximum(uniform_filter1d(level, 41) + 5, level.max() - 55)
        if wavering > WAVERING and len(find_peaks(level, height=clear, prominence=10)[0]) >= FEWEST_HARMONICS:
            found.append(np.arange(start, end))
    return np.concatenate(found)
