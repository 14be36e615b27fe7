"""The revisions of the pretrained encoders that a model reads, by which a run knows them again."""

from pathlib import Path

from experiments.config.recipe import Recipe
from search_spaces.branches.taught import TaughtBranch
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError


def revision(modality: str, model: str) -> str:
    """Return the revision of the pretrained ``model`` that encodes this ``modality``.

    The model is fetched, so that one that cannot be had fails now and not in the middle of a run.
    """
    return pretrained.revision(model, pretrained.option_of(modality))


def revisions(recipe: Recipe) -> dict[str, str]:
    """Return the revision of each encoder of ``recipe``, under the keys that a run's record uses."""
    return {f"{label} model": revision(one.branch.role(), one.model) for label, one in recipe.encoders.items()}


def teachers(recipe: Recipe) -> dict[str, str]:
    """Return the revision of each teacher of ``recipe``, which a retraining needs and a prediction does not."""
    branches = (member.architecture.branches.get("taught") for member in recipe.members)
    return {
        recipe.label(number, "teacher"): revision(branch.role(), branch.teacher)
        for number, branch in enumerate(branches)
        if isinstance(branch, TaughtBranch)
    }


def is_revision(modality: str, folder: str, wanted: str | None) -> bool:
    """Return whether the local ``folder`` holds the encoder of this ``modality`` at the ``wanted`` revision."""
    return wanted in (None, revision(modality, folder), Path(folder).name)  # the last is the hub's own copy


def pinned(modality: str, model: str, wanted: str | None) -> str:
    """Return a name that loads ``model``, the encoder of this ``modality``, at the ``wanted`` revision."""
    if Path(model).expanduser().is_dir() or Path(model).is_absolute():
        if not is_revision(modality, model, wanted):
            raise InputError(f"{model} is not the {modality} encoder that the model was trained with: its files differ")
        return model
    return model if wanted is None else f"{model.partition('@')[0]}@{wanted}"
