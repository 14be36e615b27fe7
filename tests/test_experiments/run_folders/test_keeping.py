"""Nothing that a user made or waited for is lost, and what is private stays so."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from experiments.training.trainer import Trainer
from tests import tiny


def mode(path):
    return Path(path).stat().st_mode & 0o777


def edit(path):
    genotype = json.loads(Path(path).read_text())
    genotype["members"][0]["learner"]["epochs"] = 77
    Path(path).write_text(text := json.dumps(genotype, indent=2) + "\n")
    return text


def kept(pattern):
    return [path.read_text() for path in Path().glob(pattern)]


@pytest.mark.parametrize(
    ("name", "file"),
    [("retrain", "comparison.csv"), ("retrain", "run.json"), ("search", "study.png"), ("evaluate", "winners.csv")],
)
def test_a_run_does_not_begin_where_it_would_replace_a_file(again, name, file):
    Path("mine").mkdir()
    Path("mine", file).write_text("my own")
    assert file in again(name, "--out", "mine", status=2).err
    assert [path.name for path in Path("mine").iterdir()] == [file] and kept("mine/*") == ["my own"]


def test_a_folder_with_other_files_is_usable_and_keeps_its_mode(again, contents):
    Path("mine/slurm").mkdir(parents=True)
    for name in ("job.sh", "slurm/job.sh", "table1.csv", ".tmpnotes1", ".draft.partial.txt"):
        Path("mine", name).write_text("my own")
    before = contents("mine")
    for _ in range(2):
        again("retrain", "--seeds", 1, "--out", "mine")
    assert before.items() <= contents("mine").items() and not kept("mine/replaced-*")
    assert {mode(path) for path in before} == {0o644} and mode("mine") == mode("mine/slurm") == 0o755
    assert {mode(path) for path in contents("mine").keys() - before.keys()} == {0o600}
    assert mode("mine/weights") == 0o700


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(
    ("name", "option"), [("search", "--trials"), ("retrain", "--seeds"), ("evaluate", "--repeats")]
)
def test_a_finished_run_does_not_shrink(again, as_released, contents, name, option, old):
    if old:
        as_released(name)
    before = contents(name)
    assert f"{option} 2 or more" in again(name, option, 1, status=2).err
    assert contents(name) == before


def test_an_interrupted_extension_can_be_given_up(again, monkeypatch):
    before = Path("retrain/predictions.csv").read_bytes()

    def interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "fit", interrupt)
    again("retrain", "--seeds", 9, status=130)
    again("retrain")
    assert Path("retrain/predictions.csv").read_bytes() == before


def test_a_rerun_does_not_drop_a_baseline(again):
    again("retrain", "--baselines", "bert")
    assert "--baselines bert,markers,tfidf" in again("retrain", status=2).err


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("name", ["search", "retrain"])
def test_a_rerun_keeps_an_edited_genotype(again, as_released, name, old):
    if old:
        as_released(name)
    original, edited = kept(f"{name}/genotype.json"), edit(f"{name}/genotype.json")
    assert "-genotype.json" in again(name).err
    assert kept(f"{name}/replaced-*") == [edited] and kept(f"{name}/genotype.json") == original
    assert mode(name) == 0o700 and {mode(path) for path in Path(name).rglob("*")} == {0o600, 0o700}


def test_an_edited_table_is_kept_and_an_unedited_one_replaced(again):
    Path("retrain/comparison.tex").write_text("for the paper")
    again("retrain", "--seeds", 3)
    assert kept("retrain/replaced-*") == ["for the paper"]
    assert set(pd.read_csv("retrain/predictions.csv")["seed"]) == {0, 1, 2}


def test_an_edit_of_the_genotype_handed_over_is_kept_though_a_retraining_holds_it(again, command, words):
    shutil.copytree("retrain", "runs/retrain")
    shutil.copy("retrain/genotype.json", "genotype.json")
    edited = edit("genotype.json")
    edit("runs/retrain/genotype.json")
    command(*words["search"])
    assert kept("runs/search-*/replaced-*") == [edited]


def test_weights_are_not_used_with_an_edited_genotype(again, command, tiny_manifest):
    edit("retrain/genotype.json")
    assert "genotype.json has been edited" in command("predict", "retrain", tiny_manifest, status=2).err


@pytest.mark.parametrize(
    ("name", "file"), [("report", "page.html"), ("explain", "page.html"), ("plot", "architecture.svg")]
)
def test_a_page_or_figure_replaces_only_our_own_unedited_one(again, command, tiny_manifest, name, file):
    shutil.rmtree("search/trials")  # fewer figures are quicker to draw
    page = Path("out", file)
    words = {
        "report": ("search", "--out", page),
        "explain": ("retrain", tiny_manifest.with_name("021.txt"), "--out", page),
        "plot": ("search/genotype.json", "--out", "out"),
    }[name]
    for _ in range(2):
        command(name, *words)
    assert mode(page) == (0o600 if name == "explain" else 0o644)
    if name == "plot":
        Image.open("out/architecture.png").verify()
    for text in (page.read_text() + "my note", "my own"):
        page.write_text(text)
        assert f"{page} " in command(name, *words, status=2).err and page.read_text() == text


def test_an_export_is_open_to_others(again, command):
    command("export", "retrain")
    assert {mode(path) for path in (Path("model"), *Path("model").rglob("*"))} == {0o644, 0o755}


@pytest.mark.parametrize("old", [False, True])
def test_changed_recordings_are_named(again, as_released, contents, tiny_manifest, old):
    if old:
        as_released("retrain")
    manifest = shutil.copytree(tiny_manifest.parent, Path("corpus")) / "manifest.csv"
    rows = {row["id"]: row for row in tiny.read_rows(manifest)}
    rows["new"] = rows.pop("020") | {"id": "new"}
    rows["021"]["split"], rows["003"]["label"] = "train", "HC"
    manifest.with_name("005.txt").write_text("the girl takes water")
    tiny.write_wav(manifest.with_name("022.wav"), [0.1, -0.1] * 8000)
    before = contents("retrain")
    error = again("retrain", "--data", tiny.write_rows(manifest, list(rows.values())), status=2).err
    lines = ["added: new", "removed: 020", "moved from test to training: 021"]
    lines += [] if old else ["whose label changed: 003", "whose transcript changed: 005", "whose audio changed: 022"]
    assert {line.removeprefix("  recordings ") for line in error.splitlines() if line.startswith("  rec")} == set(lines)
    assert "girl" not in error and contents("retrain") == before
