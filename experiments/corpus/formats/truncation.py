"""Files that were cut short. FFmpeg decodes what is left of a WAV, MP3 or Ogg file without complaint."""

import struct
from typing import BinaryIO

OGG_PAGE = 65_307  # the most bytes in one


def declared_seconds(file: BinaryIO, container: str, stated: float | None) -> float | None:
    """The length that the header promises, or None. ``stated`` is FFmpeg's figure, which may be a guess."""
    file.seek(0)
    if container == "wav":
        return _wav_seconds(file)
    if container == "mp3":
        return _mp3_seconds(file)
    return stated if container == "flac" or "m4a" in container else None


def ends_inside_page(file: BinaryIO) -> bool:
    """An Ogg file states no length, but each of its pages does."""
    file.seek(max(file.seek(0, 2) - OGG_PAGE, 0))
    tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _wav_seconds(file: BinaryIO) -> float | None:
    if file.read(12)[:4] != b"RIFF":
        return None
    byte_rate = 0
    while len(head := file.read(8)) == 8:
        name, size = struct.unpack("<4sI", head)
        start = file.tell()
        if name == b"fmt ":
            byte_rate = int.from_bytes(file.read(12)[8:], "little")
        elif name == b"data":
            streamed = size >= 0x7FFF0000  # a placeholder, from a program that could not go back to fill it in
            cut = start + size > file.seek(0, 2)
            return size / byte_rate if byte_rate and cut and not streamed else None
        file.seek(start + size + size % 2)
    return None


def _mp3_seconds(file: BinaryIO) -> float | None:
    """From the count of frames in a Xing or Info header, which follows any ID3 tag."""
    tag = file.read(10)
    file.seek(10 + sum(byte << 7 * place for place, byte in enumerate(tag[:5:-1])) if tag[:3] == b"ID3" else 0)
    frame = file.read(64)
    start = max(frame.find(b"Xing"), frame.find(b"Info"))
    if len(frame) < 64 or frame[0] != 0xFF or not 0 < start <= 38 or not frame[start + 7] & 1:
        return None
    version = frame[1] >> 3 & 3  # 3 is MPEG 1, 2 is MPEG 2 and 0 is MPEG 2.5
    rate = (44_100, 48_000, 32_000, 44_100)[frame[2] >> 2 & 3] / {3: 1, 2: 2}.get(version, 4)
    return int.from_bytes(frame[start + 8 : start + 12], "big") * (1152 if version == 3 else 576) / rate
