"""The branches that read markers, in both learners and through every command that takes a model."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from experiments.config.recipe import Recipe
from experiments.config.settings import Settings
from experiments.evaluation.baselines import Baselines
from experiments.training.regression import Columns, regression
from nas.study.plan import Plan
from search_spaces.branches.markers import MARKERS, LanguageBranch, MarkersBranch
from search_spaces.branches.modules import VectorModule
from tests import tiny

ROOT = Path(__file__).parents[2]
NAN = float("nan")


def test_the_manual_lists_every_marker():
    listed = [line for line in (ROOT / "docs" / "markers.md").read_text().splitlines() if line.startswith("| `")]
    rows = [
        f"| `{one.name}` | {one.title} | {one.unit} | {one.definition}{' English only.' * one.english_only} |"
        for one in MARKERS
    ]
    assert sorted(listed) == sorted(rows)


def test_the_catalogue_loads_without_torch():
    code = "import sys, search_spaces.branches.markers; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
    families = [name for family in ("timing", "voice", "spectrum") for name in MarkersBranch(family=family).columns]
    assert [*MarkersBranch().columns, *LanguageBranch().columns] == [one.name for one in MARKERS]
    assert families == list(MarkersBranch().columns)


def test_an_unknown_measure_is_the_training_mean_and_one_that_never_varied_is_ignored():
    train = torch.tensor([[1, NAN, 7], [NAN, NAN, 7], [5, NAN, NAN], [6, NAN, 7]])
    new = torch.tensor([[NAN, NAN, NAN], [4, 200, 90], [6, NAN, 7]])
    module = VectorModule(3, 4, sequences=False)
    module.calibrate(train)
    fitted = regression(Columns(train.double().numpy()), np.array([0, 0, 1, 1]), "binary", 1)
    for unknown, typical, other in (module(new)[0].detach().numpy(), fitted.predict(Columns(new.double().numpy()))):
        assert unknown == pytest.approx(typical) and unknown != pytest.approx(other)


def test_the_language_model_is_not_the_text_encoder(tiny_language):
    changes = {"modalities": "text", "language_branch": "instead", "language.model": tiny_language}
    settings = Settings().changed(changes)
    plan = Plan("fusion", "any", settings, {})
    assert plan.models() == {tiny_language: "language"} and settings.branch("language").downloads == [tiny_language]
    bert = Baselines(Recipe((settings,)), searched=plan.encoders()).settings("bert")
    assert bert.branch("text").model == Settings().branch("text").model
    assert Plan("fusion", "any", settings.changed({"language.model": "none"}), {}).models() == {}


@pytest.mark.parametrize("learner", [{"kind": "linear"}, {"kind": "gradient", "epochs": 3}])
def test_a_model_of_markers_is_trained_exported_and_explained(
    command, tiny_manifest, tiny_language, tiny_text, no_plots, learner
):
    model = shutil.copytree(tiny_language, Path("gpt").resolve())
    architecture = {"branches": {"markers": {"family": "voice"}, "language": {"model": str(model)}}}
    architecture |= {"fusion": {"operator": "concat"}} if learner["kind"] == "gradient" else {}
    genotype = {"format": 2, "members": [{"architecture": architecture, "learner": learner}], "training": {"seeds": 1}}
    Path("genotype.json").write_text(json.dumps(genotype))
    command("retrain", "genotype.json", "--data", tiny_manifest, "--out", "run")
    assert "language model" in json.loads(Path("run/run.json").read_text())["settings"]
    assert "no such encoder" in command("predict", "run", tiny_manifest, "--text-model", tiny_text, status=2).err
    command("export", "run")
    shutil.rmtree(model)
    scored = pd.read_csv("run/predictions.csv", dtype={"id": str}).set_index("id")
    found = pd.read_csv(io.StringIO(command("predict", "model", tiny_manifest).out), dtype={"id": str}).set_index("id")
    assert np.allclose(found.loc[scored.index, "probability"], scored["probability"], atol=1e-5)
    Path("said.txt").write_text("uh the boy takes a cookie . uh the girl takes a thing .")
    recording = tiny_manifest.with_name("021.wav"), "--transcript", "said.txt"
    effects = json.loads(command("explain", "model", *recording, "--json").out)["language"]
    effects = dict(zip(LanguageBranch().columns, effects, strict=True))
    assert effects["lexical_diversity"] == 0 and np.isfinite(list(effects.values())).all() and effects["filler_rate"]


def test_the_switches_add_the_markers_to_a_search(command, tiny_manifest, no_plots):
    changes = {"speech.kind": "markers", "language_branch": "instead", "language.model": "none", "training.epochs": 2}
    command("search", "--space", "fusion", "--data", tiny_manifest, "--trials", 1, "--out", "run", *tiny.sets(changes))
    branches = json.loads(Path("run/genotype.json").read_text())["members"][0]["architecture"]["branches"]
    assert list(branches) == ["markers", "language"]
