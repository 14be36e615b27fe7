"""Genotypes, run folders and exports as version 0.2.0 wrote them, with the tiny models and corpus that they used.

``commands.json`` holds the commands that made them. Only the folder that they were made in has been replaced, by
``@FOLDER@``. The unfinished runs were interrupted in the middle of a fit.
"""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from safetensors.torch import load_file

from experiments.config.presets import PRESETS
from experiments.features import cache
from experiments.runs.migration import folder_for
from experiments.training.trainer import Trainer
from search_spaces.genotype import read_genotype
from search_spaces.model import build_model


@pytest.fixture(autouse=True)
def commands(command, no_plots, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("runs_of_0.2.zip"), ".")
    for file in tmp_path.rglob("*"):
        if file.suffix in (".json", ".journal"):
            file.write_bytes(file.read_bytes().replace(b"@FOLDER@", bytes(tmp_path)))
    return json.loads(Path("commands.json").read_text())


@pytest.fixture
def epochs(monkeypatch):
    """The numbers of the epochs that are trained from now on."""
    trained, real = [], Trainer._epoch
    monkeypatch.setattr(Trainer, "_epoch", lambda self, epoch, *rest: trained.append(epoch) or real(self, epoch, *rest))
    return trained


def outputs(source):
    return pd.read_csv(source, dtype={"id": str}).set_index("id").filter(regex="^(probability|prediction)")


@pytest.mark.parametrize("name", ["cells", "fusion", "tuned", "joint", "instead"])
def test_a_stored_model_predicts_the_same_and_is_not_trained_again(command, commands, epochs, name):
    stored = outputs(f"{name}/retrain/predictions.csv")
    command("export", f"{name}/retrain", "--out", f"{name}/model again")
    for folder in Path(name).glob("[mr]*"):
        found = outputs(io.StringIO(command("predict", folder, "corpus").out))
        pd.testing.assert_frame_equal(found.loc[stored.index], stored, atol=1e-5)
    network = build_model(read_genotype(Path(name, "retrain/genotype.json")))
    network.load_state_dict(load_file(f"{name}/retrain/weights/seed0-fold0.safetensors"))

    winner = read_genotype(Path(name, "search/genotype.json"))
    command(*commands[f"{name}/search"])
    command(*commands[f"{name}/retrain"])
    assert read_genotype(Path(name, "search/genotype.json")).members == winner.members and not epochs
    pd.testing.assert_frame_equal(outputs(f"{name}/retrain/predictions.csv"), stored)


@pytest.mark.parametrize(("name", "out"), [("cells", None), ("joint", "unfinished"), ("fusion", "unfinished")])
def test_an_unfinished_search_resumes_from_its_checkpoint_to_the_same_end(command, commands, epochs, name, out):
    (folder,) = Path(name).glob(out) if out else Path("runs").iterdir()
    command(*commands[f"{name}/search"][:-2], *(["--out", folder] if out else []))
    assert epochs[0] > 0 and len(list(Path("runs").iterdir())) == 1
    found, unbroken = (
        pd.read_csv(place / "trials.csv").drop(columns="seconds") for place in (folder, Path(name, "search"))
    )
    pd.testing.assert_frame_equal(found, unbroken, atol=0.02)  # another processor rounds otherwise


def test_an_unfinished_retraining_resumes(command, commands, epochs):
    command(*commands["cells/retrain"][:-1], "cells/unfinished")
    assert epochs == [1]
    found, unbroken = (outputs(f"cells/{folder}/predictions.csv") for folder in ("unfinished", "retrain"))
    pd.testing.assert_frame_equal(found, unbroken, atol=0.02)


def test_a_stored_evaluation_and_reproduction_resume(command, commands, epochs):
    stored = outputs("evaluate/predictions.csv")
    command(*commands["evaluate"])
    pd.testing.assert_frame_equal(outputs("evaluate/predictions.csv"), stored)
    assert not epochs and "Resuming reproduce" in command(*commands["reproduce"]).err


@pytest.mark.parametrize(
    ("preset", "digest"),
    [("hubert-mine", "866f63da8c48"), ("darts-bert", "cf5792d8bd46"), ("joint-practical", "6c6dff8bd933")],
)
def test_a_papers_system_keeps_the_folder_that_it_was_trained_in(preset, digest):
    def found():
        return folder_for(PRESETS[preset].settings, lambda *model: Path(cache.digest(*model)[:12])).name

    assert found() != digest
    Path(digest).mkdir()
    assert found() == digest


def test_stored_runs_are_reported_and_compared(command):
    for folder in ("joint/search", "joint/retrain"):
        assert "<img" in Path(command("report", folder).out.strip()).read_text()
    assert json.loads(command("compare", "joint/retrain", "cells/retrain", "--json").out)["speakers"] == 4
