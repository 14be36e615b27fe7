"""What mattered in a search of the auto space: the markers' effects, and the sentences and tables that are shown."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from experiments.runs.search_files import EnsembleFiles
from experiments.training.calibration import Outcomes
from nas.ensemble import tables
from nas.ensemble.effects import effect_sizes
from nas.reporting import mattered
from nas.reporting.plots.ensemble import ensemble_figures


def effects(values, targets, speakers=None, task="binary"):
    speakers = np.arange(len(values)) if speakers is None else np.array(speakers)
    return effect_sizes({"jitter": np.array(values, float)}, Outcomes(task, np.array(targets), speakers))


def test_hedges_g_has_its_textbook_value():
    row = effects([1, 2, 3, 4, 5, 3, 4, 5, 6, 7], [0] * 5 + [1] * 5).iloc[0]
    assert list(row[["effect", "low", "high"]]) == pytest.approx([1.1425, -0.1944, 2.4794], abs=1e-3)
    assert list(row[["title", "unit", "mean", "reference_mean"]]) == ["Jitter", "%", 5, 3]


def test_a_speaker_counts_once_in_their_gravest_class():
    plain = effects([1, 2, 3, 4, 5, 3, 4, 5, 6, 7], [0] * 5 + [1] * 5)
    values, labels = [0, 2, np.nan, 2, 3, 4, 5, 3, 4, 5, 6, 7, 99], [0] * 7 + [1] * 5 + [0]
    pd.testing.assert_frame_equal(effects(values, labels, [0, 0, 0, *range(1, 10), 9]), plain)


def test_each_class_is_set_against_the_healthy_and_a_small_one_is_left_out():
    found = effects([1, 2, 3, 4, 5, 3, 4, 5, 6, 7, 8, 9], [0] * 5 + [2] * 5 + [1] * 2, task="three-class")
    found = found.set_index("contrast")
    assert found.loc["dementia against HC", "effect"] == pytest.approx(1.1425, abs=1e-3)
    assert found.loc["MCI against HC", ["effect", "mean"]].isna().all()
    assert effects([0.1] * 10, [0, 1] * 5)["effect"].isna().all()


def test_a_score_gets_a_correlation():
    values, scores = np.random.default_rng(0).normal(size=(2, 20))
    row, r = effects(values, scores, task="mmse").iloc[0], stats.pearsonr(values, scores).statistic
    assert [row["effect"], row["high"]] == pytest.approx([r, np.tanh(np.arctanh(r) + 1.96 / 17**0.5)], abs=1e-4)


def searched(signal, name="an-encoder"):
    labels, generator = np.arange(80) % 2, np.random.default_rng(1)
    outcomes, seen = Outcomes("binary", labels, np.arange(80)), signal * labels + generator.normal(size=80)
    slope, intercepts = outcomes.calibration(outputs := np.column_stack([-seen, seen]))
    scores = tables.scores(slope * outputs + intercepts, outcomes)
    rows = [(f"{name}, layer {n}, mean", name, n, "mean", 0.5, 0.7, 0.0) for n in ("10", "all", "2")]
    columns = ["candidate", "family", "layer", "pooling", "loss", "auc", "weight"]
    board = pd.DataFrame([*rows, ("voice", "voice", None, None, 0.6, 0.6, 1.0)], columns=columns)
    sides = {f"{metric}_{side}": 0.6 for metric in ("loss", "auc") for side in ("alone", "with", "without")}
    families = pd.DataFrame({"family": ["voice", name], "weight": [1.0, 0.0], **sides})
    return EnsembleFiles(board, families, effects(seen, labels), scores)


def test_a_lucky_gain_is_called_nothing():
    lucky, real = searched(0.6), searched(2)
    assert lucky.scores["loss"] < lucky.scores["chance_loss"] == pytest.approx(np.log(2))
    assert mattered.summary(lucky).startswith("The search found nothing.")
    assert real.found_signal and "found nothing" not in mattered.summary(real)


def test_the_summary_fits_a_terminal_and_names_what_was_dropped():
    found = searched(2, name := "a-very-long-name-" * 5)
    text = mattered.summary(found)
    assert max(map(len, text.splitlines())) <= 100 and found.dropped == [name]
    assert all(word in text for word in ("dropped", "training speakers", "optimistic", "not corrected", "Jitter (%)"))
    assert replace(found, in_networks=frozenset([name])).dropped == []
    assert list(found.layers["layer"]) == ["2", "10", "all"]
    assert list(ensemble_figures(found, "")) == ["families", "leaderboard", "layers", "markers"]
