"""The files of predictions that a scored run writes: by recording, with the user's columns, and by person."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from experiments.console import say
from experiments.corpus.manifest import apart_from
from experiments.corpus.recording import Recording
from experiments.evaluation.outcomes import by_visit, decisions
from experiments.evaluation.predictions import NUMERIC, OUTPUT_COLUMNS, VISIT, write_predictions
from experiments.runs import paths

MOST_COLUMNS = 100  # of the user's that are copied. A table of features may have thousands.


def with_own_columns(predictions: pd.DataFrame, recordings: Sequence[Recording], task: str) -> pd.DataFrame:
    """Add to the ``predictions`` for this ``task`` the class names, scores and other columns of the ``recordings``."""
    headings = list(dict.fromkeys(heading for one in recordings for heading in one.columns))
    if len(headings) > MOST_COLUMNS:
        say(f"{paths.PREDICTIONS} keeps the first {MOST_COLUMNS} of the manifest's {len(headings)} other columns.")
    own = {"class_name": [one.class_name for one in recordings]}
    if task != "mmse":
        name = next((one.score_name for one in recordings if one.score_name), "score")
        own[name] = [one.score for one in recordings]  # type: ignore[misc]
    own = {name: cells for name, cells in own.items() if any(cell is not None for cell in cells)}
    headings, ours = headings[:MOST_COLUMNS], [*predictions, *own, *NUMERIC, VISIT, "decision"]
    for name, heading in zip(apart_from(ours, headings), headings, strict=True):
        own[name] = [one.columns.get(heading) or None for one in recordings]
    return predictions.join(pd.DataFrame(own, [one.id for one in recordings]), "id")


def answers(predictions: pd.DataFrame, task: str) -> pd.DataFrame:
    """Return a row for each visit in the ``predictions`` for this ``task``, with the mean output over the seeds."""
    pooled, outputs = by_visit(predictions, task), OUTPUT_COLUMNS[task]
    groups = pooled.groupby("id", sort=False)
    found = groups.head(1).assign(**{name: groups[name].transform("mean") for name in outputs})
    return found if task == "mmse" else found.assign(decision=decisions(found, task))


def write_people(folder: Path, predictions: pd.DataFrame, task: str) -> None:
    """Write the ``answers`` for the ``predictions`` of this ``task`` into ``folder``, if any visit is pooled."""
    if VISIT not in predictions:
        return
    varying = predictions.groupby(["speaker", VISIT]).nunique(dropna=False).max() > 1  # such as the task
    dropped = {"id", "seed", *varying.index[varying]} - {"label", *OUTPUT_COLUMNS[task]}
    found = answers(predictions, task).drop(columns=list(dropped))
    write_predictions(folder / paths.PEOPLE, found[[VISIT, *found.columns.drop(VISIT)]])
