"""Where a genotype came from: its corpus, its search and the libraries' versions. Loads without torch."""

from typing import Any

from search_spaces.spec import Spec


class Provenance(Spec):
    data: str | None = None  # None is the built-in demo
    data_options: dict[str, Any] = {}
    searched: tuple[str, ...] = ()  # content digests of the recordings that the search saw
    space: str | None = None
    preset: str | None = None
    seed: int = 0
    trials: int = 0
    trial: int | None = None
    valid_loss: float | None = None
    search: dict[str, Any] = {}
    versions: dict[str, str] = {}
