"""Choose the recordings that take part, and turn a corpus's own group names into the labels 1 and 0."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from experiments.config.data import DataOptions, names
from experiments.corpus.formats.reading import folded
from experiments.corpus.formats.tables import key
from experiments.corpus.listing import Listing, some
from experiments.corpus.recording import Row
from experiments.corpus.visits import heading_among
from search_spaces.errors import InputError

HEALTHY = {"hc", "cn", "nc", "cc", "control", "controls", "ctrl", "healthy", "healthycontrol", "healthycontrols"}
HEALTHY |= {"normal", "cognitivelynormal"}
ALZHEIMERS = {"ad", "cd", "probablead", "possiblead", "alzheimer", "alzheimers", "alzheimersdisease"}
DIAGNOSIS = {
    **dict.fromkeys(HEALTHY, "HC"),
    **dict.fromkeys(("mci", "mildcognitiveimpairment"), "MCI"),
    **dict.fromkeys((*ALZHEIMERS, "dementia", "vascular", "vasculardementia"), "dementia"),
}
ANSWERS = {"true", "false", "yes", "no", "y", "n"}
LABEL = {
    **{name: int(diagnosis != "HC") for name, diagnosis in DIAGNOSIS.items()},
    **dict.fromkeys(("1", "true", "yes", "positive", "patient", "patients", "impaired"), 1),
    **dict.fromkeys(("0", "false", "no", "negative", "nonad", "nondementia", "nodementia"), 0),
}


def group_key(name: str) -> str:
    """Return a group's ``name`` without its spelling. Signs count: -1 is not 1, and "AD?" is not AD."""
    return name if re.search(r"^\W+\w|\d\W\d|[?+-]$", name) else key(name)


def class_name(group: str | None) -> str | None:
    """Return ``group`` if it names a class, and None if it is a mere number or answer."""
    return group if group and re.search(r"[^\W\d]", group) and key(group) not in ANSWERS else None


def keep_only(listing: Listing, setting: str, spellings: Sequence[str], wanted: Sequence[str]) -> None:
    """Leave out the rows whose cell in one column is not among those wanted.

    Args:
        listing: The corpus, whose rows are replaced.
        setting: The setting that asks for this, for messages.
        spellings: The headings that the column may have, as ``key`` gives them.
        wanted: The cells to keep.
    """
    heading, rows = heading_among(listing.rows, spellings), listing.rows
    if not heading and spellings[0] not in ("split", "sex"):
        raise InputError(f"{setting} does not apply to {listing.source.name}, which has no {spellings[0]} column")
    cells = [row.columns[heading] if heading else getattr(row, spellings[0]) or "" for row in rows]
    if absent := [one for one in wanted if group_key(one) not in set(map(group_key, cells))]:
        found = some(sorted(set(filter(None, cells))))
        raise InputError(f"{listing.source}: {setting}: no row has {some(absent)}. The values found are {found}.")
    keys = set(map(group_key, wanted))
    listing.rows = [row for row, cell in zip(rows, cells, strict=True) if group_key(cell) in keys]
    blank = f", of which {cells.count('')} have an empty cell" * ("" in cells)
    listing.notes.append(
        f"{setting} keeps {len(listing.rows)} recordings, and leaves out {len(rows) - len(listing.rows)}{blank}."
    )


def select(listing: Listing, options: DataOptions, usual_cases: str | None = None, *, strict: bool = True) -> None:
    """Label the rows, and leave out, with a note, those that are not in the cohort.

    Args:
        listing: The corpus, whose rows are replaced.
        options: The data.* settings, of which ``only``, ``cases``, ``controls`` and ``exclude`` are used.
        usual_cases: The groups that the corpus's layout labels 1, where that is not all patients.
        strict: Whether a label that is not recognised is a problem. If not, its rows have no label.
    """
    if options.only:
        heading, _, wanted = options.only.partition("=")
        keep_only(listing, "data.only", [key(heading)], names(wanted))
    rows = [_named(row, listing) for row in listing.rows]
    found = some((f"{name[:40]!r} ({n})" for name, n in Counter(row.group for row in rows).items() if name), 30)
    for option in ("cases", "controls"):
        for name in names(getattr(options, option)):
            if not any(_belongs(row, name) for row in rows):
                listing.problems.append(f"data.{option}: no recording is in the group {name!r}. Found: {found}")

    listing.rows = []
    others: dict[str, list[str]] = defaultdict(list)
    unknown: dict[str, list[str]] = defaultdict(list)
    for row in _not_excluded(rows, listing, options):
        label = None
        if row.group is not None:
            usual = LABEL.get(group_key(row.group))
            if _belongs(row, options.cases) and _belongs(row, options.controls):
                listing.problems.append(f"data.cases and data.controls both take in the group {row.group!r}")
            elif _belongs(row, options.controls):
                label = 0
            elif _belongs(row, options.cases or usual_cases):
                label = 1
            elif (usual == 0 and not options.controls) or (usual == 1 and not (options.cases or usual_cases)):
                label = usual
            elif usual is None and not (usual_cases or (options.cases and options.controls)):
                unknown[row.group].append(row.id)
            else:
                others[row.group].append(row.id)
                continue
        listing.rows.append(replace(row, label=label))
    for name, ids in others.items():
        listing.exclude(ids, f"the group {name} is in neither data.cases nor data.controls")
    if unknown and strict:
        labels = some(f"{name[:40]!r} (for {some(ids, 3)})" for name, ids in unknown.items())
        listing.problems.append(
            f"{listing.source}: unrecognised label {labels}. The values found are {found}. Use 1 and 0, or AD, "
            "dementia, MCI, HC and control, or name your own groups with --set data.cases=A,B --set data.controls=C."
        )


def _named(row: Row, listing: Listing) -> Row:
    """Give ``row`` its diagnosis and the names of its class and score. A known corpus's codes, such as cc, are none."""
    diagnosis, known = row.diagnosis or DIAGNOSIS.get(group_key(row.group or "")), bool(listing.layout)
    name = row.class_name or (None if known and diagnosis else class_name(row.group)) or diagnosis
    score = row.score_name or ("MMSE" if known and row.score is not None else None)
    return replace(row, diagnosis=diagnosis, class_name=name, score_name=score)


def _belongs(row: Row, option: str | None) -> bool:
    own = {group_key(row.group or ""), key(row.diagnosis or "")}
    own |= (HEALTHY if row.diagnosis == "HC" else set()) | ({"ad"} if own & ALZHEIMERS else set())
    return any(group_key(name) in own - {""} for name in names(option))


def _not_excluded(rows: list[Row], listing: Listing, options: DataOptions) -> list[Row]:
    wanted = {folded(name) for name in names(options.exclude)}
    hits = [wanted & {folded(row.id), folded(row.speaker)} for row in rows]
    if absent := wanted.difference(*hits):
        listing.problems.append(f"data.exclude: no recording or speaker is called {some(sorted(absent))}")
    listing.exclude([row.id for row, hit in zip(rows, hits, strict=True) if hit], "named in data.exclude")
    return [row for row, hit in zip(rows, hits, strict=True) if not hit]
