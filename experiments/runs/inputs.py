"""How a run's recordings were prepared, which new ones must be too. Loads without torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from experiments.config.data import DataOptions
from experiments.corpus.derived import TRANSCRIPTION
from experiments.corpus.recording import Recording
from search_spaces.spec import Spec, load_json

RECOGNISER = "openai/whisper-small"  # the default one
Audio = Literal["marked", "whole"] | None


class Inputs(Spec):
    """The content of inputs.json: how the audio was cut, and where the transcripts came from."""

    audio: Audio  # the data.audio that was in effect, if that is known
    participant: str | None = None
    transcripts: Literal["manual", "asr"] = "manual"
    recogniser: str | None = None  # where the transcripts are transcribe's
    language: str | None = None
    verbatim: bool = False  # whether that recogniser favoured fillers


def is_automatic(recording: Recording) -> bool:
    """Tell whether a speech recogniser wrote the text of ``recording``: just now, in ``transcribe``, or as its JSON."""
    file = recording.transcript
    return not file or file.suffix.lower() == ".json" or _record(file).exists()


def inputs_of(recordings: Sequence[Recording], audio: Audio, options: DataOptions) -> Inputs:
    """Return how ``recordings`` were prepared, given the ``audio`` rule in effect and the corpus's ``options``."""
    notes = {_record(one.transcript) for one in recordings if one.transcript}
    made = load_json(note) if len(notes) == 1 and (note := notes.pop()).exists() else {}
    return Inputs(
        audio=audio,
        participant=options.participant,
        transcripts="asr" if made else options.transcripts,
        recogniser=made.get("model"),
        language=made.get("language"),
        verbatim=made.get("verbatim", False),
    )


def _record(transcript: Path) -> Path:
    return transcript.parent.parent / TRANSCRIPTION
