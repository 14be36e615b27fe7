"""Find the recordings that one person made at one visit, whose predictions are pooled into one answer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from experiments.corpus.formats.tables import key
from experiments.corpus.formats.values import BLANKS
from experiments.corpus.listing import Listing, some
from experiments.corpus.recording import Recording, Row
from search_spaces.errors import InputError

TASK = ("task", "speakingtask", "taskname", "tasktype", "picture")
VISIT = ("visit", "visitno", "visitnumber", "visitid", "session", "sessionno", "sessionnumber", "sessionid", "wave",
         "timepoint", "visitdate", "date")  # fmt: skip


def heading_among(rows: Sequence[Row], spellings: Sequence[str]) -> str | None:
    """Return the user's column of ``rows`` that has the earliest of these ``spellings``, as ``key`` gives them."""
    known = {key(heading): heading for row in rows[:1] for heading in row.columns}
    return next((known[spelling] for spelling in spellings if spelling in known), None)


def with_visits(recordings: Sequence[Recording], setting: str | None, listing: Listing) -> list[Recording]:
    """Name the visit of each recording that shares one. Where the visits are in doubt, recordings stay apart.

    Args:
        recordings: The corpus.
        setting: The value of data.visit.
        listing: The listing that receives the notes and warnings.
    """
    column, task = _visit_column(recordings, setting, listing), heading_among(recordings, TASK)
    groups, dated = defaultdict(list), {one.speaker for one in recordings if _cell(one, column)}
    for one in recordings if setting != "recording" else ():
        groups[one.speaker, _cell(one, column)].append(one)
    names, unclear, clashing = dict[str, str](), list[str](), list[str]()
    for (speaker, visit), group in groups.items():
        if len(group) == 1:
            continue
        tasks, stated = {_cell(one, task) for one in group} - {""}, visit or setting == "speaker"
        if not stated and (speaker in dated or len(tasks) < len(group) or _differ(group, "age")):
            unclear.append(speaker)
        elif _differ(group, "label", "diagnosis", "score"):
            (clashing if stated else unclear).append(speaker)
        else:
            names |= {one.id: f"{speaker} ({visit})" if visit else speaker for one in group}
    if names:
        listing.notes.append(
            f"{len(names)} recordings are pooled into {len(set(names.values()))} answers, one for each person's visit."
        )
    if unclear:
        listing.notes.append(
            f"The recordings of {some(unclear, 3)} may be from different visits, so each is scored by itself. To pool "
            "them, add a visit column or use --set data.visit=speaker."
        )
    if clashing:
        listing.warnings.append(
            f"One visit has several labels or scores for {some(clashing, 3)}, so its recordings are not pooled."
        )
    return [replace(one, visit=names[one.id]) if one.id in names else one for one in recordings]


def _visit_column(recordings: Sequence[Recording], setting: str | None, listing: Listing) -> str | None:
    if setting in ("speaker", "recording"):
        return None
    found = heading_among(recordings, [key(setting.removeprefix("column:"))] if setting else VISIT)
    if setting and recordings and not found:
        raise InputError(f"{listing.source}: data.visit={setting}, but there is no such column")
    return found


def _cell(row: Row, heading: str | None) -> str:
    cell = row.columns.get(heading or "", "")
    return "" if key(cell) in BLANKS else " ".join(cell.casefold().removesuffix(".0").split())


def _differ(group: Sequence[Row], *fields: str) -> bool:
    return any(len({getattr(one, field) for one in group} - {None}) > 1 for field in fields)
