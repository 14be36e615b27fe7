import random
import signal
import time
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

from tests import tiny
from tests.processes import finish, start


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def joint(tiny_manifest, tiny_text, tiny_speech):
    models = "--text-model", tiny_text, "--speech-model", tiny_speech
    return (
        "--space",
        "joint",
        "--data",
        tiny_manifest,
        *models,
        *tiny.sets(tiny.CELLS | {"speech.depth": 1, "speech.channels": 2}),
    )


def results(folder):
    """Every file of a run, but for what holds times."""
    files = {str(p.relative_to(folder)): p for p in Path(folder).rglob("*") if p.is_file() and ".lock" not in str(p)}
    del files[".checksums.json"]
    return {
        name: pd.read_csv(file).drop(columns="seconds").to_csv() if file.name == "trials.csv" else file.read_bytes()
        for name, file in files.items()
        if file.name != "study.journal" and not name.startswith(("metrics", "comparison"))  # which count scorings
    }


def survives(words, kills, monkeypatch):
    """Each run has an empty cache, so the kills hit feature extraction too."""
    name, generator = words[0], random.Random(0)
    monkeypatch.setenv("DEMENTIA_NAS_CACHE", f"cache-{name}-whole")
    process = start(*words, "--out", f"{name}-whole")
    began = time.monotonic()
    finish(process)
    seconds = time.monotonic() - began
    for run in count():
        monkeypatch.setenv("DEMENTIA_NAS_CACHE", f"cache-{name}-{run}")
        while kills:
            process = start(*words, "--out", f"{name}-{run}")
            process.join(generator.uniform(0.05, 0.4) * seconds)
            process.kill()
            process.join()
            if process.exitcode != -signal.SIGKILL:
                break
            kills -= 1
        else:
            process = start(*words, "--out", f"{name}-{run}")
        finish(process)
        assert results(f"{name}-{run}") == results(f"{name}-whole")
        if not kills:
            return


def test_twenty_kills_over_search_and_retrain_change_nothing(joint, monkeypatch):
    survives(["search", *joint, "--trials", 3, "--epochs", 3], 12, monkeypatch)
    assert pd.read_csv("search-0/trials.csv")["number"].tolist() == list(range(3))
    survives(["retrain", "search-0/genotype.json", "--seeds", 2, "--epochs", 6], 8, monkeypatch)


def test_kills_change_nothing_in_taught_cells(tiny_manifest, tmp_path, monkeypatch):
    words = "--data", tiny_manifest, "--teacher", tiny.whisper_model(tmp_path / "teacher"), "--modalities", "speech"
    survives(["search", *words, "--set", "speech.channels=16", "--trials", 1, "--epochs", 2], 2, monkeypatch)
    survives(["retrain", "search-0/genotype.json", "--seeds", 2], 2, monkeypatch)


def test_evaluate_and_reproduce_survive_kills(tiny_manifest, tiny_text, tiny_speech, monkeypatch):
    words = "--data", tiny_manifest, "--text-model", tiny_text, "--speech-model", tiny_speech, "--epochs", 3
    survives(["evaluate", "--space", "fusion", *words, "--trials", 3, "--folds", 2, "--repeats", 1], 2, monkeypatch)
    survives(["reproduce", "hubert-mine", "--table", "VI", "--frozen", *words, "--seeds", 2], 2, monkeypatch)


def test_a_full_disk_stops_a_search_that_then_resumes(tiny_manifest, tiny_text):
    words = "search", "--data", tiny_manifest, "--text-model", tiny_text, "--modalities", "text"
    words += "--trials", 3, "--epochs", 2
    finish(start(*words, "--out", "whole"))
    for most_bytes in (500, 3000, 6000):  # too few for run.json, for the journal, and for a checkpoint
        finish(start(*words, "--out", "full", most_bytes=most_bytes), status=2)
    finish(start(*words, "--out", "full"))
    assert results("full") == results("whole")
