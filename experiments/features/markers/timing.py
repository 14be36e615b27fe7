"""The markers of timing: pauses, runs of speech, and the rate of syllables."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.ndimage import binary_opening, binary_propagation, maximum_filter1d
from scipy.signal import butter, find_peaks, sosfilt

from experiments.corpus.formats.pauses import BOUNDS
from experiments.corpus.recording import SAMPLE_RATE
from experiments.features.markers.frames import HOP, RATE, audible, levels, runs
from experiments.features.markers.pitch import Track
from experiments.transcription.voice import LEAST_PAUSE, LEAST_SPEECH, MARGIN, stretches

LONG_PAUSE = round(BOUNDS[-1] * RATE)  # In frames.
CLEAR, CLEAR_FRAMES = 0.7, 15  # A voiced run with this median autocorrelation and length is phonation in any case.
NEARBY = 4 * RATE  # The frames among which the loudest sets the level of speech.
BREATH = 25  # In decibels under that level. Fainter unvoiced sound is silence (de Jong and Wempe, 2009).
FADED = 15  # In decibels under that level. Louder sound that continues a clear voice is phonation.
VOWEL_BAND = 300, 3000  # In hertz. Nasals lie under it and fricatives over it, so the level dips between syllables.
DIP = 2  # In decibels, on each side of a syllable's nucleus.
SHORTEST_SYLLABLE = 8  # In frames.


def timing_markers(samples: np.ndarray, level: np.ndarray, pitch: Track, joins: Sequence[int]) -> dict[str, float]:
    """Return those markers of timing that are defined, by name.

    Args:
        samples: The waveform.
        level: The level of each frame in decibels.
        pitch: The pitch track.
        joins: The frames at which another speaker's turn has been cut out.
    """
    spoken, pauses = runs_and_pauses(_phonation(samples, level, pitch), joins)
    if not spoken:
        return {}
    voiced = pitch.hertz > 0
    band = levels(sosfilt(butter(2, VOWEL_BAND, "bandpass", fs=SAMPLE_RATE, output="sos"), samples), 5)
    peaks = find_peaks(np.pad(band, 1, constant_values=band.min()), prominence=DIP, distance=SHORTEST_SYLLABLE)[0] - 1
    nuclei = peaks[voiced[peaks]]
    by_run = [nuclei[slice(*np.searchsorted(nuclei, run))] for run in spoken]
    lengths, silences, syllables = np.diff(spoken)[:, 0] / RATE, np.array(pauses) / RATE, sum(map(len, by_run))
    speaking, whole = lengths.sum(), lengths.sum() + silences.sum()
    found = {
        "phonation_share": 100 * speaking / whole,
        "pause_rate": 60 * len(pauses) / whole,
        "long_pause_rate": 60 * sum(pause >= LONG_PAUSE for pause in pauses) / whole,
        "voiced_share": 100 * sum(voiced[start:end].sum() for start, end in spoken) / RATE / speaking,
    }
    if syllables > 1:  # The rate of one syllable would only be the inverse of the recording's length.
        found |= {"speech_rate": syllables / whole, "articulation_rate": syllables / speaking}
    if pauses:
        found |= {"pause_mean": silences.mean(), "pause_median": np.median(silences)}
    if len(pauses) > 1:  # With fewer, no run lies between two pauses, and runs only tell the recording's length.
        found |= {"run_mean": lengths.mean(), "run_syllables": syllables / len(spoken)}
        found["run_variation"] = 100 * lengths.std(ddof=1) / lengths.mean()
        found["pause_variation"] = 100 * silences.std(ddof=1) / silences.mean()
    if contrasts := [abs(a - b) / (a + b) for run in by_run for a, b in pairwise(np.diff(run))]:
        found["rhythm_variation"] = 200 * np.mean(contrasts)
    return found


def _phonation(samples: np.ndarray, level: np.ndarray, pitch: Track) -> np.ndarray:
    """Return the frames in which someone speaks.

    The detector's stretches take in the breaths between phrases, which are faint and unvoiced. They leave out held
    vowels, which are clearly voiced, although a weak voice may fade into a whisper.
    """
    mask, clear = np.zeros((2, len(level)), bool)
    depth = maximum_filter1d(level, NEARBY) - level
    if heard := stretches(samples):
        mask[(heard[0].start + MARGIN) // HOP : (heard[-1].end - MARGIN) // HOP] = True
        for stretch in heard:
            onset = (stretch.start + MARGIN) // HOP
            mask[onset - round(stretch.pause * RATE) : onset] = False
    mask = binary_opening(mask & ((depth < BREATH) | (pitch.hertz > 0)), np.ones(LEAST_SPEECH))
    for start, end in runs(pitch.hertz > 0):
        clear[start:end] = end - start >= CLEAR_FRAMES and np.median(pitch.strength[start:end]) > CLEAR
    return mask | binary_propagation(clear, mask=clear | (audible(level) & (depth < FADED)))


def runs_and_pauses(phonation: np.ndarray, joins: Sequence[int]) -> tuple[list[list[int]], list[int]]:
    """Return the start and the end of each run of speech, and the length of each pause, in frames.

    Silence is never added up across a join. Beside one it is the gap between two speakers' turns, and counts as a
    pause only if it is a long one. Silence before the first run and after the last is no pause.

    Args:
        phonation: Whether the participant speaks in each frame.
        joins: The frames at which another speaker's turn has been cut out, in order.
    """
    spoken: list[list[int]] = []
    pauses: list[int] = []
    for start, end in runs(phonation).tolist():
        if spoken:
            last = spoken[-1][1]
            if cuts := [join for join in joins if last <= join <= start]:
                pauses += [b - a for a, b in pairwise([last, *cuts, start]) if b - a >= LONG_PAUSE]
            elif start - last >= LEAST_PAUSE:
                pauses.append(start - last)
            else:
                start = spoken.pop()[0]
        spoken.append([start, end])
    return spoken, pauses
