import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.torch import load_file

from tests import tiny
from tests.processes import finish, start

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"


def examples(*numbers):
    found = re.findall(r"```python\n(.*?)```", MANUAL.read_text().partition("## Plug-ins")[2], re.DOTALL)
    Path("mine.py").write_text("\n".join(["from nas import api", *(found[number] for number in numbers)]))


def predicts_as_retrained(folder, manifest):
    Path("log").unlink()
    finish(start("predict", folder, manifest))
    found = pd.read_csv(io.StringIO("id,probability" + Path("log").read_text().partition("id,probability")[2]))
    stored = pd.read_csv("run/predictions.csv")
    assert stored["probability"].std() > 0
    assert np.allclose(found.set_index("id")["probability"][stored["id"]], stored["probability"], atol=1e-5)


def test_the_manuals_branch_is_searched_retrained_exported_and_explained(
    command, tiny_manifest, tiny_text, monkeypatch
):
    examples(0)
    monkeypatch.setenv("DEMENTIA_NAS_PLUGINS", "mine.py")
    words = "search", "--data", tiny_manifest, "--text-model", tiny_text, "--epochs", 2, "--set", "search.reruns=0"
    small = tiny.sets(tiny.CELLS | {"speech.depth": 1, "speech.channels": 2})
    finish(start(*words, *small, "--trials", 4, "--sampler", "random", "--workers", 1, "--out", "open"))
    trials = pd.read_csv("open/trials.csv")
    assert trials["loudness_branch"][0] == "beside" and set(trials["loudness_branch"]) == {"beside", "off"}
    assert (trials["loudness.steps"].notna() == (trials["loudness_branch"] == "beside")).all()

    finish(start(*words, *small, "--trials", 1, "--set", "loudness.steps=4"))
    finish(start("retrain", "genotype.json", "--seeds", 1, "--epochs", 2, "--out", "run"))
    assert load_file("run/weights/seed0-fold0.safetensors")["loudness.project.weight"].shape == (64, 4)
    finish(start("export", "run"))
    predicts_as_retrained("model", tiny_manifest)
    recording = tiny_manifest.with_name("021.wav"), "--transcript", tiny_manifest.with_name("021.txt")
    Path("log").unlink()
    finish(start("explain", "model", *recording, "--json"))
    assert len(json.loads("{" + Path("log").read_text().partition("{")[2])["loudness"]) == 4
    finish(start("plot", "genotype.json"))
    monkeypatch.delenv("DEMENTIA_NAS_PLUGINS")
    assert "--plugin" in command("predict", "model", *recording, status=2).err


def test_the_manuals_encoder_family_is_searched_tuned_and_exported(command, tiny_manifest, tmp_path, monkeypatch):
    examples(1)
    model = tiny.speech_model(tmp_path / "encoder", "Data2VecAudio")
    words = "search", "--space", "fusion", "--data", tiny_manifest, "--modalities", "speech", "--speech-model", model
    assert "data2vec-audio" in command(*words, status=2).err
    monkeypatch.setenv("DEMENTIA_NAS_PLUGINS", "mine.py")
    finish(start(*words, "--trials", 3, "--epochs", 2, "--set", "search.folds=2"))
    assert set(pd.read_csv(next(Path("runs").glob("*/trials.csv")))["state"]) == {"COMPLETE"}
    tuned = "retrain", "genotype.json", "--seeds", 1, "--epochs", 1, "--set", "training.protocol=holdout", "--set"
    finish(start(*tuned, "speech.tuned_layers=all", "--out", "run"))
    finish(start("export", "run"))
    predicts_as_retrained("model", tiny_manifest)


def test_the_manuals_other_plug_ins_are_searched_retrained_and_needed_again(
    command, tiny_manifest, tiny_text, monkeypatch
):
    examples(2, 3, 4)
    Path("clinic").mkdir()
    for row in tiny.read_rows(tiny_manifest):
        for suffix in ("wav", "txt"):
            group = "HC" if row["label"] == "HC" else "AD"
            shutil.copy(tiny_manifest.with_name(f"{row['id']}.{suffix}"), f"clinic/Clinic_{group}_{row['id']}.{suffix}")
    words = "--data", "clinic", "--text-model", tiny_text, "--trials", 1, "--epochs", 2, "--one-shot"
    small = tiny.sets(
        tiny.CELLS | {"speech.depth": 1, "speech.channels": 2, "search.reruns": 0, "search.beta_decay": 0}
    )
    for strategy in ("darts", "gdas"):
        finish(start("--plugin", "mine.py", "search", *words, *small, "--strategy", strategy, "--out", strategy))
        moved = np.ptp(np.load(f"{strategy}/trials/0000/alphas.npy")[:, 1, :, 8], axis=0)
        assert moved.max() > 1e-3
    genotype = json.loads(Path("gdas/genotype.json").read_text())
    assert "product" in genotype["provenance"]["search"]["diagnostics"]["fusion.operator"]["weights"]
    architecture = genotype["members"][0]["architecture"]
    architecture["fusion"]["operator"] = "product"
    architecture["branches"]["cells"]["cells"]["reduce"][0][0] = "conv_1x7"
    Path("genotype.json").write_text(json.dumps(genotype))
    assert "--plugin" in command("retrain", "genotype.json", status=2).err
    monkeypatch.setenv("DEMENTIA_NAS_PLUGINS", "mine.py")
    finish(start("retrain", "genotype.json", "--seeds", 1, "--epochs", 1))
    finish(start("plot", "gdas"))
