"""A damaged file is named or made again, with checksums and in the folders of version 0.2, which have none."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

from experiments.training import checkpoint, trainer

WEIGHTS = Path("retrain/weights/seed1-fold0.safetensors")
PART = Path("retrain/parts/seed1-fold0.json")


def damaged_forms(content):
    """Emptied, cut short in and at the end of a line, with a line missing, and with a byte flipped."""
    lines, middle = content.splitlines(keepends=True), len(content) // 2
    return [
        b"",
        content[:middle],
        b"".join(lines[:-1]),
        b"".join(lines[: len(lines) // 2 + 1]),
        b"".join(lines[:1] + lines[2:]),
        content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :],
    ]


def other_digit(content, after):
    place = content.index(b".", content.index(after)) + 3
    return content[:place] + (b"1" if content[place : place + 1] != b"1" else b"2") + content[place + 1 :]


@pytest.fixture(params=["with checksums", "without"])
def old(request, again, as_released):
    for name in ("search", "retrain", "evaluate") if request.param == "without" else ():
        as_released(name)
    return request.param == "without"


def test_damaged_predictions_are_named_and_rebuilt(again, old, command):
    whole = (path := Path("retrain/predictions.csv")).read_bytes()
    without_one = b"".join(line for line in whole.splitlines(keepends=True) if not line.startswith(b"021,"))
    for content in (*damaged_forms(whole), without_one, other_digit(whole, b"\n021,")):
        path.write_bytes(content)
        for words in (["export"], ["report"], ["plot"], ["compare", "retrain"]):
            assert str(path) in command(*words, "retrain", status=2).err
    again("retrain")
    assert path.read_bytes() == whole


def test_a_damaged_journal_is_named_and_left_alone(again, old, command, contents):
    whole = (path := Path("search/study.journal")).read_bytes()
    for content in (*damaged_forms(whole), other_digit(whole, b'"settings"' if old else b"param_value")):
        path.write_bytes(content)
        assert str(path) in command("report", "search", status=2).err
    path.unlink()
    before = contents("search")
    assert str(path) in again("search", "--trials", 3, status=2).err and contents("search") == before
    path.write_bytes(whole)
    again("search", "--trials", 3)
    assert len(pd.read_csv("search/trials.csv")) == 3
    again("search", "--trials", 3)


@pytest.mark.parametrize("path", [WEIGHTS, PART])
def test_damaged_weights_and_parts_are_named_and_rebuilt(again, old, command, tiny_manifest, path):
    whole, predictions = path.read_bytes(), Path("retrain/predictions.csv").read_bytes()
    flipped = whole[:-4] + (b"\xff" * 4 if old else b"\x01" * 4) if path == WEIGHTS else other_digit(whole, b'"test"')
    for content in (b"", whole[:-8], flipped):
        path.write_bytes(content)
        for words in (["export", "retrain"], ["report", "retrain"], ["compare", "retrain", "retrain"]):
            assert str(path) in command(*words, status=2).err
    if path == WEIGHTS:
        assert str(path) in command("predict", "retrain", tiny_manifest, status=2).err
    assert f"{path} is damaged" in again("retrain").err
    assert path.read_bytes() == whole and Path("retrain/predictions.csv").read_bytes() == predictions


def test_missing_weights_are_rebuilt_with_their_predictions(again, command, tiny_manifest, monkeypatch):
    before, reseed = pd.read_csv("retrain/predictions.csv"), trainer.reseed
    WEIGHTS.unlink()
    assert "command again" in command("predict", "retrain", tiny_manifest, status=2).err
    monkeypatch.setattr(trainer, "reseed", lambda *key: reseed(*key, 1))  # as another machine gives other weights
    again("retrain")
    after = pd.read_csv("retrain/predictions.csv")
    assert (after["probability"] == before["probability"]).tolist() == (after["seed"] == 0).tolist()
    found = pd.read_csv(io.StringIO(command("predict", "retrain", tiny_manifest).out)).set_index("id")["probability"]
    expected = after.groupby("id")["probability"].mean()
    pd.testing.assert_series_equal(found[expected.index], expected, atol=1e-5)


def test_damage_to_an_export_is_named(again, command, tiny_manifest):
    command("export", "retrain")
    path = Path("model/weights", WEIGHTS.name)
    path.write_bytes(path.read_bytes()[:-4] + b"\x01" * 4)
    assert str(path) in command("predict", "model", tiny_manifest, status=2).err


def test_a_damaged_winner_is_named_and_rebuilt(again, old, command):
    winners, path = Path("evaluate/winners.csv").read_bytes(), Path("evaluate/folds/seed0-fold1/winner.json")
    path.write_text("{}")
    assert str(path) in command("report", "evaluate", status=2).err
    Path("evaluate/folds/seed1-fold0/genotype.json").write_text("")
    again("evaluate")
    assert Path("evaluate/winners.csv").read_bytes() == winners


def test_a_damaged_stage_and_checkpoint_are_trained_again(again, as_released, monkeypatch):
    save, saved = checkpoint.save_tensors, []

    def save_and_stop(path, *more):
        save(path, *more)
        saved.append(path)
        if len(saved) % 2 == 0:
            raise KeyboardInterrupt

    for folder in ("new", "old"):
        with monkeypatch.context() as patch:
            patch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
            patch.setattr(checkpoint, "save_tensors", save_and_stop)
            again("search", "--out", folder, status=130)
        stage = saved[-2].with_suffix(".json")
        if folder == "old":
            as_released(folder)
        stage.write_text(json.dumps(json.loads(stage.read_text()) | {"loss": 0}) if folder == "new" else "{}")
        saved[-1].write_bytes(saved[-1].read_bytes()[:-4] + b"\x01" * 4 * (folder == "new"))
        error = again("search", "--out", folder).err
        assert str(stage) in error and str(saved[-1]) in error
        assert Path(folder, "genotype.json").read_bytes() == Path("search/genotype.json").read_bytes()
