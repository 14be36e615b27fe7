import struct
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from av.stream import Disposition

from experiments.corpus.formats.audio import SUFFIXES, decode, read_audio, waveform
from experiments.corpus.leaks.fingerprints import VERSION
from experiments.corpus.survey import file_digest, remembered, survey
from experiments.features import cache
from search_spaces.errors import InputError
from tests.test_experiments.corpus.samples import RATE, babble, load, write, write_audio

SPEECH, OTHER = babble(0, 3), babble(1, 3)
LIST = b"LIST" + struct.pack("<I", 5004) + b"INFO" + b"remark " * 714 + b"ok"
ID3 = b"ID3\3\0\0\0\0\x20\0" + bytes(range(256)) * 16


def tone(hertz, seconds=2.0, rate=RATE):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def strength(samples, hertz):
    return 2 * abs(samples @ np.exp(2j * np.pi * hertz * np.arange(len(samples)) / RATE)) / len(samples)


def mux(path, *tracks, codec="aac", defaults=(), video=0, rate=RATE):
    """Write ``tracks``, each a list of pairs of a starting time and samples, beside ``video`` seconds of picture."""
    with av.open(str(path), "w") as container:
        streams = [container.add_stream(codec, rate, layout="mono", options={"b": "32k"}) for _ in tracks]
        for number in defaults:
            streams[number].disposition = Disposition.default
        packets = []
        if video:
            picture = container.add_stream("mpeg2video" if path.suffix == ".ts" else "mpeg4", 25, width=32, height=32)
            for number in range(25 * video):
                frame = av.VideoFrame.from_ndarray(np.zeros((48, 32), np.uint8), format="yuv420p")
                frame.pts = number
                packets += picture.encode(frame)
            packets += picture.encode(None)
        for stream, pieces in zip(streams, tracks, strict=True):
            whole = np.concatenate([samples for _, samples in pieces])
            frame = av.AudioFrame.from_ndarray(whole[None], format="flt", layout="mono")
            frame.rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            places = np.cumsum([0, *(len(samples) / rate for _, samples in pieces[:-1])])
            for packet in [*stream.encode(frame), *stream.encode(None)]:
                piece = max(np.searchsorted(places, float(packet.pts * packet.time_base), "right") - 1, 0)
                packet.pts = packet.dts = packet.pts + round((pieces[piece][0] - places[piece]) / packet.time_base)
                packets.append(packet)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def stale(path, seconds, trailer=b""):
    """Write SPEECH under the header that a recorder had written after ``seconds``."""
    soundfile.write(path, SPEECH[: round(seconds * RATE)], RATE, "PCM_16")
    header = path.read_bytes()[: path.stat().st_size - 2 * round(seconds * RATE)]
    soundfile.write(path, SPEECH, RATE, "PCM_16")
    right = decode(path)
    path.write_bytes(header + path.read_bytes()[len(header) :] + trailer)
    return right


@pytest.mark.parametrize("seconds", [0, 0.5, 2.9])
@pytest.mark.parametrize("suffix", ["wav", "rf64", "w64", "aiff", "caf"])
def test_a_stale_header_hides_nothing(tmp_path, suffix, seconds):
    right = stale(path := tmp_path / f"a.{suffix}", seconds)
    decoded = read_audio(path)
    np.testing.assert_array_equal(decoded.samples, right)
    assert list(decoded.repairs.values()) == [f"3.0 s, not {seconds:.1f} s"]


@pytest.mark.parametrize("seconds", [0, 1, 3])
@pytest.mark.parametrize("trailer", [LIST, ID3, LIST + ID3 + b"TAG".ljust(128)], ids=["list", "id3", "all"])
def test_metadata_after_the_samples_is_not_audio(tmp_path, trailer, seconds):
    right = stale(path := tmp_path / "a.wav", seconds, trailer)
    decoded = read_audio(path)
    np.testing.assert_array_equal(decoded.samples, right)
    assert bool(decoded.repairs) == (seconds < 3)


@pytest.mark.parametrize("trailer", [bytes(50_000), b"\0\0" + LIST, b"own1" + LIST[4:], LIST[:3000], b"\x01\x02" * 9])
def test_padding_and_unknown_chunks_are_not_audio(tmp_path, trailer):
    right = stale(path := tmp_path / "a.wav", 3, trailer)
    decoded = read_audio(path)
    assert (len(decoded.samples), decoded.repairs, decoded.plain) == (len(right), {}, True)


def test_wav_files_joined_byte_by_byte_are_refused(tmp_path):
    path = write_audio(tmp_path / "a.wav", SPEECH)
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(InputError, match="a.wav: the file is several audio files"):
        decode(path)


HALF = np.repeat(np.float32([1, -1]), len(SPEECH) // 2)


@pytest.mark.parametrize(
    ("channels", "right"),
    [
        ([SPEECH, -SPEECH], SPEECH),
        ([SPEECH, -SPEECH / 2], 0.75 * SPEECH),
        ([SPEECH, OTHER / 4 - 0.75 * SPEECH], 0.875 * SPEECH - OTHER / 8),
        ([SPEECH, SPEECH * HALF], SPEECH),
        ([SPEECH, SPEECH, -SPEECH, -SPEECH], SPEECH),
        ([0 * SPEECH, SPEECH], SPEECH),
        ([SPEECH, OTHER / 1000, 0 * SPEECH, -SPEECH], SPEECH + OTHER / 2000),
    ],
)
def test_channels_neither_cancel_nor_weaken_the_sound(tmp_path, channels, right):
    soundfile.write(tmp_path / "a.wav", np.stack(channels, 1), RATE, "FLOAT")
    decoded = read_audio(tmp_path / "a.wav")
    assert (decoded.samples - right).std() < 0.03 * right.std()
    assert decoded.repairs and not decoded.plain


@pytest.mark.parametrize("second", [SPEECH, OTHER, OTHER / 30, np.roll(SPEECH, 5), np.roll(SPEECH, 150)])
def test_ordinary_stereo_is_left_as_its_mean(tmp_path, second):
    soundfile.write(tmp_path / "a.wav", np.stack([SPEECH, second], 1), RATE, "FLOAT")
    decoded = read_audio(tmp_path / "a.wav")
    np.testing.assert_array_equal(decoded.samples, (SPEECH + second) / 2)
    assert decoded.plain and not decoded.repairs


@pytest.mark.parametrize(
    ("name", "tracks", "defaults", "chosen"),
    [
        ("a.m4a", [tone(440), tone(880)], [1], 2),
        ("a.mka", [tone(880), tone(440)], [0], 1),
        ("a.m4a", [0 * tone(440), tone(880)], [0], 2),
        ("a.m4a", [tone(50) / 500, tone(880)], [0], 2),
        ("a.mka", [0 * tone(440), tone(880)], [], 2),
        ("a.mka", [tone(880), tone(880) / 2], [], 1),
    ],
)
def test_the_default_track_is_read_or_else_the_only_sound(tmp_path, name, tracks, defaults, chosen):
    decoded = read_audio(mux(tmp_path / name, *([(0, one)] for one in tracks), defaults=defaults))
    assert strength(decoded.samples, 880) == pytest.approx(0.3, abs=0.03)
    assert (list(decoded.repairs.values()), decoded.plain) == ([f"track {chosen} of 2"], chosen == 1)


@pytest.mark.parametrize("defaults", [[], [0], [1, 2]])
def test_different_tracks_without_one_default_are_refused(tmp_path, defaults):
    with pytest.raises(InputError, match="a.mka: the file has 3 audio tracks"):
        decode(mux(tmp_path / "a.mka", [(0, 0 * SPEECH)], [(0, SPEECH)], [(0, OTHER)], defaults=defaults))


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize(
    ("name", "codec", "video"),
    [("a.m4a", "aac", 0), ("a.webm", "libopus", 0), ("a.mov", "aac", 8), ("a.mkv", "flac", 8), ("a.ts", "mp2", 8)],
)
def test_time_marks_cut_the_right_span_after_a_gap_or_a_late_start(tmp_path, name, codec, video, start):
    pieces = [(start, tone(300, 2 - start)), (4, np.r_[tone(300, 0.5), tone(900, 1.5), tone(300)])]
    mux(tmp_path / name, pieces, codec=codec, video=video)
    write(tmp_path / "turns.csv", "speaker,begin,end\nPAR,0,4400\nINV,4400,6100\nPAR,6100,8000\n")
    corpus = load(write(tmp_path / "manifest.csv", f"id,audio,segmentation\na,{name},turns.csv\n"), needs="audio")
    heard = waveform(corpus.recordings[0])
    assert corpus.recordings[0].seconds == pytest.approx(8, abs=0.15)
    assert max(strength(part, 900) for part in np.array_split(heard, 60)) < 0.05
    assert len(corpus.warnings) == 1 and f"Warning: {corpus.warnings[0]}" in corpus.notes


def test_many_small_gaps_add_up(tmp_path):
    path = mux(tmp_path / "a.webm", [(0.24 * n, tone(300, 0.2)) for n in range(26)], codec="libopus")
    assert len(decode(path)) / RATE == pytest.approx(6.2, abs=0.1)


def test_an_excerpt_that_kept_its_clock_gets_no_silence(tmp_path):
    decoded = read_audio(mux(tmp_path / "a.ts", [(5000, SPEECH)], codec="mp2"))
    assert (round(len(decoded.samples) / RATE), decoded.repairs) == (3, {})


def test_a_gap_counts_towards_the_limit(tmp_path):
    with pytest.raises(InputError, match="longer than the limit"):
        decode(mux(tmp_path / "a.webm", [(0, SPEECH), (10**7, SPEECH)], codec="libopus"))


def test_pauses_in_amr_are_silence(tmp_path):
    frames = b"".join(b"\x3c" + np.random.default_rng(n).bytes(31) for n in range(50))
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + frames + b"\x44" + bytes(5) + b"\x7c" * 49 + frames)
    assert len(decode(tmp_path / "a.amr")) == 3 * RATE


CONTAINERS = {"mov": "aac", "mkv": "flac", "avi": "mp2", "wmv": "wmav2", "flv": "aac", "3gp": "aac", "m4v": "aac"}


@pytest.mark.parametrize(("suffix", "codec"), [*CONTAINERS.items(), ("mpg", "mp2"), ("ts", "aac"), ("wv", "wavpack")])
def test_recordings_in_other_containers_are_found_in_class_folders(tmp_path, suffix, codec):
    (tmp_path / "AD").mkdir()
    mux(tmp_path / "AD" / f"a.{suffix}", [(0, SPEECH)], codec=codec)
    (one,) = load(tmp_path, needs="audio").recordings
    assert (one.seconds, one.encoding) == (pytest.approx(3, abs=0.15), (RATE, codec, 1))
    assert waveform(one).std() == pytest.approx(SPEECH.std(), rel=0.1)


@pytest.mark.parametrize(("suffix", "form"), [("sph", "NIST"), ("au", "AU"), ("w64", "W64"), ("caf", "CAF")])
def test_other_lossless_formats_are_read(tmp_path, suffix, form):
    soundfile.write(path := tmp_path / f"a.{suffix}", SPEECH, RATE, "PCM_16", format=form)
    assert path.suffix in SUFFIXES
    np.testing.assert_allclose(decode(path), SPEECH, atol=1e-4)


@pytest.mark.parametrize("suffix", ["mkv", "avi", "wmv", "flv"])
def test_a_truncated_video_container_is_named(tmp_path, suffix):
    path = mux(tmp_path / f"a.{suffix}", [(0, SPEECH)], codec=CONTAINERS[suffix])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    with pytest.raises(InputError, match="cut short"):
        decode(path)


def test_only_a_file_whose_samples_were_repaired_gets_a_new_digest(tmp_path):
    stale(short := tmp_path / "short.wav", 0.7)
    stale(unsized := tmp_path / "unsized.wav", 0)  # which FFmpeg reads to its end
    sound = write_audio(tmp_path / "sound.wav", OTHER)
    cache.save(cache.entry("sounds", VERSION, file_digest(short)), np.int32([[11_200, 0], [3, 9]]))  # as 0.2.0 left it
    found = survey([short, unsized, sound])
    assert [one.seconds for one in found.values()] == [3, 3, 3]
    assert [one.digest == file_digest(path) for path, one in found.items()] == [False, True, True]
    for known in remembered([file_digest(short), found[short].digest]):
        np.testing.assert_array_equal(known.peaks, found[unsized].peaks)


def test_a_damaged_survey_entry_is_computed_again(tmp_path):
    survey([path := write_audio(tmp_path / "a.wav", babble(31, 2))])
    cache.entry("sounds", VERSION, file_digest(path)).write_bytes(b"")
    assert survey([path])[path].seconds == 2
