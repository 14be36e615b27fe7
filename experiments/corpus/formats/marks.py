"""Time marks, which say when the interviewer speaks and so what is left of a recording without the interviewer."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from experiments.corpus.formats import times
from experiments.corpus.formats.tables import key, read_table, write_table
from experiments.corpus.recording import Spans
from search_spaces.errors import InputError

PARTICIPANT = ("par", "pat", "participant", "patient", "subject")
INTERVIEWER = ("inv", "oth", "int", "interviewer", "investigator", "examiner", "clinician", "doctor", "other")
MOST = "most"  # the value of data.participant that stands for whoever speaks most
CLOSE = 2 / 3  # of the participant's speech. If another speaker has more, who speaks most is a close call.
COLUMNS = {
    "speaker": ("speaker", "tier"),
    "begin": times.headings("begin", "start", "onset", "tmin", "xmin"),
    "end": times.headings("end", "stop", "offset", "tmax", "xmax"),
}


@dataclass(frozen=True)
class Turn:
    """One turn of the participant or of someone else, with its times and its words where they are known."""

    participant: bool
    where: str  # the file and line
    spans: Spans = ()
    text: str = field(default="", repr=False)
    unit: Literal["known", "stated", "assumed"] = "known"  # by the format, by the table, or taken for milliseconds
    speaker: str | None = field(default=None, repr=False, compare=False)  # its tag in plain text, or its tier
    line: int = field(default=0, compare=False)  # where that tag stands


def named_keys(code: str | None) -> set[str]:
    """Return the keys of the names in ``code``, the value of data.participant, which may be a list."""
    return {key(name) for name in (code, *code.split(","))} - {""} if code else set()


def read_segmentation(path: Path, code: str | None) -> list[Turn]:
    """Read the table of speaker, begin and end at ``path``. ``code`` is the participant's name in it, if unusual.

    Several names may be joined by commas. Times without a unit are taken for milliseconds, until
    ``interviewer_spans`` compares them with the audio.
    """
    table = read_table(path, COLUMNS, required=list(COLUMNS))
    if len(table.titles) > 1:
        raise InputError(f"{path}: the sheets {', '.join(table.titles)} each hold a segmentation. Keep only one.")
    cells = [row[name] for _, row in table.rows for name in ("begin", "end")]
    named = named_keys(code := None if code == MOST else code)
    if len(named & {key(row["speaker"]) for _, row in table.rows}) > 1:
        raise InputError(f"{path}: data.participant names more than one of the speakers in this file")
    turns: list[Turn] = []
    for where, row in table.rows:
        try:
            if not turns and times.has_thousands(cells, table.headings["end"]):
                raise InputError("the times seem to have thousands separators. Write 1200 for 1,200.")
            (begin, also), (end, stated) = (
                times.read_time(row[name], table.headings[name]) for name in ("begin", "end")
            )
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if begin and end is not None and also != stated:
            raise InputError(f"{where}: only one of the two times has a unit. {times.ADVICE}")
        speaker = key(row["speaker"])
        if code is None and speaker not in PARTICIPANT + INTERVIEWER:
            raise InputError(f"{where}: the speaker is neither PAR nor INV. Use --set data.participant=CODE.")
        spans = () if begin is None or end is None else ((begin, end),)
        participant = speaker in (named or PARTICIPANT)
        turns.append(Turn(participant, where, spans, unit="stated" if stated else "assumed"))
    if code and turns and not any(turn.participant for turn in turns):
        raise InputError(f"{path}: no speaker is called {code}, as data.participant says")
    return turns


def write_segmentation(path: Path, interviewer: Spans, seconds: float) -> None:
    """Write to ``path`` the turns of a recording of ``seconds``: the ``interviewer`` spans, and the rest as PAR."""
    turns = sorted(
        [(span, "INV") for span in interviewer] + [(span, "PAR") for span in complement(interviewer, seconds)]
    )
    rows = [(speaker, *(f"{1000 * time:.4f}".rstrip("0").rstrip(".") for time in span)) for span, speaker in turns]
    write_table(path, ("speaker", "begin", "end"), rows)


def interviewer_spans(turns: Sequence[Turn], seconds: float) -> Spans | None:
    """Return when the interviewer speaks in the ``turns`` of a recording of ``seconds``, or None if nothing is timed.

    An untimed interviewer's turn fills the gap between its timed neighbours.
    """
    if not any(turn.spans for turn in turns):
        return None
    spans, previous, untimed = [], 0.0, False
    for turn in _in_seconds(turns, seconds):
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
    """Return the parts of a recording of ``seconds`` that none of ``spans`` covers."""
    rest, reached = [], 0.0
    for start, end in [*sorted(span for span in spans if span[0] < min(span[1], seconds)), (seconds, seconds)]:
        if start > reached:
            rest.append((reached, start))
        reached = max(reached, end)
    return tuple(rest)


def length(spans: Spans) -> float:
    """Return the total length of ``spans`` in seconds."""
    return sum(end - start for start, end in spans)


def _in_seconds(turns: Sequence[Turn], seconds: float) -> Sequence[Turn]:
    """Correct or refuse a table's times where the length of the recording shows that their unit was misjudged."""
    tabled = [turn for turn in turns if turn.spans and turn.unit != "known"]
    if late := [turn for turn in tabled if turn.spans[0][0] > 2 * seconds + 1]:
        raise InputError(
            f"{late[0].where}: the turn begins at {late[0].spans[0][0]:g} s, but the audio lasts {seconds:.1f} s. "
            f"Are the times in another unit, such as samples or the time of day? {times.ADVICE}"
        )
    stated = [turn for turn in tabled if turn.unit == "stated"]
    if len(stated) > 3 and (last := max(turn.spans[0][1] for turn in stated)) < seconds / 500:
        raise InputError(
            f"{stated[-1].where}: the turns end at {last:g} s, but the audio lasts {seconds:.1f} s. "
            f"Are the times in another unit than the table says? {times.ADVICE}"
        )
    if not (assumed := [turn for turn in tabled if turn.unit == "assumed"]):
        return turns
    if not times.are_seconds([turn.spans[0] for turn in assumed], seconds, assumed[-1].where):
        return turns
    return [
        replace(turn, spans=tuple((round(1000 * start, 9), round(1000 * end, 9)) for start, end in turn.spans))
        if turn.unit == "assumed"
        else turn
        for turn in turns
    ]
