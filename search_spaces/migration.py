"""The migration of a genotype from format 1, which had one model with three fixed slots. Loads without torch.

Format 1 left out settings that were at their default. Those defaults are written here, so that a stored model stays
the same whatever the defaults become.
"""

from typing import Any

from search_spaces.architecture import Architecture
from search_spaces.branches import BRANCHES
from search_spaces.branches.base import Branch
from search_spaces.errors import InputError
from search_spaces.learners import Gradient, Protocol
from search_spaces.spec import validated

_IMAGE = {"bands": 224, "hop": 1024, "n_fft": 2048, "size": 224, "window": 0}
_ENCODER = {"projection": 64, "tuned_layers": 0, "standardize": True}
DEFAULTS: dict[str, dict[str, Any]] = {
    "cells": {"projection": 64, "cells": None, "depth": 8, "channels": 16, "image": _IMAGE},
    # Format 1 trained timm's pretrained weights as new ones.
    "timm": {"projection": 64, "model": "resnet18.a1_in1k", "pretrained": True, "fine_tune": False, "image": _IMAGE},
    "ssl": {
        **_ENCODER, "model": "facebook/hubert-base-ls960", "chunk_seconds": 10, "pooling": "statistics",
        "attention_width": 32, "layer_mix": "last", "last_layers": 1, "layer": 1, "precision": "float32",
    },
    "text": {
        **_ENCODER, "model": "google-bert/bert-base-uncased", "pooling": "cls", "max_tokens": 512,
        "overflow": "windows", "layer": "last",
    },
    "fusion": {"operator": "block", "width": 32, "out": 16, "mine_weight": 0},
    "head": {"width": 0, "dropout": 0, "speech_weight": 0},
    "training": {
        "epochs": 30, "batch_size": 8, "rate": 1e-3, "speech_rate": 2e-5, "text_rate": 2e-5, "weight_decay": 3e-4,
        "schedule": "cosine", "step_epochs": 4, "step_factor": 0.1, "patience": 0, "settle": 0, "keep": "best",
        "augment": False, "mask_share": 0.15, "crops": 2, "protocol": "holdout", "valid_fraction": 0.2, "folds": 5,
        "seeds": 5,
    },
}  # fmt: skip
KINDS = {"speech": ("cells", "ssl", "timm"), "ssl": ("ssl",), "text": ("text",)}  # the branches that each slot held


def from_format_1(values: dict[str, Any], source: object) -> dict[str, Any]:
    """Return the JSON ``values`` of a format 1 genotype as the fields of format 2, with one member.

    Each part is validated here, so that an error names ``source`` and the key as that file spells it.
    """
    rest = _table(values, source, "", "members")
    architecture = _architecture(rest.pop("architecture", None), source)
    training = DEFAULTS["training"] | _table(rest.pop("training", {}), source, "training", "kind")
    shared = {name: training.pop(name) for name in ("protocol", "valid_fraction", "folds", "seeds")}
    learner = validated(Gradient, training, source, "training")
    protocol = validated(Protocol, shared, source, "training")
    return rest | {"format": 2, "members": [{"architecture": architecture, "learner": learner}], "training": protocol}


def _table(given: Any, source: object, key: str, later: str = "") -> dict[str, Any]:
    """Return a copy of the table at ``key``. It must not hold the key ``later``, which the migration would replace."""
    if not isinstance(given, dict):
        raise InputError(f"{source}: {key}: expected a table of settings")
    if later and later in given:
        raise InputError(f"{source}: {f'{key}.{later}'.lstrip('.')}: unknown key in format 1")
    return dict(given)


def _architecture(given: Any, source: object) -> Architecture:
    values, branches = {"task": "binary"} | _table(given, source, "architecture", "branches"), dict[str, Branch]()
    for slot in KINDS:
        if (held := values.pop(slot, None)) is not None:
            branch = _branch(held, source, slot)
            if slot == "ssl" and not branches.keys() & {"cells", "timm"}:
                raise InputError(f"{source}: architecture.ssl: it goes only beside a speech branch of cells or timm")
            branches[branch.name] = branch
    values["head"] = DEFAULTS["head"] | _table(values.get("head", {}), source, "architecture.head")
    if values.get("fusion") is not None:
        values["fusion"] = DEFAULTS["fusion"] | _table(values["fusion"], source, "architecture.fusion")
    elif "text" in branches and len(branches) > 1:
        raise InputError(f"{source}: architecture.fusion: a model that reads both speech and text needs one")
    return validated(Architecture, values | {"branches": branches}, source, "architecture")


def _branch(given: Any, source: object, slot: str) -> Branch:
    values = _table(given, source, key := f"architecture.{slot}")
    if (name := values.pop("kind", slot)) not in KINDS[slot]:
        raise InputError(f"{source}: {key}.kind: must be {' or '.join(KINDS[slot])}")
    if "image" in DEFAULTS[name]:
        values["image"] = _IMAGE | _table(values.get("image", {}), source, f"{key}.image")
    return validated(BRANCHES[name], DEFAULTS[name] | values, source, key)
