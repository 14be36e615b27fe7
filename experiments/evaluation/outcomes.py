"""Labelled predictions as arrays. In shapes, R counts answers, S seeds, N speakers and B sets of weights.

An answer is the prediction for one recording or, where a person made several at one visit, the mean of theirs.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from experiments.evaluation.predictions import OUTPUT_COLUMNS, VISIT
from experiments.evaluation.thresholds import USUAL
from search_spaces.architecture import OUTPUTS
from search_spaces.errors import InputError


@dataclass(frozen=True)
class Outcomes:
    """The labels of the test recordings, and what one system predicted for them under each seed."""

    task: str
    ids: np.ndarray  # [R], sorted
    labels: np.ndarray  # [R]
    speakers: np.ndarray  # [R], from 0 to N - 1
    predicted: np.ndarray  # [S, R], the class or the MMSE
    scores: np.ndarray  # [S, R], what the AUC ranks; only the binary task reads it

    @property
    def speaker_count(self) -> int:
        """The number of speakers, N."""
        return int(self.speakers.max()) + 1

    def spread(self, speaker_weights: np.ndarray) -> np.ndarray:
        """Share the ``speaker_weights`` [N, B] equally among each speaker's recordings, which gives [R, B]."""
        return speaker_weights[self.speakers] / np.bincount(self.speakers)[self.speakers, None]

    @property
    def weights(self) -> np.ndarray:
        """The weights [R, 1] under which every speaker counts once."""
        return self.spread(np.ones((self.speaker_count, 1)))


def by_visit(predictions: pd.DataFrame, task: str) -> pd.DataFrame:
    """Pool the ``predictions`` for this ``task`` into a row for each seed and answer, which keeps its first id."""
    if VISIT not in predictions:
        return predictions
    groups = predictions.sort_values(["seed", "id"], ignore_index=True).groupby(["seed", "speaker", VISIT], sort=False)
    means = {name: groups[name].transform("mean") for name in ("label", *OUTPUT_COLUMNS[task]) if name in predictions}
    return groups.head(1).assign(**{name: values[groups.head(1).index] for name, values in means.items()})


def decisions(predictions: pd.DataFrame, task: str) -> np.ndarray:
    """Return the class that each row of the ``predictions`` for this ``task`` is given, or else its score."""
    outputs = predictions[OUTPUT_COLUMNS[task]].to_numpy(float)
    if task == "binary":
        return (outputs[:, 0] > np.asarray(predictions.get("threshold", USUAL))).astype(int)
    return outputs[:, 0] if task == "mmse" else outputs.argmax(1)


def outcomes_of(predictions: pd.DataFrame, task: str) -> Outcomes | None:
    """Check a table of predictions and turn its labelled rows into arrays, or return None if it has none.

    Args:
        predictions: A row for each recording and seed, as in predictions.csv.
        task: "binary", "three-class" or "mmse".

    Raises:
        InputError: If a column, row or value is missing, or a label is not valid.
    """
    columns = OUTPUT_COLUMNS[task]
    if not set(columns) <= set(predictions):
        raise InputError(f"predictions for the {task} task need the columns {', '.join(columns)}")
    rows = predictions[predictions["label"].notna()].sort_values(["seed", "id"])
    if rows.empty:
        return None
    seeds, count = rows["seed"].nunique(), rows["id"].nunique()
    if len(rows) != seeds * count or rows.duplicated(["seed", "id"]).any():
        raise InputError("the predictions do not hold exactly one row for each recording and seed")
    labels = rows["label"].to_numpy(float).reshape(seeds, count)
    outputs = rows[columns].to_numpy(float).reshape(seeds, count, -1)
    if not (np.isfinite(outputs).all() and np.isfinite(labels).all()):
        raise InputError("a prediction is missing, or a prediction or label is not finite")
    if (labels != labels[0]).any():
        raise InputError("a recording's label differs between seeds")
    if task != "mmse" and not np.isin(labels, range(OUTPUTS[task])).all():
        raise InputError(f"labels of the {task} task run from 0 to {OUTPUTS[task] - 1}")
    rows = by_visit(rows, task)
    first, scores = rows.iloc[: len(rows) // seeds], rows[columns[0]].to_numpy(float).reshape(seeds, -1)
    speakers, predicted = pd.factorize(first["speaker"])[0], decisions(rows, task).reshape(seeds, -1)
    return Outcomes(task, first["id"].to_numpy(), first["label"].to_numpy(float), speakers, predicted, scores)
