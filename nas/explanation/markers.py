"""One person's markers and columns, beside their range among the training speakers."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from experiments.features.measures import measured, shown_branches
from experiments.features.store import Features
from experiments.runs.reference import Range, Reference, rounded
from search_spaces.branches.columns import ColumnsBranch
from search_spaces.branches.markers import MARKERS
from search_spaces.genotype import Genotype

CATALOGUE = {marker.name: marker for marker in MARKERS}


class Reading(NamedTuple):
    """One marker of one recording, or one of the user's own columns.

    Attributes:
        name: The name of its column.
        title: What the page calls it.
        family: Its family of markers, or "columns".
        unit: Its unit, if that is known.
        definition: What it measures, if that is known.
        value: The recording's number or category, or None where it is undefined.
        effect: How far it moves the output, against a typical value in its place. None if the model does not read it.
        range: Its range among the controls or, for a score, all training speakers. None if too few have a value.
    """

    name: str
    title: str
    family: str
    unit: str
    definition: str
    value: float | str | None
    effect: float | None
    range: Range | None

    @property
    def position(self) -> str | None:
        """Whether the value is "below", "within" or "above" the range, or None if either is missing."""
        if self.range is None or not isinstance(self.value, float):
            return None
        value = rounded(self.value)
        return "below" if value < self.range.low else "above" if value > self.range.high else "within"


def readings(
    genotype: Genotype, features: Features, effects: Mapping[str, float], reference: Reference | None
) -> tuple[Reading, ...]:
    """Return the markers and the columns of one recording.

    Args:
        genotype: The model.
        features: The features of that one recording.
        effects: The effect of each measure that the model reads, by its branch's name and its own: "markers.jitter".
        reference: The aggregates of the training speakers, if the model has them.
    """
    branches, ranges, found = shown_branches(genotype), reference.ranges if reference else {}, {}
    for key, (value,) in measured((one for one in branches if one.modality != "columns"), features).items():
        marker, known = CATALOGUE[key.partition(".")[2]], None if math.isnan(value) else float(value)
        found[key] = Reading(*marker[:5], known, effects.get(key), ranges.get(key))
    for branch in (one for one in branches if isinstance(one, ColumnsBranch)):
        for name in branch.names:
            key, (cell,) = f"{branch.name}.{name}", features.column(name)
            effect = sum(effects[one] for one in [f"{key}={one}" for one in branch.categories_of(name)] or [key])
            found[key] = Reading(name, name, branch.name, "", "", cell, effect, ranges.get(key))
    return tuple(found.values())
