"""One language for a corpus, and the options of predict. Whisper is played by a model that goes by length."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from experiments.config.recipe import Recipe
from experiments.config.settings import Settings
from experiments.transcription import recognisers
from experiments.transcription.speech import Word
from search_spaces.provenance import Provenance
from tests import tiny

pytestmark = pytest.mark.usefixtures("no_plots")
# By the recording's length in seconds: the probabilities of English and Chinese, and how well each can be written.
ENGLISH, ACCENTED, CHINESE, MUFFLED_CHINESE = 1, 2, 3, 4
HEARD = {
    ENGLISH: ((0.99, 0.01), (-0.3, -2)),
    ACCENTED: ((0.07, 0.93), (-1.2, -0.95)),
    CHINESE: ((0.002, 0.998), (-0.8, -0.3)),
    MUFFLED_CHINESE: ((0.1, 0.9), (-2, -0.7)),
}


class Listener(recognisers.Whisper):
    known, multilingual = ["en", "zh"], True

    def __init__(self, name, language, *_):
        self.name, self.languages = name, self.codes(language)

    def identify(self, samples):
        return np.array(HEARD[round(len(samples) / 16000)][0])

    def fit(self, samples, language):
        return HEARD[round(len(samples) / 16000)][1][self.known.index(language)]

    def __call__(self, samples, language):
        return [Word(language, 0, 1)]


@pytest.fixture
def transcribe(command, monkeypatch, ctc):
    monkeypatch.setattr(recognisers, "recogniser", Listener)
    monkeypatch.setattr("experiments.transcription.voice._loud_runs", lambda level, parts: [[0, len(level)]])
    monkeypatch.setattr("experiments.transcription.voice.voiced", lambda samples: [])

    def transcribe(lengths, *words, status=0):
        for n, seconds in enumerate(lengths):
            tiny.write_wav(f"r{n}.wav", np.random.default_rng(n).normal(0, 0.1, 16000 * seconds))
        tiny.write_rows(Path("m.csv"), [{"id": f"r{n}", "audio": f"r{n}.wav"} for n in range(len(lengths))])
        return command("transcribe", "m.csv", "--model", ctc, "--out", "out", *words, status=status)

    return transcribe


def texts():
    return " ".join(file.read_text().strip() for file in sorted(Path("out/transcripts").iterdir()))


def stored():
    return json.loads(Path("out/transcription.json").read_text())


@pytest.mark.parametrize(
    ("lengths", "text"),
    [([ACCENTED, ENGLISH, ACCENTED], "en en en"), ([ACCENTED], "en"), ([CHINESE, MUFFLED_CHINESE], "zh zh")],
)
def test_one_language_is_detected_printed_and_stored(transcribe, lengths, text):
    assert f"({text[:2]})" in transcribe(lengths).out
    assert (texts(), stored()["language"]) == (text, text[:2])


@pytest.mark.parametrize("other", [CHINESE, MUFFLED_CHINESE])
def test_two_languages_stop_until_they_are_named(transcribe, other):
    lengths = [ENGLISH, other, ENGLISH]
    assert "r1 in Chinese (zh)" in transcribe(lengths, status=2).err
    assert not Path("out/transcripts").exists()
    transcribe(lengths, "--language", "Chinese,en")
    assert (texts(), stored()["language"]) == ("en zh en", "en,zh")
    shutil.rmtree("out")
    transcribe(lengths, "--language", "en")
    assert texts() == "en en en"
    assert "language was en, not en,zh" in transcribe(lengths, "--language", "en,zh", status=2).err


def test_resuming_keeps_the_language_and_translates_no_later_recording(transcribe):
    transcribe([ENGLISH])
    lengths = [ENGLISH, ACCENTED, CHINESE]
    assert "--language en,zh" in transcribe(lengths, status=2).err
    assert texts() == "en en"
    assert "language was en, not zh" in transcribe(lengths, "--language", "zh", status=2).err
    transcribe(lengths, "--language", "en,zh")
    assert texts() == "en en zh"


@pytest.mark.parametrize("language", [None, "English"])
def test_a_folder_of_the_last_release_resumes_and_says_which_transcripts_are_its(transcribe, language):
    transcribe([ENGLISH])
    old = {"model": stored()["model"], "revision": stored()["revision"], "language": language}
    Path("out/transcription.json").write_text(json.dumps(old))
    (file := next(Path("out/transcripts").iterdir())).write_text("corrected")
    for _ in range(2):
        assert f"version 0.2 or earlier ({file.name})" in transcribe([ENGLISH, ACCENTED]).err
    assert (texts(), stored()["language"]) == ("corrected en", "en")
    file.unlink()
    assert "version 0.2" not in transcribe([ENGLISH, ACCENTED]).err


@pytest.fixture
def train(command, tiny_manifest, tiny_text):
    def train(changes, data=tiny_manifest):
        settings = Settings().changed({"text.model": tiny_text, "training.epochs": 1, "training.seeds": 1} | changes)
        origin = Provenance(data=str(data))
        genotype = Recipe((settings,)).genotype(origin)
        Path("genotype.json").write_text(genotype.model_dump_json())
        command("retrain", "genotype.json", "--out", "run")

    return train


def test_predict_writes_the_stored_language_and_otherwise_detects_one(transcribe, train, command, tiny_manifest):
    transcribe([ACCENTED, CHINESE, ENGLISH], status=2)
    train({"modalities": "text"})
    assert "English (en), as detected" in command("predict", "run", "r0.wav").err
    assert "more than one language" in command("predict", "run", "m.csv", status=2).err
    shutil.rmtree("run")
    transcribe([CHINESE])
    train({"modalities": "text"}, Path(shutil.copytree(tiny_manifest.parent, "out/study"), "manifest.csv").resolve())
    assert "Chinese (zh), as in training" in command("predict", "run", "r2.wav").err


def test_predict_ignores_no_option_in_silence(train, command, tiny_manifest, tiny_speech):
    audio, text = tiny_manifest.with_name("021.wav"), tiny_manifest.with_name("021.txt")
    Path("turns.csv").write_text("speaker,begin,end\nINV,0,300\nPAR,300,700\n")
    train({"modalities": "text"})
    for words, cause in (
        (["--segmentation", "turns.csv"], "hears no audio"),
        (["--recogniser", "any"], "every recording has a transcript"),
        (["--set", "data.duplicates=sound"], "does not apply"),
    ):
        assert cause in command("predict", "run", audio, "--transcript", text, *words, status=2).err
    shutil.rmtree("run")
    train({"modalities": "speech", "speech.kind": "ssl", "speech.model": tiny_speech})
    assert "trained on whole" in command("predict", "run", audio, "--segmentation", "turns.csv", status=2).err
    assert "plays no part" in command("predict", "run", audio, "--transcript", text).err
