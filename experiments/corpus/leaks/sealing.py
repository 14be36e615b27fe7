"""Encryption that any one of a corpus's files can undo, and that nothing else can. Loads without torch.

Ids are short enough to guess, so a hash would not hide them. They are encrypted instead, with a key that is stored
only in locks: one copy for each file, encrypted under a hash of that file's content. A corpus that has been moved,
renamed and partly corrected still opens a lock. AES-SIV needs no random nonce, so equal input gives equal output.
"""

import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

LEAST_WORDS = 10  # a shorter transcript could be guessed, or could be someone else's too


class Secret(NamedTuple):
    """A hash of a file's content, which is never stored. A ``weak`` one is of a text short enough to guess."""

    value: bytes
    weak: bool = False

    @property
    def tag(self) -> str:
        """A name for the file's content that does not reveal the secret."""
        return hashlib.sha256(self.value).hexdigest()[:16]


def secret_of(path: Path | None, *, text: bool) -> Secret | None:
    """Hash the file at ``path``, or return None if there is none to read.

    If the file is ``text``, its letter case, punctuation and line ends do not count.
    """
    try:
        if path is None or not path.is_file():
            return None
        status = path.stat()
        return _secret(path, text, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except OSError:
        return None


@lru_cache(maxsize=2**14)
def _secret(path: Path, text: bool, _version: tuple[int, ...]) -> Secret:
    # BLAKE2, because genotypes hold the SHA-256 digests of the same files in the clear.
    if text:
        words = re.findall(r"\w+", path.read_bytes().decode(errors="replace").casefold())
        joined = " ".join(words).encode()
        short = len(words) < LEAST_WORDS and len(joined) < 10 * LEAST_WORDS  # some scripts have no spaces
        return Secret(hashlib.blake2b(joined).digest(), short)
    with path.open("rb") as file:
        return Secret(hashlib.file_digest(file, "blake2b").digest())


def seal(content: bytes, secrets: Iterable[Secret]) -> tuple[str, dict[str, str]]:
    """Encrypt ``content`` so that any one of ``secrets`` opens it. Return the encrypted text and the locks."""
    ordered = sorted(set(secrets), key=lambda secret: secret.tag)
    key = hashlib.blake2b(b"".join(secret.value for secret in ordered), digest_size=32).digest()
    return _encrypt(key, content), {secret.tag: _encrypt(secret.value, key) for secret in ordered}


def unseal(sealed: str, locks: Mapping[str, str], secrets: Iterable[Secret]) -> bytes | None:
    """Decrypt what ``seal`` returned, or return None if no secret has a lock.

    Args:
        sealed: The encrypted text.
        locks: The encrypted copies of its key, by the tag of the secret that opens each.
        secrets: The secrets of the files at hand.

    Raises:
        ValueError: If the text or a lock has been altered.
    """
    secret = next((secret for secret in secrets if secret.tag in locks), None)
    if secret is None:
        return None
    try:
        key = AESSIV(secret.value).decrypt(b64decode(locks[secret.tag]), None)
        return AESSIV(key).decrypt(b64decode(sealed), None)
    except InvalidTag:
        raise ValueError("the encrypted text has been altered") from None


def _encrypt(key: bytes, content: bytes) -> str:
    return b64encode(AESSIV(key).encrypt(content, None)).decode()
