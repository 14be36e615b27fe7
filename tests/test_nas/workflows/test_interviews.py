"""Raw interviews: ``diarize``, and what ``predict`` and ``check`` refuse or warn of."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

from experiments.config.data import DataOptions
from experiments.corpus.formats.audio import decode, waveform
from experiments.corpus.formats.marks import complement, length
from experiments.corpus.loading import load_corpus
from experiments.diarization import segments
from experiments.diarization.interview import ALONE, Rule, participant_of
from experiments.diarization.turns import by_voice
from experiments.limits.describing import _cloud, distances
from experiments.limits.hearing import measured
from experiments.limits.wording import common_share, language_of
from nas import api
from tests import tiny
from tests.sounds import NOT_SPEECH, vowel
from tests.test_experiments.corpus.samples import RATE, write_audio

TURNS = ((0, 3), (9, 12))  # the interviewer's, of 18 s
SPANISH = (
    "el niño está subido en una silla y la madre lava los platos mientras el agua se cae por el suelo de la cocina"
)


@pytest.fixture(scope="module")
def demo():
    return load_corpus(None, DataOptions(), audio=True, text=True).recordings


@pytest.fixture(scope="module")
def sides(demo):
    """What the participant and the interviewer say, each with silence while the other speaks."""
    long = [one for one in demo if length(one.keep) > 12]
    man, woman = (waveform(next(one for one in long if one.sex == sex)) for sex in "mf")
    found = np.zeros((2, 2, 9 * RATE), np.float32)
    found[0, :, 3 * RATE :], found[1, :, : 3 * RATE] = man[: 12 * RATE].reshape(2, -1), woman[: 6 * RATE].reshape(2, -1)
    return found.reshape(2, -1)


@pytest.fixture(scope="module")
def model(demo, tmp_path_factory, tiny_speech):
    """A model of speech and words, trained on one voice at a time from a corpus without time marks."""
    folder, rows = tmp_path_factory.mktemp("alone"), []
    for one in demo[:16]:
        (folder / f"{one.id}.txt").write_text(one.text)
        audio = write_audio(folder / f"{one.id}.wav", waveform(one)[: 10 * RATE])
        rows.append({"audio": audio.name, "transcript": f"{one.id}.txt", "label": len(rows) % 2, "split": "train"})
    member = {"architecture": {"branches": {"ssl": {"model": str(tiny_speech)}, "tfidf": {}}}}
    genotype = {"format": 2, "members": [member | {"learner": {"kind": "linear"}}], "training": {"seeds": 1}}
    (folder / "genotype.json").write_text(json.dumps(genotype))
    api.retrain(folder / "genotype.json", data=tiny.write_rows(folder / "manifest.csv", rows), out=folder / "run")
    return api.load_model(folder / "run").export(folder / "model")


def cut_out(manifest):
    return load_corpus(Path(manifest), DataOptions(), audio=True, text=False, labels=False).recordings[0].interviewer


def seconds_wrong(spans, truth=TURNS):
    return length(complement([*spans, *complement(truth, 18)], 18)) + length(
        complement([*truth, *complement(spans, 18)], 18)
    )


def test_diarize_cuts_out_whoever_speaks_less_and_keeps_corrections(command, sides):
    write_audio(Path("call.wav"), sides.sum(0))
    assert command("diarize", "call.wav", "--out", "a").out == "Wrote a/manifest.csv\n"
    assert seconds_wrong(cut_out("a/manifest.csv")) < 1.2
    (file,) = Path("a/segmentation").glob("*.csv")
    file.write_text("speaker,begin,end\nINV,0,2500\nPAR,2500,18000\n")
    command("diarize", "call.wav", "--out", "a")
    assert cut_out("a/manifest.csv") == ((0, 2.5),)
    assert (
        "other options" in command("diarize", "call.wav", "--out", "a", "--participant-speaks", "first", status=2).err
    )
    command("diarize", "call.wav", "--out", "b", "--participant-speaks", "first")
    assert seconds_wrong(cut_out("b/manifest.csv"), complement(TURNS, 18)) < 2


def test_diarize_lists_close_calls_and_recordings_without_speech(command, sides):
    write_audio(Path("calls/even.wav"), sides.sum(0)[: 12 * RATE])
    write_audio(Path("calls/noise.wav"), NOT_SPEECH["white noise"]())
    out = command("diarize", "calls", "--out", "a").out
    assert "who the participant is: even." in out and "nothing is cut out: noise." in out
    assert pd.read_csv("a/speakers.csv")["others_seconds"].tolist() == pytest.approx([5.5, 0], abs=0.6)


def test_a_single_short_prompt_is_cut_out_and_a_lone_voice_is_left_whole(demo):
    for one in demo[:3]:
        found, ((start, end),) = by_voice(decode(one.audio), 2), one.interviewer
        ((first, last),) = found.spans(participant_of(found, Rule())[0])
        assert (first, last) == pytest.approx((start, end), abs=0.6)
        assert participant_of(by_voice(waveform(one), 2), Rule())[1] == ALONE


def test_local_speakers_are_matched_whatever_their_numbers_in_each_segment():
    who = np.repeat([0, 1, 0], [50, 20, 50])
    found = [
        segments.Segment(rows, np.eye(3)[np.array(numbers)[who[rows]]], np.ones(80))
        for rows, numbers in ((slice(0, 80), (2, 0)), (slice(40, 120), (0, 1)))
    ]
    assert segments.matched(found, np.eye(2)[0 * who]) == pytest.approx(np.eye(2)[who])
    assert [segments.agreement(found, one) for one in (who, 1 - who, 0 * who)] == [1, 1, 0.75]


def test_onnxruntime_is_imported_only_once_its_telemetry_is_off():
    code = (
        "import os, sys\nfrom experiments.diarization import segments\n"
        "watch = lambda event, args: event == 'import' and args[0] == 'onnxruntime' and print(os.environ[SWITCH])\n"
        "SWITCH = 'ORT_DISABLE_TELEMETRY'\ndel os.environ[SWITCH]\nassert 'onnxruntime' not in sys.modules\n"
        "sys.addaudithook(watch)\nsegments._session()"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split()[0] == "1"


def test_python_diarises_and_then_transcribes(sides, ctc, tmp_path):
    audio = write_audio(tmp_path / "call.wav", sides.sum(0))
    with pytest.raises(api.InputError, match="not 'loudest'"):
        api.diarize(audio, participant_speaks="loudest", out=tmp_path / "a")
    with pytest.raises(api.InputError, match="from 2 to 8"):
        api.diarize(audio, speakers=1, out=tmp_path / "a")
    found = api.diarize(audio, participant_speaks="least", out=tmp_path / "a")
    written = api.transcribe(found.manifest, model=ctc, out=tmp_path / "b")
    assert seconds_wrong(cut_out(written.manifest), complement(TURNS, 18)) < 2
    assert api.load_corpus(written.manifest).recordings[0].transcript.read_text().strip()


def test_a_third_voice_is_found_only_if_it_may_be_there(demo, sides):
    third = soxr.resample(waveform(demo[0]), 1.3 * RATE, RATE)[: 6 * RATE]
    samples = np.concatenate([sides.sum(0), third])
    assert [len(set(by_voice(samples, most).who)) for most in (2, 3)] == [2, 3]


def test_a_named_channel_is_the_participants_despite_crosstalk_and_gain(command, sides):
    soundfile.write("two.wav", (np.array([[0.1, 0.3], [1, 0.3]]) @ sides).T, RATE)
    command("diarize", "two.wav", "--out", "a", "--channel", "right")
    assert seconds_wrong(cut_out("a/manifest.csv")) < 1.2
    write_audio(Path("same.wav"), sides.sum(0), channels=2)
    assert "same sound" in command("diarize", "same.wav", "--channel", 1, status=2).err
    assert "more channels" in command("diarize", "same.wav", "--channel", 3, "--out", "c", status=2).err
    assert "no effect" in command("diarize", "two.wav", "--channel", 1, "--speakers", 3, status=2).err


def test_noise_and_tones_are_no_speech_and_a_held_vowel_is():
    assert not [name for name, sound in NOT_SPEECH.items() if measured(sound()).is_speech]
    assert measured(vowel()).is_speech


def test_predict_refuses_what_is_no_speech(command, model, demo):
    Path("words.txt").write_text(demo[0].text)
    for name, samples in ("tone", NOT_SPEECH["a tone"]()), ("word", waveform(demo[0])[: RATE // 2]):
        audio = write_audio(Path(f"{name}.wav"), samples)
        assert (
            f"{name}: there is no speech" in command("predict", model, audio, "--transcript", "words.txt", status=2).err
        )


def test_predict_warns_of_what_the_model_has_not_met(command, model, demo, sides):
    def warnings(samples, text=demo[20].text, *more):
        Path("words.txt").write_text(text)
        words = write_audio(Path("a.wav"), samples), "--transcript", "words.txt", "--json", *more
        return " ".join(json.loads(command("predict", model, *words).out)["warnings"])

    usual = waveform(demo[20])[: 10 * RATE]
    assert warnings(usual) == ""
    assert "length is far under" in warnings(usual[: 3 * RATE])
    assert "bandwidth is far under" in warnings(soxr.resample(soxr.resample(usual, RATE, 6000), 6000, RATE))
    assert "another language" in warnings(usual, SPANISH)
    assert "second voice" in warnings(sides.sum(0))
    command("explain", model, "a.wav", "--transcript", "words.txt")
    assert "<code>dementia-nas diarize</code>" in Path("a-explanation.html").read_text()
    command("diarize", "a.wav", "--out", "a")
    assert warnings(sides.sum(0), demo[20].text, "--segmentation", *Path("a/segmentation").glob("*.csv")) == ""


def test_predict_shows_an_automatic_transcript_on_request(command, model, demo, ctc):
    audio = write_audio(Path("a.wav"), waveform(demo[20])[: 10 * RATE])
    row = json.loads(command("predict", model, audio, "--recogniser", ctc, "--show-transcript", "--json").out)
    assert row["transcript_source"] == "automatic" and row["transcript"]
    assert "transcript" not in json.loads(command("predict", model, audio, "--recogniser", ctc, "--json").out)
    command("explain", model, audio, "--recogniser", ctc, "--out", "a.html")
    assert "The transcript is automatic" in Path("a.html").read_text()


def test_the_exported_limits_are_aggregates(model):
    limits = json.loads((model / "limits.json").read_text())
    assert (limits["speech"], limits["one_voice"], limits["language"]) == (True, True, "en")
    assert set(limits["clouds"]) == {"speech"} and "demo" not in json.dumps(limits)


def test_few_new_vectors_of_the_same_kind_are_far_and_shifted_ones_are():
    train, new = np.random.default_rng(0).normal(size=(2, 60, 200))
    cloud = _cloud(train)
    far = [
        distances(rows, np.array(cloud.mean), np.array(cloud.deviation)) > cloud.farthest for rows in (new, new + 1.5)
    ]
    assert not far[0].any() and far[1].all()


def test_the_language_of_a_text_is_told_by_its_common_words(demo):
    assert language_of([one.text for one in demo]) == "en" and language_of([SPANISH]) == "es"
    assert np.isnan(common_share("cat dog horse", "en"))


def test_check_names_the_recordings_that_are_unlike_the_rest(command, model, sides):
    rows = [{"audio": file, "label": number % 2} for number, file in enumerate(sorted(model.parent.glob("*.wav"))[2:])]
    rows.append({"audio": write_audio(Path("hum.wav"), NOT_SPEECH["a buzz"]()).absolute(), "label": 0})
    rows.append({"audio": write_audio(Path("call.wav"), sides.sum(0)).absolute(), "label": 1})
    words = "check", tiny.write_rows(Path("manifest.csv"), rows), "--set", "data.duplicates=bytes"
    out = command(*words).out
    assert "less than 1 s of it: hum." in out and "can cut out: call." in out
    assert "hum" not in command(*words, "--no-listen").out
