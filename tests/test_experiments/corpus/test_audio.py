import numpy as np
import pytest
import soundfile

from experiments import parallel
from experiments.corpus.formats import track
from experiments.corpus.formats.audio import decode, waveform
from experiments.corpus.recording import Recording
from experiments.corpus.survey import survey
from search_spaces.errors import InputError
from tests.test_experiments.corpus.samples import RATE, babble, write, write_audio

SPEECH = babble(0, 3)


@pytest.mark.parametrize(
    ("name", "rate", "channels"),
    [
        ("a.wav", 16_000, 1),
        ("a.wav", 8_000, 2),
        ("a.wav", 96_000, 10),
        ("a.flac", 44_100, 8),
        ("a.mp3", 44_100, 2),
        ("a.mp3", 22_050, 1),
        ("a.m4a", 44_100, 2),
        ("a.ogg", 48_000, 1),
        ("é: a.WAV", 11_025, 1),
    ],
)
def test_every_format_gives_the_same_samples_at_the_same_level(tmp_path, name, rate, channels):
    samples = decode(write_audio(tmp_path / name, SPEECH, rate, channels))
    assert samples.dtype == np.float32
    assert len(samples) == pytest.approx(len(SPEECH), abs=400)
    if rate == 22_050:  # at MPEG-2's rates, the encoder may understate its delay
        samples = samples[-len(SPEECH) :]
    assert np.corrcoef(samples[:40_000], SPEECH[:40_000])[0, 1] > 0.9
    assert samples.std() == pytest.approx(SPEECH.std(), rel=0.1)


def test_mono_is_the_mean_of_the_channels(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([SPEECH, other := babble(1, 3) / 8], 1), RATE, "FLOAT")
    np.testing.assert_array_equal(decode(tmp_path / "a.wav"), (SPEECH + other) / 2)


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", RATE, 1) as file:
        file.title = "Jos?"
        file.write(SPEECH)
    path.write_bytes(path.read_bytes().replace(b"Jos?", b"Jos\xe9"))
    assert len(decode(path)) == len(SPEECH)


def test_joined_mp3_files_are_read_whole_though_the_rate_changes(tmp_path):
    parts = [write_audio(tmp_path / f"{rate}.mp3", SPEECH, rate).read_bytes() for rate in (44_100, 32_000)]
    (tmp_path / "joined.mp3").write_bytes(b"".join(parts))
    assert len(decode(tmp_path / "joined.mp3")) / RATE == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "m4a", "ogg", "aiff", "caf", "w64", "rf64", "au"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    path = write_audio(tmp_path / f"half.{suffix}", SPEECH, 48_000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    with pytest.raises(InputError, match=f"half.{suffix}: the audio is cut short"):
        decode(path)


def test_a_streamed_wav_has_no_length_to_fall_short_of(tmp_path):
    data = bytearray(write_audio(tmp_path / "a.wav", SPEECH).read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(data)
    assert len(decode(tmp_path / "a.wav")) == len(SPEECH)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (SPEECH[:0], "no samples"),
        (SPEECH[:300], "shorter than"),
        (0 * SPEECH + 0.2, "silent"),
        (np.r_[SPEECH, np.nan], "not finite"),
        (np.r_[SPEECH, np.inf], "not finite"),
    ],
)
def test_useless_audio_is_named(tmp_path, samples, cause):
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    with pytest.raises(InputError, match=f"a.wav: .*{cause}"):
        decode(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "empty"), ("<html>Log in</html>", "web page"), ("ffconcat version 1.0\nfile b.wav\n", "not audio")],
)
def test_a_file_that_is_not_audio_is_named(tmp_path, text, cause):
    write_audio(tmp_path / "b.wav")
    with pytest.raises(InputError, match=f"a.mp3: .*{cause}"):
        decode(write(tmp_path / "a.mp3", text))


@pytest.mark.parametrize("suffix", ["flac", "mp3"])
def test_audio_over_the_limit_is_refused_before_decoding(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(track, "MOST_SECONDS", 2)
    monkeypatch.delattr(track, "_frames")
    with pytest.raises(InputError, match="longer than the limit"):
        decode(write_audio(tmp_path / f"a.{suffix}", SPEECH))


def test_waveform_is_cut_to_the_spans_kept(tmp_path):
    whole = decode(path := write_audio(tmp_path / "a.wav", SPEECH))
    cut = waveform(Recording("a", "a", path, keep=((0, 0.5), (2, 3))))
    np.testing.assert_array_equal(cut, np.r_[whole[:8000], whole[32_000:]])
    assert len(waveform(Recording("a", "a", path, keep=()))) == 0


def test_worker_processes_return_lengths_and_faults(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "SMALL_BYTES", 0)
    good, bad = write_audio(tmp_path / "a.wav", babble(77, 2)), write(tmp_path / "b.wav", "text")
    found = survey([good, bad])
    assert found[good].seconds == 2
    assert "b.wav: cannot decode" in str(found[bad])
