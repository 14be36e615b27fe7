import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from experiments.evaluation.intervals import score
from experiments.evaluation.metrics import METRICS, point_metrics
from search_spaces.errors import InputError
from tests.benchmarks.interval_coverage import simulate


def by_scikit_learn(rows, task):
    weight = {"sample_weight": 1 / rows.groupby("speaker")["id"].transform("size")}
    if task == "mmse":
        return {
            "rmse": sk.root_mean_squared_error(rows.label, rows.prediction, **weight),
            "mae": sk.mean_absolute_error(rows.label, rows.prediction, **weight),
        }
    called = rows.probability > 0.5 if task == "binary" else rows.filter(like="probability").to_numpy().argmax(1)
    values = {"accuracy": sk.accuracy_score(rows.label, called, **weight)}
    values["uar"] = sk.balanced_accuracy_score(rows.label, called, **weight)
    averages = {"macro_": "macro", "weighted_": "weighted"} | ({"": "binary"} if task == "binary" else {})
    for prefix, average in averages.items():
        rates = sk.precision_recall_fscore_support(rows.label, called, average=average, zero_division=0, **weight)
        values |= {prefix + name: rate for name, rate in zip(("precision", "recall", "f1"), rates[:3], strict=True)}
    if task == "binary":
        values["specificity"] = sk.recall_score(rows.label, called, pos_label=0, **weight)
        values["auc"] = sk.roc_auc_score(rows.label, rows.probability, **weight)
    return values


def sample(task="binary"):
    return simulate(np.random.default_rng(0), task, 31, [0.7], visits=3)[0]


@pytest.mark.parametrize(
    ("task", "change"),
    [
        *((task, lambda frame: frame) for task in METRICS),
        ("binary", lambda frame: frame.round(1)),
        ("binary", lambda frame: frame.assign(probability=0.5)),
        ("three-class", lambda frame: frame.assign(probability_2=0.0)),
    ],
    ids=[*METRICS, "ties", "constant", "a class is never predicted"],
)
def test_metrics_match_scikit_learn(task, change):
    frame = change(sample(task)).sample(frac=1, random_state=0)
    expected = pd.DataFrame([by_scikit_learn(rows, task) for _, rows in frame.groupby("seed")])
    scored, points = score(frame, task), point_metrics(frame, task)
    assert tuple(scored) == tuple(points) == METRICS[task]
    for name, entry in scored.items():
        assert entry["seeds"] == pytest.approx(list(expected[name]))
        assert entry["mean"] == points[name] == pytest.approx(expected[name].mean())
        assert entry["std"] == pytest.approx(np.std(expected[name]))
        assert entry["low"] <= entry["mean"] <= entry["high"]


def test_unlabelled_rows_are_not_scored():
    frame = sample()
    unlabelled = frame.assign(id=frame.id + 1000, label=None)
    assert score(pd.concat([frame, unlabelled]), "binary") == score(frame, "binary")
    assert score(unlabelled, "binary") == point_metrics(unlabelled, "binary") == {}


def test_one_class_leaves_some_metrics_undefined():
    scored = score(sample().assign(label=1), "binary")
    assert (
        scored["auc"] == scored["specificity"] == dict.fromkeys(["mean", "std", "low", "high"]) | {"seeds": [None] * 3}
    )
    assert scored["accuracy"]["mean"] == scored["recall"]["mean"] > 0
    assert json.loads(json.dumps(scored, allow_nan=False)) == scored


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame.iloc[1:], "exactly one row"),
        (lambda frame: frame.assign(probability=np.nan), "missing"),
        (lambda frame: frame.assign(label=2), "from 0 to 1"),
        (lambda frame: frame.assign(label=frame.seed % 2), "differs between seeds"),
        (lambda frame: frame.drop(columns="probability"), "need the columns"),
    ],
)
def test_unsound_predictions_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        point_metrics(change(sample()), "binary")
