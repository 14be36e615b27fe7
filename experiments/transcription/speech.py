"""Turns speech into text with pause marks. Pauses are measured in the audio, never read off a recogniser's times."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from experiments.corpus.formats.pauses import pause_mark
from experiments.corpus.recording import SAMPLE_RATE
from experiments.transcription.voice import MOST_CHUNK, Stretch, stretches

FEWEST_WORDS = 1.0  # For each second of speech, pauses aside. With fewer, the recogniser may have stopped early.
WORDLESS_SECONDS, WORDLESS_SHARE = 5.0, 0.4  # It did if it has no word for this much speech, or this share of a chunk.


class Word(NamedTuple):
    """A recognised word, with its start and end in seconds from the start of the chunk."""

    text: str
    start: float
    end: float


Recogniser = Callable[[np.ndarray], list[Word]]


def transcribe(samples: np.ndarray, recognise: Recogniser, speech: list[Stretch] | None = None) -> str:
    """Return the words and pause marks of a recording, or an empty string if it holds no speech.

    The recogniser hears the speech with its pauses shortened, since Whisper turns silence into words.

    Args:
        samples: The recording, mono at 16 kHz.
        recognise: A function from up to 30 s of audio to its words.
        speech: The recording's stretches of speech, if they have been found already.
    """
    tokens: list[str] = []
    silence = 0.0
    wholes = chunks(stretches(samples) if speech is None else speech)
    for chunk, words in (part for whole in wholes for part in _heard(samples, whole, recognise)):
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
    return " ".join(filter(None, tokens))


def chunks(speech: list[Stretch]) -> Iterator[list[Stretch]]:
    """Group the stretches of ``speech``, in order, into chunks that a recogniser can hear at once."""
    chunk: list[Stretch] = []
    for one in speech:
        if sum(part.end - part.start for part in (*chunk, one)) > MOST_CHUNK:
            yield chunk
            chunk = []
        chunk.append(one)
    if chunk:
        yield chunk


def audio_of(samples: np.ndarray, chunk: list[Stretch]) -> np.ndarray:
    """Cut the stretches of ``chunk`` out of ``samples``, and join them."""
    return np.concatenate([samples[one.start : one.end] for one in chunk])


def _heard(samples: np.ndarray, chunk: list[Stretch], recognise: Recogniser) -> list[tuple[list[Stretch], list[Word]]]:
    """Recognise a chunk, and its halves if some of it went unheard: Whisper may stop when the voice changes."""
    speech = audio_of(samples, chunk)
    words = [word._replace(text=_plain(word.text)) for word in recognise(speech) if re.search(r"\w", word.text)]
    if len(chunk) == 1 or not _stopped_early(words, len(speech) / SAMPLE_RATE):
        return [(chunk, words)]
    half = len(chunk) // 2
    return _heard(samples, chunk[:half], recognise) + _heard(samples, chunk[half:], recognise)


def _stopped_early(words: list[Word], seconds: float) -> bool:
    """Tell whether a chunk's words are few and leave a gap. A slow speaker's are few too, but spread over all of it."""
    gap = np.diff([0, *(word.end for word in words), seconds]).max()
    return len(words) < FEWEST_WORDS * seconds and gap > min(WORDLESS_SECONDS, WORDLESS_SHARE * seconds)


def _plain(word: str) -> str:
    """Write a word as the CHAT reader would. The recogniser's own dashes and dots would pass for pauses."""
    ending = re.search(r"(?<!\.)([.?!,])[\"')\]]*$", word)
    letters = "".join(c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in word)
    letters = unicodedata.normalize("NFC", letters)
    return " ".join([*letters.split(), *(ending.groups() if ending else ())])
