"""Finds who speaks when in a corpus of interviews, and writes a manifest with a segmentation for each."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.config.data import DataOptions
from experiments.console import duration, say
from experiments.corpus.derived import file_name, replace_manifest
from experiments.corpus.listing import some
from experiments.corpus.loading import load_corpus
from experiments.files import write_json
from experiments.parallel import over_files
from experiments.runs.paths import made_from
from nas.extras import require
from search_spaces.errors import InputError
from search_spaces.spec import load_json

CHANNELS = {"left": 1, "right": 2}
ORDERS = "most", "least", "first", "second"
MOST_SPEAKERS = 8


@dataclass(frozen=True)
class Diarization:
    """The ``manifest`` that ``diarize`` wrote, and a sentence for each group of recordings ``to_check`` by ear."""

    manifest: Path
    to_check: list[str]


def run(
    path: Path,
    options: DataOptions,
    *,
    out: Path | None,
    participant: str | None,
    channel: str | None,
    speakers: int | None,
) -> Diarization:
    """Diarise every recording. No segmentation is overwritten, so the command resumes and keeps corrections.

    Args:
        path: The corpus, or one recording.
        options: How the corpus is read.
        out: The folder for the segmentations and the manifest.
        participant: Whether the participant speaks "most", which is the default, "least", "first" or "second".
        channel: The participant's own channel, as "left", "right" or a number from 1. Voices then play no part.
        speakers: The most people in a recording, which is 2 by default.
    """
    if idle := options.changed("test_fraction", "split_seed", "audio"):
        raise InputError(f"data.{idle[0]} does not apply to diarize, which hears every recording whole")
    if participant not in (None, *ORDERS):
        raise InputError(f"the participant speaks {', '.join(ORDERS[:-1])} or {ORDERS[-1]}, and not '{participant}'")
    if speakers not in (None, *range(2, MOST_SPEAKERS + 1)):
        raise InputError(f"--speakers {speakers}: name from 2 to {MOST_SPEAKERS}")
    if channel is None:
        require("diarize", "diarize without --channel", "resemblyzer", "onnxruntime")
    elif participant or speakers:
        raise InputError("--participant-speaks and --speakers have no effect, because --channel names the participant")
    elif not re.fullmatch(r"left|right|[1-9]\d?", channel := channel.lower()):
        raise InputError(f"--channel {channel}: name left, right, or a channel's number from 1")
    corpus = load_corpus(path, options.model_copy(update={"audio": "whole"}), audio=True, text=False, labels=False)
    for note in corpus.notes:
        say(note)

    from experiments.diarization.interview import Rule, doubts_in, segment

    rule = Rule(participant or "most", speakers or 2, CHANNELS.get(channel) or int(channel) if channel else None)
    folder = out or made_from("diarized", corpus.name)
    _claim(folder, rule._asdict())
    files = [folder / "segmentation" / f"{file_name(one, None)}.csv" for one in corpus.recordings]
    waiting = [(one, file, rule) for one, file in zip(corpus.recordings, files, strict=True) if not file.exists()]
    seconds = sum(one.seconds or 0 for one, _, _ in waiting)
    say(f"Diarising {len(waiting)} of {len(files)} recordings ({duration(seconds)}).")
    over_files("Diarising", segment, waiting, [one.audio or path for one, _, _ in waiting])
    rows = [replace(one, segmentation=file) for one, file in zip(corpus.recordings, files, strict=True)]
    replace_manifest(manifest := folder / "manifest.csv", rows, corpus.origin)
    doubts = doubts_in(rows, folder / "speakers.csv")
    return Diarization(manifest, [f"{doubt}: {some(names, 20)}." for doubt, names in doubts.items()])


def _claim(folder: Path, rule: dict[str, object]) -> None:
    """Check that ``folder`` is new or was begun by the same ``rule``, and record that there."""
    settings = folder / "diarization.json"
    if folder.suffix.lower() == ".csv" or folder.is_file():
        raise InputError(f"--out {folder}: name a folder, which will hold the segmentations and manifest.csv")
    if settings.exists() and (before := load_json(settings)) != rule:
        raise InputError(f"{folder} was begun with other options, {json.dumps(before)}. Name another with --out.")
    if not settings.exists() and (taken := [*folder.glob("manifest.csv"), *folder.glob("speakers.csv")]):
        raise InputError(f"{taken[0]} exists and is not diarize's own. Name another folder with --out.")
    try:
        write_json(settings, rule)
    except OSError as error:
        raise InputError(f"--out {folder}: cannot write there: {error.strerror}") from None
