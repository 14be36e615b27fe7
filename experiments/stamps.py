"""Pages and figures carry a stamp, a digest of their own bytes, which tells a later command that it may replace them.

They are written into the user's own folders, where there is no other record of which files are ours and unedited.
"""

import hashlib
import re
import struct
import zlib
from pathlib import Path

from search_spaces.errors import InputError

MARK = b"dementia-nas stamp "
_STAMP = re.compile(rb"<!-- %b\w{32} -->\n|\0\0\0.tEXtComment\0%b\w{32}.{4}" % (MARK, MARK), re.DOTALL)
# Pages of version 0.2 have no stamp, and begin with this.
_OLD_PAGE = re.compile(
    rb'<!DOCTYPE html>\n<html lang="en">\n<head>\n(<meta .*\n){3}<link rel="icon" href="data:,">\n'
    rb"<title>(Explanation|Search|Retrained model|Nested cross-validation): "
)


def stamped(content: bytes) -> bytes:
    """Return ``content``, which is HTML, SVG or PNG, with its stamp added as a comment."""
    stamp = MARK + hashlib.sha256(content).hexdigest()[:32].encode()
    if content.startswith(b"\x89PNG"):
        chunk, header = b"tEXtComment\0" + stamp, 33  # the signature and the IHDR chunk must come first
        chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        return content[:header] + chunk + content[header:]
    first, newline, rest = content.partition(b"\n")
    return first + newline + b"<!-- " + stamp + b" -->\n" + rest


def is_ours(path: Path) -> bool:
    """Return whether the file at ``path`` is as we stamped it, or is a page of version 0.2."""
    if MARK in (content := path.read_bytes()):
        return stamped(_STAMP.sub(b"", content, count=1)) == content
    return bool(_OLD_PAGE.match(content))


def check_replaceable(path: Path, new: bytes | None = None, *, old_figure: bool = False) -> None:
    """Refuse to go on if there is a file at ``path`` that is not our own unedited output.

    Args:
        path: Where a page or a figure is about to be written.
        new: What is about to be written, without its stamp. Replacing the same bytes loses nothing.
        old_figure: Whether version 0.2, which stamped nothing, drew a figure at this path.
    """
    if not path.is_file() or is_ours(path):
        return
    if MARK in (content := path.read_bytes()):
        raise InputError(f"{path} has been edited, and would be overwritten. Move it, or choose another --out.")
    if content not in (b"", new) and not (old_figure and b"Matplotlib" in content):
        raise InputError(
            f"{path} is not known to be this command's output, and would be overwritten. "
            "Move it, or choose another --out."
        )
