"""WAV, RF64, Wave64, AIFF and CAF files, whose headers may give the wrong size for their samples.

These formats are a series of chunks, each with a name and a size. A recorder that crashes or loses power leaves the
size that it last wrote, and FFmpeg stops there without complaint. Such a header is called stale.
"""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, BinaryIO

PLACEHOLDER = 0x7F000000  # a program that cannot go back to fill in a size writes at least this much
LEAST_STRAY = 1024  # fewer stray bytes after the samples are left unread
TAIL = 2**20  # bytes at the end of a file that are searched for metadata
MOST_CHUNKS = 10_000
NAME = re.compile(rb"[A-Za-z_][\w .+-]{3}")
METADATA = re.compile(rb"LIST|list|[iI][dD]3|TAG|cue |bext|iXML|_PMX|JUNK|ANNO|NAME|MARK|COMT|APPL|info")


@dataclass(frozen=True)
class _Form:
    first: int  # where the first chunk begins
    header: struct.Struct  # a chunk's name and size
    align: int
    samples: bytes = b"data"  # the name of the chunk that holds the samples
    counted: int = 0  # bytes of a chunk's header that its size includes


_RIFF = _Form(12, struct.Struct("<4sI"), 2)
_FORMS = {
    b"RIFF": _RIFF,
    b"RF64": _RIFF,
    b"BW64": _RIFF,
    b"RIFX": _Form(12, struct.Struct(">4sI"), 2),
    b"riff": _Form(40, struct.Struct("<4s12xQ"), 8, counted=24),
    b"FORM": _Form(12, struct.Struct(">4sI"), 2, b"SSND"),
    b"caff": _Form(8, struct.Struct(">4sQ"), 1),
}


@dataclass(frozen=True)
class Extent:
    """Where the samples of a file lie.

    Attributes:
        start: The offset of the samples.
        declared: Their size in bytes according to the header, or None if the header holds a placeholder.
        held: Their true size in bytes.
        patches: The bytes that correct a stale header, by offset. A sound header has none.
        joined: Whether another recording follows these samples.
        harmless: Whether FFmpeg reads the same samples without the patches.
    """

    start: int
    declared: int | None
    held: int
    patches: tuple[tuple[int, bytes], ...] = ()
    joined: bool = False
    harmless: bool = False


class Mended(io.RawIOBase):
    """A read-only view of ``file`` in which the stale header that ``extent`` describes is corrected."""

    def __init__(self, file: BinaryIO, extent: Extent) -> None:
        self._file, self._end = file, extent.start + extent.held
        self._head = bytearray(_read(file, 0, extent.start))
        for offset, patch in extent.patches:
            self._head[offset : offset + len(patch)] = patch
        self._place = 0

    def readable(self) -> bool:
        """Tell PyAV that the view can be read."""
        return True

    def seekable(self) -> bool:
        """Tell PyAV that the view allows seeking."""
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        """Move to ``offset``, counted from the start, the present place or the end as ``whence`` says."""
        self._place = (0, self._place, self._end)[whence] + offset
        return self._place

    def readinto(self, buffer: Any) -> int:
        """Fill ``buffer`` with the next bytes, and return their number."""
        count = min(len(buffer), self._end - self._place)
        if count <= 0:
            return 0
        data = self._head[self._place : self._place + count] or _read(self._file, self._place, count)
        buffer[: len(data)] = data
        self._place += len(data)
        return len(data)


def extent(file: BinaryIO) -> Extent | None:
    """Find the samples in ``file``, or return None if it is in none of these formats."""
    head, total = _read(file, 0, 36), file.seek(0, 2)
    form = _FORMS.get(head[:4])
    found = form and next((one for one in _chunks(file, form, form.first) if one[0] == form.samples), None)
    if not form or not found:
        return None
    _, start, size = found
    width = struct.calcsize("<" + form.header.format[-1])
    field, code = start - width, form.header.format[0] + form.header.format[-1]
    if head[12:16] == b"ds64":  # RF64 keeps its sizes in a chunk of their own
        field, code, size = 28, "<Q", int.from_bytes(head[28:], "little")
    if start + size <= total:
        after = {start + size, start + size + -size % form.align}  # not every program pads its chunks
        if any(_another_recording(file, form, place, head[:4]) for place in after):
            return Extent(start, size, size, joined=True)
        if any(METADATA.match(_read(file, at, 4)) or _only_metadata(file, form, at, LEAST_STRAY) for at in after):
            return Extent(start, size, size)
        declared: int | None = size
    elif size < (PLACEHOLDER if code[1] == "I" else 2**62):
        return Extent(start, size, total - start)
    else:
        declared = None

    offset = max(start + (declared or 0), total - TAIL)
    names = (offset + match.start() for match in METADATA.finditer(_read(file, offset, TAIL)))
    end = next((place for place in names if _only_metadata(file, form, place, form.align)), total)
    if declared is None and total - end < LEAST_STRAY and head[:4] != b"riff":  # FFmpeg knows the other placeholders
        return Extent(start, None, total - start)
    if declared and end - start - declared < LEAST_STRAY:
        return Extent(start, declared, declared)
    most = 256 ** struct.calcsize(code) - 1
    patches = [(field, struct.pack(code, min(end - start + form.counted, most)))]
    if head[:4] == b"FORM":  # FFmpeg looks for an AIFF file's chunks only within its overall size
        patches.append((4, struct.pack(code, min(end - 8, most))))
    harmless = not declared and end == total and head[:4] in (b"RIFF", b"RIFX")
    return Extent(start, declared, end - start, tuple(patches), harmless=harmless)


def id3_size(head: bytes) -> int:
    """Return the size of the ID3v2 tag that the ten bytes ``head`` begin, or 0 if they begin none."""
    if not re.match(rb"ID3[\2-\4]\0.[\0-\x7f]{4}", head, re.DOTALL):
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _chunks(file: BinaryIO, form: _Form, place: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield the name, the offset of the content and the size of each chunk from ``place`` on."""
    total = file.seek(0, 2)
    for _ in range(MOST_CHUNKS):
        if place + form.header.size > total:
            return
        name, size = form.header.unpack(_read(file, place, form.header.size))
        place, size = place + form.header.size, max(size - form.counted, 0)
        yield name, place, size
        place += size + -size % form.align


def _another_recording(file: BinaryIO, form: _Form, place: int, magic: bytes) -> bool:
    named = takewhile(lambda chunk: NAME.match(chunk[0]), _chunks(file, form, place))
    return any(name in (magic, form.samples) and size > LEAST_STRAY for name, _, size in named)


def _only_metadata(file: BinaryIO, form: _Form, place: int, stray: int) -> bool:
    """Tell whether all that follows ``place`` is chunks, tags and zeros, but for fewer than ``stray`` bytes."""
    total = file.seek(0, 2)
    for _ in range(MOST_CHUNKS):
        head = _read(file, place, 32)
        if total - place < stray or (head[:3] == b"TAG" and total - place == 128) or head[:8] == b"APETAGEX":
            return True
        name, size = form.header.unpack_from(head.ljust(32))
        if tag := id3_size(head):
            place += tag
        elif NAME.match(name) and 0 < (step := form.header.size + size - form.counted) < total - place + stray:
            place += step
            place += -step % form.align if _read(file, place, 1) == b"\0" else 0
        else:
            file.seek(place)
            return not any(block.strip(b"\0") for block in iter(lambda: file.read(TAIL), b""))
    return False
