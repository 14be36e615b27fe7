import json
import os
import shutil
from pathlib import Path

import pytest

from nas.cli.app import main


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(scope="session")
def words(tiny_manifest, tiny_text):
    """The commands that made the folders of ``finished``, less their --out."""
    small = "--space", "fusion", "--data", tiny_manifest, "--modalities", "text", "--text-model", tiny_text
    small += "--epochs", 1, "--set", "search.folds=2"
    return {
        "search": ("search", *small, "--trials", 2),
        "retrain": ("retrain", "search/genotype.json", "--seeds", 2, "--set", "training.protocol=holdout"),
        "evaluate": ("evaluate", *small, "--trials", 1, "--folds", 2, "--repeats", 2, "--set", "training.folds=2"),
    }


@pytest.fixture(scope="session")
def _finished(words, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("finished"))
        patch.setattr("nas.reporting.plots.plot_run", lambda folder: [])
        for name, command in words.items():
            with pytest.raises(SystemExit, match="0"):
                main([*map(str, command), "--out", name])
    return folder


@pytest.fixture
def again(_finished, words, command, no_plots):
    """Puts a finished search, retraining and evaluation in the current folder. Runs one's command again."""
    shutil.copytree(_finished, ".", dirs_exist_ok=True)
    return lambda name, *more, **how: command(*words[name], "--out", name, *more, **how)


@pytest.fixture
def as_released():
    """Makes a run folder look as version 0.2 left it: without checksums, and open to all."""

    def strip(folder):
        for name in (".checksums.json", "recordings.json"):
            Path(folder, name).unlink()
        for journal in Path(folder).rglob("study.journal"):
            events = [json.loads(line) for line in journal.read_text().splitlines()]
            lines = (json.dumps({key: event[key] for key in event if key != "checksum"}) for event in events)
            journal.write_text("".join(f"{line}\n" for line in lines))
        for path in (Path(folder), *Path(folder).rglob("*")):
            path.chmod(0o755 if path.is_dir() else 0o644)

    return strip


@pytest.fixture
def contents():
    """Gives the bytes of every file in a folder but the locks."""
    return lambda folder: {p: p.read_bytes() for p in Path(folder).rglob("*") if p.is_file() and ".lock" not in str(p)}
