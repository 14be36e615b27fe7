"""From samples to text with pause marks. Pauses are measured in the audio, never read off a recogniser's times."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from experiments.corpus.formats.pauses import pause_mark
from experiments.corpus.recording import SAMPLE_RATE

FRAME = SAMPLE_RATE // 100
LEAST_PAUSE = 25  # frames; the closure of a stop consonant is shorter
LEAST_SPEECH = 6  # frames; a click is shorter
MARGIN = 12 * FRAME  # kept on each side of speech, for its weak sounds
FEWEST_WORDS = 1.0  # a second of speech, pauses aside
MOST_CHUNK = 28 * SAMPLE_RATE  # Whisper hears 30 s and ignores the rest


class Word(NamedTuple):
    text: str
    start: float  # seconds into the chunk
    end: float


class Stretch(NamedTuple):
    start: int  # samples, with the margins
    end: int
    pause: float  # seconds of silence before it; 0 at the start, and where unbroken speech was cut


Recogniser = Callable[[np.ndarray], list[Word]]


def transcribe(samples: np.ndarray, recognise: Recogniser) -> str:
    """The recogniser hears the speech with its pauses shortened, since Whisper turns silence into words."""
    tokens: list[str] = []
    silence = 0.0
    for chunk, words in (part for whole in _chunks(stretches(samples)) for part in _heard(samples, whole, recognise)):
        lengths = np.array([one.end - one.start for one in chunk]) / SAMPLE_RATE
        # gaps[n] is the time just before word n, and the last is the chunk's end.
        gaps = [(a.end + b.start) / 2 for a, b in zip(words, words[1:], strict=False)]
        gaps = [0, *gaps, lengths.sum()][: len(words) + 1]
        pauses = [0.0] * len(gaps)
        for one, start in zip(chunk, lengths.cumsum() - lengths, strict=True):
            pauses[np.abs(np.array(gaps) - start).argmin()] += one.pause
        for word, pause in zip(words, pauses, strict=False):
            tokens += [pause_mark(silence + pause)] * bool(tokens and silence + pause) + [word.text]
            silence = 0.0
        silence += pauses[-1]
    return " ".join(tokens)


def stretches(samples: np.ndarray) -> list[Stretch]:
    """The speech between pauses, found by loudness, in pieces that fit a chunk."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    if not len(frames):
        return []
    power = np.einsum("ij,ij->i", frames, frames) / FRAME - frames.mean(1) ** 2
    level = 10 * np.log10(np.maximum(power, 1e-10))
    floor = np.percentile(level[level > -100], 5) if level.max() > -100 else 0  # digital silence hides the room's noise
    peak = np.percentile(level, 99.5)
    threshold = max(peak - 40, min(floor + 8, peak - 12), -90)
    edges = np.flatnonzero(np.diff(level > threshold, prepend=False, append=False)).reshape(-1, 2)
    runs: list[list[int]] = []
    for start, end in edges.tolist():
        if runs and start - runs[-1][1] < LEAST_PAUSE:
            runs[-1][1] = end
        else:
            runs.append([start, end])
    found: list[Stretch] = []
    previous = None
    for first, last in (run for run in runs if run[1] - run[0] >= LEAST_SPEECH):
        pause = 0.0 if previous is None else (first - previous) * FRAME / SAMPLE_RATE
        start, end, previous = max(first * FRAME - MARGIN, 0), min(last * FRAME + MARGIN, len(samples)), last
        while end - start > MOST_CHUNK:
            low, high = (start + MOST_CHUNK // 2) // FRAME, min(start + MOST_CHUNK, end - SAMPLE_RATE) // FRAME
            quietest = (low + int(level[low:high].argmin())) * FRAME
            found.append(Stretch(start, quietest, pause))
            start, pause = quietest, 0.0
        found.append(Stretch(start, end, pause))
    return found


def _chunks(speech: list[Stretch]) -> Iterator[list[Stretch]]:
    chunk: list[Stretch] = []
    for one in speech:
        if sum(part.end - part.start for part in (*chunk, one)) > MOST_CHUNK:
            yield chunk
            chunk = []
        chunk.append(one)
    if chunk:
        yield chunk


def _heard(samples: np.ndarray, chunk: list[Stretch], recognise: Recogniser) -> list[tuple[list[Stretch], list[Word]]]:
    """Whisper may stop early, as when the voice changes. A chunk that gives too few words is heard again in halves."""
    speech = np.concatenate([samples[one.start : one.end] for one in chunk])
    words = [word._replace(text=_plain(word.text)) for word in recognise(speech) if re.search(r"\w", word.text)]
    if len(chunk) == 1 or len(words) >= FEWEST_WORDS * len(speech) / SAMPLE_RATE:
        return [(chunk, words)]
    half = len(chunk) // 2
    return _heard(samples, chunk[:half], recognise) + _heard(samples, chunk[half:], recognise)


def _plain(word: str) -> str:
    """A word as CHAT gives it. The recogniser's own dashes and dots would pass for pauses."""
    ending = re.search(r"(?<!\.)([.?!,])[\"')\]]*$", word)
    letters = "".join(c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in word)
    return " ".join([*letters.split(), *(ending.groups() if ending else ())])
