"""Decides which language Whisper writes.

Left to itself, Whisper picks a language for each chunk, and takes accented or impaired speech for another language.
That can follow the label. Made to write one language, though, it translates whatever is really in another.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from experiments.transcription.recognisers import Whisper

MOST_CHUNKS = 3  # That are heard of each recording.
CLEAR = 0.97  # A chunk whose language has this probability settles its recording's.
RULED_OUT = 0.005  # Below this probability, a recording is not in a language.
PLAUSIBLE = 0.02  # Whisper gives even strongly accented English a higher probability of being English.
DOUBTED = 0.15  # Below this probability, a language is put to the test of writing it.
LEAST_FIT = -0.8  # A token's mean log-probability. Accented English, written in the mother tongue, stays under -0.9.


class Evidence(NamedTuple):
    """What Whisper makes of the language of one recording."""

    probabilities: dict[str, float]  # By the language's code.
    speech: np.ndarray  # The first chunk.

    def likeliest(self, among: Iterable[str]) -> str:
        """Return the likeliest of the languages in ``among``."""
        return max(among, key=self.probabilities.__getitem__)


def listen(whisper: Whisper, chunks: Iterable[np.ndarray], expected: Sequence[str] = ()) -> Evidence | None:
    """Gather the evidence of a recording's language, or return None if it has no speech.

    Args:
        whisper: A multilingual model.
        chunks: The recording's speech, in chunks.
        expected: The corpus's language, if it is known. Listening ends as soon as a chunk agrees with it.
    """
    heard, found = [], []
    for chunk in islice(chunks, MOST_CHUNKS):
        heard.append(chunk)
        found.append(whisper.identify(chunk))
        if found[0].max() > CLEAR or whisper.known[found[-1].argmax()] in expected:
            break
    if not heard:
        return None
    mean = np.average(found, 0, [len(chunk) for chunk in heard])
    return Evidence(dict(zip(whisper.known, mean.tolist(), strict=True)), heard[0])


def common_language(whisper: Whisper, sample: Sequence[Evidence]) -> str:
    """Return the one language that best explains several recordings.

    Args:
        whisper: The model that gathered the evidence.
        sample: The evidence of each recording.
    """
    mean = {code: np.mean([np.log(one.probabilities[code] + 1e-9) for one in sample]) for code in whisper.known}
    best = max(mean, key=mean.__getitem__)
    # Whisper names the mother tongue of those who speak English with a strong accent, but then cannot write it.
    accented = best != "en" and mean["en"] > np.log(PLAUSIBLE)
    return "en" if accented and not any(other_language(whisper, one, "en") for one in sample) else best


def other_language(whisper: Whisper, evidence: Evidence, language: str) -> str | None:
    """Return the language that a recording is clearly in, if that is not the expected one.

    Args:
        whisper: The model that gathered the evidence.
        evidence: The recording's evidence.
        language: The code of the expected language.
    """
    best, probability = evidence.likeliest(whisper.known), evidence.probabilities[language]
    if best == language or probability > DOUBTED:
        return None
    if probability < RULED_OUT and evidence.probabilities[best] > 0.8:
        return best
    fit = whisper.fit(evidence.speech, best)
    return best if fit > LEAST_FIT and fit > whisper.fit(evidence.speech, language) else None


def spelt(codes: Iterable[str]) -> str:
    """Write the language ``codes`` with their names, as in "English (en)"."""
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    return " and ".join(f"{LANGUAGES.get(code, code).title()} ({code})" for code in codes)
