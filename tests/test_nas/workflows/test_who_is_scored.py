"""Nothing is chosen on the speakers that it is then scored on."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from experiments.config.settings import Settings
from experiments.corpus.sample import load_sample
from experiments.runs.folder import count_scoring
from experiments.training.protocols import predictions
from experiments.training.retraining import Retrained
from nas.workflows.reproduction import runner
from tests import tiny

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def unsplit(tmp_path):
    manifest = tiny.corpus(tmp_path / "corpus", seed=11)
    return tiny.write_rows(manifest, [row | {"split": ""} for row in tiny.read_rows(manifest)])


def scored(folder):
    return set(pd.read_csv(f"{folder}/predictions.csv", dtype={"id": str})["id"])


def test_evaluate_leaves_out_the_speakers_that_are_set_aside(command, unsplit, tiny_text):
    words = "evaluate", "--space", "fusion", "--modalities", "text", "--text-model", tiny_text, "--data", unsplit
    words += "--trials", 1, "--epochs", 1, "--folds", 2, "--repeats", 1
    words += tuple(tiny.sets({"search.folds": 2, "training.folds": 2}))
    sample = load_sample(unsplit, Settings(), [])
    assert "set aside here" in command(*words, "--out", "inside").err
    assert scored("inside") == {one.id for one in sample.train}
    assert count_scoring(sample.test, Path("retraining")) == 1
    err = command(*words, "--all-speakers", "--out", "all").err
    assert "set aside" not in err and "counts as a scoring" in err and len(scored("all")) == 24
    assert count_scoring(sample.test, Path("retraining")) == 2
    assert "Add --all-speakers" in command(*words, "--out", "all", status=2).err


def test_each_fold_chooses_its_layer_without_its_test_speakers(command, unsplit, tiny_text, tiny_speech, monkeypatch):
    """Layer n is right about the speakers of fold n - 1 alone, so any choice that has seen a fold does well on it."""

    def planted(refit, runtime, title):
        settings, features, parts = refit.recipe.shared, refit.features, refit.parts
        labels, layer = np.array([one.label for one in features.recordings]), settings.flat()["speech.layer"]

        def outputs(rows, fold):
            said = labels[rows] if fold % 3 == layer - 1 else 1 - labels[rows]
            return 0.1 + 0.8 * np.eye(2)[said]

        tests = [(part, outputs(part.test, part.fold)) for part in parts]
        valid = [(part._replace(test=part.valid), outputs(part.valid, part.fold - 1)) for part in parts]
        test, validation = (predictions(features.recordings, "binary", found) for found in (tests, valid))
        return Retrained(test, pd.DataFrame(), validation, None)

    monkeypatch.setattr(runner.Refit, "run", planted)
    monkeypatch.setattr(runner.Runner, "seconds", lambda self: 0)
    models = "--text-model", tiny_text, "--speech-model", tiny_speech, "--set", "training.folds=3"
    done = command("reproduce", "tsac-att", "--table", 7, "--table", 9, "--data", unsplit, *models, "--out", "run")
    rows = tiny.read_rows(Path("run/table7.csv")) + tiny.read_rows(Path("run/table9.csv"))
    chosen = {row["System"].split(" (")[0]: row["Accuracy"] for row in rows if "(layer" in row["System"]}
    del chosen["Random"]
    assert {name: float(cell.split()[0]) for name, cell in chosen.items()} == dict.fromkeys(
        ["Acoustic-select", "Layer-wise", "Acoustic only"], 0
    )
    for file in Path("run/systems").glob("*/layers.json"):
        assert list(json.loads(file.read_text()).values()) == [3, 1, 2]
    assert "layer 3 in 1, layer 1 in 1, layer 2 in 1 of the folds" in done.out and "set aside" not in done.err


def test_searched_cells_are_not_scored_by_kfold(command):
    assert "searched on" in command("reproduce", "darts-bert", "--set", "training.protocol=kfold", status=2).err
