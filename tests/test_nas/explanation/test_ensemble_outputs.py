"""An ensemble of ridge members, as it is searched, reported, explained, exported and moved."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nas import api
from search_spaces.families import families_of
from search_spaces.genotype import parse_genotype
from tests import tiny


def genotype_of(branches, task="binary"):
    members = [
        {"weight": n + 1, "architecture": {"task": task, "branches": one}, "learner": {"kind": "ridge"}}
        for n, one in enumerate(branches)
    ]
    return {"format": 2, "members": members, "mean_of": "logits", "training": {"seeds": 1}}


def ssl(model, layer):
    return {"ssl": {"model": str(model), "layer_mix": "single", "layer": layer, "chunk_seconds": 0.5}}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    path = tiny.corpus(tmp_path_factory.mktemp("larger"), speakers=33)  # of whom 11 are training controls
    for file in path.parent.glob("*.txt"):  # which makes it long enough for most markers of language
        file.write_text(f"the boy takes a cookie . {file.read_text()}")
    return path


@pytest.fixture
def retrain(command, manifest, no_plots, monkeypatch):
    monkeypatch.setattr("experiments.evaluation.baselines.Baselines.available", lambda *_: [])
    monkeypatch.setattr("experiments.evaluation.controls.controls", lambda *_: ({}, None))

    def run(branches, task="binary"):
        Path("genotype.json").write_text(json.dumps(genotype_of(branches, task)))
        command("retrain", "genotype.json", "--data", manifest, "--out", "run")
        return manifest.with_name("031.wav"), "--transcript", manifest.with_name("031.txt")

    return run


@pytest.mark.parametrize("task", ["binary", "three-class", "mmse"])
def test_the_families_and_the_chunks_add_up_to_the_prediction(command, retrain, tiny_speech, tiny_text, task):
    texts = [{"text": {"model": tiny_text, "layer": layer, "pooling": "mean"}} for layer in (1, "all")]
    language, columns = {"language": {"model": "none"}}, {"columns": {"names": ["age", "sex"]}}
    recording = retrain([ssl(tiny_speech, 1), ssl(tiny_speech, 2), *texts, language, language, columns], task)
    done = command("explain", "run", *recording, "--column", "age=90", "--column", "sex=f", "--json")
    found, page = json.loads(done.out), Path("031-explanation.html").read_text()
    if task == "three-class":
        expected = np.log(max(found["probability_1"], found["probability_2"]) / found["probability_0"])
    else:
        expected = found.get("prediction") or np.log(found["probability"] / (1 - found["probability"]))
    assert found["start"] + sum(one["amount"] for one in found["families"]) == pytest.approx(expected, abs=1e-3)
    assert len(found["chunks"]) > 1 and np.mean(found["chunks"]) == pytest.approx(expected, abs=1e-3)
    assert len(found["families"]) == 4 and done.err.count("Integrating") == 1
    assert "Member" not in page and page.count("<img") == 1
    measures = {one["name"]: one for one in found["measures"]}
    position = list(measures).index("filler_rate")
    own = sum(member["weight"] * member["language"][position] for member in found["members"][4:6])
    assert measures["filler_rate"]["effect"] == pytest.approx(own) != 0
    assert (measures["lexical_diversity"]["value"], measures["sex"]["value"]) == (None, "f")
    assert measures["age"]["position"] == "above" and measures["sex"]["range"] is None
    assert "<i>undefined</i>" in page and "per 100 words" in page and "How often the speaker says" in page
    Path("run/reference.json").unlink()
    command("explain", "run", *recording, "--column", "age=90", "--column", "sex=f")
    assert "holds no ranges" in Path("031-explanation.html").read_text()


def test_each_encoder_is_exported_once_and_found_when_it_has_moved(command, retrain, tiny_speech):
    first, second = Path(shutil.copytree(tiny_speech, "first")).resolve(), Path("second").resolve()
    tiny.speech_model(second, large=True)
    recording = retrain([ssl(first, 1), ssl(second, 1), ssl(first, 2), {"language": {"model": "none"}}])
    expected = command("predict", "run", *recording, "--json").out
    first.rename("one")
    assert command("predict", "run", *recording, "--speech-model", "one", "--json").out == expected
    second.rename("two")
    moved, other = ("--speech-model", "two", "--speech-model", "one"), tiny.speech_model(Path("other"), "Wav2Vec2")
    assert "none of the speech encoders" in command("predict", "run", *recording, "--speech-model", other, status=2).err
    command("export", "run", *moved)
    assert sorted(copy.name for copy in Path("model/encoders").iterdir()) == ["hubert", "hubert-2"]
    assert Path("model/README.md").read_text().count("encoders/hubert`") == 1
    assert command("predict", "model", *recording, "--json").out == expected
    assert Path("model/reference.json").read_text() == Path("run/reference.json").read_text()


def test_encoders_in_folders_of_one_name_stay_two_families():
    genotype = parse_genotype(genotype_of([ssl("/a/final", 1), ssl("/b/final", 1), ssl("/a/final", 2)]), "")
    found = {one.name: list(one.shares) for one in families_of(genotype)}
    assert found == {"final (a)": [2, 0], "final (b)": [1]}


def test_a_search_and_an_evaluation_say_what_mattered(command, manifest, no_plots, tiny_text, monkeypatch):
    words = "--data", manifest, "--modalities", "text", "--text-model", tiny_text, "--set", "language.model=none"
    printed, search = command("search", *words, "--out", "s").out, api.Search(Path("s"))
    assert search.summary.split("\n\n")[1:] == printed.partition("\nGenotype")[0].split("\n\n")[1:]
    assert search.found_signal and search.trials.empty and search.families["weight"].sum() == pytest.approx(1, abs=1e-5)
    fillers = search.markers.set_index("marker").loc["filler_rate"]
    assert fillers["low"] > 1 and fillers["speakers"] + fillers["reference_speakers"] <= 22  # those for training
    monkeypatch.setattr("nas.reporting.report.page.run_figures", lambda run: {})
    page = Path(command("report", "s").out.strip()).read_text()
    assert all(title in page for title in ("What each family adds", "The score by layer", "Fillers (per 100 words)"))
    printed = command("evaluate", *words, "--folds", 2, "--repeats", 1, "--out", "e").out
    weights = pd.read_csv("e/winners.csv")["tfidf"]
    assert ["tfidf", *(f"{value:.0%}" for value in (weights.mean(), weights.min(), weights.max()))] in [
        line.split()[:4] for line in printed.splitlines()
    ]
