"""Finds the speech in a recording.

The Silero voice-activity detector says where someone speaks, so that noise, hum and tones are never transcribed. Its
edges are coarse, so the loudness around them places each start and end to within 10 ms.
"""

import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from experiments.corpus.recording import SAMPLE_RATE

FRAME = SAMPLE_RATE // 100  # The samples in one frame of the loudness curve.
LEAST_PAUSE = 25  # In frames. The closure of a stop consonant is shorter.
LEAST_SPEECH = 6  # In frames. A click is shorter.
MARGIN = 12 * FRAME  # The samples kept on each side of speech, for its weak sounds.
MOST_CHUNK = 28 * SAMPLE_RATE  # Whisper hears 30 s and ignores the rest.
SURE = 0.9  # The onset of a hum or a tone may pass for speech for a moment, but not with this probability.
LEAST_SURE = 4  # A recording needs this many of the detector's 32 ms windows to be sure speech.


class Stretch(NamedTuple):
    """Speech between two pauses, with its margins."""

    start: int  # In samples.
    end: int
    pause: float  # The seconds of silence before it. It is 0 at the start, and where unbroken speech was cut.


def stretches(samples: np.ndarray) -> list[Stretch]:
    """Return the speech in ``samples``, which are mono at 16 kHz, in pieces short enough for a recogniser."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    if len(frames) < LEAST_SPEECH:
        return []
    power = np.einsum("ij,ij->i", frames, frames) / FRAME - frames.mean(1) ** 2
    level = 10 * np.log10(np.maximum(power, 1e-10))
    found: list[Stretch] = []
    previous = None
    for first, last in _loud_runs(level, voiced(samples)):
        pause = 0.0 if previous is None else (first - previous) * FRAME / SAMPLE_RATE
        start, end, previous = max(first * FRAME - MARGIN, 0), min(last * FRAME + MARGIN, len(samples)), last
        while end - start > MOST_CHUNK:
            low, high = (start + MOST_CHUNK // 2) // FRAME, min(start + MOST_CHUNK, end - SAMPLE_RATE) // FRAME
            quietest = (low + int(level[low:high].argmin())) * FRAME
            found.append(Stretch(start, quietest, pause))
            start, pause = quietest, 0.0
        found.append(Stretch(start, end, pause))
    return found


def voiced(samples: np.ndarray) -> list[tuple[int, int]]:
    """Return the start and end, in samples, of each part of ``samples`` in which the detector hears a voice."""
    import torch

    silero, model = _detector()
    centred = samples - samples.mean()
    gain = 0.5 / max(float(np.percentile(np.abs(centred), 99.9)), 1e-5)  # The detector misses faint recordings.
    with torch.inference_mode():
        audio = torch.tensor(gain * centred, dtype=torch.float32).clamp(-1, 1)
        probabilities = model.audio_forward(audio[None], SAMPLE_RATE)[0]
    if (probabilities > SURE).sum() < LEAST_SURE:
        return []
    parts = silero.get_speech_timestamps_from_probs(
        probabilities.tolist(),
        threshold=0.35,
        min_speech_duration_ms=90,
        speech_pad_ms=200,
        audio_length_samples=len(samples),
    )
    return [(part["start"], part["end"]) for part in parts]


@cache
def _detector() -> tuple[Any, Any]:
    """Return the silero_vad module and its model, whose weights are part of that package."""
    import torch

    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # Importing it limits the whole process to one thread.
    with warnings.catch_warnings(action="ignore"):  # It is a TorchScript model, which torch has deprecated.
        return silero_vad, silero_vad.load_silero_vad()


def _loud_runs(level: np.ndarray, parts: list[tuple[int, int]]) -> list[list[int]]:
    """Return the first and last frame of each run of loud frames within the voiced parts. Levels are in decibels."""
    audible = level[level > -100]  # Digital silence would hide the room's noise.
    floor = np.percentile(audible, 5) if len(audible) else 0
    loud = np.zeros(len(level), bool)
    for start, end in parts:
        part = slice(start // FRAME, end // FRAME)
        peak = np.percentile(level[part], 99.5)
        loud[part] = level[part] > max(peak - 40, min(floor + 8, peak - 12), -90)
    runs: list[list[int]] = []
    for start, end in np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2).tolist():
        if runs and start - runs[-1][1] < LEAST_PAUSE:
            runs[-1][1] = end
        else:
            runs.append([start, end])
    return [run for run in runs if run[1] - run[0] >= LEAST_SPEECH]
