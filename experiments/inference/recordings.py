"""New recordings, prepared as a model's training recordings were."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from experiments.config.data import DataOptions
from experiments.config.settings import Settings, data_changes
from experiments.console import progress, say
from experiments.corpus.formats import audio, transcripts
from experiments.corpus.formats.audio import waveform
from experiments.corpus.listing import Listing, some
from experiments.corpus.loading import examine
from experiments.corpus.recording import Recording, Row
from experiments.corpus.sources import list_corpus
from experiments.features import cache
from experiments.runs.model_folder import ModelFolder
from experiments.transcription.speech import transcribe
from search_spaces.errors import InputError

RECOGNISER = "openai/whisper-small"


def is_one_recording(path: Path) -> bool:
    return path.suffix.lower() in audio.SUFFIXES + transcripts.SUFFIXES and not path.is_dir()


def prepared(
    model: ModelFolder,
    path: Path,
    device: torch.device,
    *,
    transcript: Path | None = None,
    segmentation: Path | None = None,
    recogniser: str | None = None,
    changes: Mapping[str, Any] | None = None,
) -> list[Recording]:
    """``path`` is one recording or a corpus, and ``changes`` are the data.* settings that it needs."""
    inputs, architecture = model.card.inputs, model.settings.architecture
    options = Settings().changed(data_changes(changes or {}), "options").data
    if inputs.audio and "data.audio" in (changes or {}) and options.audio != inputs.audio:
        raise InputError(f"the model was trained with data.audio={inputs.audio}, and must be used with it")
    if idle := options.changed("test_fraction", "split_seed"):
        raise InputError(f"data.{idle[0]} does not apply to predicting, which makes no split")
    if recogniser and not architecture.text:
        raise InputError("--recogniser has no effect, because this model reads no text")
    listing = _listing(path, options, transcript, segmentation)
    coded = any(row.segmentation or _names_speakers(row.transcript, inputs.participant) for row in listing.rows)
    options = options.model_copy(
        update={
            "audio": inputs.audio or options.audio,
            "participant": options.participant or (inputs.participant if coded else None),
            "duplicates": "bytes",
        }
    )
    # Nothing is trained here, so a speaker on both sides of a split is no fault.
    listing.rows[:] = [replace(row, split=None) for row in listing.rows]
    unwritten = {row.id for row in listing.rows if architecture.text and row.transcript is None}
    if mute := [row.id for row in listing.rows if row.audio is None and (architecture.speech or row.id in unwritten)]:
        raise InputError(f"{listing.source}: the model needs audio, and there is none for {some(mute)}")
    hears, reads = bool(architecture.speech or unwritten), bool(architecture.text)
    recordings = list(examine(listing, options, audio=hears, text=reads, labels=False, every=False).recordings)
    listing.refuse()
    for note in dict.fromkeys(listing.notes):
        say(note)
    if hears and options.audio == "participant" and any(one.interviewer for one in recordings):
        raise InputError(
            f"{model.path} does not record whether the interviewer was cut out, and its corpus is not at hand. "
            "Say which with --set data.audio=marked or --set data.audio=whole."
        )
    return _transcribed(recordings, unwritten, model, recogniser, device) if unwritten else recordings


def _listing(path: Path, options: DataOptions, transcript: Path | None, segmentation: Path | None) -> Listing:
    if not is_one_recording(path):
        if transcript or segmentation:
            raise InputError(f"--transcript and --segmentation go with one audio file, which {path} is not")
        return list_corpus(path, options)
    if idle := options.changed("task", "cases", "controls", "exclude", "labels", "media", "transcripts"):
        raise InputError(f"data.{idle[0]} does not apply to one recording")
    if written := path.suffix.lower() in transcripts.SUFFIXES:
        if transcript:
            raise InputError(f"{path} is a transcript already, and --transcript names another")
        transcript = path
    for file in (path, transcript, segmentation):
        if file and not os.path.exists(file):
            raise InputError(f"{file}: there is no such file")
    row = Row(path.stem, path.stem, None if written else path, transcript, segmentation=segmentation)
    return Listing(path, path.name, rows=[row])


def _names_speakers(transcript: Path | None, participant: str | None) -> bool:
    if transcript is None or participant is None:
        return False
    try:
        return transcript.suffix.lower() == ".cha" or len(transcripts.read_transcript(transcript, participant)) > 1
    except InputError:  # which is reported when the corpus is read
        return True


def _transcribed(
    recordings: list[Recording], unwritten: set[str], model: ModelFolder, name: str | None, device: torch.device
) -> list[Recording]:
    from experiments.transcription.recognisers import recogniser

    inputs = model.card.inputs
    name = name or inputs.recogniser or RECOGNISER
    say(f"Transcribing {len(unwritten)} without a transcript ({some(sorted(unwritten), 3)}) with {name}.")
    if inputs.transcripts == "manual":
        say("The model was trained on manual transcripts. A recogniser drops fillers and errs, so expect less of it.")
    elif name != inputs.recogniser:
        say(f"The model was trained on the transcripts of {inputs.recogniser or 'another recogniser'}.")
    language = inputs.language if name == inputs.recogniser else None
    recognise, texts = recogniser(name, language, device, "--recogniser"), {}
    with progress("Transcribing", len(unwritten)) as advance, tempfile.TemporaryDirectory(dir=cache.root()) as folder:
        for one in (one for one in recordings if one.id in unwritten):
            if not (heard := transcribe(waveform(one), recognise)):
                raise InputError(f"{one.audio}: {name} heard no words. Give a transcript.")
            (file := Path(folder, "heard.txt")).write_text(f"{heard}\n", encoding="utf-8")
            texts[one.id] = transcripts.joined(transcripts.read_transcript(file), participant=True)
            advance(1)
    return [replace(one, text=texts.get(one.id, one.text)) for one in recordings]
