"""What a search will do: a preset, a config file and options, resolved and checked. Loads without torch."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from experiments.config.effects import idle
from experiments.config.presets import WITHOUT_TEST_SPLIT, default_preset, preset_named
from experiments.config.settings import NNI, Settings, flatten, searches_cells
from experiments.runs.revisions import revision
from nas.extras import require
from search_spaces.errors import InputError
from search_spaces.genotype import ADDED_OPERATORS, DARTS_OPERATIONS, OPERATIONS
from search_spaces.spaces import RELAXABLE, SPACES, Dimension, Range, Space, including, nearest
from search_spaces.spec import unknown, validated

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
    "search.one_shot",
    "search.rank",
    "search.rank_epochs",
    "search.reruns",
    "training.seeds",
    "training.protocol",
    "training.folds",
    "training.valid_fraction",
)
# The settings that decide whether others apply, in the order in which they are drawn.
DECIDERS = (
    "modalities",
    "ssl_branch",
    "ssl.model",
    "ssl.pooling",
    "ssl.layer_mix",
    "speech.model",
    "speech.pooling",
    "speech.layer_mix",
    "speech.tuned_layers",
    "text.tuned_layers",
    "fusion.operator",
    "training.schedule",
    "training.augment",
    "speech.image.window",
    "search.strategy",
)


@dataclass(frozen=True)
class Plan:
    space: str
    preset: str
    settings: Settings  # the first trial's
    dimensions: Space
    given: frozenset[str]  # the keys that the user set, and as space.KEY those that the user made dimensions

    def values(self, key: str) -> tuple[Any, ...]:
        """The choices of a setting, or the ends of its range."""
        return _values(self.dimensions[key]) if key in self.dimensions else (self.settings.flat()[key],)

    @cached_property
    def points(self) -> list[dict[str, Any]]:
        """Flat settings for every combination of the deciders."""
        flat, keys = self.settings.flat(), [key for key in DECIDERS if key in self.dimensions]
        return [flat | dict(zip(keys, values, strict=True)) for values in product(*map(self.values, keys))]

    def idle(self, key: str) -> str | None:
        """Why ``key`` has no effect in any trial, or None if it has in some."""
        return idle(key, self.points[0]) if all(idle(key, point) for point in self.points) else None

    @cached_property
    def searches_cells(self) -> bool:
        return any(map(searches_cells, self.points))

    @cached_property
    def relaxed(self) -> tuple[str, ...]:
        """The dimensions that a supernet chooses, in place of the sampler."""

        def relaxes(key: str) -> bool:
            section = key.partition(".")[0]
            on_vectors = ["fusion.operator", *([f"{section}.pooling"] if section != "fusion" else [])]
            if any(set(RELAXABLE[other]) & set(self.values(other)) for other in on_vectors if not self.idle(other)):
                return False
            return section == "fusion" or self.values(f"{section}.tuned_layers") == (0,)

        keys = RELAXABLE if self.settings.search.one_shot else {}
        return tuple(key for key in keys if key in self.dimensions and not self.idle(key) and relaxes(key))

    @property
    def has_one_trial(self) -> bool:
        """Whether a second trial would only repeat the first."""
        return self.dimensions.keys() <= set(self.relaxed) and self.settings.search.strategy != "draw"

    def models(self) -> dict[str, str]:
        """The pretrained encoders that some trial may read, each with its part's name."""
        parts = ["ssl", "text", *(["speech"] if self.settings.speech.kind == "ssl" else [])]
        read = [part for part in parts if not self.idle(f"{part}.model")]
        return {model: part for part in read for model in self.values(f"{part}.model")}

    def revisions(self) -> dict[str, str]:
        return {f"revision of {model}": revision(part, model) for model, part in self.models().items()}

    def record(self) -> dict[str, Any]:
        space = {f"space.{key}": d.model_dump() if isinstance(d, Range) else d for key, d in self.dimensions.items()}
        written = self.settings.written()
        for key in filter(self.idle, ("search.rank", "search.rank_epochs")):  # which must not rename a run
            written.pop(key, None)
        if self.searches_cells and (added := OPERATIONS[len(DARTS_OPERATIONS) :]):
            written["added operations"] = added
        return {"preset": self.preset, **written, "space": list(self.dimensions), **space}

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
    fixed, changes = (chosen.settings.addressed(part) for part in (fixed, changes))
    early = {key: value for key, value in changes.items() if key == "speech.kind"}
    settings = chosen.settings.changed(fixed | early, config or "options").changed(changes, "options")
    given, flat = {*fixed, *changes}, settings.flat()
    declared = SPACES[chosen.space] | chosen.dimensions
    dimensions = {key: including(d, flat[key]) for key, d in declared.items() if key in flat and key not in given}
    if "fusion.operator" in dimensions:
        dimensions["fusion.operator"] = (*_values(dimensions["fusion.operator"]), *ADDED_OPERATORS)
    if nni := set(NNI) & {settings.search.strategy, *_values(custom.get("search.strategy", ()))}:
        require("nni", f"--strategy {min(nni)}", "nni", "pytorch_lightning", "tianshou", "gym")
        if "search.one_shot" in given and settings.search.one_shot:
            raise InputError(f"{min(nni)} searches only cells, and cannot be combined with --one-shot")
        settings = settings.changed({"search.one_shot": False})
    if settings.search.one_shot:
        dimensions = _for_one_shot(dimensions)
    for key, dimension in custom.items():
        if key in _FIXED or key.startswith("data."):
            raise InputError(f"{config}: {key} cannot be searched, because it must be the same in every trial")
        typed = tuple(dict.fromkeys(settings.changed({key: v}, config).flat()[key] for v in _values(dimension)))
        if isinstance(dimension, Range) and key.endswith(("channels", "fusion.width", "image.size", "image.window")):
            raise InputError(f"{config}: {key} takes only certain multiples, so give it a list of choices")
        dimensions[key] = (
            Range(low=typed[0], high=typed[-1], log=dimension.log) if isinstance(dimension, Range) else typed
        )
    keys = sorted(dimensions.keys() - given, key=[*DECIDERS, *dimensions].index)
    settings = settings.changed({key: nearest(dimensions[key], flat[key]) for key in keys}, config or "options")
    plan = Plan(chosen.space, name, settings, {key: dimensions[key] for key in keys}, frozenset(given))
    if settings.search.one_shot and not plan.relaxed:
        if "search.one_shot" in given:
            raise InputError("--one-shot has no effect: no fusion operator, pooling or layer is left for it to choose")
        plan = replace(plan, settings=(settings := settings.changed({"search.one_shot": False})))
    if "pc-darts" in plan.values("search.strategy") and not plan.searches_cells and plan.relaxed:
        raise InputError("pc-darts divides the channels of cells, and no cells are searched")
    for key in sorted(given | custom.keys()):
        # A script that compares modalities may name both models every time; the plan says which are read.
        if (reason := plan.idle(key)) and not (key.endswith(".model") and reason.startswith("modalities")):
            raise InputError(f"{key} has no effect, because {reason}")
    if epochs is not None:
        limits = {"search.epochs": epochs} if not plan.idle("search.epochs") else {}
        if not plan.searches_cells:
            limits["training.epochs"] = epochs
        elif not plan.idle("search.rank_epochs") and "search.rank_epochs" not in given:
            limits["search.rank_epochs"] = min(epochs, settings.search.rank_epochs) if limits else epochs
        settings = settings.changed(limits, "--epochs")
        given |= limits.keys()
    dimensions = {key: d for key, d in plan.dimensions.items() if key not in given and not plan.idle(key)}
    return replace(
        plan, settings=settings, dimensions=dimensions, given=frozenset(given | {f"space.{k}" for k in custom})
    )


def _for_one_shot(dimensions: Space) -> Space:
    """Without the values that cannot be relaxed, and with the layer chosen from them all."""
    narrowed = dict(dimensions)
    for key, dimension in dimensions.items():
        if key in RELAXABLE and not isinstance(dimension, Range):
            narrowed[key] = tuple(value for value in dimension if value not in RELAXABLE[key])
    return narrowed | ({"speech.layer_mix": ("single",)} if "speech.layer_mix" in dimensions else {})
