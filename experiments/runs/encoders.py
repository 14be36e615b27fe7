"""Finds the pretrained encoders of a trained model: where the user says, inside an export, or at the hub."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from experiments.config.changes import whole_path
from experiments.config.recipe import Recipe
from experiments.runs.paths import CARD, ENCODERS
from experiments.runs.revisions import is_revision, pinned
from search_spaces.branches.base import without_folders
from search_spaces.errors import InputError


def located(recipe: Recipe, path: Path, revisions: Mapping[str, str], moved: Mapping[str, Sequence[str]]) -> Recipe:
    """Return a recipe whose encoders are the files that they were trained with.

    Args:
        recipe: The model as it is stored.
        path: The folder of its retraining or its export.
        revisions: The revision of each encoder, by its label in the recipe.
        moved: For "speech" and "text", the places where encoders lie now. Each replaces only the encoder that it holds.
    """
    encoders = recipe.encoders
    names = {label: _inside(path, one.model) for label, one in encoders.items()}
    for role, places in moved.items():
        stored = {label: one.model for label, one in encoders.items() if one.branch.role() == role}
        for place in map(whole_path, places):
            names |= dict.fromkeys(_replaced(role, place, stored, revisions), place)
    return recipe.with_models(
        {label: pinned(encoders[label].branch.role(), name, revisions.get(label)) for label, name in names.items()}
    )


def _inside(path: Path, model: str) -> str:
    """Return the copy of ``model`` in the export at ``path``, or ``model`` itself if there is none."""
    copy = path / ENCODERS / without_folders(model)
    return (
        str(copy.resolve()) if model.startswith(f"{ENCODERS}/") and (path / CARD).is_file() and copy.is_dir() else model
    )


def _replaced(role: str, place: str, stored: Mapping[str, str], revisions: Mapping[str, str]) -> list[str]:
    """Return the labels of those ``stored`` encoders of this ``role`` whose files lie at ``place``."""
    if not stored:
        raise InputError(f"{role}.model has no effect, because this model has no such encoder")
    if len(set(stored.values())) == 1:  # whose files are checked when it is pinned
        return list(stored)
    named = [label for label, model in stored.items() if model.partition("@")[0] == place.partition("@")[0]]
    if named and not Path(place).is_dir():
        return named
    if held := [label for label in stored if is_revision(role, place, revisions.get(label))]:
        return held
    known = ", ".join(dict.fromkeys(map(without_folders, stored.values())))
    raise InputError(
        f"{place} is none of the {role} encoders that the model was trained with ({known}): its files differ"
    )
