"""Decode one audio track of a file to 16 kHz mono, and say what had to be repaired."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import soxr
from av.container import InputContainer

from experiments.corpus.formats import chunks
from experiments.corpus.formats.channels import Downmix
from experiments.corpus.formats.timeline import Timeline, with_silence
from experiments.corpus.formats.truncation import shortfall
from experiments.corpus.recording import SAMPLE_RATE, Encoding
from search_spaces.errors import InputError

# Playlists are left out, because they name other files.
FORMATS = (
    "wav,w64,flac,mov,ogg,mp3,aac,aiff,asf,matroska,nistsphere,caf,au,amr,"
    "avi,flv,mpeg,mpegts,mxf,dv,rm,ac3,eac3,wv,ape,tta,voc,dss,gsm"
)
GUESSED = ("mp3", "aac")  # FFmpeg guesses their length from the first frames, and a quiet start makes it far too long
BROADCAST = ("mp3", "mpeg", "mpegts")  # tags between frames, or a start in mid-frame, fail to decode harmlessly
# An undecodable packet of at most this many bytes is no damage: it is a pause in AMR, or half a last sample in PCM.
HARMLESS_BYTES = {"amr": 7, "pcm": 64}
MOST_SECONDS = 3 * 3600
BLOCK = 2**16  # samples converted at a time


@dataclass
class Decoded:
    """The sound of a file.

    Attributes:
        samples: The float32 samples, in mono at 16 kHz.
        encoding: How the file stores them.
        repairs: A sentence for each thing that was repaired or guessed, mapped to this file's figures for it.
        plain: Whether the samples are simply the mean of the first track's channels, as FFmpeg decodes them.
    """

    samples: np.ndarray
    encoding: Encoding
    repairs: dict[str, str] = field(default_factory=dict)
    plain: bool = True


class Media:
    """The audio or video file at ``path``, which is open as ``file``. A ``channel``, from 0, is read alone."""

    def __init__(self, path: Path, file: BinaryIO, channel: int | None = None) -> None:
        self._channel = channel
        self.path, self._file, self._extent = path, file, chunks.extent(file)
        if self._extent and self._extent.joined:
            raise InputError(
                f"{path}: the file is several audio files joined byte by byte, and its header covers only one. "
                "Join them in an audio editor."
            )

    def open(self) -> InputContainer:
        """Open the file with FFmpeg from its start, with its header corrected if that is stale."""
        stale = self._extent if self._extent and self._extent.patches else None
        source = chunks.Mended(self._file, stale) if stale else str(self.path.absolute())
        return av.open(source, "r", container_options={"format_whitelist": FORMATS})

    def decode(self, container: InputContainer, track: int) -> Decoded:
        """Decode the audio track numbered ``track``, from 0, of a ``container`` that ``open`` has just returned."""
        stream, kind = container.streams.audio[track], container.format.name.split(",")[0]
        stated = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else None
        self._limit(self._counted_seconds(track) if kind in GUESSED and (stated or 0) > MOST_SECONDS else stated or 0)
        timeline, faults = Timeline(kind, (container.start_time or 0) / av.time_base), list[int]()
        mixes: dict[int, Downmix] = {}
        samples = self._samples(timeline.follow(_frames(container, track, faults)), mixes)
        if [mix for mix in mixes.values() if mix.review()]:
            with self.open() as again:
                samples = self._samples(_frames(again, track, []), mixes)
        gaps = timeline.gaps()
        missing = sum(size for _, size in gaps) / SAMPLE_RATE
        self._limit((seconds := len(samples) / SAMPLE_RATE + missing) - 1)

        if sign := shortfall(self._file, kind, self._extent, stated, seconds):
            raise InputError(f"{self.path}: the audio is cut short: {sign}")
        context = stream.codec_context
        encoding = Encoding(context.rate, context.codec.canonical_name, context.channels)
        faults = [size for size in faults if size > HARMLESS_BYTES.get(encoding.codec[:3], -1)]
        if len(faults) > (2 + seconds / 10 if kind in BROADCAST else 0):
            raise InputError(f"{self.path}: the audio is damaged: {len(faults)} of its packets cannot be decoded")

        repairs = {}
        if gaps:
            samples = with_silence(samples, gaps)
            repairs["The timestamps have a gap or start late, so silence was put in"] = f"{missing:.1f} s"
        if any(mix.inverted for mix in mixes.values()):
            repairs["The channels cancel each other, so one was inverted before mixing"] = ""
        if dead := max((mix.dead for mix in mixes.values()), default=0):
            repairs["A channel is dead, so the level is that of the others"] = f"{dead} of {encoding.channels}"
        plain = not repairs and track == 0
        if self._extent and self._extent.patches:
            plain &= self._extent.harmless
            if self._extent.declared is not None:
                said = seconds * self._extent.declared / max(self._extent.held, 1)
                repairs["The header understates the length, so all was read"] = f"{seconds:.1f} s, not {said:.1f} s"
        return Decoded(samples, encoding, repairs, plain)

    def _limit(self, seconds: float) -> None:
        if seconds > MOST_SECONDS:
            raise InputError(f"{self.path}: the audio is longer than the limit of {MOST_SECONDS // 3600} hours")

    def _counted_seconds(self, track: int) -> float:
        with self.open() as container:
            stream = container.streams.audio[track]
            return float(sum(packet.duration or 0 for packet in container.demux(stream)) * (stream.time_base or 0))

    def _samples(self, frames: Iterable[av.AudioFrame], mixes: dict[int, Downmix]) -> np.ndarray:
        data = bytearray()
        for block in _mono(frames, mixes, self._channel):
            data += block.data
            self._limit(len(data) / 4 / SAMPLE_RATE - 1)
        return np.frombuffer(data, np.float32)


def _frames(container: InputContainer, track: int, faults: list[int]) -> Iterator[av.AudioFrame]:
    """Decode what can be decoded, and add the size of each other packet to ``faults``."""
    for packet in container.demux(container.streams.audio[track]):
        try:
            yield from packet.decode()
        except av.InvalidDataError, av.PatchWelcomeError:
            faults.append(packet.size)


def _mono(frames: Iterable[av.AudioFrame], mixes: dict[int, Downmix], channel: int | None) -> Iterator[np.ndarray]:
    """Files that were joined may change their rate or channels midway, so each stretch has its place in ``mixes``."""
    stretches = groupby(frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name))
    for number, ((rate, *_), stretch) in enumerate(stretches):
        to_float, downmix = av.AudioResampler(format="flt"), mixes.setdefault(number, Downmix(rate, channel))
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        for block in _blocks(stretch):
            for frame in to_float.resample(block):
                yield resampler.resample_chunk(downmix.mix(frame.to_ndarray().reshape(frame.samples, -1)))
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
