"""The roster of a search: who was searched, held out or left out, and how to find them again. Loads without torch."""

import json
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from experiments.corpus.formats.reading import folded
from experiments.corpus.leaks.sealing import Secret, seal, secret_of, unseal
from experiments.corpus.recording import Row

# An "excluded" row was named in data.exclude, and an "outside" one was in neither data.cases nor data.controls.
Role = Literal["searched", "held", "excluded", "outside"]


class Entry(NamedTuple):
    """One recording of a search's corpus. Of a held-out recording, only the names are known."""

    role: Role
    id: str
    speaker: str
    label: int | None = None
    digest: str | None = None  # as in Recording
    audio: str | None = None  # this and the next are the tags of the files' secrets
    transcript: str | None = None


class Roster(NamedTuple):
    """The recordings of a search's corpus, and the values of the ``data.*`` settings that can name people."""

    entries: list[Entry]
    options: dict[str, Any]

    def of(self, *roles: Role) -> list[Entry]:
        """Return the entries that have one of the ``roles``."""
        return [entry for entry in self.entries if entry.role in roles]


def entry_of(role: Role, row: Row, digest: str | None = None) -> Entry:
    """Describe ``row``, which has the content ``digest``, for a roster in which it has the given ``role``."""
    if role == "held":  # nothing that a test speaker said may reach a genotype
        return Entry(role, row.id, row.speaker)
    return Entry(role, row.id, row.speaker, row.label, digest, *_tags(row))


def sealed(roster: Roster, searched: Sequence[Row]) -> dict[str, Any]:
    """Encrypt ``roster`` under the files of the ``searched`` rows, and return it as fields of a ``Provenance``."""
    counts = Counter(_secrets(searched))
    # A text that several people share is a prompt that they read, and may well be public.
    secrets = [secret for secret, count in counts.items() if count == 1 and not secret.weak] or list(counts)
    if not secrets:
        return {}
    text, locks = seal(zlib.compress(json.dumps(roster).encode()), secrets)
    return {"roster": text, "locks": locks}


def opened(text: str, locks: Mapping[str, str], rows: Sequence[Row]) -> Roster | None:
    """Decrypt the roster ``text``, or return None if no file of ``rows`` opens one of its ``locks``."""
    if (content := unseal(text, locks, _secrets(rows))) is None:
        return None
    entries, options = json.loads(zlib.decompress(content))
    return Roster([Entry(*entry) for entry in entries], options)


@dataclass(frozen=True)
class Matching:
    """The rows of a corpus that stand for the entries of a roster."""

    by_file: dict[Entry, list[Row]]  # the rows that have an entry's audio or, failing that, its transcript
    by_name: dict[Entry, list[Row]]  # the rows that have its speaker or its id, if the corpus has kept such names
    reused: bool  # whether a name now belongs to someone else, so that names prove nothing

    def rows(self, entry: Entry) -> list[Row]:
        """Return the rows that are known to be of the same person as ``entry``."""
        return self.by_file.get(entry, []) + ([] if self.reused else self.by_name.get(entry, []))


def match(roster: Roster, rows: Sequence[Row]) -> Matching:
    """Find the entries of ``roster`` among ``rows``.

    Names count only as far as the unchanged files bear them out, since any corpus may call someone 001.
    """
    holders: dict[str | None, list[Row]] = {}
    for row in rows:
        for tag in filter(None, _tags(row)):
            holders.setdefault(tag, []).append(row)
    shared = Counter(entry.transcript for entry in roster.entries)
    by_file = {}
    for entry in roster.entries:
        if entry.audio in holders:
            by_file[entry] = holders[entry.audio]
        elif len(holders.get(entry.transcript, ())) == 1 == shared[entry.transcript]:
            by_file[entry] = holders[entry.transcript]

    by_name: dict[Entry, list[Row]] = {}
    reused = False
    for field in ("speaker", "id"):
        bearers: dict[str, list[Row]] = {}
        for row in rows:
            bearers.setdefault(_name(row, field), []).append(row)
        known = {_name(entry, field) for entry in roster.entries}
        now = [(_name(entry, field), {_name(row, field) for row in found}) for entry, found in by_file.items()]
        renamed = [names for name, names in now if name not in names]
        taken = any(names & known for names in renamed)
        # Ids that are row numbers shift with every new row, and then say nothing about people.
        if len(renamed) < len(now) and not (taken and (field == "id" or 2 * len(renamed) > len(now))):
            reused |= taken
            for entry in roster.entries:
                by_name.setdefault(entry, []).extend(bearers.get(_name(entry, field), []))
    return Matching(by_file, by_name, reused)


def _name(one: Row | Entry, field: str) -> str:
    return folded(getattr(one, field))


def _tags(row: Row) -> tuple[str | None, str | None]:
    audio, words = secret_of(row.audio, text=False), secret_of(row.transcript, text=True)
    return audio.tag if audio else None, words.tag if words and not (words.weak and audio) else None


def _secrets(rows: Sequence[Row]) -> Iterator[Secret]:
    for row in rows:
        yield from filter(None, (secret_of(row.audio, text=False), secret_of(row.transcript, text=True)))
