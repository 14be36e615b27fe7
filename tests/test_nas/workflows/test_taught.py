import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from experiments.training.teaching.trainer import Teaching
from nas import api
from nas.reporting.plots.students import students_figure
from search_spaces.genotype import read_genotype
from tests import tiny

pytestmark = pytest.mark.usefixtures("no_plots")
SHAPE = {"speech.depth": 2, "speech.channels": 8, "speech.stride": 4}
SMALL = SHAPE | {"search.reruns": 0}


@pytest.fixture
def teacher(tmp_path):
    return tiny.whisper_model(tmp_path / "private-teacher")


@pytest.fixture
def words(tiny_manifest, teacher):
    return ["--data", tiny_manifest, "--teacher", teacher, "--trials", 1, "--epochs", 2, *tiny.sets(SMALL)]


def searched(command, *words, out="search"):
    command("search", *words, "--out", out)
    return read_genotype(Path(out, "genotype.json"))


def test_cells_are_taught_and_then_predict_without_their_teacher(command, words, teacher, tiny_manifest, monkeypatch):
    (member,) = searched(command, *words, "--modalities", "speech", "--trials", 2).members
    students, trials = pd.read_csv("search/students.csv"), pd.read_csv("search/trials.csv")
    assert member.learner.kind == "ridge" and member.architecture.cells
    assert students.groupby("trial")["loss"].min().tolist() == pytest.approx(trials["valid_loss"].tolist())
    assert len(students_figure(Path("search/students.csv"), "").axes[0].lines) == 4  # two trials, the best, the chosen
    shutil.copy("search/genotype.json", "alone.json")
    command("retrain", "alone.json", "--seeds", 2, "--epochs", 1, "--out", "model")
    metrics = json.loads(Path("model/metrics.json").read_text())
    assert metrics["test"]["auc"]["mean"] == 1 and "probe" in metrics["baselines"]
    shutil.rmtree(teacher)
    monkeypatch.setenv("DEMENTIA_NAS_CACHE", str(Path("empty").absolute()))
    command("export", "model", "--out", "export")
    assert not any(b"private-teacher" in file.read_bytes() for file in Path("export").rglob("*.*") if file.is_file())
    stored = pd.read_csv("model/predictions.csv", dtype={"id": str}).groupby("id")["probability"].mean()
    found = api.load_model("export").predict(tiny_manifest).set_index("id")["probability"]
    assert found[stored.index].tolist() == pytest.approx(stored.tolist(), abs=1e-5)
    command("explain", "export", tiny_manifest.parent / "017.wav", "--out", "page.html")
    assert "data:image" in Path("page.html").read_text()


def test_the_labels_then_choose_the_fusion_and_the_encoder_by_cross_validation(command, words, tiny_speech, tiny_text):
    models = ["--speech-model", tiny_speech, "--text-model", tiny_text, "--modalities", "both"]
    genotype = searched(
        command, *words, *models, "--space", "joint", *tiny.sets({"search.label_trials": 2, "search.folds": 2})
    )
    trials, found = pd.read_csv("search/labels/trials.csv"), genotype.provenance.search
    best = trials.loc[trials["valid_loss"].idxmin()]
    assert found["label_loss"] == pytest.approx(best["valid_loss"]) and {"ssl.pooling", "ssl.layer"} <= set(trials)
    assert genotype.members[0].architecture.fusion.operator == best["fusion.operator"]
    command("retrain", "search/genotype.json", "--seeds", 1, "--set", "training.folds=2", "--out", "model")
    corpus = Path(words[1]).parent
    command("explain", "model", corpus / "017.wav", "--transcript", corpus / "017.txt", "--out", "page.html")
    assert "only cells" in command("export", "model", "--onnx", status=2).err and not Path("model/model.onnx").exists()


def test_a_stack_of_two_reports_only_on_its_reduction_cell(command, words):
    genotype = searched(command, *words, "--modalities", "speech", "--set", "search.reruns=1")
    cells, figures = genotype.members[0].architecture.cells, genotype.provenance.search["diagnostics"]["speech.cells"]
    assert cells.normal == cells.reduce and figures["seeds"] == 2


def test_a_search_that_began_without_a_teacher_resumes_without_one(command):
    words = "--space", "darts_speech", "--modalities", "speech", "--strategy", "draw"
    words += "--epochs", 1, "--set", "speech.depth=1", "--set", "speech.channels=8"
    searched(command, *words, "--teacher", "none", "--trials", 1)
    assert searched(command, *words, "--trials", 2).provenance.preset == "darts-demo"


def test_evaluate_teaches_inside_each_fold(command, words):
    printed = command("evaluate", *words[:-2], "--modalities", "speech", "--folds", 2, "--repeats", 1, "--out", "e").err
    assert "Estimate: " in printed and len(pd.read_csv("e/predictions.csv")) == 16


def test_taught_cells_are_a_family_of_the_auto_space(command, tiny_manifest, teacher):
    options = ["--teacher", teacher, "--speech-model", teacher, "--modalities", "speech", "--epochs", 1]
    searched(command, "--space", "auto", "--data", tiny_manifest, *options, "--set", "markers_branch=off")
    assert pd.read_csv("search/leaderboard.csv", index_col="candidate").loc["taught", "auc"] > 0.9
    command("retrain", "search/genotype.json", "--out", "model")


def test_test_rows_change_nothing_and_an_interrupted_search_resumes(command, words, tiny_manifest, monkeypatch):
    first = searched(command, *words, "--modalities", "speech")
    shutil.copytree(tiny_manifest.parent, "other")
    for n in range(16, 24):
        tiny.write_wav(Path(f"other/{n:03}.wav"), 0.1 * np.random.default_rng(n).standard_normal(9000))
    monkeypatch.setattr("experiments.training.trainer.CHECKPOINT_SECONDS", 0)
    epoch, calls = Teaching._epoch, []

    def interrupted(self, *arguments):
        calls.append(None)
        if len(calls) in (2, 7):  # in the supernet, and in the second student
            raise KeyboardInterrupt
        return epoch(self, *arguments)

    monkeypatch.setattr(Teaching, "_epoch", interrupted)
    again = [*words, "--modalities", "speech", "--data", "other"]
    for _ in range(2):
        command("search", *again, "--out", "again", status=130)
    second = searched(command, *again, out="again")
    assert (second.members, second.provenance.valid_loss, len(calls)) == (first.members, first.provenance.valid_loss, 8)


def test_unlabelled_recordings_teach_unless_they_leak_a_test_speaker(command, words, tiny_manifest):
    words, more = [*words, "--modalities", "speech"], Path("more")
    more.mkdir()
    tiny.write_wav(more / "talk.wav", 0.1 * np.random.default_rng(100).standard_normal(90_000))
    losses = [
        searched(command, *words, *extra, out=f"s{len(extra)}").provenance.valid_loss
        for extra in ([], ["--unlabelled", more])
    ]
    assert losses[0] != losses[1]
    assert "Unlabelled: 1 recordings" in command("retrain", "s2/genotype.json", "--seeds", 1).err
    shutil.copy(tiny_manifest.parent / "020.wav", more / "copy.wav")
    for refused in (["search", *words, "--unlabelled", more], ["retrain", "s2/genotype.json"]):
        assert "copy are copies of the corpus's 020" in command(*refused, status=2).err
    tiny.write_wav(more / "copy.wav", 0.1 * np.random.default_rng(1).standard_normal(9000))
    (more / "copy.wav").rename(more / "020_visit2.wav")
    assert "020_visit2 are named like" in command("search", *words, "--unlabelled", more, status=2).err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--space", "fusion"], "the fusion space has none"),
        (["--preset", "darts-bert"], "the preset darts-bert has none"),
        (["--one-shot"], "needs --teacher none"),
        (["--teacher", "none", "--unlabelled", "."], "--unlabelled has no effect"),
        (["--set", "search.redraw=true"], "search.redraw has no effect"),
        (["--modalities", "text"], "has no effect, because no cells are searched"),
        (["--modalities", "speech", "--set", "search.most_multiply_adds=0.1"], "multiply-adds a second at least"),
    ],
)
def test_what_cannot_apply_is_refused(command, words, more, message):
    assert message in command("search", *words, *more, status=2).err


@pytest.mark.parametrize(
    "settings",
    [
        {"taught": True, "task": "three-class"},
        {"taught": True, "task": "mmse", "learner": "gradient", "training.folds": 2, "search.label_trials": 1},
        {},
        {"speech.image.window": 32, "speech.image.hop": 256},
    ],
)
def test_onnxruntime_matches_predict_at_any_length(command, settings, teacher, tiny_manifest):
    onnxruntime, settings = pytest.importorskip("onnxruntime"), {**settings, "modalities": "speech"}
    taught = settings.pop("taught", False)
    settings |= SHAPE if taught else tiny.CELLS | {"training.protocol": "holdout"}
    options = ["--teacher", teacher if taught else "none", "--strategy", "draw", "--trials", 1, "--epochs", 1]
    searched(command, "--data", tiny_manifest, *options, *tiny.sets(settings))
    command("retrain", "search/genotype.json", "--seeds", 1, "--epochs", 3, "--out", "model")
    command("export", "model", "--onnx", "--out", "export")
    session, model = onnxruntime.InferenceSession("export/model.onnx"), api.load_model("export")
    samples = np.concatenate([soundfile.read(tiny_manifest.parent / f"0{n}.wav")[0] for n in (17, 18, 19)])
    for length in (2500, 20_000, len(samples)):
        tiny.write_wav(file := Path(f"{length}.wav"), samples[:length])
        expected = model.predict(file).filter(regex="^probability|^prediction").to_numpy()[0]
        (found,) = session.run(None, {"waveform": soundfile.read(file, dtype="float32")[0][None]})[0]
        assert found[-len(expected) :] == pytest.approx(expected, rel=1e-3, abs=1e-3)
