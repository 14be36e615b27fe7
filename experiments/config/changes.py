"""Changes to settings as users give them: by ``--set``, in a config file or from Python. Loads without torch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from search_spaces.errors import InputError

SPEECH_MODEL = "--speech-model"  # as a key: the model of the speech encoder, whichever section that has
TEACHER, UNLABELLED = "--teacher", "--unlabelled"  # as keys: the settings of taught cells, in whichever space
EPOCHS = "--epochs"  # as a key of a retraining's changes: the most epochs, of training and of teaching


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the nested ``values`` by dotted keys that start with ``prefix``. A pair of cells stays one value."""
    flat = {}
    for name, value in values.items():
        if isinstance(value, Mapping) and not {"normal", "reduce"} & value.keys():
            flat.update(flatten(value, f"{prefix}{name}."))
        else:
            flat[f"{prefix}{name}".removeprefix("architecture.")] = value
    return flat


def parse_changes(pairs: list[str] | None) -> dict[str, Any]:
    """Return the KEY=VALUE ``pairs`` of ``--set``. Values stay text until validation, so that the id 001 stays 001."""
    changes: dict[str, Any] = {}
    for pair in pairs or []:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set needs KEY=VALUE, and got '{pair}'")
        try:
            changes[key.removeprefix("architecture.")] = json.loads(value) if value.startswith(("[", "{")) else value
        except ValueError as error:
            raise InputError(f"--set {key}: the value is not valid JSON: {error}") from None
    return changes


def data_changes(changes: Mapping[str, Any], *also: str) -> dict[str, Any]:
    """Return ``changes``, or refuse any that is neither a ``data.*`` setting nor one of ``also``."""
    if other := [key for key in changes if not key.startswith("data.") and key not in also]:
        raise InputError(f"only data.* settings apply here, and {other[0]} is not one")
    return dict(changes)


def whole_path(model: Any, *places: Path) -> Any:
    """Return ``model`` as a full path if it is a folder, here or in one of ``places``, and otherwise as it is.

    A genotype records the full path, since it may be retrained from another folder.
    """
    folders = (place / Path(str(model)).expanduser() for place in (Path(), *places))
    return next((str(folder.resolve()) for folder in folders if model and folder.is_dir()), model)
