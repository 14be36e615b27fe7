"""Runs of the demo that version 0.1.0 wrote."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

from experiments.corpus.sources import DEMO
from search_spaces.genotype import read_genotype
from tests import tiny

SHAPE = {"speech.depth": 1, "speech.channels": 2, "speech.image.size": 32}


@pytest.fixture(autouse=True)
def stored(command, no_plots):
    shutil.unpack_archive(Path(__file__).with_name("runs_of_0.1.zip"), ".")


def test_a_stored_study_keeps_its_winner_and_extends_with_its_own_defaults(command):
    words = "search", "--modalities", "speech", *tiny.sets(SHAPE), "--epochs", 2, "--out", "search"
    before, trials = read_genotype(Path("search/genotype.json")), pd.read_csv("search/trials.csv")
    command(*words, "--trials", 2)
    assert read_genotype(Path("search/genotype.json")).members == before.members
    command(*words, "--trials", 3)
    pd.testing.assert_frame_equal(pd.read_csv("search/trials.csv")[:2], trials)
    assert Path("search/trials/0002/alphas.npy").exists() and not Path("search/trials/0002/derived.csv").exists()
    assert "search.strategy: was darts, now gdas" in command(*words, "--strategy", "gdas", status=2).err


def test_stored_weights_predict_export_and_take_more_seeds(command):
    stored = pd.read_csv("retrain/predictions.csv").set_index("id")["probability"]
    weights = Path("retrain/weights/seed0-fold0.safetensors").stat().st_mtime_ns
    command("export", "retrain")
    for folder in ("retrain", "model"):
        found = pd.read_csv(io.StringIO(command("predict", folder, DEMO).out)).set_index("id")["probability"]
        pd.testing.assert_series_equal(found[stored.index], stored, atol=1e-4)
    command("retrain", "search/genotype.json", "--seeds", 2, "--epochs", 2, "--out", "retrain")
    assert Path("retrain/weights/seed0-fold0.safetensors").stat().st_mtime_ns == weights
