"""Time marks: when the interviewer speaks, and what is left of a recording without them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from experiments.corpus.formats import values
from experiments.corpus.formats.tables import key, read_table, write_table
from experiments.corpus.recording import Spans
from search_spaces.errors import InputError

PARTICIPANT = ("par", "pat", "participant", "patient", "subject")
INTERVIEWER = ("inv", "oth", "int", "interviewer", "investigator", "examiner", "clinician", "doctor", "other")


@dataclass(frozen=True)
class Turn:
    participant: bool
    where: str  # the file and line
    spans: Spans = ()
    text: str = field(default="", repr=False)


def read_segmentation(path: Path, code: str | None) -> list[Turn]:
    """A table of speaker, begin and end, in milliseconds."""
    columns = {"speaker": ("speaker",), "begin": ("begin", "start"), "end": ("end",)}
    turns = []
    for where, row in read_table(path, columns, required=list(columns)).rows:
        try:
            begin, end = values.number(row["begin"], "begin"), values.number(row["end"], "end")
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        speaker = key(row["speaker"])
        if code is None and speaker not in PARTICIPANT + INTERVIEWER:
            raise InputError(f"{where}: the speaker is neither PAR nor INV. Use --set data.participant=CODE.")
        spans = () if begin is None or end is None else ((begin / 1000, end / 1000),)
        turns.append(Turn(speaker == key(code) if code else speaker in PARTICIPANT, where, spans))
    if code and turns and not any(turn.participant for turn in turns):
        raise InputError(f"{path}: no speaker is called {code}, as data.participant says")
    return turns


def write_segmentation(path: Path, interviewer: Spans, seconds: float) -> None:
    turns = sorted(
        [(span, "INV") for span in interviewer] + [(span, "PAR") for span in complement(interviewer, seconds)]
    )
    rows = [(speaker, *(f"{1000 * time:.4f}".rstrip("0").rstrip(".") for time in span)) for span, speaker in turns]
    write_table(path, ("speaker", "begin", "end"), rows)


def interviewer_spans(turns: Sequence[Turn], seconds: float) -> Spans | None:
    """None where nothing is timed. An untimed interviewer's turn fills the gap between its timed neighbours."""
    if not any(turn.spans for turn in turns):
        return None
    spans, previous, untimed = [], 0.0, False
    for turn in turns:
        untimed |= not (turn.spans or turn.participant)
        for start, end in turn.spans:
            if not 0 <= start <= end:
                raise InputError(
                    f"{turn.where}: the time mark {start:g} s to {end:g} s runs backwards. "
                    "Correct it, or use --set data.audio=whole."
                )
            spans += [(previous, start)] * untimed + [(start, end)] * (not turn.participant)
            previous, untimed = end, False
    spans += [(previous, math.inf)] * untimed
    return complement(complement(spans, seconds), seconds)  # sorted, merged and within the recording


def complement(spans: Iterable[tuple[float, float]], seconds: float) -> Spans:
    """The parts of a recording that no span covers."""
    rest, reached = [], 0.0
    for start, end in [*sorted(span for span in spans if span[0] < min(span[1], seconds)), (seconds, seconds)]:
        if start > reached:
            rest.append((reached, start))
        reached = max(reached, end)
    return tuple(rest)


def length(spans: Spans) -> float:
    return sum(end - start for start, end in spans)
