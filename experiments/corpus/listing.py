"""What a reader finds in a corpus, before the audio and the transcripts are opened."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from experiments.corpus.recording import Row
from search_spaces.errors import InputError


@dataclass
class Listing:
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
        """Record an error in the block and go on, so that the user sees every problem at once."""
        try:
            yield
        except InputError as error:
            self.problems.append(f"{where}: {error}" if where else str(error))

    def exclude(self, ids: list[str], reason: str) -> None:
        if ids:
            self.notes.append(f"Left out {len(ids)} ({reason}): {', '.join(ids)}")

    def refuse(self) -> None:
        """Raise one error for all the problems, if there are any."""
        if len(self.problems) == 1:
            raise InputError(self.problems[0])
        if self.problems:
            raise InputError("\n  ".join([f"{self.source} has {len(self.problems)} problems:", *self.problems]))


def some(items: Iterable[object], most: int = 10) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
