"""Read the columns that a model is to be trained on. All that is learned of them comes from the training rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from experiments.config.settings import Settings
from experiments.console import say
from experiments.corpus.columns import cells
from experiments.corpus.columns.names import cells_of, expanded
from experiments.corpus.leaks.giveaways import judge_columns
from experiments.corpus.listing import Listing, some
from experiments.corpus.loading import WARNING
from experiments.corpus.recording import Recording
from experiments.corpus.sample import Sample
from search_spaces.branches.columns import OTHER, ColumnsBranch, Value
from search_spaces.errors import InputError

Table = dict[str, list[Value]]  # by the column's name, a value for each training and then each test recording


def with_columns(sample: Sample, *members: Settings) -> tuple[Sample, tuple[Settings, ...]]:
    """Read the columns that some models name, and refuse any that cannot be read or that gives the answer away.

    Args:
        sample: The recordings.
        members: The settings of each model.

    Returns:
        The sample, whose recordings now hold the columns' values, and the settings, in which each pattern has become
        the columns that it matches and the categories are those of the training speakers.
    """
    branches: list[ColumnsBranch] = [member.branch("columns") for member in members]
    if not any(branch.names for branch in branches):
        return sample, members
    rows, count, listing = sample.train + sample.test, len(sample.train), Listing(Path(sample.name), sample.name)
    try:
        chosen = [expanded(branch.names, rows) for branch in branches]
        named = {name: any(one.get(name) for one in chosen) for found in chosen for name in found}
        table, coded = _read(rows, count, list(named), branches, listing)
    except InputError as error:
        raise InputError(f"{sample.name}: {error}") from None
    listing.refuse()
    training = {name: values[:count] for name, values in table.items()}
    judge_columns(sample.train, training, members[0].task, listing)
    listing.refuse()
    known = {name: _categories(sample.train, name, training[name], listing) for name in coded}
    for name in _constant(training, known, named, listing):
        del table[name]
    listing.refuse()
    _report(rows, table, known, listing)
    filled = with_values(rows, table)
    resolved = []
    for member, found in zip(members, chosen, strict=True):
        names = [name for name in found if name in table]
        if found and not names:
            raise InputError(f"{sample.name}: none of the columns {some(found)} varies among the training recordings")
        categories = [f"{name}={one}" for name in names for one in known.get(name, ())]
        resolved.append(member.changed({"columns.names": names, "columns.categories": categories}) if names else member)
    return replace(sample, train=filled[:count], test=filled[count:]), tuple(resolved)


def with_values(recordings: Sequence[Recording], table: Table) -> tuple[Recording, ...]:
    """Return ``recordings`` with their values from ``table``, which has a list in their order for each column."""
    return tuple(
        replace(one, values={name: values[row] for name, values in table.items()}) for row, one in enumerate(recordings)
    )


def report_empty(table: Table) -> None:
    """Say how many cells are empty in each column of ``table`` that has any such."""
    if empty := [f"{name} ({values.count(None)})" for name, values in table.items() if None in values]:
        say(f"The training recordings' mean stands in for the empty cells of {some(empty)}.")


def _read(
    rows: Sequence[Recording], count: int, names: list[str], branches: list[ColumnsBranch], listing: Listing
) -> tuple[Table, list[str]]:
    """Return the columns' values, and the names of those whose first ``count`` rows hold categories."""
    stated = {name for name in names if any(branch.categories_of(name) for branch in branches)}
    asked = expanded([entry for branch in branches for entry in branch.categories if "=" not in entry], rows)
    stated |= asked.keys()
    if idle := [name for name in asked if name not in names]:
        raise InputError(f"columns.categories names {some(idle)}, which the model does not read. Add it with --column.")
    coded = [name for name in names if name in stated or not cells.holds_numbers(cells_of(rows[:count], name))]
    return {n: cells.categories(rows, n) if n in coded else cells.numbers(rows, n, listing) for n in names}, coded


def _categories(train: Sequence[Recording], name: str, values: list[Value], listing: Listing) -> list[str]:
    kept = [str(value) for value in cells.pooled(train, values) if value is not None]
    if 2 * kept.count(OTHER) > len(kept):
        listing.problems.append(
            f"the column {name} holds neither numbers nor categories: most of its values belong to one or two training "
            "speakers, as names, dates and notes do. Group them, or leave the column out."
        )
    return sorted(set(kept))


def _constant(training: Table, known: dict[str, list[str]], named: dict[str, bool], listing: Listing) -> list[str]:
    """Return the columns that do not vary. One that was named itself is a problem, since it may be the split."""
    constant = [name for name, values in training.items() if len(set(known.get(name, values)) - {None}) < 2]
    listing.problems += [
        f"the column {name} is the same or empty in all training recordings, as a copy of the split is, so nothing can "
        "be learned from it. Leave it out."
        for name in constant
        if named[name]
    ]
    if constant:
        listing.notes.append(f"Columns left out, being the same or empty in all training recordings: {some(constant)}.")
    return constant


def _report(rows: Sequence[Recording], table: Table, known: dict[str, list[str]], listing: Listing) -> None:
    read = [f"{name} ({some(known[name], 5)})" for name in table if name in known]
    for kind, names in (("numbers", [name for name in table if name not in known]), ("categories", read)):
        if names:
            say(f"Columns read as {kind}: {some(names)}.")
    report_empty(table)
    for name in (name for name in table if name in known):
        if ids := [one.id for one, value in zip(rows, table[name], strict=True) if value not in (None, *known[name])]:
            listing.notes.append(unknown_categories(name, ids, OTHER in known[name]))
    for note in (*listing.notes, *(WARNING + warning for warning in listing.warnings)):
        say(note)


def unknown_categories(name: str, ids: list[str], has_other: bool) -> str:
    """Return the note for recordings whose category is not among a model's.

    Args:
        name: The column.
        ids: The recordings.
        has_other: Whether the model has one category for all the rare ones.
    """
    if has_other:
        return f"The {name} of {some(ids)} is rare or unknown among the training speakers, so it is read as {OTHER}."
    return f"No training speaker has the {name} of {some(ids)}, so it is read as an empty cell."
