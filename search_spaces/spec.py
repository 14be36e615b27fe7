"""The base class of all settings, and validation whose errors name the file and the key. Loads without torch."""

import difflib
import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from search_spaces.errors import InputError


class Spec(BaseModel):
    """Immutable settings that refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True)


S = TypeVar("S", bound=BaseModel)


def validated(model: type[S], values: Any, source: object) -> S:
    """Validate ``values``, or raise an error that names ``source`` and every fault."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
            given = f" (got {fault['input']!r})" if isinstance(fault["input"], str | int | float) else ""
            faults.append(f"{key}: {cause}{given}" if key else cause)
        raise InputError(f"{source}: {'; '.join(faults)}") from None


def unknown(what: str, name: str, known: list[str]) -> InputError:
    """The error for a mistyped name, with the nearest known ones."""
    near = [key for key in known if key.endswith(f".{name}")] or difflib.get_close_matches(name, known)
    hint = f"Did you mean {' or '.join(near)}?" if near and len(known) > 8 else f"Choose from: {', '.join(known)}."
    return InputError(f"unknown {what} '{name}'. {hint}")


def load_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
