"""Linear models over all the parts of a protocol at once, for the cheap baselines and the controls."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from experiments.corpus.recording import Recording
from experiments.corpus.splits import target
from experiments.evaluation.baselines import TERMS_INVERSE_PENALTY
from experiments.training.protocols import Part, predictions
from experiments.training.regression import Columns, regression
from search_spaces.branches.tfidf import terms_of

Relabel = Callable[[Part, np.ndarray], np.ndarray]


def linear_predictions(
    recordings: Sequence[Recording],
    task: str,
    parts: Sequence[Part],
    columns: Columns,
    inverse_penalty: float,
    relabel: Relabel = lambda part, rows: rows,
) -> pd.DataFrame:
    """Predict each part's test rows from its training and validation rows. Parts with the same rows share one fit.

    Args:
        recordings: The recordings that the parts' rows index.
        task: What is predicted.
        parts: The rows of each model.
        columns: What the model reads of every recording.
        inverse_penalty: The C of logistic regression.
        relabel: A function from a part and its rows to the rows whose labels they are given.
    """
    targets, fitted, outputs = np.array([target(r, task) for r in recordings], float), {}, []
    for part in parts:
        rows = np.union1d(part.train, part.valid)
        labels = targets[relabel(part, rows)]
        if (key := (rows.tobytes(), labels.tobytes())) not in fitted:
            fitted[key] = regression(columns.of(rows), labels, task, inverse_penalty)
        outputs.append((part, fitted[key].predict(columns.of(part.test))))
    return predictions(recordings, task, outputs)


def linear_model(
    recordings: Sequence[Recording], task: str, parts: Sequence[Part], *, numbers: Any = None,
    texts: Sequence[str] | None = None, relabel: Relabel = lambda part, rows: rows,
) -> pd.DataFrame:  # fmt: skip
    """Return ``linear_predictions`` for measures and words that no branch reads.

    Args:
        recordings: The recordings that the parts' rows index.
        task: What is predicted.
        parts: The rows of each model.
        numbers: Measures [recordings, n], in which None is unknown.
        texts: A text for each recording.
        relabel: A function from a part and its rows to the rows whose labels they are given.
    """
    measures = np.zeros((len(recordings), 0)) if numbers is None else np.array(numbers, float)
    columns = Columns(measures, None if texts is None else list(map(terms_of, texts)))
    return linear_predictions(recordings, task, parts, columns, 1 if measures.size else TERMS_INVERSE_PENALTY, relabel)
