import json

import pytest

from experiments.evaluation.predictions import read_predictions, write_predictions
from nas.workflows import compare
from search_spaces.errors import InputError
from tests.test_nas.run_folders import rescore, scored_run, search_run


@pytest.fixture
def runs(tmp_path):
    return scored_run(tmp_path / "good", level=0.95), scored_run(tmp_path / "poor", level=0.6, kind="evaluate")


def test_json_gives_both_means_and_their_difference(runs, command):
    result = json.loads(command("compare", *runs, "--json").out)
    first, second = (json.loads((run / "metrics.json").read_text())["test"]["auc"]["mean"] for run in runs)
    auc = result["metrics"]["auc"]
    assert (auc["first"], auc["second"], auc["difference"]) == pytest.approx((first, second, first - second))
    assert 0 < auc["low"] < auc["difference"] < auc["high"] and auc["p"] < 0.01
    assert result["speakers"] == 48 and result["synthetic"]


@pytest.mark.parametrize(("task", "heading"), [("binary", "AUC"), ("three-class", "UAR"), ("mmse", "RMSE")])
def test_a_run_does_not_differ_from_itself(tmp_path, command, task, heading):
    title, *lines = command("compare", scored_run(tmp_path, task), tmp_path).out.splitlines()
    (row,) = ([text.strip() for text in line.split("|")[2:-1]] for line in lines if line.startswith(f"| {heading}"))
    assert "synthetic demo" in title
    assert row[0] == row[1] and float(row[2].split()[0]) == 0 and row[3] == "1.000"


def test_runs_that_cannot_be_compared_are_refused(runs, tmp_path):
    others = {
        "not a run folder: it does not exist": tmp_path / "typo",
        "scores no test set": search_run(tmp_path / "search"),
        "tasks are binary and mmse": scored_run(tmp_path / "mmse", "mmse"),
        "good with .*small: not scored on the same recordings": scored_run(tmp_path / "small", speakers=20),
        "predictions.csv: .*one row for each": runs[1],
    }
    write_predictions(runs[1] / "predictions.csv", read_predictions(runs[1] / "predictions.csv")[:-1])
    for cause, other in others.items():
        with pytest.raises(InputError, match=cause):
            compare.run(runs[0], other)


def test_runs_without_labels_are_refused(runs):
    rescore(runs[0], read_predictions(runs[0] / "predictions.csv").assign(label=None))
    with pytest.raises(InputError, match="no test recording has a label"):
        compare.run(runs[0], runs[0])
