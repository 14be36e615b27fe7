import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

from experiments.training.calibration import Outcomes
from experiments.training.normal_scores import knots_of, measures_at, normal_scores
from experiments.training.ridge import Solutions, ridge


def people(count, columns, seed=0, share=0.5, shift=1.0):
    """One recording each. Cases lie ``shift`` standard deviations from the controls, along every column together."""
    generator = np.random.default_rng(seed)
    labels = (np.arange(count) < share * count).astype(int)
    matrix = generator.normal(size=(count, columns)) + shift * labels[:, None] / columns**0.5
    return matrix / columns**0.5, Outcomes("binary", labels, np.arange(count))


def log_odds(logits):
    return logits[:, 1] - logits[:, 0]


@pytest.mark.parametrize(("columns", "form"), [(4, np.asarray), (60, np.asarray), (60, sparse.csr_matrix)])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("penalty", [1e-3, 30])
def test_left_out_predictions_are_those_of_fitting_again_without_the_speaker(columns, form, outputs, penalty):
    generator = np.random.default_rng(1)
    speakers = generator.permutation(np.repeat(np.arange(12), [1, 1, 1, 2, 2, 2, 3, 3, 4, 1, 5, 2]))
    matrix, targets = generator.normal(2, 1, (27, columns)), generator.normal(size=(27, outputs))
    weights = generator.uniform(0.2, 2, 27)
    solutions, expected = Solutions(form(matrix), targets, weights, speakers), np.zeros_like(targets)
    for held in (speakers == speaker for speaker in range(12)):
        model = Ridge(penalty).fit(matrix[~held], targets[~held], weights[~held])
        expected[held] = model.predict(matrix[held]).reshape(-1, outputs) - np.average(
            targets[~held], 0, weights[~held]
        )
    np.testing.assert_allclose(solutions.left_out(penalty), expected, atol=1e-6)
    whole = Ridge(penalty).fit(matrix, targets, weights)
    np.testing.assert_allclose(solutions.slopes(penalty), whole.coef_.reshape(outputs, -1).T, atol=1e-6)


@pytest.mark.parametrize("columns", [5, 100])
def test_a_speaker_counts_once_however_many_recordings_they_have(columns):
    matrix, outcomes = people(30, columns, shift=3)
    rows = np.r_[np.arange(30), [3] * 20, [25] * 4]
    once, often = ridge(matrix, outcomes), ridge(matrix[rows], outcomes.take(rows))
    np.testing.assert_allclose(often.slopes, once.slopes, atol=1e-5)
    np.testing.assert_allclose(often.left_out, once.left_out[rows], atol=1e-5)


def test_recognising_a_speaker_earns_nothing():
    generator, speakers = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    matrix = (generator.normal(size=(60, 200))[speakers] + 0.1 * generator.normal(size=(240, 200))) / 200**0.5
    by_recording, by_speaker = (
        log_odds(ridge(matrix, Outcomes("binary", speakers % 2, who)).left_out) for who in (np.arange(240), speakers)
    )
    assert roc_auc_score(speakers % 2, by_recording) == 1 and roc_auc_score(speakers % 2, by_speaker) < 0.7


def test_nine_controls_to_a_case_give_a_sound_ranking_and_calibrated_probabilities():
    found, (matrix, new) = ridge(*people(300, 20, share=0.1, shift=2)), people(5000, 20, 1, share=0.1, shift=2)
    odds = log_odds(matrix @ found.slopes + found.intercepts)
    assert roc_auc_score(new.targets, odds) > 0.89 and expit(odds).mean() == pytest.approx(0.1, abs=0.025)
    assert 0.7 < LogisticRegression(alpha=0).fit(odds[:, None], new.targets).coef_[0, 0] < 1.4


def test_features_that_tell_nothing_stay_near_the_base_rate():
    spreads = [log_odds(ridge(*people(100, 300, seed, share=0.3, shift=0)).left_out).std() for seed in range(20)]
    assert np.median(spreads) < 0.1 and max(spreads) < 1


def test_constant_features_give_the_base_rate():
    found = ridge(np.zeros((40, 3)), people(40, 3, share=0.25)[1])
    assert not found.slopes.any() and softmax(found.intercepts)[1] == pytest.approx(0.25, abs=0.01)


def test_three_classes_and_a_score_are_learned():
    generator, classes = np.random.default_rng(0), np.arange(90) % 3
    matrix = (generator.normal(size=(90, 6)) + 4 * np.eye(6)[classes]) / 4
    found = ridge(matrix, Outcomes("three-class", classes, np.arange(90)))
    assert (found.left_out.argmax(1) == classes).mean() > 0.95
    scores = 25 + 8 * matrix[:, 0] + generator.normal(size=90)
    found = ridge(matrix, Outcomes("mmse", scores, np.arange(90)))
    assert np.std(found.left_out[:, 0] - scores) < 1.2 and found.slopes[0, 0] == pytest.approx(8, abs=1)


def test_calibration_is_logistic_regression_on_platts_targets():
    matrix, outcomes = people(80, 1, share=0.3, shift=1.5)
    slope, intercepts = outcomes.calibration(np.c_[np.zeros(80), matrix])
    expected = LogisticRegression(alpha=0, tol=1e-10).fit(
        np.r_[matrix, matrix], np.repeat([0, 1], 80), outcomes.smoothed.T.flatten()
    )
    assert (slope, np.diff(intercepts)[0]) == pytest.approx((expected.coef_[0, 0], expected.intercept_[0]), abs=1e-3)
    assert outcomes.calibration(np.c_[matrix, np.zeros(80)])[0] == 0


def test_normal_scores_tame_a_skewed_measure_and_keep_categories_and_gaps():
    skewed = np.exp(3 * np.random.default_rng(0).normal(size=400))
    numbers = np.c_[skewed, np.arange(400) < 100, np.full(400, np.nan), np.ones(400)]
    numbers[7, 0], knots = np.nan, knots_of(numbers, np.ones(400))
    scores = normal_scores(numbers, knots)
    assert np.corrcoef(np.delete(np.c_[scores[:, 0], np.log(skewed)], 7, 0).T)[0, 1] > 0.98
    assert np.isnan(scores[7, 0]) and scores[0, 1] > 0 > scores[-1, 1] and not scores[:, 3].any()
    assert measures_at(np.zeros(4), knots)[0] == pytest.approx(np.median(skewed), rel=0.15)
