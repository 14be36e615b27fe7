"""Weights and unfinished training on disk, as safetensors: nothing is ever unpickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from experiments.files import atomic
from search_spaces.errors import InputError

Tensors = Mapping[str, Tensor]


def save_tensors(path: Path, tensors: Tensors, notes: Any = None) -> None:
    with atomic(path) as partial:
        try:
            save_file(
                {name: t.detach().cpu().contiguous() for name, t in tensors.items()},
                partial,
                {"notes": json.dumps(notes)},
            )
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name).clone() for name in list(file.keys())}, json.loads(
                file.metadata()["notes"]
            )
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: the file is damaged: {error}") from None


def under(prefix: str, tensors: Tensors) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def within(prefix: str, tensors: Tensors) -> dict[str, Tensor]:
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")}


def optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    return {k: v for index, state in optimizer.state_dict()["state"].items() for k, v in under(index, state).items()}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Tensors) -> None:
    state = {int(index): within(index, tensors) for index in {name.partition("/")[0] for name in tensors}}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
