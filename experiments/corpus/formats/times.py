"""Read the times in a segmentation table, and work out their unit where the table does not state it."""

import re
from collections.abc import Sequence
from statistics import median

from experiments.corpus.formats import values
from experiments.corpus.formats.tables import key
from search_spaces.errors import InputError

# How many of each unit make a second. ELAN heads its columns of seconds with ss.msec.
UNITS = {
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisecond", "milliseconds"), 1000.0),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "ssmsec"), 1.0),
    **dict.fromkeys(("min", "mins", "minutes"), 1 / 60),
}
CLOCKS = ("hhmmss", "mmss", "hhmmssms")
UNKNOWN_UNITS = ("sample", "samples", "frame", "frames")
SHORTEST_TURN = 0.1  # seconds
ADVICE = "State the unit in the headings: begin_s and end_s for seconds, or begin_ms and end_ms for milliseconds."


def headings(*words: str) -> list[str]:
    """Return the headings that a column of times may have: one of ``words``, perhaps followed by a unit."""
    units = ("", *UNITS, *(f"in{unit}" for unit in UNITS), *CLOCKS, *UNKNOWN_UNITS)
    return [f"{word}{time}{unit}" for unit in units for word in words for time in ("", "time")]


def read_time(cell: str, heading: str) -> tuple[float | None, bool]:
    """Return the time in ``cell`` in seconds, and whether the cell or its ``heading`` states the unit.

    A number without a unit is taken for milliseconds.
    """
    if clock := re.fullmatch(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)", cell):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds, True
    unit = next((unit for unit in sorted([*UNITS, *UNKNOWN_UNITS], key=len)[::-1] if key(heading).endswith(unit)), None)
    if (own := re.fullmatch(r"([\d.,]+)\s*([a-z]+)", cell.lower())) and own[2] in UNITS:
        cell, unit = own.groups()
    elif key(heading).endswith(CLOCKS):
        unit = None
    if unit in UNKNOWN_UNITS:
        raise InputError(f"the column {heading} counts {unit}, whose rate is unknown. Convert it. {ADVICE}")
    number = values.number(re.sub(r"(?<=\d)[\s'](?=\d{3}\b)", "", cell), heading)  # 12 500 can only be thousands
    return None if number is None else number / UNITS[unit or "ms"], unit is not None


def has_thousands(cells: Sequence[str], heading: str) -> bool:
    """Say whether 1,200 among the ``cells`` under ``heading`` seems to be 1200, as it is when it follows 800."""
    marked = [index for index, cell in enumerate(cells) if re.search("[.,]", cell)]
    if not marked or not all(re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", cells[index]) for index in marked):
        return False
    in_ms = read_time("1000", heading) == (1, True)
    return in_ms or any(re.fullmatch(r"[1-9]\d\d", cell) for cell in cells[: marked[0]])


def are_seconds(spans: Sequence[tuple[float, float]], seconds: float, where: str) -> bool:
    """Say whether times that were taken for milliseconds are really seconds, and refuse them if that is unclear.

    Args:
        spans: The start and end of each turn, in seconds, if the table is in milliseconds.
        seconds: The length of the recording.
        where: The file and line to name if neither unit is clearly right.
    """
    if not (lengths := [end - start for start, end in spans if end > start]):
        return False
    last, brief = max(end for _, end in spans), min(lengths) < SHORTEST_TURN
    reach = 1000 * last / seconds  # the share of the recording that the turns reach if they are in seconds
    fits = 1000 * last <= 1.1 * seconds + 1
    if fits and brief and reach >= 0.5 and len(spans) > 1:
        return True
    hundredths = len(spans) > 2 and 95 <= reach <= 101
    if (fits and (brief or reach >= 0.9)) or hundredths or (reach < 100 and median(lengths) < SHORTEST_TURN):
        raise InputError(
            f"{where}: the unit of the times is unclear. As milliseconds they end at {last:g} s and as seconds at "
            f"{1000 * last:g} s, and the audio lasts {seconds:.1f} s. {ADVICE}"
        )
    return False
