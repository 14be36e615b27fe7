"""Recognise files that were cut short. FFmpeg decodes what is left of most of them without complaint."""

import struct
from typing import BinaryIO

from experiments.corpus.formats.chunks import Extent, id3_size

OGG_PAGE = 65_307  # the most bytes in one
STATING = ("flac", "mov", "mxf", "au", "nistsphere", "wv", "ape", "tta")  # whose length FFmpeg takes from the header
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
MATROSKA_SEGMENT = bytes.fromhex("18538067")
FLV_SIZE = b"\0\x08filesize\0"


def shortfall(file: BinaryIO, kind: str, extent: Extent | None, stated: float | None, seconds: float) -> str | None:
    """Say what shows that a file was cut short, or return None if nothing does.

    Args:
        file: The open file.
        kind: FFmpeg's first name for the file's format.
        extent: Where the samples lie, if the format is a series of chunks.
        stated: FFmpeg's figure for the length in seconds, which is only a guess in some formats.
        seconds: The length of what was decoded.
    """
    file.seek(0)
    if extent:
        declared = seconds * extent.declared / extent.held if extent.declared and extent.held else None
    else:
        declared = _mp3_seconds(file) if kind == "mp3" else stated if kind in STATING else None
    slack = 0.3 if kind in ("mp3", "mov", "mxf") else 0.01  # lossy encoders pad both ends
    if declared and seconds < declared - slack:
        return f"the header says {declared:.1f} s, it holds {seconds:.1f} s"
    if kind == "ogg" and _ends_inside_page(file):
        return f"the file ends in mid-page after {seconds:.1f} s"
    if (size := _declared_bytes(file, kind)) > (total := file.seek(0, 2)):
        return f"the header says {size:,.0f} bytes, it holds {total:,}"
    return None


def _ends_inside_page(file: BinaryIO) -> bool:
    """An Ogg file states no length, but each of its pages does."""
    file.seek(max(file.seek(0, 2) - OGG_PAGE, 0))
    tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _declared_bytes(file: BinaryIO, kind: str) -> float:
    """Return the size that a video container gives for itself, or 0 if it was written as a stream and gives none."""
    file.seek(0)
    head = file.read(4096).ljust(4200, b"\0")
    if kind == "avi" and (size := int.from_bytes(head[4:8], "little")) != 2**32 - 1:
        return size
    if kind == "asf" and (at := head.find(ASF_PROPERTIES)) > 0 and not head[at + 88] & 1:  # the flag of a broadcast
        return int.from_bytes(head[at + 40 : at + 48], "little")
    if kind == "flv" and (at := head.find(FLV_SIZE)) > 0:
        return float(struct.unpack_from(">d", head, at + len(FLV_SIZE))[0])
    if kind == "matroska" and (at := head.find(MATROSKA_SEGMENT)) > 0:
        width = 9 - head[at + 4].bit_length()  # the number's leading zeros give its width
        unknown = 2 ** (7 * width) - 1
        size = int.from_bytes(head[at + 4 : at + 4 + width], "big") & unknown
        return 0 if size == unknown else size
    return 0


def _mp3_seconds(file: BinaryIO) -> float | None:
    """Compute the length from the count of frames in a Xing or Info header, which follows any ID3 tag."""
    file.seek(id3_size(file.read(10)))
    frame = file.read(64)
    start = max(frame.find(b"Xing"), frame.find(b"Info"))
    if len(frame) < 64 or frame[0] != 0xFF or not 0 < start <= 38 or not frame[start + 7] & 1:
        return None
    version = frame[1] >> 3 & 3  # 3 is MPEG 1, 2 is MPEG 2 and 0 is MPEG 2.5
    rate = (44_100, 48_000, 32_000, 44_100)[frame[2] >> 2 & 3] / {3: 1, 2: 2}.get(version, 4)
    return int.from_bytes(frame[start + 8 : start + 12], "big") * (1152 if version == 3 else 576) / rate
