"""Choose the recordings that take part, and turn a corpus's own group names into the labels 1 and 0."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from experiments.config.data import DataOptions, names
from experiments.corpus.formats.reading import folded
from experiments.corpus.formats.tables import key
from experiments.corpus.listing import Listing, some
from experiments.corpus.recording import Row

HEALTHY = {"hc", "cn", "nc", "cc", "control", "controls", "ctrl", "healthy", "healthycontrol", "healthycontrols"}
HEALTHY |= {"normal", "cognitivelynormal"}
ALZHEIMERS = {"ad", "cd", "probablead", "possiblead", "alzheimer", "alzheimers", "alzheimersdisease"}
DIAGNOSIS = {
    **dict.fromkeys(HEALTHY, "HC"),
    **dict.fromkeys(("mci", "mildcognitiveimpairment"), "MCI"),
    **dict.fromkeys((*ALZHEIMERS, "dementia", "vascular", "vasculardementia"), "dementia"),
}
LABEL = {
    **{name: int(diagnosis != "HC") for name, diagnosis in DIAGNOSIS.items()},
    **dict.fromkeys(("1", "true", "yes", "positive", "patient", "patients", "impaired"), 1),
    **dict.fromkeys(("0", "false", "no", "negative", "nonad", "nondementia", "nodementia"), 0),
}


def group_key(name: str) -> str:
    """Return a group's ``name`` without its spelling. Signs count: -1 is not 1, and "AD?" is not AD."""
    return name if re.search(r"^\W+\w|\d\W\d|[?+-]$", name) else key(name)


def select(listing: Listing, options: DataOptions, usual_cases: str | None = None) -> None:
    """Label the rows, and leave out, with a note, those that are not in the cohort.

    Args:
        listing: The corpus, whose rows are replaced.
        options: The data.* settings, of which ``cases``, ``controls`` and ``exclude`` are used.
        usual_cases: The groups that the corpus's layout labels 1, where that is not all patients.
    """
    rows = [replace(row, diagnosis=row.diagnosis or DIAGNOSIS.get(group_key(row.group or ""))) for row in listing.rows]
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
    if unknown:
        labels = some(f"{name[:40]!r} (for {some(ids, 3)})" for name, ids in unknown.items())
        listing.problems.append(
            f"{listing.source}: unrecognised label {labels}. The values found are {found}. Use 1 and 0, or AD, "
            "dementia, MCI, HC and control, or name your own groups with --set data.cases=A,B --set data.controls=C."
        )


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
