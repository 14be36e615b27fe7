import numpy as np
import pandas as pd
import pytest
from scipy import stats

from experiments.evaluation.metrics import point_metrics
from experiments.evaluation.paired import paired
from search_spaces.errors import InputError
from tests.benchmarks.interval_coverage import simulate


def systems(task="binary", speakers=40, levels=(0.85, 0.6), seeds=(3, 2), visits=2):
    return simulate(np.random.default_rng(3), task, speakers, levels, seeds, visits)


@pytest.mark.parametrize(("wins", "losses"), [(9, 2), (14, 8), (3, 12)])
def test_the_p_value_of_accuracy_is_that_of_the_mid_p_mcnemar_test(wins, losses, monkeypatch):
    monkeypatch.setattr("experiments.evaluation.intervals.DRAWS", 100_000)
    right = np.array([[1, 0]] * wins + [[0, 1]] * losses + [[1, 1]] * 20)
    ids = np.arange(len(right))
    rows = pd.DataFrame({"id": ids, "speaker": ids, "seed": 0, "label": ids % 2})
    a, b = (rows.assign(probability=1.0 * (column == rows.label)) for column in right.T)
    null, fewer = stats.binom(wins + losses, 0.5), min(wins, losses)
    expected = 2 * null.cdf(fewer) - null.pmf(fewer)
    assert paired(a, b, "binary", ["accuracy"])["accuracy"]["p"] == pytest.approx(expected, abs=0.003, rel=0.03)


def test_the_p_value_of_regression_is_near_that_of_the_paired_t_test():
    a, b = systems("mmse", 80, levels=(4, 4.4), seeds=(1, 1), visits=1)
    expected = stats.ttest_rel(*(abs(frame.prediction - frame.label) for frame in (a, b))).pvalue
    assert expected - 0.001 < paired(a, b, "mmse", ["mae"])["mae"]["p"] < expected + 0.02


@pytest.mark.parametrize(("task", "levels"), [("binary", (0.9, 0.55)), ("three-class", (0.9, 0.55)), ("mmse", (6, 3))])
def test_a_clear_difference_is_found_in_both_orders(task, levels):
    a, b = systems(task, 100, levels)
    forward, backward = paired(a, b.iloc[::-1], task), paired(b, a, task)
    ours, theirs = point_metrics(a, task), point_metrics(b, task)
    for name, entry in forward.items():
        assert entry["difference"] == pytest.approx(ours[name] - theirs[name])
        assert 0 < entry["low"] < entry["difference"] < entry["high"]
        assert entry["p"] == backward[name]["p"] < 0.01
        assert backward[name]["high"] == pytest.approx(-entry["low"])


def test_a_system_does_not_differ_from_itself_rescaled():
    a, _ = systems()
    for entry in paired(a, a.assign(probability=0.5 + (a.probability - 0.5) / 10), "binary").values():
        assert entry["difference"] == 0 and entry["p"] == 1 and entry["low"] < 0 < entry["high"]


def test_undefined_metrics_and_missing_labels():
    a, b = systems()
    assert set(paired(a.assign(label=0), b.assign(label=0), "binary")["auc"].values()) == {None}
    assert paired(a.assign(label=None), b.assign(label=None), "binary") == {}
    with pytest.raises(InputError, match="unknown binary metric 'rmse'"):
        paired(a, b, "binary", ["rmse"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame[frame.id != 0], "same recordings"),
        (lambda frame: frame.assign(label=1 - frame.label), "same labels"),
        (lambda frame: frame.assign(label=None), "same labels"),
        (lambda frame: frame.assign(speaker=frame.id), "same speakers"),
    ],
)
def test_different_test_sets_are_refused(change, cause):
    a, b = systems()
    with pytest.raises(InputError, match=cause):
        paired(a, change(b), "binary")
