"""What a reader finds in a corpus, before the audio and the transcripts are opened."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from experiments.corpus.recording import Row
from search_spaces.errors import InputError


@dataclass
class Listing:
    """The rows of a corpus, with the notes, warnings and problems that reading it has given so far."""

    source: Path
    name: str
    layout: str | None = None
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # what may make results wrong, but does not stop a run
    problems: list[str] = field(default_factory=list)
    audio_advice: str = "Add it"  # what to do about audio that is not there

    @contextmanager
    def collecting(self, where: str = "") -> Iterator[None]:
        """Record an ``InputError`` in the block as a problem at ``where``, so that all problems are shown at once."""
        try:
            yield
        except InputError as error:
            self.problems.append(f"{where}: {error}" if where else str(error))

    def exclude(self, ids: list[str], reason: str) -> None:
        """Note that the recordings ``ids`` are left out, and give the ``reason``."""
        if ids:
            self.notes.append(f"Left out {len(ids)} ({reason}): {', '.join(ids)}")

    def refuse(self) -> None:
        """Raise one error for all the problems, if there are any."""
        if len(self.problems) == 1:
            raise InputError(self.problems[0])
        if self.problems:
            raise InputError("\n  ".join([f"{self.source} has {len(self.problems)} problems:", *self.problems]))


def some(items: Iterable[object], most: int = 10) -> str:
    """List the first ``most`` of ``items``, and say how many more there are."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
