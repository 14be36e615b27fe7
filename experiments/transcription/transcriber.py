"""Transcribes the recordings of one corpus, all in the same language."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from experiments.corpus.formats.audio import waveform
from experiments.corpus.listing import some
from experiments.corpus.recording import Recording
from experiments.transcription.languages import common_language, listen, other_language, spelt
from experiments.transcription.recognisers import Ctc, Whisper
from experiments.transcription.speech import audio_of, chunks, transcribe
from experiments.transcription.voice import Stretch, stretches
from search_spaces.errors import InputError

SAMPLE = 12  # The number of recordings from which a corpus's language is detected.


class Transcriber:
    """A speech recogniser with the language of a corpus.

    Args:
        recognise: The recogniser.
        languages: The codes of the corpus's languages. With several, each recording is written in its likeliest.
        detected: Whether the language was detected, and not named by the user. Each recording is then checked, and one
            that is clearly in another language is noted in ``foreign`` and not translated.
        translates: Whether each is checked and noted so, but written in the corpus's language all the same.
    """

    def __init__(
        self, recognise: Whisper | Ctc, languages: Sequence[str], detected: bool = False, translates: bool = False
    ) -> None:
        self.translates = translates
        self.recognise, self.languages, self.detected = recognise, list(languages), detected
        self.whisper = recognise if isinstance(recognise, Whisper) and recognise.multilingual else None
        self.foreign: dict[str, str] = {}
        self._checked: set[str] = set()

    def detect(self, recordings: Sequence[Recording]) -> None:
        """Detect the language from a sample of ``recordings``, unless it is known. Labels play no part in the sample.

        Raises:
            InputError: If the sample is in more than one language.
        """
        if self.languages or not (whisper := self.whisper):
            return
        shuffled = sorted(recordings, key=lambda one: one.digest)
        heard = ((one.id, listen(whisper, _speech(waveform(one)))) for one in shuffled)
        if sample := dict(islice(((name, evidence) for name, evidence in heard if evidence), SAMPLE)):
            self.languages, self.detected = [common_language(whisper, list(sample.values()))], True
            for name, evidence in sample.items():
                if other := other_language(whisper, evidence, self.languages[0]):
                    self.foreign[name] = other
            self._checked = set(sample)
        if self.foreign:
            raise InputError(self.mixture())

    def __call__(self, recording: Recording) -> str:
        """Return the text of ``recording``, or an empty string if it has no words or is in another language."""
        samples = waveform(recording)
        if not (speech := stretches(samples)):
            return ""
        if not (whisper := self.whisper):
            return transcribe(samples, self.recognise, speech)
        language, checking = self.languages[0], self.translates or (self.detected and recording.id not in self._checked)
        if (checking or len(self.languages) > 1) and (
            evidence := listen(whisper, _speech(samples, speech), self.languages if checking else ())
        ):
            language = evidence.likeliest(self.languages)
            if checking and (other := other_language(whisper, evidence, language)):
                self.foreign[recording.id] = other
                if not self.translates:
                    return ""
        return transcribe(samples, partial(whisper, language=language), speech)

    def mixture(self) -> str:
        """Return the message that names the recordings in other languages, and says how to go on."""
        others = sorted(set(self.foreign.values()))
        return (
            f"the recordings are in more than one language: {some(sorted(self.foreign))} in {spelt(others)}, where "
            f"{spelt(self.languages)} was detected, and Whisper would translate them. Run `dementia-nas transcribe` "
            f"with --language {','.join([*self.languages, *others])} to write each recording in its own language, or "
            f"with --language {self.languages[0]} if they are all in that one."
        )


def _speech(samples: np.ndarray, speech: list[Stretch] | None = None) -> Iterator[np.ndarray]:
    return (audio_of(samples, chunk) for chunk in chunks(speech or stretches(samples)))
