"""Logistic and ridge regression on fixed features, with a state that is plain arrays. Loads without torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler

from search_spaces.architecture import OUTPUTS

RIDGE_PENALTIES = np.logspace(-2, 5, 15)


class Columns(NamedTuple):
    """What a linear model reads of some recordings.

    Attributes:
        numbers: Measures [rows, n], in which NaN is unknown. There may be no columns.
        terms: For each row, the numbers of the words that it holds, or None if no text is read.
    """

    numbers: np.ndarray
    terms: Sequence[Sequence[int]] | None = None

    def of(self, rows: np.ndarray) -> Columns:
        """Return the columns of ``rows`` alone."""
        return Columns(self.numbers[rows], None if self.terms is None else [self.terms[row] for row in rows])


@dataclass(frozen=True)
class Regression:
    """A fitted linear model.

    Attributes:
        mean: The training rows' mean of each measure, which also stands in for an unknown one.
        slopes: [measures, outputs], for measures less their mean.
        terms: The training rows' terms, sorted.
        idf: The inverse document frequency of each term.
        term_slopes: [terms, outputs], for TF-IDF rows of length 1.
        intercepts: [outputs]. That of a class with no training row is minus infinity.
    """

    mean: np.ndarray
    slopes: np.ndarray
    terms: np.ndarray
    idf: np.ndarray
    term_slopes: np.ndarray
    intercepts: np.ndarray

    @cached_property
    def _vectorizer(self) -> TfidfVectorizer:
        vectorizer = _tfidf(vocabulary=self.terms.tolist())
        vectorizer.idf_ = self.idf
        return vectorizer

    def outputs(self, columns: Columns) -> np.ndarray:
        """Return the logits, or the score, [rows, outputs] for ``columns``."""
        total = np.nan_to_num(columns.numbers - self.mean) @ self.slopes + self.intercepts
        return total if columns.terms is None else total + self._vectorizer.transform(columns.terms) @ self.term_slopes

    def predict(self, columns: Columns) -> np.ndarray:
        """Return the class probabilities, or the score, for ``columns``."""
        outputs = self.outputs(columns)
        return outputs if len(self.intercepts) == 1 else softmax(outputs, 1)


def regression(columns: Columns, targets: np.ndarray, task: str, inverse_penalty: float) -> Regression:
    """Fit logistic regression or, for a score, ridge regression whose penalty is chosen by leave-one-out.

    Args:
        columns: The training rows' measures, which are standardised, and terms, which are weighted by TF-IDF.
        targets: Their classes or scores.
        task: What the targets are.
        inverse_penalty: The C of logistic regression.
    """
    measures, blocks = columns.numbers.shape[1], []
    mean, scale, terms, idf = np.zeros(0), np.ones(0), np.zeros(0, np.int64), np.zeros(0)
    if measures:
        filled = SimpleImputer(keep_empty_features=True).fit_transform(columns.numbers)
        scaler = StandardScaler().fit(filled)
        blocks, mean, scale = [scaler.transform(filled)], scaler.mean_, scaler.scale_
    if columns.terms is not None:
        counted, terms, idf = weighted_terms(columns.terms)
        blocks.append(counted)
    matrix = blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, "csr")
    slopes, intercepts = np.zeros((matrix.shape[1], OUTPUTS[task])), np.full(OUTPUTS[task], -np.inf)
    if task == "mmse":
        ridge = RidgeCV(RIDGE_PENALTIES).fit(matrix, targets)
        slopes[:, 0], intercepts[0] = ridge.coef_, ridge.intercept_
    else:
        logistic = LogisticRegression(alpha=1 / inverse_penalty, max_iter=2000).fit(matrix, targets)
        classes = logistic.classes_.astype(int)
        intercepts[classes] = 0  # of two classes, the first has no coefficients of its own
        weighted = classes[-len(logistic.coef_) :]
        slopes[:, weighted], intercepts[weighted] = logistic.coef_.T, logistic.intercept_
    return Regression(mean, slopes[:measures] / scale[:, None], terms, idf, slopes[measures:], intercepts)


def weighted_terms(bags: Sequence[Sequence[int]]) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return the sparse TF-IDF rows of ``bags`` of terms, with the sorted terms and their inverse frequencies."""
    vectorizer = _tfidf()
    return vectorizer.fit_transform(bags), np.array(sorted(vectorizer.vocabulary_), np.int64), vectorizer.idf_


def _tfidf(**settings: Any) -> TfidfVectorizer:
    return TfidfVectorizer(analyzer=list, sublinear_tf=True, **settings)
