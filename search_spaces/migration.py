"""The migration of a genotype from format 1, which had one model with three fixed slots. Loads without torch.

Format 1 left out settings that were at their default. Those defaults are written here, so that a stored model stays
the same whatever the defaults become.
"""

from typing import Any

from search_spaces.errors import InputError

_IMAGE = {"bands": 224, "hop": 1024, "n_fft": 2048, "size": 224, "window": 0}
_ENCODER = {"projection": 64, "tuned_layers": 0, "standardize": True}
DEFAULTS: dict[str, dict[str, Any]] = {
    "cells": {"projection": 64, "cells": None, "depth": 8, "channels": 16, "image": _IMAGE},
    # Format 1 trained timm's pretrained weights as new ones.
    "timm": {"projection": 64, "model": "resnet18.a1_in1k", "pretrained": True, "fine_tune": False, "image": _IMAGE},
    "ssl": {
        **_ENCODER, "model": "facebook/hubert-base-ls960", "chunk_seconds": 10, "pooling": "statistics",
        "attention_width": 32, "layer_mix": "last", "last_layers": 1, "layer": 1,
    },
    "text": {
        **_ENCODER, "model": "google-bert/bert-base-uncased", "pooling": "cls", "max_tokens": 512,
        "overflow": "windows",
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


def from_format_1(values: dict[str, Any], source: object) -> dict[str, Any]:
    """Return the JSON ``values`` of a format 1 genotype as format 2, with one member. Errors name ``source``."""

    def filled(given: Any, defaults: dict[str, Any], key: str) -> dict[str, Any]:
        if not isinstance(given, dict):
            raise InputError(f"{source}: {key}: expected a table of settings")
        inner = {n: filled(given.get(n, {}), d, f"{key}.{n}") for n, d in defaults.items() if isinstance(d, dict)}
        return defaults | given | inner

    rest = dict(values)
    architecture = filled(rest.pop("architecture", None), {"task": "binary", "head": DEFAULTS["head"]}, "architecture")
    branches = {}
    for slot in ("speech", "ssl", "text"):
        if (given := architecture.pop(slot, None)) is not None:
            name = (given := filled(given, {}, f"architecture.{slot}")).pop("kind", slot)
            if name not in ("cells", "timm", "ssl", "text") or name in branches:
                raise InputError(f"{source}: architecture.{slot}.kind: must be cells, ssl or timm")
            branches[name] = filled(given, DEFAULTS[name], f"architecture.{slot}")
    if architecture.get("fusion") is not None:
        architecture["fusion"] = filled(architecture["fusion"], DEFAULTS["fusion"], "architecture.fusion")
    learner = filled(rest.pop("training", {}), DEFAULTS["training"], "training")
    protocol = {name: learner.pop(name) for name in ("protocol", "valid_fraction", "folds", "seeds")}
    member = {"architecture": architecture | {"branches": branches}, "learner": learner | {"kind": "gradient"}}
    return rest | {"format": 2, "members": [member], "training": protocol}
