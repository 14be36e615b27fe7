"""The base class of all settings, and validation whose errors name the file and the key. Loads without torch."""

import difflib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError

from search_spaces.errors import InputError
from search_spaces.rules import Condition


class Spec(BaseModel):
    """A group of immutable settings that refuses unknown keys.

    Attributes:
        applies: The conditions that every setting of the group needs in order to have an effect.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True)

    applies: ClassVar[tuple[Condition, ...]] = ()


def among(name: str, known: Collection[str]) -> str:
    """Return ``name`` if it is one of the ``known`` names, which plug-ins may add to. Otherwise fail validation."""
    if name not in known:
        raise ValueError(f"must be one of {', '.join(known)}, or come from a plug-in named with --plugin")
    return name


def faults_of(error: ValidationError, *prefix: str) -> str:
    """Describe every fault in ``error`` on one line, each under its dotted key, which starts with ``prefix``."""
    faults = []
    for fault in error.errors():
        key = ".".join(map(str, (*prefix, *fault["loc"])))
        cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        given = f" (got {fault['input']!r})" if isinstance(fault["input"], str | int | float) else ""
        faults.append(f"{key}: {cause}{given}" if key else cause)
    return "; ".join(faults)


def validated[S: BaseModel](model: type[S], values: Any, source: object, *prefix: str) -> S:
    """Validate settings, or raise an ``InputError`` that lists every fault.

    Args:
        model: The class to build.
        values: Its fields, as JSON would hold them.
        source: The file or option that they came from, for the message.
        prefix: The section that the keys lie in, if the message should name one.
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{source}: {faults_of(error, *prefix)}") from None


def unknown(what: str, name: str, known: list[str]) -> InputError:
    """Return the error for a mistyped ``name`` of a ``what``, which suggests the nearest of the ``known`` names."""
    near = [key for key in known if key.endswith(f".{name}")] or difflib.get_close_matches(name, known)
    hint = f"Did you mean {' or '.join(near)}?" if near and len(known) > 8 else f"Choose from: {', '.join(known)}."
    return InputError(f"unknown {what} '{name}'. {hint}")


def load_json(path: Path) -> Any:
    """Read the JSON file at ``path``, or raise an ``InputError`` that names it."""
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
