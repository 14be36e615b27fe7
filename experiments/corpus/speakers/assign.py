"""Give each recording its speaker, or stop and say what to type where the corpus leaves that in doubt."""

from collections.abc import Sequence
from dataclasses import replace

from experiments.config.data import names
from experiments.corpus.formats.tables import Sheet, refuse_error
from experiments.corpus.listing import Listing, some
from experiments.corpus.speakers import columns
from experiments.corpus.speakers.clues import Clues, classes, grouped
from experiments.corpus.speakers.repeats import Suspect, holds_topics, suspects, with_occasions
from search_spaces.errors import InputError

EACH = "recording"  # the data.speaker that says that every recording is of another person
ANOTHER = "if each recording is another person"
MOST_OFFERS = 3


def stop(listing: Listing, doubt: str, offers: dict[str, str]) -> None:
    """Refuse ``listing`` for a ``doubt``, with ``offers``, which are settings of data.speaker and what each means.

    This raises at once, so that no command goes on to write a guess into a manifest's speaker column.
    """
    lines = [f"\n    --set data.speaker={setting}  {meaning}" for setting, meaning in offers.items()]
    listing.problems.append(
        f"{listing.source}: cannot tell who is who, so one person could be both trained on and tested. {doubt} "
        f"Say which it is:{''.join(lines)}"
    )
    listing.refuse()


def offer(clues: Clues, one: Suspect) -> str:
    """Describe the grouping ``one`` of the recordings in ``clues`` by its number of people and an example."""
    group = next((group for group in one.groups if len(group) > 1), None)
    count = len(clues.rows) - sum(len(group) - 1 for group in one.groups)
    example = f": {some((clues.rows[index].id for index in group), 3)} are one person" if group else ""
    return f"for {count} people{example}"


def _offers(clues: Clues, found: Sequence[Suspect]) -> dict[str, str]:
    return {one.setting: offer(clues, one) for one in found}


def stop_at_repeats(listing: Listing, clues: Clues, headings: Sequence[str], taken: Sequence[object]) -> None:
    """Refuse a corpus in which something repeats the way people do.

    Args:
        listing: The corpus.
        clues: The names and cells of its recordings.
        headings: The columns that are not read.
        taken: The person that each recording is taken for so far.
    """
    if found := suspects(clues, headings, taken)[:MOST_OFFERS]:
        source, _, rest = names(found[0].setting)[-1].partition(":")
        what = {"id": "ids", "name": "file names", "transcript": "transcripts' names"}
        if source in ("column", "filled"):
            doubt = f"The column {clues.heading(rest)!r} repeats"
        else:
            doubt = f"{'Parts of the' if rest else 'The'} {what.get(source, 'folder names')} repeat"
        stop(listing, f"{doubt} the way people do.", _offers(clues, found) | {EACH: ANOTHER})


def by_setting(listing: Listing, clues: Clues, setting: str) -> list[str]:
    """Return the person of each row of ``clues`` under a ``setting`` of data.speaker, and note it in ``listing``."""
    if setting == EACH:
        return [""] * len(clues.rows)
    people = clues.people(setting)
    nameless = [row.id for row, person in zip(clues.rows, people, strict=True) if not person]
    if nameless and (len(nameless) == len(people) or not setting.startswith("column:")):
        raise InputError(f"{listing.source}: data.speaker={setting} names nobody for {some(nameless)}")
    listing.notes.append(f"Read data.speaker={setting} {offer(clues, Suspect(setting, grouped(people)))}.")
    return people


def name_speakers(listing: Listing, people: Sequence[str]) -> None:
    """Give the rows of ``listing`` their ``people``, each in one spelling. A row without one is a person of its own."""
    own, spelt = classes(listing.rows), list(people)
    variants, changed = [], []
    for group in grouped(people):
        if len(spellings := dict.fromkeys(people[index] for index in group)) > 1:
            variants.append(" = ".join(spellings))
        if len({own[index] for index in group} - {None}) > 1:
            changed.append(people[group[0]])
        for index in group:
            spelt[index] = people[group[0]]
    listing.rows[:] = [replace(row, speaker=name or row.id) for row, name in zip(listing.rows, spelt, strict=True)]
    if variants:
        listing.notes.append(f"Names that differ only in case, spacing or zeros count as one speaker: {some(variants)}")
    if changed:
        listing.notes.append(f"Each of these speakers has recordings in more than one class: {some(changed)}")


def from_table(listing: Listing, clues: Clues, table: Sheet, setting: str | None, strict: bool) -> set[str]:
    """Give a manifest's rows their speakers, and return the headings of the columns that named them.

    Args:
        listing: The corpus, with a row for each row of the table.
        clues: The names and cells of its recordings.
        table: The manifest.
        setting: The value of data.speaker.
        strict: Whether to stop where it is unclear who is who.
    """
    candidates = columns.person_columns(table.cells, table.headings.get("speaker"))
    if setting == EACH:
        candidates = [one for one in candidates if not holds_topics(clues, one)]
    stated = setting not in (None, EACH)
    terms = [term.partition(":") for term in names(setting)]
    used = [clues.heading(rest) for kind, _, rest in terms if kind in ("column", "filled")]
    if not stated or any(kind == "speaker" for kind, _, _ in terms):
        used += candidates[:1]
    for heading in used:
        for (where, _), cell in zip(table.rows, table.cells[heading], strict=True):
            refuse_error(where, heading, cell)
    named = {one: columns.named_cells(table.cells[one]) for one in (*used, *candidates)}
    clues = replace(clues, columns={**table.cells, **named})
    unread = [heading for heading in table.cells if heading not in (*table.headings.values(), *used)]
    # The person column is kept out of the names that are searched for repeats, since it has checks of its own.
    with_people = replace(clues, names={**clues.names, "speaker": named[candidates[0]]}) if candidates else clues
    if setting and stated:
        people = by_setting(listing, with_people, setting)
    else:
        people = clues.columns[used[0]] if used else [""] * len(clues.rows)
        if strict:
            _stop_at_rivals(listing, clues, candidates)
        if strict and used and setting != EACH:
            _stop_at_topics(listing, clues, used[0], unread)
            _stop_at_occasions(listing, with_people, used[0])
    if setting == EACH and all(people):
        raise InputError(
            f"{listing.source}: data.speaker={EACH} has no effect, because the column {used[0]!r} names every speaker. "
            "If it holds something else, give it another heading."
        )
    if strict and setting != EACH and not all(people):
        _stop_at_blanks(listing, clues, people, used, candidates, unread)
    if used and (unnamed := [row.id for row, person in zip(clues.rows, people, strict=True) if not person]):
        listing.notes.append(f"No speaker is given for {some(unnamed)}, so each counts as a person of their own.")
    if used and not stated and used[0] != table.headings.get("speaker"):
        listing.notes.append(f"The column {used[0]!r} is read as the speaker.")
    name_speakers(listing, people)
    return set(used)


def _stop_at_rivals(listing: Listing, clues: Clues, candidates: list[str]) -> None:
    for other in candidates[1:]:
        if pair := columns.disagreement(clues.columns[candidates[0]], clues.columns[other]):
            found = [Suspect(columns.column_term(one), grouped(clues.columns[one])) for one in candidates]
            stop(
                listing,
                f"The columns {candidates[0]!r} and {other!r} disagree on whether "
                f"{' and '.join(clues.rows[index].id for index in pair)} are one person.",
                _offers(clues, found),
            )


def _stop_at_topics(listing: Listing, clues: Clues, heading: str, unread: list[str]) -> None:
    if holds_topics(clues, heading):
        found = suspects(clues, unread, range(len(clues.rows)))[:MOST_OFFERS]
        found.append(Suspect(columns.column_term(heading), grouped(clues.columns[heading])))
        offers = _offers(clues, found) | {EACH: ANOTHER}
        stop(listing, f"The column {heading!r} may hold the topic of the talk, and not the person.", offers)


def _stop_at_occasions(listing: Listing, clues: Clues, heading: str) -> None:
    if found := with_occasions(clues)[:MOST_OFFERS]:
        offers = _offers(clues, found) | {columns.column_term(heading): "if each name in it is another person"}
        stop(listing, f"Some names in the column {heading!r} differ only in a task or visit.", offers)


def _stop_at_blanks(
    listing: Listing, clues: Clues, people: list[str], used: list[str], candidates: list[str], unread: list[str]
) -> None:
    """Refuse rows without a person that may continue the row above, or that share something that people do."""
    if used and (below := columns.continuations(clues, people)):
        heading = next(one for one in used if not clues.columns[one][below[0]])
        each = {EACH: "if each such row is another person"} if heading in candidates[:1] else {}
        stop(
            listing,
            f"The {heading!r} cell is blank for {some((clues.rows[index].id for index in below), 3)}, as it is when "
            "merged cells are saved as CSV. Fill in every cell, or use a setting.",
            {columns.column_term(heading, "filled"): "if a blank cell stands for the person above"} | each,
        )
    if used and used[0] not in candidates[:1]:  # the user has chosen the column
        return
    # Those who are named are known to differ, and rows that share a file are joined as copies later.
    taken = [bool(name) or row.audio or row.transcript or row.id for row, name in zip(clues.rows, people, strict=True)]
    stop_at_repeats(listing, clues, unread, taken)
