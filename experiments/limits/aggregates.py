"""The content of limits.json, which describes a model's training recordings by aggregates. Loads without torch."""

from pathlib import Path

from experiments.runs import paths
from experiments.runs.saved import read_json
from search_spaces.spec import Spec

Bounds = tuple[float, float]


class Cloud(Spec):
    """The ``mean`` and ``deviation`` of some vectors, and the distance ``farthest`` beyond which one is unlike them."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    farthest: float


class Limits(Spec):
    """What a model's training recordings were like. A part that was not measured is None or empty.

    Attributes:
        speech: Whether most of them were speech.
        one_voice: Whether most of them held one voice alone.
        seconds: The 10th and the 90th percentile of their lengths.
        bandwidth: Those of their bandwidths, in hertz.
        language: The code of the transcripts' language.
        common: The 10th percentile of the share of a transcript's words that are common in that language.
        clouds: Where the embeddings of their speech and of their text lay.
    """

    speech: bool | None = None
    one_voice: bool | None = None
    seconds: Bounds | None = None
    bandwidth: Bounds | None = None
    language: str | None = None
    common: float = 0.0
    clouds: dict[str, Cloud] = {}


def read_limits(folder: Path) -> Limits:
    """Return the limits of the trained model in ``folder``, which are empty for one of version 0.2.0."""
    return read_json(path, Limits) if (path := folder / paths.LIMITS).exists() else Limits()
