import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from experiments.config.recipe import Recipe
from experiments.config.settings import Settings
from experiments.corpus.sources import DEMO
from nas import api
from search_spaces.darts.derivation import DARTS_V2
from search_spaces.provenance import Provenance
from tests import tiny

pytestmark = pytest.mark.usefixtures("no_plots")
CELLS = tiny.CELLS | {"speech.cells": DARTS_V2.model_dump()}
SSL = {"speech.kind": "ssl", "speech.chunk_seconds": 0.5}
MODELS = {
    "cells": CELLS,
    "windows": CELLS | {"speech.image.window": 32, "speech.image.hop": 256, "fusion.operator": "sequence_attention"},
    "three branches": CELLS | {"ssl_branch": "beside", "head.speech_weight": 1, "fusion.operator": "at_fusion"},
    "vote": SSL
    | {"training.protocol": "vote", "training.folds": 3, "speech.layer_mix": "tsac", "fusion.operator": "gmu"},
    "tuned": SSL | {"speech.tuned_layers": 1, "text.tuned_layers": 1, "speech.pooling": "attentive", "task": "mmse"},
    "text": {"modalities": "text", "text.tuned_layers": "all", "text.max_tokens": 12, "task": "three-class"},
}


@pytest.fixture
def trained(command, tiny_manifest, tiny_text, tiny_speech):
    def train(changes, *more, data=tiny_manifest):
        models = {"text.model": tiny_text, "speech.model" if "speech.kind" in changes else "ssl.model": tiny_speech}
        settings = Settings().changed(models | {"training.epochs": 2, "training.seeds": 2} | changes)
        origin = Provenance(data=data and str(data))
        genotype = Recipe((settings,)).genotype(origin)
        Path("genotype.json").write_text(genotype.model_dump_json())
        command("retrain", "genotype.json", "--out", "run", *more)
        table = pd.read_csv("run/predictions.csv", dtype={"id": str})
        return table.groupby("id").mean(numeric_only=True).filter(regex="^pr")

    return train


def files(manifest, name):
    return manifest.with_name(f"{name}.wav"), "--transcript", manifest.with_name(f"{name}.txt")


@pytest.mark.parametrize("name", MODELS)
def test_predict_gives_the_runs_own_predictions_and_explain_adds_up(command, trained, tiny_manifest, name):
    expected = trained(MODELS[name], "--set", "seed=3")
    done = command("predict", "run", tiny_manifest)
    table = pd.read_csv(io.StringIO(done.out), dtype={"id": str}).set_index("id")
    pd.testing.assert_frame_equal(table.loc[expected.index, expected.columns], expected, atol=1e-5)
    assert done.err.count("not a diagnosis") == 1
    one = json.loads(command("predict", "run", *files(tiny_manifest, "021"), "--json").out)
    assert {key: one[key] for key in expected} == pytest.approx(dict(expected.loc["021"]), abs=1e-5)
    assert (one["id"], one["warnings"], one["threshold"]) == ("021", [], 0.5 if "probability" in one else None)
    found = json.loads(command("explain", "run", *files(tiny_manifest, "021"), "--json").out)
    assert found["words"] == tiny_manifest.with_name("021.txt").read_text().split()
    assert sum(found["attributions"]) == pytest.approx(found["change"], rel=0.05, abs=2e-3) and found["change"]
    weights = {
        "windows": ["time", "tokens"],
        "three branches": ["modalities"],
        "vote": ["modalities", "layers"],
        "tuned": ["time"],
    }
    for key in weights.get(name, []):
        assert sum(found[key]) == pytest.approx(1, abs=1e-4)
    assert ("<img" in Path("021-explanation.html").read_text()) == (name != "text")


def test_explanations_point_at_the_planted_word_and_tone(trained, tiny_manifest, tmp_path):
    trained({"modalities": "text", "text.pooling": "mean", "training.epochs": 30, "training.rate": 0.02})
    words = api.load_model("run").explain(tiny_manifest.with_name("021.txt")).words
    assert pd.Series(words.attributions).groupby(words.words).sum().idxmax() == "uh"
    shutil.rmtree("run")
    trained(CELLS | {"modalities": "speech", "training.epochs": 15, "training.rate": 0.01, "training.settle": 0.9})
    case, control = (api.load_model("run").explain(tiny_manifest.with_name(f"{n}.wav")) for n in ("021", "020"))
    assert case.maps["grad_cam"].shape == case.spectrogram.shape
    assert case.maps["grad_cam"].mean() > control.maps["grad_cam"].mean()


def test_a_name_stays_text_in_the_page_and_the_table(command, trained, tiny_manifest):
    trained({"modalities": "text"})
    shutil.copy(tiny_manifest.with_name("021.txt"), "=<b>.txt")
    page = Path(command("explain", "run", "=<b>.txt").out.strip()).read_text()
    assert "=<b>" not in page and "=&lt;b&gt;" in page
    tiny.write_rows(Path("new.csv"), [{"id": "=1+1", "transcript": "=<b>.txt"}])
    assert "'=1+1," in command("predict", "run", "new.csv").out


@pytest.mark.parametrize("audio", ["participant", "whole"])
def test_the_interviewer_is_cut_out_as_in_training(command, trained, audio):
    expected = trained(CELLS | {"modalities": "speech"}, "--set", f"data.audio={audio}", data=None)
    name = expected.index[0]
    words = "predict", "run", DEMO.parent / f"audio/{name}.ogg", "--transcript", DEMO.parent / f"transcripts/{name}.cha"
    found = json.loads(command(*words, "--json").out)
    assert found["synthetic"] and found["probability"] == pytest.approx(expected["probability"][name], abs=1e-6)
    other = "whole" if audio == "participant" else "marked"
    assert "was trained with" in command(*words, "--set", f"data.audio={other}", status=2).err


def test_missing_text_is_transcribed_as_transcribe_would(command, trained, tiny_manifest, ctc, monkeypatch):
    monkeypatch.setattr("experiments.transcription.voice.voiced", lambda samples: [(0, len(samples))])  # of tones
    trained({"modalities": "text"})
    words = "predict", "run", tiny_manifest.with_name("021.wav"), "--json"
    assert "trained on manual transcripts" in command(*words, "--recogniser", ctc).err
    shutil.rmtree("run")
    command("transcribe", tiny_manifest, "--model", ctc, "--out", "heard")
    expected = trained({"modalities": "text"}, data=Path("heard/manifest.csv").resolve())
    done = command(*words)
    assert "manual" not in done.err
    assert json.loads(done.out)["probability"] == pytest.approx(expected["probability"]["021"], abs=1e-6)


def test_an_export_names_no_one_and_works_without_its_origins(command, trained, tiny_manifest, tiny_text, tmp_path):
    encoder = shutil.copytree(tiny_text, tmp_path / "my-bert")
    (encoder / "train.txt").write_text("notes on patients")
    expected = trained(CELLS | {"text.model": str(encoder)})
    command("export", "run", "--out", "shared")
    assert "would be overwritten" in command("export", "run", "--out", "shared", status=2).err
    secrets = [str(tmp_path.parent), tiny_manifest.parent.name, '"021"', "patients"]
    secrets += [tiny_manifest.with_name("021.txt").read_text()[:20]]
    for file in (file for file in Path("shared").rglob("*") if file.is_file()):
        assert not any(secret.encode() in file.read_bytes() for secret in secrets), file
    assert "not a diagnosis" in Path("shared/README.md").read_text()
    shutil.rmtree("run")
    shutil.rmtree(encoder)
    found = json.loads(command("predict", shutil.move("shared", "moved"), *files(tiny_manifest, "021"), "--json").out)
    assert found["probability"] == pytest.approx(expected["probability"]["021"], abs=1e-6)


def test_what_cannot_be_predicted_is_refused_by_name(command, trained, tiny_manifest, tmp_path):
    trained(CELLS)
    good, other = files(tiny_manifest, "021"), tiny.text_model(tmp_path / "other", layers=1)
    Path("noise.wav").write_text("not sound")
    for words, cause in (
        (["absent", *good], "absent: not the folder of a trained model"),
        (["run", "absent.wav"], "absent.wav"),
        (["run", "noise.wav", *good[1:]], "noise.wav"),
        (["run", good[2]], "needs audio"),
        (["run", tiny_manifest, *good[1:]], "go with one audio file"),
        (["run", *good, "--text-model", other], "not the text encoder that the model was trained with"),
        (["run", *good, "--speech-model", other], "no such encoder"),
        (["run", *good, "--set", "seed=1"], "only data.*"),
    ):
        assert cause in command("predict", *words, status=2).err
    Path("run/weights/seed1-fold0.safetensors").write_bytes(np.zeros(9).tobytes())
    assert "seed1-fold0.safetensors: the file is damaged" in command("predict", "run", *good, status=2).err


def test_the_python_interface_goes_from_a_corpus_to_a_prediction(tiny_manifest, tiny_text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpus = api.load_corpus(tiny_manifest, {"data.exclude": "004"})
    assert len(corpus.table()) == 23 and "text" not in corpus.table()
    found = api.search(corpus, "fusion", trials=2, epochs=2, settings={"modalities": "text", "text.model": tiny_text})
    assert len(found.trials) == 2 and "004" not in (found.folder / "splits.json").read_text()
    run = api.retrain(found, corpus, seeds=1)
    assert "004" not in (run.folder / "splits.json").read_text()
    table = api.load_model(run).predict(tiny_manifest).set_index("id")
    np.testing.assert_allclose(table["probability"][run.predictions["id"]], run.predictions["probability"], atol=1e-5)
    assert 0 <= run.metrics["test"]["auc"]["mean"] <= 1
    with pytest.raises(api.InputError, match="training.rate"):
        api.search(corpus, settings={"training.rate": -1})


def test_fetch_lists_the_models_that_a_search_or_a_genotype_needs(command, monkeypatch, tiny_text, tiny_speech):
    out = command(
        "fetch", "--space", "joint", "--teacher", tiny_speech, "--text-model", tiny_text, "--speech-model", tiny_speech
    ).out
    assert sorted(line.partition(":")[0] for line in out.splitlines()) == sorted(
        [tiny_text, tiny_speech, "onnx-community/pyannote-segmentation-3.0"]
    )
    monkeypatch.setattr("nas.workflows.fetch.can_tell_voices", lambda: False)
    assert "nothing to fetch" in command("fetch", "--modalities", "speech", "--teacher", "none", status=2).err
