"""Give new recordings the values of the columns that a model was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from experiments.config.recipe import Recipe
from experiments.console import say
from experiments.corpus.columns import cells
from experiments.corpus.columns.names import FACTS, cells_of, field_of, has_column
from experiments.corpus.columns.training import Table, report_empty, unknown_categories
from experiments.corpus.formats import values
from experiments.corpus.formats.missing import coded_ages
from experiments.corpus.formats.reading import folded
from experiments.corpus.formats.tables import key
from experiments.corpus.listing import Listing, some
from experiments.corpus.manifest import read_manifest
from experiments.corpus.recording import Row
from search_spaces.branches.columns import OTHER
from search_spaces.errors import InputError

Given = Mapping[str, object] | str | Path | None  # values by their column, or a manifest to look the recording up in


def column_values(recipe: Recipe, listing: Listing, given: Given) -> Table:
    """Read the columns that a model needs, or stop and name each that is missing or cannot be read.

    Args:
        recipe: The trained model's settings.
        listing: The recordings to predict.
        given: Values for columns that the listing lacks, or a manifest that has a row for each of its recordings.
    """
    branches = [member.branch("columns") for member in recipe.members]
    needed = {name: branch.categories_of(name) for branch in branches for name in branch.names}
    if given and not needed:
        raise InputError("--column and --columns-from have no effect, because this model reads no columns")
    if not needed or not listing.rows:
        return {}
    rows = source = listing.rows
    if isinstance(given, Mapping):
        rows = source = _with_given(rows, given, list(needed))
    elif given:
        (manifest := read_manifest(Path(given).expanduser(), people=False)).refuse()
        rows, source = _looked_up(rows, manifest), manifest.rows
    if missing := [name for name in needed if not has_column(source, name)]:
        raise InputError(
            f"{listing.source}: the model reads columns that have no value here: {some(missing)}. Give them in a "
            f"manifest, with --columns-from MANIFEST, or as --column {missing[0]}=VALUE, where NA is an unknown value."
        )
    table = {
        name: cells.categories(rows, name, known) if known else cells.numbers(rows, name, listing)
        for name, known in needed.items()
    }
    for name, known in needed.items():
        if known and (ids := [row.id for row, one in zip(rows, table[name], strict=True) if one not in (None, *known)]):
            if OTHER in known:
                listing.notes.append(unknown_categories(name, ids, has_other=True))
            else:
                listing.problems.append(
                    f"{listing.source}: the {name} of {some(ids)} is none of those that the model was trained on: "
                    f"{some(known)}. Correct it, or write NA to have it read as unknown."
                )
    listing.refuse()
    report_empty(table)
    return table


def _with_given(rows: Sequence[Row], given: Mapping[str, object], needed: list[str]) -> list[Row]:
    """Return ``rows`` with the same value in each of the ``given`` columns, which they must lack."""
    added: dict[str, str] = {}
    for name, value in given.items():
        spellings = [one for one in needed if key(one) == key(name)]
        spellings += [one for one in needed if field_of(name) in FACTS and field_of(one) == field_of(name)]
        if not spellings:
            raise InputError(f"--column {name}: the model does not read this column. It reads {some(needed)}.")
        if (column := spellings[0]) in added or any(cells_of(rows, column)):
            raise InputError(f"--column {name}: the manifest or another --column gives {column} too")
        cell = "" if value is None else str(value).strip()
        if column == "sex":
            cell = values.choice(cell, "sex", values.SEXES) or ""
        elif column == "age" and (age := values.number(cell, "age")) != 99:  # which is a code only among other ages
            for problem in coded_ages([("--column", age)]):
                raise InputError(problem)
        added[column] = cell
    return [replace(row, columns={**row.columns, **added}) for row in rows]


def _looked_up(rows: Sequence[Row], manifest: Listing) -> list[Row]:
    """Return the row of ``manifest`` that has the file, or else the id, of each of ``rows``."""
    path, listed, found = manifest.source, [(_files(one), one) for one in manifest.rows], []
    for row in rows:
        own = _files(row)
        same = [one for files, one in listed if files & own]
        if not same and (same := [one for one in manifest.rows if folded(one.id) == folded(row.id)]):
            if any(file.exists() for one in same for file in _files(one) if file.suffix in {f.suffix for f in own}):
                raise InputError(f"{path}: the row with the id {row.id} names another file, so it may be another's")
            say(f"The columns of {row.id} are taken from the row with that id, though it does not name this file.")
        if len(same) != 1:
            raise InputError(f"{path}: {len(same) or 'no'} rows have the file or the id of {row.id}, and one must")
        found += same
    return found


def _files(row: Row) -> set[Path]:
    return {file.resolve() for file in (row.audio, row.transcript) if file}
