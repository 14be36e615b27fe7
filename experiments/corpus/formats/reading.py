"""Open users' files, with errors that name the file and the cause."""

import stat
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from search_spaces.errors import InputError


@contextmanager
def opened(path: Path, most_bytes: int) -> Iterator[BinaryIO]:
    """Open the file at ``path``, unless it is missing, empty, unreadable or longer than ``most_bytes``."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path}: this is not a file")
        if not status.st_size:
            raise InputError(f"{path}: the file is empty")
        if status.st_size > most_bytes:
            raise InputError(f"{path}: the file is over the limit of {most_bytes // 10**6:,} MB")
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise InputError(f"{path}: the file is missing") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}") from None


def read_text(path: Path, most_bytes: int) -> str:
    """Return the UTF-8 text at ``path``, of ``most_bytes`` at most, in Unicode's NFC form and with plain newlines."""
    with opened(path, most_bytes) as file:
        try:
            text = file.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
    if "\0" in text or "\x1b" in text:
        raise InputError(f"{path}: this is not plain UTF-8 text. Save it as UTF-8.")
    return unicodedata.normalize("NFC", "\n".join(text.splitlines()))


def folded(name: str) -> str:
    """Return ``name`` as Windows and macOS compare it, without regard to letter case or Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()
