"""Where a genotype came from: its corpus, its search and the libraries' versions. Loads without torch."""

from typing import Any

from search_spaces.spec import Spec

# The fields of a provenance that describe its corpus. They make sense only together, so they are copied together.
CORPUS_FIELDS = frozenset({"data", "data_options", "withheld", "searched", "lengths", "locks", "roster"})


class Provenance(Spec):
    """The record of how a genotype was found. It holds no id of a speaker or a recording in the clear."""

    data: str | None = None  # the corpus's path; None is the built-in demo
    data_options: dict[str, Any] = {}  # the data.* settings that were changed, except those withheld
    withheld: tuple[str, ...] = ()  # the data.* settings that can name people, whose values are in the roster
    searched: tuple[str, ...] = ()  # content digests of the recordings that the search saw
    space: str | None = None
    preset: str | None = None
    seed: int = 0
    trials: int = 0
    trial: int | None = None
    valid_loss: float | None = None
    search: dict[str, Any] = {}
    versions: dict[str, str] = {}
    lengths: tuple[float, ...] = ()  # of the searched recordings, in seconds and in ascending order
    locks: dict[str, str] = {}  # the roster's key, encrypted under the content of each searched file
    roster: str | None = None  # who was searched, held out and left out, encrypted
