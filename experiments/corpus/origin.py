"""What a genotype records of its corpus, and how a retraining finds the same speakers again."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from experiments.config.data import DataOptions
from experiments.config.settings import Settings
from experiments.corpus.recording import Recording
from experiments.corpus.sample import Sample, load_sample, marks
from search_spaces.errors import InputError
from search_spaces.provenance import Provenance


def origin_of(data: Path | None, options: DataOptions, searched: Sequence[Recording]) -> dict[str, Any]:
    """Return the fields of a ``Provenance`` that describe the corpus."""
    return {
        "data": str(data.resolve()) if data else None,
        "data_options": options.model_dump(exclude_defaults=True),
        "searched": marks(searched),
    }


def sample_after_search(
    file: Path,
    origin: Provenance,
    data: Path | None,
    settings: Settings,
    changes: Mapping[str, Any],
    modalities: Collection[str],
) -> tuple[Settings, Sample]:
    """Load the corpus that a genotype is retrained on, and return the settings with the data options in effect."""
    if data and str(data.resolve()) != origin.data:  # another corpus needs its own options
        own = {key: value for key, value in changes.items() if key.startswith("data.")}
        settings = settings.model_copy(update={"data": DataOptions(audio=settings.data.audio)}).changed(own)
    elif origin.searched:
        for key in changes.keys() & {"data.test_fraction", "data.split_seed"}:
            raise InputError(f"{key} has no effect, because the search has already set the test speakers aside")
    if data is None and origin.data is not None and not (data := Path(origin.data)).exists():
        raise InputError(f"{file} was searched on {data}, which is not there now. Name the corpus with --data.")
    return settings, load_sample(data, settings, modalities, origin.searched)
