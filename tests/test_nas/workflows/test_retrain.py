import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score

from experiments.config.data import DataOptions
from experiments.corpus.formats.audio import decode
from experiments.corpus.loading import load_corpus
from experiments.features.store import Features
from search_spaces.genotype import read_genotype
from search_spaces.model import build_model
from tests import tiny

STORED = Path(__file__).parents[2] / "test_search_spaces" / "format_1.json"


pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def manifest(tiny_manifest, tmp_path):
    return shutil.copytree(tiny_manifest.parent, tmp_path / "corpus") / "manifest.csv"


@pytest.fixture
def search(command, tiny_text, tiny_speech):
    words = [
        "--space",
        "fusion",
        "--text-model",
        tiny_text,
        "--speech-model",
        tiny_speech,
        "--set",
        "training.rate=0.01",
    ]
    return lambda data, *more: command("search", *words, "--data", data, "--trials", 1, "--epochs", 6, *more)


def results(folder):
    return pd.read_csv(f"{folder}/predictions.csv", dtype={"id": str}), json.loads(
        Path(folder, "metrics.json").read_text()
    )


def test_retraining_learns_and_its_files_agree(command, search, manifest):
    search(manifest)
    out = command("retrain", "genotype.json", "--out", "run", "--set", "training.protocol=holdout").out
    predictions, metrics = results("run")
    assert list(predictions)[:4] == ["id", "seed", "label", "probability"] and len(predictions) == 5 * 8
    aucs = [roc_auc_score(rows["label"], rows["probability"]) for _, rows in predictions.groupby("seed")]
    assert metrics["test"]["auc"]["mean"] == pytest.approx(np.mean(aucs)) and np.mean(aucs) > 0.8
    assert set(metrics["baselines"]) == {"tfidf", "probe", "markers"} and "duration" in metrics["controls"]
    assert "does not beat the baseline" in out and "not comparable" in out
    genotype = read_genotype(Path("run/genotype.json"))
    model = build_model(genotype).eval()
    model.load_state_dict(load_file("run/weights/seed3-fold0.safetensors"))
    recordings = load_corpus(manifest, DataOptions(), audio=True, text=True).recordings
    batch = Features(recordings, torch.device("cpu")).dataset(genotype.members[0].architecture).batch(np.arange(16, 24))
    again = model.predict(model(batch.inputs).logits)[:, 1].detach()
    np.testing.assert_allclose(again, predictions.query("seed == 3")["probability"], atol=1e-5)
    command("report", "run")
    assert Path("run/search/trials.csv").exists() and Path("run/report.html").exists()


def test_more_seeds_extend_a_run_and_each_new_run_is_counted(command, search, tmp_path):
    search(tiny.corpus(tmp_path / "fresh", seed=5))
    command("retrain", "genotype.json", "--out", "a", "--seeds", 1)
    first = results("a")[0]
    command("retrain", "genotype.json", "--out", "a", "--seeds", 2)
    pd.testing.assert_frame_equal(results("a")[0].query("seed == 0"), first)
    assert "scored 2 times" in command("retrain", "genotype.json", "--out", "b", "--seeds", 1, "--epochs", 1).out
    assert (results("a")[1]["times_scored"], results("b")[1]["times_scored"]) == (1, 2)
    assert "AUC" in command("compare", "a", "b").out


def test_speakers_that_the_search_saw_are_never_tested_on(command, search, manifest):
    rows = tiny.read_rows(manifest)
    unsplit = [{key: value for key, value in row.items() if key != "split"} for row in rows]
    search(tiny.write_rows(manifest, unsplit[:20]), "--out", "search")
    splits = json.loads(Path("search/splits.json").read_text())
    assert len(splits["test"]) == 6
    tiny.write_rows(manifest, unsplit[::-1])  # the corpus grows, which would change a seeded draw
    command("retrain", "search/genotype.json", "--seeds", 1, "--out", "run")
    assert set(results("run")[0]["id"]) == {row["id"] for row in rows} - set(splits["train"])
    tiny.write_rows(
        manifest, [row | {"split": "test" if row["id"] in splits["train"][:2] else "train"} for row in rows]
    )
    assert "saw the speakers" in command("retrain", "search/genotype.json", status=2).err


def test_a_reencoded_copy_of_a_searched_recording_is_not_tested_on(command, tiny_text, tmp_path):
    command("search", "--modalities", "text", "--text-model", tiny_text, "--trials", 1, "--epochs", 1)
    other = tiny.corpus(tmp_path / "other")
    demo = load_corpus(None, DataOptions(), audio=True, text=True).recordings
    tiny.write_wav(other.parent / "023.wav", 0.5 * decode(next(r.audio for r in demo if r.split == "train"))[999:])
    assert "test recordings 023" in command("retrain", "genotype.json", "--data", other, status=2).err


def test_without_test_labels_there_are_predictions_and_a_reason(command, search, manifest):
    tiny.write_rows(
        manifest,
        [row | {"label": "", "score": ""} if row["split"] == "test" else row for row in tiny.read_rows(manifest)],
    )
    search(manifest)
    assert "no test recording has a label" in command("retrain", "genotype.json", "--seeds", 1, "--out", "run").out
    predictions, metrics = results("run")
    assert predictions["probability"].notna().sum() == 8 and metrics["test"] == {}


@pytest.mark.parametrize(("task", "metric"), [("three-class", "uar"), ("mmse", "rmse")])
def test_other_tasks_go_through_search_and_retrain(command, search, manifest, task, metric):
    err = search(manifest, "--task", task).err
    command("retrain", "genotype.json", "--seeds", 2, "--out", "run")
    predictions, metrics = results("run")
    if task == "mmse":
        assert "having no score: 1 recordings" in err and predictions["label"].isna().sum() == 2
        assert metrics["test"][metric]["mean"] < predictions["label"].std()
    else:
        np.testing.assert_allclose(predictions.filter(like="probability_").sum(axis=1), 1, atol=1e-5)
        assert metrics["test"][metric]["mean"] > 0.4


def test_every_baseline_runs_on_the_same_splits(command, manifest, tiny_text, tiny_speech):
    command(
        "retrain",
        STORED,
        "--data",
        manifest,
        "--text-model",
        tiny_text,
        "--seeds",
        2,
        "--epochs",
        1,
        "--out",
        "run",
        "--set",
        "speech.depth=3",
        "--set",
        "speech.image.size=64",
        "--baselines",
        "all",
        "--baseline-model",
        f"probe={tiny_speech}",
    )
    baselines = results("run")[1]["baselines"]
    assert set(baselines) == {"tfidf", "probe", "markers", "bert", "timm", "darts_v2", "random_cells"}
    # The stored genotype's cells are DARTS_V2, so on the same splits and seeds the two are one model.
    assert baselines["darts_v2"]["test"] == results("run")[1]["test"] != baselines["random_cells"]["test"]


def test_controls_find_a_length_shortcut_and_retrain_says_so(command, search, manifest):
    for n, row in enumerate(tiny.read_rows(manifest)):
        tiny.write_wav(
            manifest.parent / row["audio"], 0.1 * np.random.default_rng(n).standard_normal(8000 + 8000 * (n % 2) + n)
        )
    found = json.loads(command("controls", "--data", manifest, "--json").out)
    assert found["duration"]["auc"]["mean"] == 1 and abs(found["shuffled"]["auc"]["mean"] - 0.5) < 0.2
    search(manifest)
    assert "does not beat the control (recording length)" in command("retrain", "genotype.json", "--seeds", 1).out


def test_the_demo_has_every_control(command):
    assert list(json.loads(command("controls", "--json").out)) == [
        "duration",
        "age_sex",
        "non_speech",
        "interviewer",
        "shuffled",
    ]


def test_nested_evaluation_stays_at_chance_where_its_winners_do_not(command, tiny_text, tiny_speech, tmp_path):
    noise = tiny.corpus(tmp_path / "noise", speakers=60, signal=False)
    command(
        "evaluate",
        "--space",
        "fusion",
        "--data",
        noise,
        "--all-speakers",
        "--text-model",
        tiny_text,
        "--speech-model",
        tiny_speech,
        "--trials",
        6,
        "--epochs",
        6,
        "--folds",
        3,
        "--repeats",
        2,
        "--set",
        "search.folds=4",
        "--set",
        "training.folds=2",
        "--set",
        "training.rate=0.02",
        "--out",
        "run",
    )
    predictions, metrics = results("run")
    assert predictions.groupby("id").size().tolist() == [2] * 60
    assert metrics["test"]["auc"]["low"] < 0.5 < metrics["test"]["auc"]["high"]
    loss = -np.log(np.where(predictions["label"], predictions["probability"], 1 - predictions["probability"])).mean()
    assert pd.read_csv("run/winners.csv")["valid_loss"].mean() < np.log(2) < loss
    command("report", "run")
