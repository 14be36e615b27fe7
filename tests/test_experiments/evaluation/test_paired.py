import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

from experiments.evaluation.metrics import point_metrics
from experiments.evaluation.paired import paired
from search_spaces.errors import InputError
from tests.benchmarks.interval_coverage import simulate


def systems(task="binary", speakers=40, levels=(0.85, 0.6), seeds=(3, 2), visits=2):
    return simulate(np.random.default_rng(3), task, speakers, levels, seeds, visits)


def by_scipy(a, b, metric, **options):
    return stats.permutation_test(
        (a, b), lambda x, y: metric(x) - metric(y), permutation_type="samples", rng=0, **options
    ).pvalue


@pytest.mark.parametrize(
    ("task", "name", "output", "metric"),
    [
        ("binary", "f1", lambda frame: (frame.probability > 0.5).astype(int), sk.f1_score),
        ("binary", "auc", lambda frame: frame.probability.rank(), sk.roc_auc_score),
        ("mmse", "rmse", lambda frame: frame.prediction, sk.root_mean_squared_error),
    ],
)
def test_exact_p_values_match_scipy(task, name, output, metric):
    a, b = systems(task, speakers=7, levels=(0.9, 0.4), seeds=(1, 1), visits=1)
    expected = by_scipy(output(a), output(b), lambda values: metric(a.label.to_numpy(), values))
    assert paired(a, b, task, [name])[name]["p"] == pytest.approx(expected) and expected < 1


def test_sampled_p_values_match_scipy_with_several_seeds_and_visits():
    a, b = systems(levels=(0.8, 0.75))
    right = [((frame.probability > 0.5) == frame.label).groupby(frame.speaker).mean() for frame in (a, b)]
    expected = by_scipy(*right, np.mean)
    assert paired(a, b, "binary", ["accuracy"])["accuracy"]["p"] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("task", "levels"), [("binary", (0.9, 0.55)), ("three-class", (0.9, 0.55)), ("mmse", (6, 3))])
def test_a_clear_difference_is_found_in_both_orders(task, levels):
    a, b = systems(task, 100, levels)
    forward, backward = paired(a, b.iloc[::-1], task), paired(b, a, task)
    ours, theirs = point_metrics(a, task), point_metrics(b, task)
    for name, entry in forward.items():
        assert entry["difference"] == pytest.approx(ours[name] - theirs[name])
        assert 0 < entry["low"] < entry["difference"] < entry["high"]
        assert entry["p"] == backward[name]["p"] < 0.01
        assert backward[name]["high"] == pytest.approx(-entry["low"], rel=0.1)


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
