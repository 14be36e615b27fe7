"""The user's own columns, from a search to a prediction."""

import json

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.config.settings import Settings
from nas import api
from search_spaces.model import Model
from tests import tiny

pytestmark = pytest.mark.usefixtures("no_plots")
ALONE = {"modalities": "columns", "learner": "linear", "search.folds": 2}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    path = tiny.corpus(tmp_path_factory.mktemp("columns"))
    rows = [
        row | {"Education": f"{14 - 2 * (n % 2) + n % 5},5", "site": ["North", "South", "South"][n % 3]}
        for n, row in enumerate(tiny.read_rows(path))
    ]
    return tiny.write_rows(path, rows)


@pytest.fixture(scope="module")
def trained(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nas.reporting.plots.plot_run", lambda folder: [])
        found = api.search(
            manifest, "fusion", trials=1, columns=["edu*", "site"], settings=ALONE, out=folder / "search"
        )
        return api.retrain(found, seeds=1, out=folder / "retrain")


def test_a_model_of_columns_alone_is_logistic_regression_on_them(manifest, trained, tmp_path):
    x = np.array([[14.5 - 2 * (n % 2) + n % 5, n % 3 == 0, n % 3 != 0] for n in range(24)])
    expected = (
        make_pipeline(StandardScaler(), LogisticRegression()).fit(x[:16], np.arange(16) % 2).predict_proba(x)[:, 1]
    )
    np.testing.assert_allclose(trained.predictions["probability"], expected[16:], atol=1e-4)
    model = api.load_model(api.load_model(trained).export(tmp_path / "model"))
    np.testing.assert_allclose(model.predict(manifest)["probability"], expected, atol=1e-4)
    sound = manifest.parent / "001.wav"
    for given in ({"education": "13,5", "Site": " SOUTH"}, {"Education": 13.5, "site": "south"}, manifest):
        assert model.predict(sound, columns=given)["probability"][0] == pytest.approx(expected[1], abs=1e-4)
    branch = model.genotype.members[0].architecture.branches["columns"]
    assert (branch.names, branch.categories) == (("Education", "site"), ("site=north", "site=south"))


def test_predict_stops_at_missing_columns_and_unknown_categories(manifest, trained, command, tiny_manifest):
    def predict(*words, path=manifest.parent / "001.wav", status=2):
        return command("predict", trained.folder, path, *words, status=status)

    assert "no value here: Education, site" in predict().err
    assert "no value here: Education, site" in predict(path=tiny_manifest).err
    known = "--column", "education=12"
    assert "no value here: site" in predict(*known).err
    assert "trained on: north, south" in predict(*known, "--column", "site=West").err
    assert "does not read this column" in predict(*known, "--column", "age=70").err
    assert "gives Education too" in predict(*known, path=manifest).err
    assert "names another file" in predict("--columns-from", manifest, path=tiny_manifest.parent / "001.wav").err
    assert "not a plain number" in predict("--column", "education=long", "--column", "site=north").err
    assert "empty cells of site (1)" in predict(*known, "--column", "site=NA", status=0).err
    blank = tiny.write_rows(manifest.with_name("blank.csv"), [tiny.read_rows(manifest)[1] | {"site": ""}])
    assert "empty cells of site (1)" in predict("--columns-from", blank, status=0).err


def test_a_search_notices_a_change_only_in_the_columns_that_it_reads(manifest, command):
    rows, copy = tiny.read_rows(manifest), manifest.with_name("changed.csv")
    words = "search", "--data", copy, "--space", "fusion", "--trials", 1, "--out", "run", *tiny.sets(ALONE)
    tiny.write_rows(copy, rows)
    command(*words, "--column", "education")
    tiny.write_rows(copy, [rows[0] | {"site": "West"}, *rows[1:]])
    assert "Resuming" in command(*words, "--column", "education").err
    tiny.write_rows(copy, [rows[0] | {"Education": "9"}, *rows[1:]])
    assert "whose value in a column changed: 000" in command(*words, "--column", "education", status=2).err
    assert "name at least one with --column" in command(*words, status=2).err


def test_a_network_reads_columns_beside_audio_alone(manifest, command, tiny_speech):
    rows = [{name: cell for name, cell in row.items() if name != "transcript"} for row in tiny.read_rows(manifest)]
    rows[0]["Education"] = rows[-1]["Education"] = ""
    data = tiny.write_rows(manifest.with_name("audio.csv"), rows)
    words = "--data", data, "--space", "fusion", "--modalities", "speech", "--speech-model", tiny_speech
    words += "--trials", 1, "--epochs", 2, "--set", "search.folds=2", "--column", "education", "--column", "sex"
    command("search", *words, "--out", "search")
    command("retrain", "search/genotype.json", "--seeds", 1, "--out", "model")
    sound = manifest.parent / "001.wav"
    low, high = (
        json.loads(command("predict", "model", sound, "--json", "--column", "gender=Female", "--column", years).out)
        for years in ("education=5", "education=25")
    )
    assert np.isfinite(low["probability"])
    assert low["probability"] != high["probability"]


@pytest.mark.parametrize("operator", ["block", "sequence_attention"])
def test_columns_join_a_network_after_the_fusion(operator, tiny_speech, tiny_text):
    changes = {"speech.kind": "ssl", "speech.model": tiny_speech, "text.model": tiny_text, "fusion.operator": operator}
    model = Model(Settings().changed(changes | {"columns.names": ["age", "education"]}).architecture)
    assert list(model.branches) == ["ssl", "text", "columns"]
    assert [layer.in_features for layer in model.head if isinstance(layer, torch.nn.Linear)] == [16 + 2]
