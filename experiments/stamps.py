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


def check_replaceable(path: Path, new: bytes | None = None, *, old_figure: bool = False) -> None:
    """Refuse to go on if there is a file at ``path`` that is not our own unedited output.

    Args:
        path: Where a page or a figure is about to be written.
        new: What is about to be written, without its stamp. Replacing the same bytes loses nothing.
        old_figure: Whether version 0.2, which stamped nothing, drew a figure at this path.
    """
    if not path.is_file():
        return
    content = path.read_bytes()
    if MARK in content:
        ours = stamped(_STAMP.sub(b"", content, count=1)) == content
    else:
        ours = content in (b"", new) or bool(_OLD_PAGE.match(content)) or (old_figure and b"Matplotlib" in content)
    if not ours:
        cause = "has been edited" if MARK in content else "is not an earlier output of this command"
        raise InputError(f"{path} {cause}, and would be overwritten. Move it, or choose another --out.")
