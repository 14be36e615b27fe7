import shutil

import numpy as np
import pytest
import torch

from experiments.config.data import DataOptions
from experiments.corpus.make_demo import synthesise
from experiments.transcription.recognisers import Whisper
from experiments.transcription.speech import Word, transcribe
from experiments.transcription.wer import word_errors, words
from nas.cli.transcribe import show
from nas.workflows import transcribe as command
from search_spaces.errors import InputError
from tests.test_experiments.corpus.samples import RATE, edit, fields, load, write, write_audio
from tests.voices import spoken_corpus


@pytest.fixture
def run(tmp_path, ctc):
    manifest = spoken_corpus(tmp_path / "study")

    def run(**arguments):
        usual = {"out": tmp_path / "out", "model": ctc, "language": None, "device": "cpu"}
        show(command.run(manifest, DataOptions(), **usual | arguments))
        return load(tmp_path / "out")

    return run


def test_the_new_manifest_keeps_everything_but_the_text(run, tmp_path, capsys):
    files = {file: file.read_bytes() for file in (tmp_path / "study").iterdir()}
    new, old = run(), load(tmp_path / "study")
    names = "id", "speaker", "label", "diagnosis", "split", "digest", "keep", "interviewer"
    assert fields(new, *names) == fields(old, *names)
    assert all(one.transcript.is_relative_to(tmp_path / "out") for one in new.recordings)
    assert files == {file: file.read_bytes() for file in (tmp_path / "study").iterdir()}
    errors = sum(word_errors(a.text, b.text)[0] for a, b in zip(old.recordings, new.recordings, strict=True))
    assert f"all: {errors / 16:.1%} over 4 manual transcripts" in capsys.readouterr().out


def test_a_second_run_resumes_and_keeps_corrections(run, tmp_path):
    first = run().recordings
    write(first[0].transcript, "corrected")
    first[1].transcript.unlink()
    edited = edit(tmp_path / "out/manifest.csv", "MCI", "dementia").read_text()
    assert fields(run(), "text") == [("corrected",), *((one.text,) for one in first[1:])]
    assert next((tmp_path / "out").glob("manifest-before-*.csv")).read_text() == edited


def test_what_would_mix_or_overwrite_is_refused(run, tmp_path):
    run()
    edit(tmp_path / "out/transcription.json", '"language": null', '"language": "el"')
    for arguments, message in (
        ({}, "language was el"),
        ({"out": tmp_path / "study"}, "not transcribe's own"),
        ({"language": "en"}, "applies to Whisper"),
        ({"model": str(tmp_path)}, "--model"),
        ({"device": "abacus"}, "abacus"),
    ):
        with pytest.raises(InputError, match=message):
            run(**arguments)


def test_a_recording_without_words_is_named_and_stays_in_the_manifest(run, tmp_path):
    write_audio(tmp_path / "study/b.wav", np.r_[np.zeros(RATE), 0.5, np.zeros(RATE)])
    with pytest.raises(InputError, match="heard no words in b"):
        run()
    assert [one.text is None for one in load(tmp_path / "out", needs="audio").recordings] == [False, True, False, False]


def beeps(*seconds):
    """Silence and tone in turn, over faint noise."""
    gate = np.concatenate([np.full(round(time * RATE), index % 2) for index, time in enumerate(seconds)])
    noise = np.random.default_rng(0).normal(0, 0.003, len(gate))
    return (0.3 * gate * np.sin(np.arange(len(gate)) * 0.2) + noise).astype(np.float32)


def hear_beeps(samples):
    assert len(samples) <= 30 * RATE
    loud = np.abs(samples[: len(samples) // 160 * 160]).reshape(-1, 160).max(1) > 0.1
    spans = np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2) / 100
    return [Word("beep...", start, end) for start, end in spans]


@pytest.fixture
def any_sound_is_a_voice(monkeypatch):
    monkeypatch.setattr("experiments.transcription.voice.voiced", lambda samples: [(0, len(samples))])


def test_pauses_are_measured_and_marked_as_in_chat(any_sound_is_a_voice):
    samples = beeps(3, 0.5, 0.1, 0.5, 0.35, 0.5, 1, 0.5, 45, 0.5, 2)
    assert transcribe(samples, hear_beeps) == "beep beep - beep -- beep ... beep"


def test_long_audio_is_covered_and_silence_is_never_heard(any_sound_is_a_voice):
    assert transcribe(beeps(*[1, 4] * 20), hear_beeps) == " -- ".join(["beep"] * 20)
    assert words(transcribe(beeps(*[0.1, 0.9] * 100), hear_beeps)) == ["beep"] * 100
    assert transcribe(np.zeros(RATE, np.float32), lambda samples: [Word("thanks", 0, 1)]) == ""


def test_a_recogniser_that_stops_early_is_given_the_rest_again(any_sound_is_a_voice):
    assert transcribe(beeps(*[1, 1.5] * 8), lambda samples: hear_beeps(samples)[:2]) == " -- ".join(["beep"] * 8)


def test_a_slow_speaker_is_heard_once(any_sound_is_a_voice):
    calls = []
    text = transcribe(beeps(*[1, 1.5] * 8), lambda samples: calls.append(samples) or hear_beeps(samples))
    assert (text, len(calls)) == (" -- ".join(["beep"] * 8), 1)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "result"),
    [
        ("It's a dog .", "its - a ... DOG", (0, 3)),
        ("a b c d", "a x c d e f", (3, 4)),
        ("a b c", "c", (2, 3)),
        ("a b", "", (2, 2)),
        ("你 好", "你们好。", (1, 2)),
    ],
)
def test_word_errors(reference, hypothesis, result):
    assert word_errors(reference, hypothesis) == result


@pytest.fixture(scope="module")
def whisper():
    found = Whisper("openai/whisper-tiny", "English", torch.device("cpu"))
    found.verbatim = (
        False  # With the prompt, so small a model mishears a word of the synthetic voice, and its time too.
    )
    return found


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_whisper_hears_past_30_seconds_and_pauses_land_between_the_right_words(whisper):
    said = ["the little boy wants to take the", "cookies from the jar", "and the water is running on the floor"]
    parts = [np.r_[synthesise(part.split(), "en-us", 50, 150, 50), np.zeros(15 * RATE, np.float32)] for part in said]
    heard = transcribe(np.concatenate(parts), whisper).split("...")
    assert [(words(part)[0], words(part)[-1]) for part in heard] == [
        ("the", "the"),
        ("cookies", "jar"),
        ("and", "floor"),
    ]
    assert word_errors(" ".join(said), " ".join(heard))[0] <= 2


def test_whisper_is_asked_again_when_it_loops(whisper, monkeypatch):
    logits = torch.zeros(len(whisper.decoder.embeddings))
    logits[whisper.tokenizer.encode(" so", add_special_tokens=False)] = 2
    logits[whisper.tokenizer.eos_token_id] = 1
    monkeypatch.setattr(whisper.decoder, "output", lambda state: logits.clone())
    assert [word.text for word in whisper(beeps(0, 1))] == ["so", "so", "so"]


def test_an_unknown_language_is_refused():
    with pytest.raises(InputError, match="does not know 'elvish'"):
        Whisper("openai/whisper-tiny", "elvish", torch.device("cpu"))
