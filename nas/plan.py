"""What a search will do: a preset, a config file and options, resolved and checked. Loads without torch."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from experiments.presets import WITHOUT_TEST_SPLIT, default_preset, preset_named
from experiments.settings import Settings, flatten, idle
from search_spaces.errors import InputError
from search_spaces.genotype import unknown, validated
from search_spaces.spaces import SPACES, Dimension, Range, Space, including, nearest

# Trials must be scored on the same rows in the same way, so these cannot vary between them.
_FIXED = (
    "seed",
    "task",
    "speech.kind",
    "speech.cells",
    "search.trials",
    "search.sampler",
    "search.prune",
    "search.folds",
    "training.seeds",
    "training.protocol",
    "training.folds",
    "training.valid_fraction",
)
# The settings that decide whether others apply, in the order in which they are drawn.
DECIDERS = (
    "modalities",
    "speech.model",
    "speech.pooling",
    "speech.layer_mix",
    "speech.tuned_layers",
    "text.tuned_layers",
    "fusion.operator",
    "training.schedule",
)


@dataclass(frozen=True)
class Plan:
    space: str
    preset: str
    settings: Settings  # the first trial's
    dimensions: Space
    given: frozenset[str]  # the keys that the user set

    def values(self, key: str) -> tuple[Any, ...]:
        """The choices of a setting, or the ends of its range."""
        return _values(self.dimensions[key]) if key in self.dimensions else (self.settings.flat()[key],)

    def points(self) -> Iterator[dict[str, Any]]:
        """Flat settings for every combination of the deciders."""
        flat, keys = self.settings.flat(), [key for key in DECIDERS if key in self.dimensions]
        return (flat | dict(zip(keys, values, strict=True)) for values in product(*map(self.values, keys)))

    def idle(self, key: str) -> str | None:
        """Why ``key`` has no effect in any trial, or None if it has in some."""
        reasons = [idle(key, point) for point in self.points()]
        return reasons[0] if all(reasons) else None

    @property
    def has_supernet(self) -> bool:
        return not self.idle("search.epochs")

    def record(self) -> dict[str, Any]:
        space = {f"space.{key}": d.model_dump() if isinstance(d, Range) else d for key, d in self.dimensions.items()}
        return {"preset": self.preset, **self.settings.flat(), "space": list(self.dimensions), **space}

    def for_corpus(self, own_split: bool) -> "Plan":
        changes = {} if own_split or "training.protocol" in self.given else WITHOUT_TEST_SPLIT.get(self.preset, {})
        return replace(self, settings=self.settings.changed({k: v for k, v in changes.items() if k not in self.given}))


def _values(dimension: Dimension) -> tuple[Any, ...]:
    return (dimension.low, dimension.high) if isinstance(dimension, Range) else dimension


def read_config(path: Path) -> tuple[dict[str, Any], Space]:
    """A TOML or JSON file's settings, and the dimensions in its ``space`` table."""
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


def make_plan(
    space: str | None,
    preset: str | None,
    demo: bool,
    changes: Mapping[str, Any],
    config: Path | None = None,
    epochs: int | None = None,
) -> Plan:
    """A setting in ``changes`` or in the config file is fixed, and leaves the space."""
    if space is not None and space not in SPACES:
        raise unknown("space", space, list(SPACES))
    name = preset or default_preset(space or "darts_speech", demo)
    chosen = preset_named(name)
    if space not in (None, chosen.space):
        raise InputError(f"the preset {name} lies in the space {chosen.space}, not in {space}")
    fixed, custom = read_config(config) if config else ({}, {})
    if both := sorted(fixed.keys() & custom.keys()):
        raise InputError(f"{config}: {both[0]} is both fixed and in the space")
    early = {key: value for key, value in changes.items() if key == "speech.kind"}
    settings = chosen.settings.changed(fixed | early, config or "options").changed(changes, "options")
    given, flat = {*fixed, *changes}, settings.flat()
    dimensions = {k: including(d, flat[k]) for k, d in (SPACES[chosen.space] | chosen.dimensions).items() if k in flat}
    for key, dimension in custom.items():
        if key in _FIXED or key.startswith("data."):
            raise InputError(f"{config}: {key} cannot be searched, because it must be the same in every trial")
        typed = tuple(dict.fromkeys(settings.changed({key: v}, config).flat()[key] for v in _values(dimension)))
        if isinstance(dimension, Range) and key.endswith(("channels", "fusion.width", "image.size")):
            raise InputError(f"{config}: {key} takes only certain multiples, so give it a list of choices")
        dimensions[key] = (
            Range(low=typed[0], high=typed[-1], log=dimension.log) if isinstance(dimension, Range) else typed
        )
    keys = sorted(dimensions.keys() - given, key=[*DECIDERS, *dimensions].index)
    settings = settings.changed({key: nearest(dimensions[key], flat[key]) for key in keys}, config or "options")
    plan = Plan(chosen.space, name, settings, {key: dimensions[key] for key in keys}, frozenset(given))
    for key in sorted(given | custom.keys()):
        # A script that compares modalities may name both models every time; the plan says which are read.
        if (reason := plan.idle(key)) and not (key.endswith(".model") and reason.startswith("modalities")):
            raise InputError(f"{key} has no effect, because {reason}")
    if epochs is not None:
        settings = settings.changed({"search.epochs" if plan.has_supernet else "training.epochs": epochs}, "--epochs")
        given.add("search.epochs" if plan.has_supernet else "training.epochs")
    dimensions = {key: d for key, d in plan.dimensions.items() if key not in given and not plan.idle(key)}
    return replace(plan, settings=settings, dimensions=dimensions, given=frozenset(given))
