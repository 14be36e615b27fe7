"""The migration of run folders from format 1. Loads without torch.

Format 1 left settings out of run.json while they were at their default, and named folders after what it wrote. Its
weights, checkpoints, studies and exports need no change, and its genotypes are migrated as they are read.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from experiments.config.changes import flatten
from experiments.config.settings import Settings
from search_spaces.migration import DEFAULTS

# What format 1 left out at these values, and what it meant by lacking the settings that came later.
_UNWRITTEN = {"window": 0, "speech_weight": 0, "keep": "best", "mask_share": 0.15, "crops": 2, "fine_tune": False}
_UNWRITTEN |= {
    "layer": "last",
    "precision": "auto",
}  # a baseline's or a paper's finished parts serve in either precision
_SEARCH = {
    "one_shot": False, "rank": "supernet", "rank_epochs": 20, "reruns": 1, "warmup": 0, "beta_decay": 0,
    "most_skips": 8, "selection": "magnitude", "redraw": False, "clear_lead": 1.1, "shortlist": 4,
    "most_multiply_adds": 0, "label_trials": 12,
}  # fmt: skip
_LATER = {"learner": "gradient", "linear.inverse_penalty": 1, "ridge.sharpness": 1, "data.speaker": None}
_GROWABLE = {"search": ("search.trials", "search.reruns"), "retrain": ("training.seeds",), "evaluate": ("repeats",)}


def from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a format 1 run.json, ``record``, as format 2, with every setting written."""
    from experiments.features import cache  # it loads NumPy, which a refusal should not wait for

    kind, stored = record["kind"], record["settings"]
    sections = {name: DEFAULTS[name] for name in ("text", "fusion", "head", "training")}
    sections |= {"speech": DEFAULTS[stored.get("speech.kind", "cells")]} | (
        {} if kind == "retrain" else {"search": _SEARCH}
    )
    if "ssl_branch" in stored or "ssl_branch" in stored.get("space", ()):
        sections |= {"ssl_branch": "off", "ssl": DEFAULTS["ssl"]}  # type: ignore[dict-item]
    if stored.get("search.one_shot"):  # whose largest weight always chose, however small its lead
        sections["search"] = _SEARCH | {"clear_lead": 1}
    named = {key: value for key, value in stored.items() if key not in _GROWABLE.get(kind, ())}
    name = f"{kind}-{'demo-' * record['synthetic']}{cache.digest(named)[:8]}"  # which a database knows its study by
    settings = {key: value for key, value in (flatten(sections) | _LATER | stored).items() if key != "ssl.kind"}
    return record | {"format": 2, "name": name, "settings": settings}


def folder_for(settings: Settings, place: Callable[[Any, Any], Path]) -> Path:
    """Return the folder of a baseline or of a paper's system, which is the one that format 1 gave it if that exists.

    Args:
        settings: The system's settings.
        place: A function from the contents of an architecture and of its training to the folder named after them.
    """
    architecture, training = settings.architecture, settings.training.model_dump(exclude={"kind"})
    former = {"speech": None, "text": None} | architecture.model_dump(exclude={"branches"})
    for section, branch in architecture.sections.items():
        former[section] = branch.model_dump() | ({"kind": branch.name} if branch.modality == "speech" else {})
    earlier = place(_as_written(former), _as_written(training))
    return earlier if earlier.exists() else place(architecture.model_dump(), training)


def _as_written(values: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in values.items() if _UNWRITTEN.get(name, ...) != value}
    return {name: _as_written(value) if isinstance(value, dict) else value for name, value in kept.items()}
