"""The file of ``--config``: settings, and the dimensions of a search. Loads without torch."""

import json
import tomllib
from pathlib import Path
from typing import Any

from experiments.config.changes import flatten
from search_spaces.dimensions import Range, Space
from search_spaces.errors import InputError
from search_spaces.spec import validated


def read_config(path: Path) -> tuple[dict[str, Any], Space]:
    """Return the settings in the TOML or JSON file at ``path``, and the dimensions in its ``space`` table."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        values = json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{path}: cannot read the config file: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: a config file must be TOML, or JSON named .json, in UTF-8: {error}") from None
    if not isinstance(values, dict) or not isinstance(space := values.pop("space", {}), dict):
        raise InputError(f"{path}: expected a table of settings, with the search space in a table named space")
    dimensions: Space = {}
    flat = flatten(space)
    for key, value in flat.items():
        stem, _, last = key.rpartition(".")
        if last in Range.model_fields:
            bounds = {name.removeprefix(f"{stem}."): v for name, v in flat.items() if name.startswith(f"{stem}.")}
            dimensions[stem] = validated(Range, bounds, f"{path}: space.{stem}")
        else:
            choices = value if isinstance(value, list) else [value]
            if not choices or not all(isinstance(choice, str | int | float) for choice in choices):
                raise InputError(f"{path}: space.{key} must be a list of choices, or a table with low and high")
            dimensions[key] = tuple(choices)
    return flatten(values), dimensions
