"""Labelled predictions as arrays. In shapes, R counts recordings, S seeds, N speakers and B sets of weights."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from experiments.evaluation.predictions import OUTPUT_COLUMNS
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
    scores = outputs[..., 0]
    predicted = scores if task == "mmse" else (scores > 0.5).astype(int) if task == "binary" else outputs.argmax(-1)
    first = rows.iloc[:count]
    return Outcomes(task, first["id"].to_numpy(), labels[0], pd.factorize(first["speaker"])[0], predicted, scores)
