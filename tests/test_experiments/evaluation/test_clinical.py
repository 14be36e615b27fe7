import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, precision_score, recall_score

from experiments.evaluation.clinical import clinical
from experiments.evaluation.groups import by_column
from experiments.evaluation.intervals import score
from experiments.evaluation.paired import paired
from experiments.evaluation.thresholds import Aim, threshold_for


def frame(count, seed=0, share=0.3, sharpness=1.0, **more):
    generator = np.random.default_rng(seed)
    labels = generator.random(count) < share
    logits = 1.5 * (generator.standard_normal(count) + 1.5 * labels - 0.75) + logit(share)  # which are calibrated
    ids = [f"{n:04}" for n in range(count)]
    return pd.DataFrame(
        {"id": ids, "speaker": ids, "seed": 0, "label": labels * 1.0, "probability": expit(sharpness * logits), **more}
    )


def test_each_measure_matches_scikit_learn_or_its_formula():
    rows = frame(200, sharpness=2, threshold=0.2)
    labels, chances, found = rows["label"], rows["probability"], clinical(rows)
    called, logits = chances > 0.2, logit(chances)
    hits, alarms = (called & (labels == 1)).sum(), (called & (labels == 0)).sum()
    expected = {
        "sensitivity": recall_score(labels, called),
        "specificity": recall_score(labels, called, pos_label=0),
        "ppv": precision_score(labels, called),
        "npv": precision_score(labels, called, pos_label=0),
        "brier": brier_score_loss(labels, chances),
        "calibration_slope": LogisticRegression(alpha=0, tol=1e-10).fit(logits.to_frame(), labels).coef_.item(),
        "calibration_intercept": optimize.brentq(lambda shift: (expit(logits + shift) - labels).sum(), -9, 9),
        "net_benefit": (hits - alarms * 0.2 / 0.8) / 200,
    }
    assert {name: found[name]["mean"] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert all(found[name]["low"] < value < found[name]["high"] for name, value in expected.items())
    sensitivity, specificity, rare = expected["sensitivity"], expected["specificity"], clinical(rows, 0.05)
    assert rare["ppv"]["mean"] == pytest.approx(0.05 * sensitivity / (0.05 * sensitivity + 0.95 * (1 - specificity)))
    assert rare["npv"]["mean"] == pytest.approx(0.95 * specificity / (0.95 * specificity + 0.05 * (1 - sensitivity)))


def test_the_intervals_of_calibration_hold_the_truth():
    found = [clinical(frame(100, seed)) for seed in range(60)]
    for name, truth in (("calibration_slope", 1), ("calibration_intercept", 0)):
        assert np.mean([one[name]["low"] <= truth <= one[name]["high"] for one in found]) > 0.87


@pytest.mark.filterwarnings("error")
def test_what_the_answers_leave_undefined_is_none():
    rows = frame(40)
    assert clinical(rows.assign(probability=rows["label"]))["calibration_slope"]["mean"] is None
    assert clinical(rows.assign(probability=0.1))["ppv"]["mean"] is None and not clinical(rows.assign(label=1.0))


@pytest.mark.parametrize("metric", ["specificity", "sensitivity"])
def test_a_threshold_from_few_speakers_meets_its_aim_on_average(metric):
    new, aim = frame(20_000, 999, 0.5), Aim(metric, 0.9)
    thresholds = np.array([threshold_for(frame(40, seed, 0.5), aim) for seed in range(150)])
    called = new["probability"][new["label"] == aim.label].to_numpy() > thresholds[:, None]
    assert (called == aim.label).mean() == pytest.approx(0.9, abs=0.015)


def test_a_visit_is_scored_by_its_mean_and_visits_stay_apart():
    visits = {"speaker": [*"aaaabbc"], "person_visit": ["a1", "a1", "a2", "a2", "b", "b", "c"]}
    rows = frame(7).assign(**visits, label=[0, 0, 1, 1, 1, 1, 0.0], probability=[0.1, 0.7, 0.2, 0.6, 0.4, 0.9, 0.3])
    by_hand = frame(4).assign(speaker=[*"aabc"], label=[0, 1, 1, 0.0], probability=[0.4, 0.4, 0.65, 0.3])
    assert score(rows, "binary")["accuracy"] == score(by_hand, "binary")["accuracy"]
    assert paired(rows, rows.drop(columns="person_visit"), "binary")["accuracy"]["difference"] == 0


def test_results_by_a_column_hide_rare_values_and_cut_numbers_into_thirds():
    rows = frame(60, Site=["Leeds", "leeds", "York"] * 19 + ["Hull", None, "n/a"], years=list(map(str, range(60))))
    sizes = {name: [row[:2] for row in by_column(rows, name, "binary", "").rows] for name in ("site", "years")}
    assert sizes["site"] == [["Leeds", "38"], ["York", "19"], ["Other values", "under 5"], ["Not given", "under 5"]]
    assert [size for _, size in sizes["years"]] == ["20"] * 3
