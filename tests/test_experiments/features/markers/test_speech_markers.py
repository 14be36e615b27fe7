from dataclasses import replace

import librosa
import numpy as np
import pytest
from pytest import approx

from experiments.corpus.formats.audio import decode
from experiments.corpus.recording import Recording
from experiments.corpus.sources import DEMO
from experiments.features.markers import speech
from experiments.features.markers.speech import COLUMNS, measure, speech_markers
from search_spaces.branches.markers.catalogue import names
from tests import tiny

RATE = 16000


def vowel(seconds, hertz=120, jitter=0.0, shimmer=0.0, hnr=None):
    """Pulses that ring at two formants. Neighbours differ by a mean ``jitter`` in period and ``shimmer`` in size."""
    generator, count = np.random.default_rng(0), int(seconds * hertz) + 2
    periods, sizes = 1 + np.array([[jitter], [shimmer]]) * np.sqrt(np.pi) / 2 * generator.standard_normal((2, count))
    time, onsets = np.arange(round(seconds * RATE)) / RATE, np.cumsum([0, *periods[1:]]) / hertz
    pulse = np.searchsorted(onsets, time, "right") - 1
    since = time - onsets[pulse]
    ringing = np.sin(2 * np.pi * 700 * since) + 0.4 * np.sin(2 * np.pi * 1200 * since)
    x = sizes[pulse] * ringing * (1 - np.exp(-since / 2e-4)) * np.exp(-since * 7 * hertz)
    noise = 0 if hnr is None else x.std() * 10 ** (-hnr / 20) * generator.standard_normal(len(x))
    return (0.5 * (x + noise)).astype(np.float32)


def syllables(count, each=0.25):
    x = vowel(count * each)
    return x * (0.65 - 0.35 * np.cos(2 * np.pi * np.arange(len(x)) / RATE / each))


def spliced(*parts):
    """Numbers are seconds of silence."""
    x = np.concatenate([np.zeros(round(part * RATE)) if np.isscalar(part) else part for part in parts])
    return (x + 2e-4 * np.random.default_rng(1).standard_normal(len(x))).astype(np.float32)


def test_timing_finds_the_pauses_and_syllables_that_were_put_in():
    x = spliced(1.5, syllables(4), 0.5, syllables(8), 2.5, syllables(2), 0.1, syllables(2), 0.9, syllables(8), 1)
    found = measure(x)
    expected = {
        "phonation_share": 61, "pause_rate": 18, "long_pause_rate": 6, "pause_mean": 1.3, "pause_median": 0.9,
        "pause_variation": 81.4, "run_mean": 6.1 / 4, "run_variation": 36, "run_syllables": 6, "speech_rate": 2.4,
        "articulation_rate": 24 / 6.1,
    }  # fmt: skip
    assert {name: found[name] for name in expected} == approx(expected, rel=0.04)
    assert measure(syllables(8))["rhythm_variation"] < 5
    uneven = np.concatenate([syllables(1, each) for each in (0.15, 0.15, 0.45, 0.45) * 3])
    assert measure(uneven)["rhythm_variation"] == approx(53, abs=6)  # the intervals are 0.15, 0.3, 0.45 and 0.3 s


def test_gain_and_length_change_no_marker():
    x = spliced(decode(DEMO.parent / "audio" / "demo01.ogg")[: 6 * RATE], 1)
    found = measure(x)
    assert measure(0.02 * x + 0.001) == approx(found, rel=0.01, abs=0.02, nan_ok=True)
    assert measure(np.tile(x, 4)) == approx(measure(np.tile(x, 8)), rel=0.1, abs=0.1)


@pytest.mark.parametrize("background", ["hum", "hiss"])
def test_noise_does_not_fill_a_pause_in_speech(background):
    said = decode(DEMO.parent / "audio" / "demo01.ogg")[: 3 * RATE]
    x = spliced(said, 3, said)
    noise = vowel(9, 100) if background == "hum" else np.random.default_rng(0).standard_normal(len(x))
    clean, noisy = measure(x), measure(x + (0.15 * said.std() / noise.std() * noise).astype(np.float32))
    for name in ("phonation_share", "long_pause_rate", "pitch_median"):
        assert noisy[name] == approx(clean[name], rel=0.12)


def hiss(seconds, like, decibels):
    noise = np.random.default_rng(2).standard_normal(round(seconds * RATE))
    return (like.std() * 10 ** (decibels / 20) * noise).astype(np.float32)


def test_a_breath_is_a_pause_and_a_fading_vowel_is_not():
    said, held = decode(DEMO.parent / "audio" / "demo01.ogg")[: 3 * RATE], vowel(1)
    silent, breathed = (measure(spliced(1, said, gap, said)) for gap in (0.5, hiss(0.5, said, -22)))
    assert breathed["phonation_share"] == approx(silent["phonation_share"], abs=1)
    assert measure(np.concatenate([held, hiss(1, held, -8), held]))["pause_rate"] == 0
    waning = vowel(3) * np.geomspace(1, 0.1, 3 * RATE, dtype=np.float32)
    assert measure(np.tile(waning, 2))["pause_rate"] == 0


def test_a_whistling_consonant_is_no_pitch():
    assert measure(np.concatenate([vowel(1, 100), vowel(0.3, 480), vowel(1, 100)]))["pitch_sd"] < 0.3


def test_a_join_neither_makes_a_pause_nor_hides_one(tmp_path):
    run, other = syllables(4), vowel(1, 250)
    tiny.write_wav(tmp_path / "a.wav", spliced(run, 0.6, run, 0.7, other, 0.7, run, 3, other, 0.2, run))
    kept = Recording("a", "a", tmp_path / "a.wav", digest=str(tmp_path), keep=((0, 3.3), (4.3, 9), (10, 11.2)))
    found, whole = (dict(zip(COLUMNS, row, strict=True)) for row in speech_markers([kept, replace(kept, keep=None)]))
    assert found["pause_mean"] == approx(1.8, abs=0.05) and found["pause_rate"] == approx(2 * 60 / 7.6, rel=0.02)
    assert found["run_mean"] == approx(1, abs=0.05) and found["pitch_range"] < 0.1 < 10 < whole["pitch_range"]


@pytest.mark.parametrize("hertz", [70, 123, 220, 410])
def test_a_steady_vowel_has_its_pitch_and_no_perturbation(hertz):
    found = measure(vowel(1, hertz))
    assert found["pitch_median"] == approx(hertz, rel=0.002) and found["pitch_sd"] < 0.05
    assert found["jitter"] < 0.15 and found["shimmer"] < 1 and found["hnr"] > 25
    assert (found["phonation_share"], found["pause_rate"]) == (100, 0)
    assert np.isnan([found[name] for name in ("pause_mean", "run_mean", "run_syllables")]).all()


def test_the_voice_has_the_jitter_shimmer_noise_and_melody_that_were_put_in():
    for size in (0.5, 2):
        assert measure(vowel(3, jitter=size / 100))["jitter"] == approx(size, rel=0.15)
        assert measure(vowel(3, shimmer=4 * size / 100))["shimmer"] == approx(4 * size, rel=0.15)
    rough, clear = (measure(vowel(1, hnr=hnr)) for hnr in (8, 20))
    assert (rough["hnr"], clear["hnr"]) == approx((8, 20), abs=1.5) and rough["cpp"] < clear["cpp"] - 3
    glide = measure(librosa.chirp(fmin=100, fmax=200, sr=RATE, duration=2).astype(np.float32))
    assert [glide[f"pitch_{name}"] for name in ("sd", "range", "speed")] == approx([12**0.5, 9.6, 6], rel=0.04)


def test_a_soft_vowel_beside_a_loud_one_is_voice_too():
    found = measure(np.concatenate([vowel(2, 120), 0.08 * vowel(3, 180)]))
    assert found["pitch_median"] == approx(180, rel=0.01) and found["pause_rate"] == 0


def test_the_spectrum_is_librosas():
    x = vowel(1, hnr=15)
    mel = librosa.feature.melspectrogram(y=x, sr=RATE, n_fft=512, win_length=400, hop_length=160, n_mels=40)
    expected = librosa.feature.mfcc(S=librosa.power_to_db(mel), n_mfcc=14)[1:].mean(1)
    found = measure(x)
    assert [found[f"mfcc{n}_mean"] for n in range(1, 14)] == approx(expected, abs=0.6)


def test_what_is_undefined_is_nan():
    hiss = measure(np.random.default_rng(0).standard_normal(RATE).astype(np.float32))
    assert np.isnan([hiss[name] for name in names("timing", "voice")]).all() and np.isfinite(hiss["mfcc1_mean"])
    for x in (np.zeros(RATE, np.float32), vowel(0.005), vowel(0.05)):
        assert np.isnan(list(measure(x).values())).all()


def test_a_recording_is_measured_once(tmp_path, monkeypatch):
    tiny.write_wav(tmp_path / "a.wav", vowel(0.5))
    recordings = [Recording("a", "a", tmp_path / "a.wav", digest=str(tmp_path))]
    first = speech_markers(recordings)
    monkeypatch.delattr(speech, "measure")
    assert np.array_equal(speech_markers(recordings), first, equal_nan=True) and first.dtype == np.float32
