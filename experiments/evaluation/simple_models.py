"""Linear models on fixed features, fitted on the same splits as a network: the cheap baselines and the controls."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.corpus.recording import Recording
from experiments.corpus.splits import target
from experiments.training.protocols import Part, predictions
from search_spaces.genotype import OUTPUTS


def _terms(text: str) -> list[str]:
    """Words and pause marks, singly and in pairs, after a start mark that gives even an empty text a feature."""
    words = ["^", *text.lower().split()]
    return words + [f"{a} {b}" for a, b in zip(words, words[1:], strict=False)]


def linear_model(
    recordings: Sequence[Recording], task: str, parts: Sequence[Part], *, numbers: Any = None,
    texts: Sequence[str] | None = None, relabel: Callable[[Part, np.ndarray], np.ndarray] = lambda part, rows: rows,
) -> pd.DataFrame:  # fmt: skip
    """Logistic or ridge regression on standardised ``numbers`` [rows, n] and the TF-IDF of ``texts``.

    It needs no validation rows, so it trains on those too. ``relabel`` gives the rows whose labels it learns.
    """
    table = pd.DataFrame(None if numbers is None else np.array(numbers, float)).add_prefix("x")
    steps: list[Any] = []
    if numbers is not None:
        steps.append((make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()), list(table)))
    if texts is not None:
        table = table.assign(text=list(texts))
        steps.append((TfidfVectorizer(analyzer=_terms, sublinear_tf=True), "text"))
    targets, fitted, outputs = np.array([target(r, task) for r in recordings], float), {}, []
    for part in parts:
        rows = np.union1d(part.train, part.valid)
        labels = targets[relabel(part, rows)]
        if (key := (rows.tobytes(), labels.tobytes())) not in fitted:
            # TF-IDF rows have length 1, so they need a weaker penalty than standardised columns.
            classifier = LogisticRegression(C=1 if numbers is not None else 10, max_iter=2000)
            last = RidgeCV(np.logspace(-2, 5, 15)) if task == "mmse" else classifier
            fitted[key] = make_pipeline(make_column_transformer(*steps), last).fit(table.iloc[rows], labels)
        model, output = fitted[key], np.zeros((len(part.test), OUTPUTS[task]))
        if task == "mmse":
            output[:, 0] = model.predict(table.iloc[part.test])
        else:
            output[:, model.classes_.astype(int)] = model.predict_proba(table.iloc[part.test])
        outputs.append((part, output))
    return predictions(recordings, task, outputs)
