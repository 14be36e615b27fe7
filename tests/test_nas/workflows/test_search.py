import gc
import json
import shutil
import subprocess
import sys
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from experiments.config.presets import PRESETS
from experiments.training.trainer import Trainer
from nas.study.planning import make_plan
from search_spaces.genotype import read_genotype
from tests import tiny

ROOT = Path(__file__).parents[3]
SMALL = ["--set", "speech.depth=3", "--set", "speech.channels=8", "--set", "speech.image.size=64", "--epochs", 2]


@pytest.fixture
def cells(command, tiny_text, no_plots):
    return lambda data, *more, **how: command("search", "--data", data, "--text-model", tiny_text, *SMALL, *more, **how)


@pytest.fixture
def fusion(command, tiny_manifest, tiny_text, tiny_speech, no_plots):
    words = [
        "search",
        "--space",
        "fusion",
        "--data",
        tiny_manifest,
        "--text-model",
        tiny_text,
        "--speech-model",
        tiny_speech,
    ]
    return lambda *more, **how: command(*words, "--epochs", 2, "--set", "search.folds=3", *more, **how)


def trials(folder):
    return pd.read_csv(Path(folder) / "trials.csv").drop(columns="seconds")


def test_the_two_launchers_work_as_written_on_the_demo(tmp_path):
    def launch(script, *words):
        done = subprocess.run(
            [sys.executable, ROOT / "nas" / script, *map(str, words)], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    out = launch(
        "search.py",
        "--space",
        "darts_speech",
        "--trials",
        1,
        "--text-model",
        "google/bert_uncased_L-2_H-128_A-2",
        *SMALL,
    )
    assert "synthetic demo" in out and "uniform is 0.125" in out
    (search,) = (tmp_path / "runs").iterdir()
    assert list(json.loads((tmp_path / "genotype.json").read_text())) == [
        "format",
        "members",
        "mean_of",
        "training",
        "provenance",
    ]
    assert all(
        (search / f"{name}.{kind}").exists()
        for kind in ("png", "svg")
        for name in ("normal_cell", "reduce_cell", "cells", "alphas", "curves", "study")
    )
    assert pd.read_csv(search / "trials/0000/history.csv")[["epoch", "steps"]].to_numpy().tolist() == [[1, 2], [2, 2]]
    out = launch("retrain.py", "genotype.json", "--seeds", 2, "--epochs", 1)
    assert (
        "92.08 ± 1.56" in out and "published on ADReSS" in out and "not comparable" in out and "synthetic demo" in out
    )


def test_a_search_is_repeatable_and_blind_to_the_test_rows(cells, tiny_manifest, tmp_path):
    manifest = shutil.copytree(tiny_manifest.parent, tmp_path / "corpus") / "manifest.csv"
    cells(manifest, "--trials", 2, "--out", "before")
    rows = tiny.read_rows(manifest)
    for n, row in enumerate(rows):
        if row["split"] == "test":
            row["label"] = "dementia"
            tiny.write_wav(manifest.parent / row["audio"], 0.1 * np.random.default_rng(n).standard_normal(9000))
    cells(tiny.write_rows(manifest, rows), "--trials", 2, "--out", "after")
    for name in ("genotype.json", "trials/0001/history.csv", "trials/0001/alphas.npy"):
        assert Path("before", name).read_bytes() == Path("after", name).read_bytes()


def test_the_seed_and_the_strategy_each_change_the_search(cells, tiny_manifest):
    def alphas(folder, seed, strategy):
        words = ["--trials", 1, "--seed", seed, "--strategy", strategy, "--set", "search.reruns=0", "--out", folder]
        cells(tiny_manifest, *words)
        return np.load(f"{folder}/trials/0000/alphas.npy")

    first, reseeded, second_order = alphas("a", 0, "darts"), alphas("b", 1, "darts"), alphas("c", 0, "darts2")
    assert not np.array_equal(reseeded[0], first[0])
    assert np.array_equal(second_order[0], first[0]) and not np.array_equal(second_order[-1], first[-1])


def test_an_interrupted_study_resumes_to_the_unbroken_result(fusion, monkeypatch):
    fusion = partial(fusion, "--set", "learner=gradient")
    fusion("--trials", 12, "--out", "whole")
    fit, calls = Trainer.fit, iter(range(100))

    def interrupted(*arguments):
        if next(calls) == 7:
            raise KeyboardInterrupt
        return fit(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "fit", interrupted)
        fusion("--trials", 5, "--out", "broken", status=130)
    with Path("broken/study.journal").open("a") as journal:
        journal.write('{"op_code": 8, "torn')
    assert "Resuming" in fusion("--trials", 12, "--out", "broken").err
    pd.testing.assert_frame_equal(trials("broken"), trials("whole"))
    assert set(trials("whole")["state"]) == {"COMPLETE", "PRUNED"}
    assert Path("broken/genotype.json").read_bytes() == Path("whole/genotype.json").read_bytes()


def test_a_finished_trial_frees_its_model_without_the_garbage_collector(fusion, monkeypatch):
    fusion("--trials", 1)  # the first optimiser's lazy imports hold on to their caller
    fit, models, alive = Trainer.fit, weakref.WeakSet(), []

    def watched(trainer, *arguments):
        models.add(trainer.model)
        alive.append(len(models))
        return fit(trainer, *arguments)

    monkeypatch.setattr(Trainer, "fit", watched)
    gc.disable()
    try:
        fusion("--trials", 8, "--set", "text.tuned_layers=all", "--modalities", "both")
    finally:
        gc.enable()
    assert max(alive) == 1


def test_a_run_folder_refuses_other_settings_and_a_second_command(fusion):
    fusion("--trials", 1, "--out", "run")
    assert "seed: was 0, now 1" in fusion("--trials", 1, "--out", "run", "--seed", 1, status=2).err
    with FileLock("run/.lock"):
        assert "in use" in fusion("--trials", 1, "--out", "run", status=2).err


def test_a_genotype_that_no_run_holds_is_kept(fusion):
    Path("genotype.json").write_text("my own")
    fusion("--trials", 1)
    fusion("--trials", 1, "--seed", 1)
    assert [path.read_text() for path in Path("runs").glob("*/replaced-*")] == ["my own"]
    assert read_genotype(Path("genotype.json")).provenance.seed == 1


def test_a_config_file_narrows_and_widens_the_space_and_a_grid_ends(fusion):
    Path("space.toml").write_text("""
        modalities = "speech"
        speech = {layer_mix = "single", pooling = "max"}
        head = {width = 0, dropout = 0}
        training = {rate = 0.01, weight_decay = 0.1}
        [space]
        "speech.layer" = {low = 2, high = 3}
        training.batch_size = [4, 16]
    """)
    assert (
        "exhausted"
        in fusion("--config", "space.toml", "--sampler", "grid", "--set", "search.prune=false", "--out", "run").err
    )
    assert sorted(trials("run")[["speech.layer", "training.batch_size"]].to_numpy().tolist()) == [
        [2, 4],
        [2, 16],
        [3, 4],
        [3, 16],
    ]


def test_the_fusion_space_searches_cells_too(command, tiny_manifest, tiny_text, no_plots):
    command(
        "search",
        "--space",
        "fusion",
        "--set",
        "speech.kind=cells",
        "--data",
        tiny_manifest,
        "--text-model",
        tiny_text,
        *SMALL,
        "--trials",
        4,
        "--sampler",
        "random",
        "--out",
        "run",
    )
    assert Path("run/trials/0000/cells.json").exists() and len(trials("run")) == 4


def test_a_trial_that_cannot_train_is_recorded_and_the_study_goes_on(fusion):
    Path("space.json").write_text(
        '{"modalities": "both", "space": {"fusion.operator": ["gmu", "tucker"], "fusion.width": [512]}}'
    )
    fusion("--config", "space.json", "--trials", 6, "--sampler", "random", "--out", "run")
    assert set(map(tuple, trials("run")[["fusion.operator", "state"]].to_numpy())) >= {
        ("gmu", "COMPLETE"),
        ("tucker", "FAIL"),
    }


@pytest.mark.parametrize("name", [name for name, preset in PRESETS.items() if preset.space != "auto"])
def test_the_first_trial_is_the_presets_own_values(name):
    assert make_plan(None, name, False, {}).settings == PRESETS[name].settings
    assert not PRESETS[name].ours.keys() & {
        k for k, v in PRESETS[name].paper.items() if PRESETS[name].ours.get(k, v) != v
    }


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--trails", 2], "--trials"),
        (["--space", "dart"], "darts_speech"),
        (["--preset", "hubert-mine", "--space", "darts_speech"], "lies in the space fusion"),
        (["--set", "training.rat=1"], "Did you mean training.rate"),
        (["--set", "training.rate=fast"], "training.rate"),
        (["--set", "speech.pooling=max"], "speech.kind is cells"),
        (["--set", "training.text_rate=1e-5"], "no effect"),
        (["--modalities", "speech", "--set", "fusion.operator=mfb"], "modalities is speech"),
        (["--space", "fusion", "--strategy", "darts2"], "no cells are searched"),
        (["--strategy", "gdass"], "'gdas'"),
        (["--strategy", "random", "--set", "search.alpha_rate=0.1"], "search.strategy is random"),
        (["--modalities", "speech", "--set", "head.speech_weight=1"], "no effect"),
        (["--modalities", "speech", "--one-shot"], "--one-shot has no effect"),
        (["--space", "fusion", "--one-shot", "--strategy", "pc-darts"], "no cells are searched"),
        (["--set", "training.crops=3"], "speech.image.window is 0"),
        (["--storage", "sqlite:///study.db"], "postgresql://"),
        (["--slurm-option", "time=10"], "without --slurm"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--device", "abacus"], "--device abacus"),
        (["--device", "cpu", "--gpu-extra", "bf16"], "needs a CUDA device"),
        (["--space", "fusion", "--speech-model", "./no/such/model"], "--speech-model"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(command, words, cause):
    assert cause in command("search", *words, status=2).err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("rows", "change", "cause"),
    [
        (slice(1), {"audio": "absent.wav"}, "absent.wav"),
        (slice(1), {"audio": "manifest.csv"}, "manifest.csv"),
        (slice(1), {"speaker": "023"}, "023"),
        (slice(None), {"label": "HC"}, "single class"),
        (slice(None), {"transcript": ""}, "dementia-nas transcribe"),
    ],
)
def test_bad_data_is_refused_before_anything_is_written(cells, tiny_manifest, tmp_path, rows, change, cause):
    manifest = shutil.copytree(tiny_manifest.parent, tmp_path / "corpus") / "manifest.csv"
    table = tiny.read_rows(manifest)
    for row in table[rows]:
        row.update(change)
    assert cause in cells(tiny.write_rows(manifest, table), status=2).err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "words",
    [["--help"], ["search", "--set", "a=1"], ["retrain", "absent.json"], ["reproduce", "tsac-att", "--table", "1"]],
)
def test_help_and_refusals_load_no_heavy_library(words):
    heavy = {"torch", "pandas", "numpy"}
    script = f"import sys, nas.cli.app as cli\ntry: cli.main({words})\nfinally: print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT).stdout.endswith(
        "set()\n"
    )
