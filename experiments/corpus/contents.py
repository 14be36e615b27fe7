"""Turn rows into recordings: read the files that a listing names, and decide what a model hears."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from experiments.config.data import DataOptions
from experiments.corpus.formats.marks import Turn, complement, interviewer_spans, length, read_segmentation
from experiments.corpus.formats.transcripts import TIMED, joined, read_transcript
from experiments.corpus.listing import Listing, some
from experiments.corpus.recording import Recording, Row
from experiments.corpus.survey import Sound, survey
from experiments.features import cache
from search_spaces.errors import InputError

LEAST_KEPT = 0.05  # of a recording; marks that leave less have given the participant's turns to the interviewer
OVERRUN = 1.0  # seconds that time marks may run past the audio without a warning


def read_contents(
    listing: Listing, options: DataOptions, *, audio: bool, text: bool
) -> tuple[list[Recording], dict[str, np.ndarray]]:
    """Read every row's files, and return the recordings and their fingerprints by digest.

    A fault in a file that is needed is a problem, and any other fault is a note.

    Args:
        listing: The rows to read. Notes, warnings and problems are added to it.
        options: The ``data.*`` settings.
        audio: Whether the audio is needed.
        text: Whether the transcripts are needed.
    """
    sounds = survey(row.audio for row in listing.rows if row.audio)
    listing.warnings += _repairs(sounds)
    cutting = audio and options.audio != "whole"
    recordings, coded = [], False

    def report(error: InputError, needed: bool) -> None:
        (listing.problems if needed else listing.notes).append(str(error) if needed else f"Not used here: {error}")

    for row in listing.rows:
        found: dict[str, Any] = {}
        turns: list[Turn] = []
        try:
            if row.transcript:
                turns = read_transcript(row.transcript, options.participant)
                coded |= len(turns) > 1 or row.transcript.suffix.lower() == ".cha"
                found = {"text": joined(turns, participant=True), "interviewer_text": joined(turns, participant=False)}
                if found["text"] is None:
                    raise InputError(f"{row.transcript}: the transcript holds no words of the participant")
                found["digest"] = cache.digest(found["text"])
        except InputError as error:
            coded = True
            report(error, text)
        sound = sounds[row.audio] if row.audio else None
        if isinstance(sound, InputError):
            report(sound, audio)
        elif sound:
            found |= {"digest": sound.digest, "seconds": sound.seconds, "encoding": sound.encoding}
            try:
                if row.segmentation:
                    read = read_transcript if row.segmentation.suffix.lower() in TIMED else read_segmentation
                    turns = read(row.segmentation, options.participant)
                found["interviewer"] = _marks(row, turns, sound.seconds, listing)
            except InputError as error:
                report(error, cutting)
        recordings.append(Recording(**vars(row), **found))
    if options.participant and not (coded or any(row.segmentation for row in listing.rows)):
        listing.problems.append("data.participant does not apply: no transcript or segmentation names its speakers")
    return recordings, {sound.digest: sound.peaks for sound in sounds.values() if isinstance(sound, Sound)}


def cut(
    recordings: list[Recording], options: DataOptions, listing: Listing
) -> tuple[list[Recording], Literal["marked", "whole"]]:
    """Cut the interviewer out where the settings and the training rows' time marks allow it.

    Args:
        recordings: The recordings, with their interviewer's spans.
        options: The ``data.*`` settings.
        listing: Where notes and warnings are added.

    Returns:
        The recordings with ``keep`` set, and the value of ``data.audio`` that treats new recordings alike.
    """
    heard = [one for one in recordings if one.seconds is not None]
    unmarked = [one for one in heard if one.interviewer is None]
    if options.audio == "whole" or not heard:
        return recordings, "whole"
    if len(unmarked) == len(heard):
        listing.notes.append("No recording has time marks, so models hear whole recordings, with any interviewer.")
        return recordings, "marked" if options.audio == "marked" else "whole"
    if unmarked:
        lack = f"Only some recordings have time marks: {len(unmarked)} of {len(heard)} have none"
        lack += f" ({some(one.id for one in unmarked)})."
        if options.audio == "participant" and any(one.split != "test" for one in unmarked):
            listing.warnings.append(
                f"{lack} Cutting the interviewer out of some alone can leak the label, so models hear whole "
                "recordings. --set data.audio=marked cuts wherever there are marks."
            )
            return recordings, "whole"
        listing.warnings.append(f"{lack} They keep their interviewer and the others do not, which can leak the label.")
    return [
        replace(one, keep=complement(one.interviewer, one.seconds)) if one.interviewer and one.seconds else one
        for one in recordings
    ], "marked"


def _repairs(sounds: Mapping[Path, Sound | InputError]) -> list[str]:
    """Write one warning for each kind of repair, however many files needed it."""
    files = defaultdict(list)
    for path, sound in sounds.items():
        for repair, figures in sound.repairs.items() if isinstance(sound, Sound) else ():
            files[repair].append(f"{path} ({figures})" if figures else str(path))
    return [f"{repair}: {some(names)}." for repair, names in files.items()]


def _marks(row: Row, turns: list[Turn], seconds: float, listing: Listing) -> tuple[tuple[float, float], ...] | None:
    spans = interviewer_spans(turns, seconds)
    if spans is None:
        return None
    source, last = row.segmentation or row.transcript, max(end for turn in turns for _, end in turn.spans)
    if last > seconds + OVERRUN:
        listing.warnings.append(f"{source}: the time marks run to {last:.1f} s, but the audio ends at {seconds:.1f} s.")
    if seconds - length(spans) < LEAST_KEPT * seconds:
        listing.warnings.append(f"{source}: the time marks leave the participant next to nothing, and are not used.")
        return None
    return spans
