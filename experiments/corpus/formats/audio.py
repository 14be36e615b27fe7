"""Audio of any usual format, rate and channel count, as 16 kHz mono."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import soxr
from av.container import InputContainer

from experiments.corpus.formats.reading import opened
from experiments.corpus.formats.truncation import declared_seconds, ends_inside_page
from experiments.corpus.recording import SAMPLE_RATE, Recording
from search_spaces.errors import InputError

SUFFIXES = (".wav", ".flac", ".m4a", ".ogg", ".opus", ".mp3", ".aac", ".aiff", ".aif", ".wma", ".webm", ".mp4")
FORMATS = "wav,w64,flac,mov,ogg,mp3,aac,aiff,asf,matroska,nistsphere,caf,au,amr"  # no playlists: they name other files
MOST_BYTES = 16 * 10**9
MOST_SECONDS = 3 * 3600
LEAST_SECONDS = 0.1
SILENCE = 2e-4  # from peak to peak: a few steps of 16-bit audio
LOUDEST = 1e6
BLOCK = 2**16  # samples converted at a time


def waveform(recording: Recording) -> np.ndarray:
    """The float32 samples that a model hears: those within ``recording.keep``."""
    if recording.audio is None:
        raise InputError(f"{recording.id} has no audio")
    samples = decode(recording.audio)
    if recording.keep is None:
        return samples
    parts = [samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] for start, end in recording.keep]
    return np.concatenate([samples[:0], *parts])


def decode(path: Path) -> np.ndarray:
    """The whole file, as the mean of its channels. Audio that cannot be trusted is refused."""
    with opened(path, MOST_BYTES) as file:
        try:
            with _open(path) as container:
                samples = _samples(container, file, path)
        except av.FFmpegError:
            file.seek(0)
            web_page = file.read(200).lstrip().startswith(b"<")
            cause = "it is a web page, as a failed download leaves" if web_page else "it is damaged or is not audio"
            raise InputError(f"{path}: cannot decode the file: {cause}") from None
    if not len(samples):
        raise InputError(f"{path}: the audio is empty: it holds no samples")
    if len(samples) < LEAST_SECONDS * SAMPLE_RATE:
        raise InputError(f"{path}: the audio is shorter than {LEAST_SECONDS} s")
    low, high = float(samples.min()), float(samples.max())
    if not -LOUDEST < low <= high < LOUDEST:
        raise InputError(f"{path}: the audio has samples that are not finite, or are far out of range")
    if high - low < SILENCE:
        raise InputError(f"{path}: the audio is silent, or its channels cancel each other")
    return samples


def _open(path: Path) -> InputContainer:
    return av.open(str(path.absolute()), container_options={"format_whitelist": FORMATS})


def _samples(container: InputContainer, file: BinaryIO, path: Path) -> np.ndarray:
    if not container.streams.audio or container.streams.audio[0].codec_context is None:
        raise InputError(f"{path}: the file has no audio track that can be decoded")
    stream, kind = container.streams.audio[0], container.format.name
    stated = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else None
    too_long = InputError(f"{path}: the audio is longer than the limit of {MOST_SECONDS // 3600} hours")
    if stated and stated > MOST_SECONDS and (kind != "mp3" or _counted_seconds(path) > MOST_SECONDS):
        raise too_long

    data, faults = bytearray(), list[int]()
    for block in _mono(_frames(container, faults)):
        data += block.tobytes()
        if len(data) > 4 * SAMPLE_RATE * (MOST_SECONDS + 1):
            raise too_long
    samples = np.frombuffer(data, np.float32)

    seconds, declared = len(samples) / SAMPLE_RATE, declared_seconds(file, kind, stated)
    slack = 0.01 if kind in ("wav", "flac") else 0.3  # lossy encoders pad both ends
    if declared and seconds < declared - slack:
        raise InputError(f"{path}: the audio is cut short: the header says {declared:.1f} s, it holds {seconds:.1f} s")
    if kind == "ogg" and ends_inside_page(file):
        raise InputError(f"{path}: the audio is cut short: the file ends in mid-page after {seconds:.1f} s")
    if len(faults) > (2 + seconds / 10 if kind == "mp3" else 0):  # tags between MP3 frames fail to decode, harmlessly
        raise InputError(f"{path}: the audio is damaged: {len(faults)} of its packets cannot be decoded")
    return samples


def _counted_seconds(path: Path) -> float:
    """FFmpeg guesses an MP3's length from its first frames, and a quiet start makes the guess far too long."""
    with _open(path) as container:
        stream = container.streams.audio[0]
        return float(sum(packet.duration or 0 for packet in container.demux(stream)) * (stream.time_base or 0))


def _frames(container: InputContainer, faults: list[int]) -> Iterator[av.AudioFrame]:
    """Decode what can be decoded, and add the size of each other packet to ``faults``."""
    for packet in container.demux(container.streams.audio[0]):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            faults.append(packet.size)


def _mono(frames: Iterable[av.AudioFrame]) -> Iterator[np.ndarray]:
    # Files that were joined may change their rate or channels midway.
    for (rate, *_), run in groupby(frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)):
        to_float = av.AudioResampler(format="flt")
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        for block in _blocks(run):
            for frame in to_float.resample(block):
                channels = frame.to_ndarray().reshape(frame.samples, -1).T
                with np.errstate(all="ignore"):  # samples that are not finite are refused later
                    mean = sum(channels[1:], channels[0]) / len(channels)  # FFmpeg's own downmix is 3 dB louder
                yield resampler.resample_chunk(mean)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _blocks(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Codecs give about 20 ms at a time, and converting so little costs more than decoding it."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        queue.write(frame)
        if queue.samples >= BLOCK and (block := queue.read()):
            yield block
    if block := queue.read():
        yield block
