import json
import re

import numpy as np
import pytest

from experiments.evaluation import verdicts
from experiments.evaluation.paired import paired
from experiments.evaluation.tables import MAIN, difference_cell, p_cell
from experiments.runs.saved import open_run
from nas.reporting.report import content
from tests.benchmarks.interval_coverage import simulate
from tests.test_nas.run_folders import scored_run


def said(task, versus):
    metric = MAIN[task]
    return verdicts.sentence("tfidf", task, metric, 0.9, {"test": {metric: {"mean": 0.6}}, "versus": {metric: versus}})


@pytest.mark.parametrize(("task", "levels"), [("binary", (0.9, 0.6)), ("three-class", (0.85, 0.6)), ("mmse", (3, 4.2))])
def test_the_printed_verdict_interval_and_p_value_agree(task, levels):
    generator, metric, verdicts_seen = np.random.default_rng(0), MAIN[task], set()
    for _ in range(30):
        versus = paired(*simulate(generator, task, 16, levels, (1, 1)), task, [metric])[metric]
        _, low, high = map(float, re.findall(r"[+-][\d.]+", difference_cell(metric, versus)))
        p, sentence = p_cell(versus["p"]), said(task, versus)
        assert (p.startswith("<") or float(p) < 0.05) == (low > 0 or high < 0) and p in sentence
        assert sentence.startswith("The model beats") == (high < 0 if task == "mmse" else low > 0)
        verdicts_seen.add(sentence.startswith("The model beats"))
    assert verdicts_seen == {True, False}


def test_rounding_never_crosses_the_threshold():
    assert [p_cell(p) for p in (0.0495, 0.04999, 0.05)] == ["0.049", "0.049", "0.050"]
    assert difference_cell("auc", {"difference": 0.2, "low": 0.00004, "high": 0.4}) == "+0.200 [+0.00004, +0.400]"
    assert difference_cell("f1", {"difference": -0.2, "low": -0.4, "high": -0.0003}) == "-20.0 [-40.0, -0.03]"
    assert difference_cell("rmse", {"difference": 0.0, "low": -0.0, "high": 1.0}) == "+0.00 [+0.00, +1.00]"


def test_without_an_interval_there_is_no_p_value_and_no_win():
    versus = paired(*simulate(np.random.default_rng(0), "mmse", 2, (1, 9), (1, 1)), "mmse")["rmse"]
    assert versus["difference"] < 0 and versus["low"] is versus["p"] is None
    assert said("mmse", versus).startswith("The model cannot be compared")


@pytest.mark.parametrize(("task", "learner"), [("binary", "logistic"), ("three-class", "logistic"), ("mmse", "ridge")])
def test_the_baseline_is_named_for_the_tasks_learner(task, learner):
    assert f"(TF-IDF with {learner} regression)" in said(task, {"difference": 0, "low": -1, "high": 1, "p": 1})


def test_the_report_of_an_older_run_follows_its_interval(tmp_path):
    path = scored_run(tmp_path) / "metrics.json"
    stored, versus = json.loads(path.read_text()), {"difference": 0.3, "low": -0.009, "high": 0.655, "p": 0.018}
    stored["baselines"] = {"tfidf": {"test": {"auc": {"mean": 0.5}}, "versus": {"auc": versus}}}
    stored |= {"controls": {}, "verdict": ["First.", "The model beats the baseline: p = 0.018.", "Last."]}
    path.write_text(json.dumps(stored))
    first, comparison, last = content.scored_verdict(open_run(tmp_path))
    assert (first, last) == ("First.", "Last.") and "by more than chance" in comparison and "0.018" not in comparison
    assert content.references_table(open_run(tmp_path)).rows[0][-2:] == ["+0.300 [-0.009, +0.655]", "-"]
