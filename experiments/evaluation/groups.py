"""Results for groups of speakers. A group so small that it would describe a person is left out."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from experiments.corpus.formats.tables import key
from experiments.corpus.formats.values import BLANKS
from experiments.corpus.listing import some
from experiments.evaluation.intervals import score
from experiments.evaluation.predictions import NUMERIC, VISIT
from experiments.evaluation.tables import HEADINGS, MISSING, Table, cell
from search_spaces.errors import InputError

SMALLEST_GROUP = 5
MOST_VALUES = 6  # of a column of numbers that each get a row
SEXES = {"f": "Female", "m": "Male"}
AGES = {"Under 60": (0, 60), "60 to 69": (60, 70), "70 to 79": (70, 80), "80 and over": (80, np.inf)}
SHOWN = {
    "binary": ("auc", "accuracy", "recall", "specificity"),
    "three-class": ("accuracy", "macro_f1", "uar"),
    "mmse": ("rmse", "mae"),
}


def large_enough(rows: pd.DataFrame) -> bool:
    """Return whether the predictions in ``rows`` are of enough speakers for their results to be shown."""
    return rows["speaker"].nunique() >= SMALLEST_GROUP


def _row(name: str, rows: pd.DataFrame, task: str) -> list[str]:
    if not large_enough(rows):
        return [name, f"under {SMALLEST_GROUP}", *(MISSING for _ in SHOWN[task])]
    entries = score(rows, task)
    if task == "binary":  # these describe one class within the group, which is a smaller group still
        for metric, labels in (("recall", [1]), ("specificity", [0]), ("auc", [0, 1])):
            if not all(large_enough(rows[rows["label"] == label]) for label in labels):
                del entries[metric]
    return [name, str(rows["speaker"].nunique()), *(cell(metric, entries.get(metric)) for metric in SHOWN[task])]


def _table(title: str, members: Mapping[str, pd.Series], predictions: pd.DataFrame, task: str) -> Table:
    rows = [_row(name, predictions[chosen], task) for name, chosen in members.items() if chosen.any()]
    note = (
        f"A figure that would describe fewer than {SMALLEST_GROUP} speakers is left out. "
        "Groups are small: read the intervals before taking a gap between two for a bias."
    )
    return Table(title, ["Group", "Speakers", *(HEADINGS[metric] for metric in SHOWN[task])], rows, [note])


def by_sex_and_age(predictions: pd.DataFrame, task: str, source: str) -> Table | None:
    """Tabulate the results for each sex and age group, or return None if the corpus gives neither.

    Args:
        predictions: The predictions for the labelled test recordings.
        task: "binary", "three-class" or "mmse".
        source: The words that say where the data came from, for the title.
    """
    known = predictions.reindex(columns=["sex", "age"])
    members = {name: known["sex"] == code for code, name in SEXES.items()}
    members |= {name: known["age"].between(*ages, inclusive="left") for name, ages in AGES.items()}
    table = _table(f"By sex and age ({source})", members, predictions, task)
    return table if table.rows else None


def by_column(predictions: pd.DataFrame, name: str, task: str, source: str) -> Table:
    """Tabulate the results for each value in one column, or for each third of a column of many numbers.

    Values that too few speakers share are joined in one row, and are not named.

    Args:
        predictions: The predictions for the labelled test recordings.
        name: The column's heading, in any spelling.
        task: "binary", "three-class" or "mmse".
        source: The words that say where the data came from, for the title.
    """
    known = {key(one): one for one in predictions if one not in ("id", "speaker", VISIT, *NUMERIC) or one == "age"}
    if (heading := known.get(key(name))) is None:
        raise InputError(
            f"the predictions have no column '{name}'. Results can be given by {some(known.values(), 30)}."
        )
    cells = predictions[heading].astype("string").str.strip()
    cells = cells.mask(cells.fillna("").map(key).isin(BLANKS - {"none"}))
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)
    if numbers.nunique() > MOST_VALUES and numbers.count() == cells.count():
        low, high = numbers.quantile([1 / 3, 2 / 3])
        members = {f"Up to {low:.3g}": numbers <= low}
        members[f"Over {low:.3g}, up to {high:.3g}"] = numbers.between(low, high, inclusive="right")
        members[f"Over {high:.3g}"] = numbers > high
    else:
        folded = cells.str.casefold().fillna("")
        members = {cells[folded == one].iloc[0]: folded == one for one in sorted(set(folded) - {""})}
        members = {value: chosen for value, chosen in members.items() if large_enough(predictions[chosen])}
        members["Other values"] = cells.notna() & ~folded.isin([value.casefold() for value in members])
    return _table(f"By {heading} ({source})", members | {"Not given": cells.isna()}, predictions, task)


def calibration(speakers: pd.Series, predicted: pd.Series, observed: pd.Series) -> np.ndarray:
    """Return the mean prediction and outcome in up to 10 groups of speakers, by rising prediction, as [groups, 2].

    Args:
        speakers: The speaker of each row.
        predicted: The probability or score that was predicted for each row.
        observed: The true outcome of each row.
    """
    means = pd.DataFrame({"predicted": predicted, "observed": observed.astype(float)}).groupby(speakers).mean()
    count = min(10, len(means) // SMALLEST_GROUP, round(len(means) ** 0.5 * 0.7))
    if count == 0:
        return np.empty((0, 2))
    # Tied speakers stay together. Splitting them would draw whatever order their ids happen to have.
    group = (means["predicted"].round(9).rank(method="min") - 1) * count // len(means)
    groups = means.groupby(group)
    return groups.mean()[groups.size() >= SMALLEST_GROUP].to_numpy()
