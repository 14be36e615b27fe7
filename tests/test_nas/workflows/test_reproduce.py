import shutil
from pathlib import Path

import pytest

from experiments.papers.exhibits import EXHIBITS
from experiments.papers.published import published
from experiments.training.trainer import Trainer
from search_spaces.encoders import pretrained
from tests import tiny


@pytest.fixture
def reproduce(command, tiny_manifest, tiny_text):
    def run(paper, *more):
        return command(
            "reproduce",
            paper,
            "--data",
            tiny_manifest,
            "--text-model",
            tiny_text,
            "--epochs",
            1,
            "--seeds",
            1,
            "--out",
            "run",
            *more,
        )

    return run


def assert_complete(paper, not_run=()):
    for number, exhibit in EXHIBITS[paper].items():
        stem = number if number.startswith("fig") else f"table{number}"
        kinds = ["md", "tex", *(["png", "svg"] if number.startswith("fig") else [])]
        assert all(Path(f"run/{stem}.{kind}").exists() for kind in kinds)
        rows = tiny.read_rows(Path(f"run/{stem}.csv"))
        ours = [row for row in rows if not row["Source"].startswith("published")]
        assert [row["System"].split(" (layer")[0] for row in ours] == [system.name for system in exhibit.systems]
        for row in ours:
            assert (row["Source"] == "not run") == (row["System"] in not_run) == (list(row.values())[-1] == "-")
        if number.isdigit():
            quoted = {"BERT"} if (paper, number) == ("darts-bert", "1") else set()  # which we train all the same
            names = {row.system for row in published(paper, number) if row.own or row.system in quoted}
            assert names == {system.name for system in exhibit.systems} and names <= {
                row["System"] for row in rows if row not in ours
            }


def test_every_table_of_darts_bert(reproduce):
    done = reproduce("darts-bert", "--set", "speech.channels=8", "--set", "speech.image.size=64")
    assert "Estimate" in done.err and "not comparable" in done.out
    assert_complete("darts-bert")


def test_every_table_of_hubert_mine_and_resuming(reproduce, tiny_speech, monkeypatch):
    def locate(name, option):
        if "xls-r" in name:
            raise pretrained.failure(name, option, "it is not there")
        return Path(tiny_speech if name.startswith("facebook/") else name)

    monkeypatch.setattr(pretrained, "locate", locate)
    for name in ("config", "revision"):  # so that the stand-in is not remembered under the real name
        monkeypatch.setattr(pretrained, name, getattr(pretrained, name).__wrapped__)
    out = reproduce("hubert-mine", "--speech-model", tiny_speech).out
    assert "XLS-R was not run" in out
    assert_complete("hubert-mine", not_run=["XLS-R"])
    monkeypatch.setattr(Trainer, "fit", None)
    assert "λ = 0.25" in reproduce("hubert-mine", "--speech-model", tiny_speech, "--table", "V").out


def test_every_table_of_tsac_att(reproduce, tiny_speech, tiny_manifest, tmp_path):
    heard = shutil.copytree(tiny_manifest.parent, tmp_path / "heard")
    for path in heard.glob("*.txt"):
        path.write_text(path.read_text().replace("boy", "girl"))
    out = reproduce(
        "tsac-att",
        "--speech-model",
        tiny_speech,
        "--set",
        "training.folds=3",
        "--transcripts",
        f"w2v={heard}/manifest.csv",
    ).out
    assert "averaged over both classes" in out and "--transcripts classic=MANIFEST" in out
    assert_complete("tsac-att", not_run=["Classic ASR"])
    assert 0 < float(tiny.read_rows(Path("run/table5.csv"))[2]["WER"]) < 20
