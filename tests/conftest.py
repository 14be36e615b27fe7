import os
from typing import NamedTuple

import pytest

from tests import tiny

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that import onnxruntime themselves


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["DEMENTIA_NAS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _no_terminal():
    os.environ.pop("COLUMNS", None)  # readline sets it, and pytest's workers inherit it
    os.unsetenv("COLUMNS")


@pytest.fixture(scope="session")
def tiny_text(tmp_path_factory):
    return tiny.text_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def tiny_language(tmp_path_factory):
    return tiny.language_model(tmp_path_factory.mktemp("gpt"))


@pytest.fixture(scope="session")
def tiny_speech(tmp_path_factory):
    return tiny.speech_model(tmp_path_factory.mktemp("hubert"))


@pytest.fixture(scope="session")
def tiny_manifest(tmp_path_factory):
    return tiny.corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def ctc(tmp_path_factory):
    return tiny.ctc_model(tmp_path_factory.mktemp("ctc"))


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("nas.reporting.plots.plot_run", lambda folder: [])


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Run the command line in an empty folder, and check its exit status."""
    from nas.cli.app import main

    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        finished = Finished(stop.value.code, *capsys.readouterr())
        assert finished.status == status, finished.err
        return finished

    return run
