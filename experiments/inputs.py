"""How a run's recordings were prepared, which new ones must be too. Loads without torch."""

from pathlib import Path
from typing import Literal

from experiments.files import write_json
from experiments.sample import Sample
from experiments.settings import Settings
from search_spaces.genotype import Spec, load_json

FILE = "inputs.json"


class Inputs(Spec):
    audio: Literal["marked", "whole"]  # the data.audio that was in effect
    participant: str | None = None
    transcripts: Literal["manual", "asr"] = "manual"
    recogniser: str | None = None  # where the transcripts are transcribe's
    language: str | None = None


def inputs_of(sample: Sample, settings: Settings) -> Inputs:
    notes = {one.transcript.parent.parent / "transcription.json" for one in sample.train if one.transcript}
    made = load_json(note) if len(notes) == 1 and (note := notes.pop()).exists() else {}
    return Inputs(
        audio=sample.audio,
        participant=settings.data.participant,
        transcripts="asr" if made else settings.data.transcripts,
        recogniser=made.get("model"),
        language=made.get("language"),
    )


def record_inputs(folder: Path, sample: Sample, settings: Settings) -> None:
    write_json(folder / FILE, inputs_of(sample, settings).model_dump())
