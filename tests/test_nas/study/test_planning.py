"""From presets, config files and options to the trials that run, and to their baselines."""

import json
from pathlib import Path

import pytest
import torch

from experiments.config.changes import TEACHER
from experiments.config.recipe import Recipe
from experiments.config.settings import Settings
from experiments.corpus.loading import load_corpus
from experiments.evaluation.baselines import Baselines
from experiments.features.store import Features
from experiments.training.runtime import CPU
from experiments.training.trainer import Trainer
from nas.study.planning import make_plan
from search_spaces.errors import InputError
from search_spaces.genotype import read_genotype
from tests import tiny

ONE_SHOT = {"search.one_shot": True}


@pytest.mark.parametrize("changes", [{}, {"speech.tuned_layers": 0}])
def test_one_shot_keeps_what_its_supernet_cannot_choose(changes):
    plan = make_plan(None, "hubert-mine", False, ONE_SHOT | changes)
    encoder = plan.settings.branch("ssl")
    assert (encoder.pooling, encoder.layer_mix, encoder.last_layers) == ("attentive", "last", 2)
    assert plan.relaxed == ("fusion.operator",) and "attentive" in plan.values("speech.pooling")


@pytest.mark.parametrize(
    ("space", "demo", "changes", "preset"),
    [
        ("darts_speech", False, {}, "darts-practical"),
        ("darts_speech", False, {TEACHER: "openai/whisper-base"}, "darts-taught"),
        ("joint", True, {"speech.depth": 3}, "joint-taught-demo"),
        (None, True, {}, "darts-taught-demo"),
        ("darts_speech", True, {TEACHER: "None"}, "darts-demo"),
        ("darts_speech", True, {"speech.image.size": 64}, "darts-demo"),
        ("darts_speech", True, {"modalities": "text"}, "darts-demo"),
        ("joint", True, ONE_SHOT, "joint-demo"),
    ],
)
def test_the_demos_cells_are_taught_unless_an_option_is_only_for_other_cells(space, demo, changes, preset):
    assert make_plan(space, None, demo, changes).preset == preset


@pytest.mark.parametrize("key", ["speech.stride", "speech.image.size"])
def test_a_bad_value_is_blamed_on_itself_whichever_cells_it_is_for(key):
    with pytest.raises(InputError, match=f"{key}: Input should be a multiple"):
        make_plan("darts_speech", None, True, {key: 33})


def test_one_shot_chooses_a_single_layer_only_where_it_can():
    plan = make_plan("fusion", None, False, ONE_SHOT)
    assert set(plan.relaxed) == {"speech.pooling", "speech.layer", "fusion.operator"}
    assert plan.values("speech.layer_mix") == ("single",) and "attentive" not in plan.values("speech.pooling")
    assert (
        make_plan("fusion", None, False, ONE_SHOT | {"speech.pooling": "attentive"}).first["speech.layer_mix"] == "last"
    )
    assert make_plan(None, "tsac-att", False, ONE_SHOT).first["speech.layer_mix"] == "tsac"


def test_a_range_of_tuned_layers_starts_nearest_to_all_and_ends_at_the_encoders_depth(tmp_path, tiny_text):
    (config := tmp_path / "space.toml").write_text('[space]\n"text.tuned_layers" = { low = 0, high = 2 }')
    assert make_plan(None, "hubert-mine", False, {"text.model": tiny_text}, config).first["text.tuned_layers"] == 2
    config.write_text('[space]\n"text.tuned_layers" = { low = 1, high = 12 }')
    plan = make_plan(None, "hubert-mine", False, {"text.model": tiny_text}, config)
    assert plan.dimension("text.tuned_layers", plan.first).high == 2


def test_a_range_is_refused_for_a_setting_without_numbers(tmp_path):
    (config := tmp_path / "space.toml").write_text('[space]\n"training.augment" = { low = 0, high = 1 }')
    with pytest.raises(InputError, match="list of choices"):
        make_plan(None, None, False, {}, config)


def test_a_models_folder_in_a_config_file_is_recorded_in_full(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("here", "configs/beside"):
        Path(folder).mkdir(parents=True)
    config = Path("configs/mine.toml")
    config.write_text('[text]\nmodel = "here"\n[space]\n"speech.model" = ["beside", "a/hub-name"]')
    plan = make_plan("fusion", None, False, {}, config)
    assert plan.first["text.model"] == str(tmp_path / "here")
    assert plan.values("speech.model") == (str(tmp_path / "configs/beside"), "a/hub-name")


@pytest.mark.parametrize("switch", ["beside", "off"])
def test_a_joint_run_is_set_beside_a_probe_of_its_own_encoder(command, tiny_manifest, tiny_speech, no_plots, switch):
    Path("space.toml").write_text(f'[space]\nssl_branch = ["{switch}", "instead"]' if switch == "off" else "")
    small = tiny.sets(tiny.CELLS | {"speech.depth": 1, "speech.channels": 2, "search.reruns": 0})
    words = "--space", "joint", "--data", tiny_manifest, "--speech-model", tiny_speech, "--modalities", "speech"
    command("search", *words, *small, "--config", "space.toml", "--trials", 1, "--epochs", 1)
    assert ("ssl" in read_genotype(Path("genotype.json")).members[0].architecture.branches) == (switch == "beside")
    command("retrain", "genotype.json", "--seeds", 1, "--epochs", 1, "--out", "run")  # HuBERT would be downloaded
    probe = {"architecture": {"branches": {"ssl": {"model": tiny_speech}}}, "learner": {"kind": "linear"}}
    Path("probe.json").write_text(json.dumps({"format": 2, "members": [probe], "training": {"seeds": 1}}))
    command("retrain", "probe.json", "--data", tiny_manifest, "--out", "probe")
    run, alone = (json.loads(Path(folder, "metrics.json").read_text()) for folder in ("run", "probe"))
    assert run["baselines"]["probe"]["test"] == alone["test"]


def test_timms_pretrained_weights_are_tuned_and_not_trained_as_new(tiny_manifest):
    settings = Baselines(Recipe((Settings().changed({"speech.image.size": 32}),))).settings("timm")
    settings = settings.changed({"training.speech_rate": 1e-4, "training.rate": 3e-3})
    recordings = load_corpus(tiny_manifest, settings.data, audio=True, text=False).recordings
    data = Features(recordings, CPU.device).dataset(settings.architecture)
    trainer = Trainer(settings.architecture, settings.training, data, torch.arange(8).numpy(), (0,), CPU)
    pretrained, new = trainer.optimizer.param_groups
    assert set(pretrained["params"]) == set(trainer.model.branches["timm"].network.parameters())
    assert (pretrained["lr"], pretrained["decoupled_weight_decay"]) == (1e-4, True)
    assert (new["lr"], new["decoupled_weight_decay"]) == (3e-3, False)


@pytest.mark.parametrize(
    ("space", "key", "choices", "after"),
    [
        ("fusion", "speech.tuned_layers", [0, 1], "speech.layer_mix"),
        ("fusion", "text.model", ["a/b", "c/d"], "training.weight_decay"),
        ("darts_speech", "speech.image.window", [0, 32], "fusion.operator"),
    ],
)
def test_a_config_files_dimension_keeps_the_place_that_stored_studies_gave_it(tmp_path, space, key, choices, after):
    (config := tmp_path / "space.json").write_text(json.dumps({"space": {key: choices}}))
    order = list(make_plan(space, None, False, {}, config).dimensions)
    assert order[order.index(key) - 1] == after


def test_the_kind_of_speech_branch_cannot_be_searched(tmp_path):
    (config := tmp_path / "space.toml").write_text('[space]\n"speech.kind" = ["ssl", "cells"]')
    with pytest.raises(InputError, match="speech.kind cannot be searched"):
        make_plan(None, None, False, {}, config)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"speech.kind": "sl"}, "unknown speech.kind"),
        ({"speech.kind": "timm", "speech.pooling": "max"}, "no speech.pooling when speech.kind is timm"),
        ({"speech.kind": "timm", "speech.depth": 4}, "no speech.depth when speech.kind is timm"),
    ],
)
def test_retraining_with_another_speech_branch_refuses_what_it_lacks(changes, cause):
    with pytest.raises(InputError, match=cause):
        Recipe((Settings().changed({"speech.kind": "ssl"}),)).changed(changes)
