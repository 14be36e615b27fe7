"""The pretrained models that an architecture reads."""

from search_spaces.encoders import pretrained
from search_spaces.genotype import Architecture


def revision(part: str, model: str) -> str:
    """This fetches the model, so that one that cannot be had fails now and not in the middle of a run."""
    return pretrained.revision(model, "--text-model" if part == "text" else "--speech-model")


def revisions(architecture: Architecture) -> dict[str, str]:
    return {f"{part} model": revision(part, spec.model) for part, spec in architecture.encoders.items()}
