"""How far each marker differs between the classes of the training speakers, or follows their score."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from experiments.corpus.naming import USUAL, outcome_names
from experiments.evaluation.groups import SMALLEST_GROUP
from experiments.features.measures import measured
from experiments.features.store import Features
from experiments.runs.search_files import EFFECT_COLUMNS
from experiments.training.calibration import Outcomes
from nas.ensemble.pool import Candidate
from search_spaces.branches.markers import MARKERS


def effects(candidates: Iterable[Candidate], features: Features, rows: np.ndarray, outcomes: Outcomes) -> pd.DataFrame:
    """Return the effect size of each marker that a search tried.

    Args:
        candidates: The search's candidates.
        features: The recordings.
        rows: The rows that the search may see.
        outcomes: The classes or scores of those rows.
    """
    branches = (branch for one in candidates for branch in one.member.architecture.branches.values())
    found = measured((branch for branch in branches if branch.modality != "columns"), features)
    names = outcome_names([features.recordings[row] for row in rows], outcomes.task)
    return effect_sizes({key.partition(".")[2]: values[rows] for key, values in found.items()}, outcomes, names)


def effect_sizes(markers: Mapping[str, np.ndarray], outcomes: Outcomes, names: Sequence[str] = ()) -> pd.DataFrame:
    """Return a row for each of the ``markers`` and each contrast of the ``outcomes``, with the largest effect first.

    The contrasts are worded with the ``names`` of the classes or of the score.

    A speaker counts once, by the mean of their recordings in which the marker is defined. One whose class changes
    between recordings counts in the gravest class, by the recordings of that class. An effect is NaN if a group has too
    few speakers or the marker does not vary.
    """
    gravest = pd.Series(outcomes.targets).groupby(outcomes.speakers).transform("max")
    counted, rows = outcomes.scored | (gravest == outcomes.targets), []
    for marker in (one for one in MARKERS if one.name in markers):
        frame = pd.DataFrame({"value": markers[marker.name], "target": outcomes.targets, "speaker": outcomes.speakers})
        people = frame[counted].dropna().groupby("speaker").mean()
        about = {"marker": marker.name, "title": marker.title, "family": marker.family, "unit": marker.unit}
        rows += [about | contrast for contrast in _contrasts(people, names or USUAL[outcomes.task])]
    table = pd.DataFrame(rows, columns=EFFECT_COLUMNS).astype({"effect": float})
    return table.sort_values("effect", key=lambda effect: -effect.abs(), kind="stable")


def _contrasts(people: pd.DataFrame, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    values, targets = people["value"].to_numpy(), people["target"].to_numpy()
    if len(names) == 1:
        yield {"contrast": names[0], "measure": "r", **_group(values), **_correlation(values, targets)}
        return
    (reference, *others), controls = names, values[targets == 0]
    for label, name in enumerate(others, 1):
        group = values[targets == label]
        sizes = _group(group) | {f"reference_{key}": value for key, value in _group(controls).items()}
        yield {"contrast": f"{name} against {reference}", "measure": "g", **sizes, **_hedges(group, controls)}


def _group(values: np.ndarray) -> dict[str, float]:
    return {"speakers": len(values), "mean": values.mean() if len(values) >= SMALLEST_GROUP else np.nan}


def _varies(values: np.ndarray) -> bool:
    return bool(np.ptp(values) > 1e-6 * np.abs(values).max())


def _hedges(group: np.ndarray, controls: np.ndarray) -> dict[str, float]:
    """Return Hedges' g with its 95% interval, from the large-sample variance of Hedges and Olkin."""
    first, second = len(group), len(controls)
    if min(first, second) < SMALLEST_GROUP or not (_varies(group) or _varies(controls)):
        return {}
    freedom = first + second - 2
    pooled = np.sqrt((first * group.var() + second * controls.var()) / freedom)
    g = (1 - 3 / (4 * freedom - 1)) * (group.mean() - controls.mean()) / pooled
    reach = stats.norm.ppf(0.975) * np.sqrt(1 / first + 1 / second + g**2 / (2 * (first + second)))
    return {"effect": g, "low": g - reach, "high": g + reach}


def _correlation(values: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Return Pearson's r with Fisher's 95% interval."""
    if len(values) < SMALLEST_GROUP or not (_varies(values) and _varies(scores)):
        return {}
    found = stats.pearsonr(values, scores)
    low, high = found.confidence_interval()
    return {"effect": found.statistic, "low": low, "high": high}
