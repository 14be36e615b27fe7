"""Prepares new recordings in the way that a model's training recordings were prepared."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from experiments.config.changes import data_changes
from experiments.config.data import DataOptions
from experiments.config.settings import Settings
from experiments.console import progress, say
from experiments.corpus.carrying import COHORT
from experiments.corpus.columns.training import with_values
from experiments.corpus.formats import audio, transcripts
from experiments.corpus.listing import Listing, some
from experiments.corpus.loading import LoadedCorpus, examine
from experiments.corpus.recording import Recording, Row
from experiments.corpus.sources import LAYOUT_OPTIONS, list_corpus
from experiments.corpus.visits import with_visits
from experiments.features.store import Features
from experiments.inference.columns import Given, column_values
from experiments.limits.aggregates import read_limits
from experiments.limits.judging import refuse_speechless
from experiments.runs.inputs import RECOGNISER
from experiments.runs.model_folder import ModelFolder
from search_spaces.errors import InputError


def is_one_recording(path: Path) -> bool:
    """Tell whether ``path`` is an audio file or a transcript, rather than a corpus."""
    return path.suffix.lower() in audio.SUFFIXES + transcripts.SUFFIXES and not path.is_dir()


def read_for(
    model: ModelFolder,
    path: Path,
    *,
    transcript: Path | None = None,
    segmentation: Path | None = None,
    recogniser: str | None = None,
    changes: Mapping[str, Any] | None = None,
    columns: Given = None,
    by_person: bool = False,
    scored: bool = False,
) -> LoadedCorpus:
    """Read the recordings that a model is to predict. They must then be ``prepared``.

    Args:
        model: The trained model.
        path: One audio file, one transcript, or a corpus.
        transcript: The transcript of the one audio file.
        segmentation: A table of who speaks when in the one audio file.
        recogniser: The speech recogniser, in place of the one that transcribed the training corpus.
        changes: The data.* settings that the recordings need.
        columns: Values for the model's columns, or a manifest to look the recordings up in.
        by_person: Whether it matters who is who, and which recordings are from one visit.
        scored: Whether that matters, and the labels do too.

    Raises:
        InputError: If a recording cannot be read, or an option cannot be obeyed.
    """
    inputs, modalities = model.card.inputs, model.recipe.modalities
    options = Settings().changed(data_changes(changes or {}), "options").data
    limits, asked = read_limits(model.path), "data.audio" in (changes or {})
    # A model that heard one voice throughout had no interviewer to cut out, and must not hear one now.
    unknown = bool(limits.speech) and limits.one_voice is None
    alone = limits.one_voice or (unknown and asked)
    if inputs.audio == "whole" and alone and not (asked and options.audio == "whole"):
        inputs = inputs.model_copy(update={"audio": "marked"})
    if inputs.audio and asked and options.audio != inputs.audio:
        raise InputError(f"the model was trained with data.audio={inputs.audio}, and must be used with it")
    if idle := options.changed("test_fraction", "split_seed"):
        raise InputError(f"data.{idle[0]} does not apply to predicting, which makes no split")
    if not (by_person or scored) and (idle := options.changed("visit", "name")):
        raise InputError(f"data.{idle[0]} does not apply here, because each recording is treated on its own")
    if "data.duplicates" in (changes or {}) and options.duplicates != "bytes" and not scored:
        raise InputError("data.duplicates does not apply to predicting, which has no split for copies to cross")
    if recogniser and "text" not in modalities:
        raise InputError("--recogniser has no effect, because this model reads no text")
    listing = _listing(path, options, transcript, segmentation, by_person or scored, scored)
    table = column_values(model.recipe, listing, columns)
    coded = any(row.segmentation or _names_speakers(row.transcript, inputs.participant) for row in listing.rows)
    options = options.model_copy(
        update={
            "audio": inputs.audio or options.audio,
            "participant": options.participant or (inputs.participant if coded else None),
            "duplicates": options.duplicates if scored else "bytes",
        }
    )
    # Nothing is trained here, so a speaker on both sides of a split is no fault.
    listing.rows[:] = [replace(row, split=None) for row in listing.rows]
    unwritten = {row.id for row in listing.rows if "text" in modalities and row.transcript is None}
    if mute := [
        row.id for row in listing.rows if row.audio is None and ("speech" in modalities or row.id in unwritten)
    ]:
        raise InputError(f"{listing.source}: the model needs audio, and there is none for {some(mute)}")
    hears, reads = bool("speech" in modalities or unwritten), "text" in modalities
    if recogniser and not unwritten:
        raise InputError("--recogniser has no effect, because every recording has a transcript")
    if segmentation and not hears:
        raise InputError("--segmentation has no effect, because this model reads the transcript and hears no audio")
    if segmentation and options.audio == "whole":
        advice = " If they held one voice alone, add --set data.audio=marked." * unknown
        raise InputError(
            "--segmentation cannot be used: the model was trained on whole recordings, with any interviewer in them, "
            f"and must hear new ones whole. Leave it out, or train on a corpus with time marks.{advice}"
        )
    corpus = examine(listing, options, audio=hears, text=reads, labels=False, every=False)
    listing.refuse()
    recordings = list(with_values(corpus.recordings, table))
    recordings = with_visits(recordings, options.visit, listing) if by_person or scored else recordings
    for note in dict.fromkeys((*listing.notes, *listing.warnings)):
        say(note)
    if segmentation and recordings[0].interviewer is None:
        raise InputError(f"{segmentation}: it has no time marks that leave the participant anything to be heard")
    if hears and options.audio == "whole" and any(one.interviewer for one in recordings):
        say("The model was trained on whole recordings, so the time marks are not used to cut the interviewer out.")
    if transcript and not reads and (segmentation or options.audio == "whole" or recordings[0].interviewer is None):
        say("The transcript plays no part in the result: this model reads no text, and takes no time marks from it.")
    if hears and options.audio == "participant" and any(one.interviewer for one in recordings):
        raise InputError(
            f"{model.path} does not record whether the interviewer was cut out, and its corpus is not at hand. "
            "Say which with --set data.audio=marked or --set data.audio=whole."
        )
    return replace(corpus, recordings=tuple(recordings))


def _listing(
    path: Path, options: DataOptions, transcript: Path | None, segmentation: Path | None, people: bool, labels: bool
) -> Listing:
    """List a corpus, or make a listing of one recording and the files that go with it."""
    if not is_one_recording(path):
        if transcript or segmentation:
            raise InputError(f"--transcript and --segmentation go with one audio file, which {path} is not")
        return list_corpus(path, options, people=people, labels=labels)
    if idle := options.changed(*LAYOUT_OPTIONS, *COHORT):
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
    """Tell whether a transcript tags its speakers, so that the training's ``data.participant`` applies to it."""
    if transcript is None or participant is None:
        return False
    try:
        return transcript.suffix.lower() == ".cha" or len(transcripts.read_transcript(transcript, participant)) > 1
    except InputError:  # which is reported when the corpus is read
        return True


def prepared(
    recordings: Sequence[Recording], model: ModelFolder, recogniser: str | None, device: torch.device
) -> tuple[Features, dict[str, str]]:
    """Refuse recordings without speech, and transcribe those that lack a transcript which the model needs.

    Args:
        recordings: The recordings, from ``read_for``.
        model: The trained model.
        recogniser: The speech recogniser, in place of the one that transcribed the training corpus.
        device: Where the models run.

    Returns:
        Their features, and the language of each that was clearly spoken in another than it was written in.
    """
    refuse_speechless(model, recordings)
    recordings, foreign = _transcribed(recordings, model, recogniser, device)
    return Features(recordings, device), foreign


def _transcribed(
    recordings: Sequence[Recording], model: ModelFolder, name: str | None, device: torch.device
) -> tuple[list[Recording], dict[str, str]]:
    if not (unwritten := {one.id for one in recordings if "text" in model.recipe.modalities and not one.transcript}):
        return list(recordings), {}
    from experiments.transcription.languages import spelt
    from experiments.transcription.recognisers import Whisper, recogniser
    from experiments.transcription.transcriber import Transcriber

    inputs = model.card.inputs
    name = name or inputs.recogniser or RECOGNISER
    say(f"Transcribing {len(unwritten)} without a transcript ({some(sorted(unwritten), 3)}) with {name}.")
    if inputs.transcripts == "manual":
        say("The model was trained on manual transcripts. A recogniser drops some fillers and errs, so expect less.")
    elif name != inputs.recogniser:
        say(f"The model was trained on the transcripts of {inputs.recogniser or 'another recogniser'}.")
    recognise, languages = recogniser(name, None, device, "--recogniser"), []
    if isinstance(recognise, Whisper):
        languages = recognise.codes(inputs.language, "--recogniser") or recognise.languages
        recognise.verbatim = inputs.verbatim or inputs.transcripts == "manual"
    transcriber, texts = Transcriber(recognise, languages, translates=bool(languages)), {}
    transcriber.detect(waiting := [one for one in recordings if one.id in unwritten])
    if transcriber.languages:
        source = "as detected" if transcriber.detected else "as in training" if inputs.language else "its only language"
        say(f"Whisper writes {spelt(transcriber.languages)}, {source}.")
    with progress("Transcribing", len(waiting)) as advance:
        for one in waiting:
            texts[one.id] = transcriber(one)
            if transcriber.foreign and not transcriber.translates:
                raise InputError(transcriber.mixture())
            if not texts[one.id]:
                raise InputError(f"{one.audio}: {name} heard no words. Give a transcript.")
            advance(1)
    return [replace(one, text=texts.get(one.id, one.text)) for one in recordings], transcriber.foreign
