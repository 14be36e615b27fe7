"""Find the column of a manifest that names the person, and judge its blank cells."""

import re
from collections.abc import Mapping, Sequence

from experiments.corpus.cohort import LABEL, group_key
from experiments.corpus.formats.tables import key
from experiments.corpus.speakers.clues import Clues, classes, grouped
from experiments.corpus.speakers.names import words

PERSON_WORDS = {"speaker", "participant", "subject", "patient", "person", "individual", "interviewee", "respondent"}
PERSON_WORDS |= {"volunteer", "informant", "talker", "client", "proband", "spk", "spkr", "subj", "ppt"}
_NUMBER = "(?:id|ids|no|nr|num|number|code|identifier|ref|idno|idnumber)"
_PERSON = f"(?:{'|'.join(PERSON_WORDS)})"
HEADING = re.compile(
    rf"(?:study)?{_PERSON}s?(?:{_NUMBER}|name)?|{_NUMBER}(?:of)?{_PERSON}|(?:study|sub|pat|pt|nhs){_NUMBER}"
    r"|(?:hospital|medicalrecord)(?:no|number)|pid|mrn|u?subjid"
)
DITTO = {"ditto", "same", "sameasabove", "asabove", '"', "''", "\u201d", "\u3003", "^", "-"}
UNKNOWN = {"n/a", "unknown", "missing", "null"}


def person_columns(columns: Mapping[str, list[str]], first: str | None) -> list[str]:
    """Return the headings of those ``columns`` that name people. ``first`` is one that is known to, or None."""
    found = [first] if first else []
    for heading, cells in columns.items():
        values = {group_key(cell) for cell in cells if cell}
        # "patient" may hold yes and no, and "study id" the study that all took part in.
        answers = values <= {*LABEL, "y", "n"} or (len(values) <= 3 and len(cells) > 6 * len(values))
        if heading != first and HEADING.fullmatch(key(heading)) and not answers:
            found.append(heading)
    return [heading for heading in found if any(columns[heading])]


def column_term(heading: str, kind: str = "column") -> str:
    """Return the term of data.speaker, of the ``kind`` column or filled, for the column with this ``heading``."""
    return f"{kind}:" + re.sub(r"\W+", "_", heading).strip("_")


def disagreement(first: Sequence[str], second: Sequence[str]) -> tuple[int, int] | None:
    """Return two rows that only one of the columns ``first`` and ``second`` calls one person, if there are any."""
    for one, other in ((first, second), (second, first)):
        for group in grouped(one):
            for index in group[1:]:
                apart = words(other[index]) != words(other[group[0]]) or not other[index]
                if apart and (one is second or (other[index] and other[group[0]])):
                    return group[0], index
    return None


def is_blank(cell: str) -> bool:
    """Say whether ``cell`` names nobody, being empty or a ditto mark."""
    return not words(cell) or cell in DITTO or key(cell) in DITTO


def named_cells(cells: Sequence[str]) -> list[str]:
    """Return ``cells`` with those that name nobody made blank. NA does so among codes, but may be initials."""
    unknown = UNKNOWN | {"na"} if any(re.search(r"\d", cell) for cell in cells) else UNKNOWN
    return ["" if is_blank(cell) or cell.casefold() in unknown else cell for cell in cells]


def filled_down(cells: Sequence[str]) -> list[str]:
    """Return ``cells`` with each blank one replaced by the nearest above it."""
    filled = [""]
    for cell in cells:
        filled.append(filled[-1] if is_blank(cell) else cell)
    return filled[1:]


def continuations(clues: Clues, people: Sequence[str]) -> list[int]:
    """Return the rows of ``clues`` whose entry in ``people`` is blank, and may stand for the person above.

    Merged cells are saved so. A table that names only those with several recordings never names someone just once,
    and a row of another class or sex is someone else.
    """
    own, rows = classes(clues.rows), clues.rows
    once = {group[0] for group in grouped(people) if len(group) == 1}
    blank = [index for index in range(1, len(people)) if not people[index] and people[index - 1]]
    blank = [index for index in blank if rows[index].audio or rows[index].transcript]  # a row of totals is no one
    if not any(index - 1 in once for index in blank):
        return []
    return [
        index
        for index in blank
        if own[index] in (None, own[index - 1]) and rows[index].sex in (None, rows[index - 1].sex)
    ]
