"""What an explanation compares one person with: aggregates of the training speakers. Loads without torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from experiments.files import write_json
from experiments.runs import paths
from experiments.runs.saved import read_json
from experiments.training.calibration import Outcomes
from search_spaces.families import adds_up
from search_spaces.genotype import Genotype
from search_spaces.spec import Spec

if TYPE_CHECKING:
    from experiments.features.store import Features

FEWEST_SPEAKERS = 10  # for a range. With fewer, its ends would be close to two people's own values.
SHARED_BY = 3  # speakers, from whom a value is no longer one person's own
SHARES = (0.1, 0.5, 0.9)


class Range(Spec):
    """The 10th, 50th and 90th percentile of a measure, and the number of speakers in whom it is defined."""

    low: float
    median: float
    high: float
    speakers: int


class Reference(Spec):
    """The content of reference.json.

    Attributes:
        prior: The logits, or the score, of a model that knows only the training speakers' classes or scores.
        ranges: The range of each marker and column among the controls or, for a score, all training speakers. A key is
            the branch's name and the measure's, as in "markers.jitter".
    """

    prior: tuple[float, ...]
    ranges: dict[str, Range]


def reference_of(measures: Mapping[str, np.ndarray], outcomes: Outcomes) -> Reference:
    """Return the aggregates of the training rows, which have these ``measures`` and ``outcomes``."""
    ranges = {}
    for name, values in measures.items():
        counted = ~np.isnan(values) & (outcomes.scored | (outcomes.targets == 0))
        if len(set(outcomes.speakers[counted])) >= FEWEST_SPEAKERS:
            ranges[name] = _range(values[counted], outcomes.take(np.flatnonzero(counted)).weights)
    return Reference(prior=tuple(outcomes.prior.round(4)), ranges=ranges)


def _range(values: np.ndarray, weights: np.ndarray) -> Range:
    """Return Harrell and Davis's percentiles of ``values``, in whose ``weights`` each speaker has a total of 1.

    An ordinary percentile is often one person's own value, whereas each of these is a weighted mean of all the values.
    The ordinary one is kept where several speakers share it, so that a count that is often 0 has 0 in its range.
    """
    from scipy.special import betainc

    order, people, found = np.argsort(values), round(weights.sum()), []
    values, weights = values[order], weights[order]
    edges = np.append(0, weights.cumsum() / weights.sum()).clip(0, 1)
    for share in SHARES:
        ordinary = values[np.searchsorted(edges[1:], share)]
        smooth = np.diff(betainc(share * (people + 1), (1 - share) * (people + 1), edges)) @ values
        found.append(ordinary if weights[values == ordinary].sum() > SHARED_BY - 1e-6 else smooth)
    low, median, high = sorted(map(rounded, found))
    return Range(low=low, median=median, high=high, speakers=people)


def rounded(value: float) -> float:
    """Return ``value`` in the four significant digits in which a range is stored."""
    return float(f"{value:.4g}")


def store_reference(folder: Path, genotype: Genotype, features: Features, training: int) -> None:
    """Write the aggregates that explanations of a model need, if they need any.

    Args:
        folder: The retraining's folder.
        genotype: The model.
        features: The recordings, which begin with those for training.
        training: How many of them are for training.
    """
    from experiments.features.measures import measured, shown_branches

    measures = measured(shown_branches(genotype), features)
    if measures or adds_up(genotype):
        # A category has no range, and its share could describe a few people.
        categories = _categories(genotype)
        numbers = {name: values[:training] for name, values in measures.items() if name not in categories}
        found = reference_of(numbers, Outcomes.of(features.recordings, np.arange(training), genotype.task))
        write_json(folder / paths.REFERENCE, found.model_dump())


def _categories(genotype: Genotype) -> set[str]:
    """Return the keys of the measures of ``genotype`` that each stand for one category of a user's column."""
    branches = (member.architecture.branches.get("columns") for member in genotype.members)
    return {f"columns.{entry}" for branch in branches for entry in getattr(branch, "categories", ()) if "=" in entry}


def read_reference(folder: Path) -> Reference | None:
    """Return the aggregates that are stored with the trained model in ``folder``, or None if it has none."""
    return read_json(path, Reference) if (path := folder / paths.REFERENCE).exists() else None
