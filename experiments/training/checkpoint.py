"""Stores weights and unfinished training as safetensors files, so that nothing is ever unpickled."""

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
    """Write tensors to a file, which is either replaced whole or left as it was.

    Args:
        path: The file to write.
        tensors: The tensors by name, on any device.
        notes: Any value that JSON can hold, to be stored beside them.
    """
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
    """Return the tensors and the notes that were saved at ``path``, or raise ``InputError`` if the file is damaged."""
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name).clone() for name in list(file.keys())}, json.loads(
                file.metadata()["notes"]
            )
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: the file is damaged: {error}") from None


def under(prefix: str, tensors: Tensors) -> dict[str, Tensor]:
    """Return ``tensors`` with ``prefix`` and a slash before each name, so that several groups can share a file."""
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def within(prefix: str, tensors: Tensors) -> dict[str, Tensor]:
    """Return those of ``tensors`` that were put ``under`` the given ``prefix``, with their original names."""
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")}


def optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Return the state of ``optimizer``, such as Adam's moments and step counts, as named tensors."""
    return {k: v for index, state in optimizer.state_dict()["state"].items() for k, v in under(index, state).items()}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Tensors) -> None:
    """Give ``optimizer`` the state in ``tensors``, which came from ``optimizer_state``. Its rates stay as they are."""
    state = {int(index): within(index, tensors) for index in {name.partition("/")[0] for name in tensors}}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
