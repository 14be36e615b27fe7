import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from experiments.evaluation.intervals import score
from tests.benchmarks.interval_coverage import coverage, simulate


def with_right(right, speakers):
    label = np.arange(speakers) % 2
    called = np.where(np.arange(speakers) < right, label, 1 - label)
    return pd.DataFrame({"id": range(speakers), "speaker": range(speakers), "seed": 0, "label": label}).assign(
        probability=called
    )


@pytest.mark.parametrize(("right", "speakers"), [(44, 48), (12, 20), (120, 150)])
def test_accuracy_has_the_mid_p_binomial_interval(right, speakers):
    def tail(p, level):
        return stats.binom.sf(right, speakers, p) + stats.binom.pmf(right, speakers, p) / 2 - level

    entry = score(with_right(right, speakers), "binary")["accuracy"]
    expected = [optimize.brentq(tail, 0, 1, args=(level,)) for level in (0.025, 0.975)]
    assert [entry["low"], entry["high"]] == pytest.approx(expected, abs=0.012)


def test_a_perfect_score_has_an_interval():
    for entry in score(with_right(48, 48), "binary").values():
        assert entry["mean"] == entry["high"] == 1
        assert 0.8 < entry["low"] < 0.97


@pytest.mark.parametrize("task", ["binary", "three-class", "mmse"])
def test_more_recordings_or_seeds_of_the_same_speakers_narrow_nothing(task):
    (frame,) = simulate(np.random.default_rng(0), task, 30, [0.8], [1], visits=1)
    repeated = pd.concat([frame.assign(id=frame.id + 100 * visit, seed=s) for visit in range(3) for s in range(2)])
    once, often = score(frame, task), score(repeated, task)
    for name, entry in once.items():
        assert (often[name]["low"], often[name]["high"]) == pytest.approx((entry["low"], entry["high"]))


def test_one_speaker_gives_no_regression_interval():
    (frame,) = simulate(np.random.default_rng(0), "mmse", 1, [4])
    entry = score(frame, "mmse")["rmse"]
    assert entry["mean"] > 0 and entry["low"] is entry["high"] is None


@pytest.mark.parametrize(
    ("task", "level", "names"),
    [("binary", 0.75, ["accuracy", "f1", "auc"]), ("three-class", 0.7, ["macro_f1"]), ("mmse", 4, ["rmse"])],
)
def test_intervals_cover_the_truth(task, level, names, monkeypatch):
    monkeypatch.setattr("experiments.evaluation.intervals.DRAWS", 1000)
    for share in coverage(task, 30, level, repeats=300, names=names).values():
        assert 0.92 <= share <= 0.985  # 93 to 97%, give or take the error of 300 repeats
