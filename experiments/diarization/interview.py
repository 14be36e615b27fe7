"""Says which speaker of an interview is the participant, and where a person should check that by ear."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.corpus.formats.audio import decode, read_audio
from experiments.corpus.formats.marks import CLOSE, write_segmentation
from experiments.corpus.formats.tables import write_table
from experiments.corpus.recording import Recording
from experiments.diarization.turns import Speech, by_channel, by_voice
from experiments.features.markers.frames import RATE
from experiments.files import write_json
from search_spaces.errors import InputError
from search_spaces.spec import load_json

ALIKE = 0.87  # The likeness from which two voices may be one person's.
NOBODY = "No speech was found, so nothing is cut out"
ALONE = "Only one voice was found, so nothing is cut out"
CLOSE_CALL = "Two speakers say about as much, so check who the participant is"
UNSURE = "The voices are so alike that they may be mixed up, or be one person's"


class Rule(NamedTuple):
    """How the ``participant`` is told among at most so many ``speakers``, or else their ``channel``, counted from 1."""

    participant: str = "most"
    speakers: int = 2
    channel: int | None = None


def participant_of(speech: Speech, rule: Rule) -> tuple[int, str | None]:
    """Return the number of the participant in ``speech`` by the ``rule``, and any reason to doubt the result."""
    speakers, firsts, sizes = np.unique(speech.who, return_index=True, return_counts=True)
    if rule.channel and len(speakers):
        return 0, None
    if len(speakers) < 2:
        return (speakers[0], ALONE) if len(speakers) else (0, NOBODY)
    unsure = UNSURE if speech.likeness > ALIKE else None
    if rule.participant in ("first", "second"):
        return speakers[firsts.argsort()[int(rule.participant == "second")]], unsure
    pair = sizes.argsort()[:: 1 if rule.participant == "least" else -1][:2]
    return speakers[pair[0]], CLOSE_CALL if sizes[pair].min() > CLOSE * sizes[pair].max() else unsure


def segment(recording: Recording, file: Path, rule: Rule) -> None:
    """Write the segmentation of ``recording`` by the ``rule`` to ``file``, and beside it what was found."""
    assert recording.audio and recording.encoding and recording.seconds
    samples = decode(recording.audio)
    if not rule.channel:
        speech = by_voice(samples, rule.speakers)
    elif (count := recording.encoding.channels) < max(rule.channel, 2):
        raise InputError(f"{recording.audio}: --channel needs more channels than its {count}")
    elif not (found := by_channel(samples, read_audio(recording.audio, rule.channel - 1).samples)):
        raise InputError(f"{recording.audio}: its channels hold the same sound. Leave --channel out.")
    else:
        speech = found
    participant, doubt = participant_of(speech, rule)
    own = int((speech.who == participant).sum())
    write_json(_note(file), {"participant": own / RATE, "others": (len(speech.who) - own) / RATE, "doubt": doubt})
    write_segmentation(file, speech.spans(participant), recording.seconds)


def doubts_in(recordings: Sequence[Recording], table: Path) -> dict[str, list[str]]:
    """Write each side's seconds of speech in the diarised ``recordings`` to ``table``, and return the ids by doubt."""
    rows, doubts = [], defaultdict(list)
    for one in recordings:
        if one.segmentation and (note := _note(one.segmentation)).exists():
            found = load_json(note)
            rows.append((one.id, found["participant"], found["others"], found["doubt"]))
            doubts[found["doubt"]].append(one.id)
    write_table(table, ("id", "participant_seconds", "others_seconds", "check"), rows)
    return {doubt: names for doubt, names in doubts.items() if doubt}


def _note(segmentation: Path) -> Path:
    return segmentation.with_name(f".{segmentation.stem}.json")
