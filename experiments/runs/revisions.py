"""The pretrained models that an architecture reads."""

from pathlib import Path

from search_spaces.encoders import pretrained
from search_spaces.errors import InputError
from search_spaces.genotype import Architecture


def revision(part: str, model: str) -> str:
    """Return the revision of the pretrained ``model`` that serves as this ``part`` of an architecture.

    The model is fetched, so that one that cannot be had fails now and not in the middle of a run.
    """
    return pretrained.revision(model, "--text-model" if part == "text" else "--speech-model")


def revisions(architecture: Architecture) -> dict[str, str]:
    """Return the revision of each encoder of ``architecture``, under the keys that a run's record uses."""
    return {f"{part} model": revision(part, spec.model) for part, spec in architecture.encoders.items()}


def pinned(part: str, model: str, wanted: str | None) -> str:
    """Return a name that loads ``model``, the encoder of this ``part``, at the ``wanted`` revision."""
    if Path(model).expanduser().is_dir() or Path(model).is_absolute():
        if wanted not in (None, revision(part, model)) and Path(model).name != wanted:  # or the hub's own copy
            raise InputError(f"{model} is not the {part} encoder that the model was trained with: its files differ")
        return model
    return model if wanted is None else f"{model.partition('@')[0]}@{wanted}"
