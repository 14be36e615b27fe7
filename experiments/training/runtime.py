"""Where a model runs. This changes its speed, never its method."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from search_spaces.errors import InputError


class Crew(Protocol):
    """Worker processes, on this machine or on a cluster."""

    size: int
    remote: bool

    def run(
        self, work: Callable[["Runtime"], None], most: int, watch: Callable[[], object], died: Callable[[str], None]
    ) -> None:
        """Call ``work`` in at ``most`` so many workers, and wait. A worker that dies is named to ``died`` and replaced.

        ``watch`` is called meanwhile, and returns something that changes as the work advances.
        """


@dataclass(frozen=True)
class Runtime:
    """``extras`` are the GPU speed-ups that are off until asked for: "batched", "fused" and "bf16"."""

    device: torch.device
    extras: frozenset[str] = frozenset()
    crew: Crew | None = None  # without one, this process does the work
    worker: str = ""  # in a worker, its name

    @property
    def workers(self) -> int:
        return self.crew.size if self.crew else 1

    @property
    def remote(self) -> bool:
        """Whether this may be a cluster's login node, which must not train."""
        return bool(self.crew and self.crew.remote)

    @property
    def fused_optimizer(self) -> bool | None:
        return True if self.device.type == "cpu" or "fused" in self.extras else None

    def autocast(self) -> AbstractContextManager[Any]:
        return (
            torch.autocast(self.device.type, torch.bfloat16)
            if "bf16" in self.extras
            else torch.autocast("cpu", enabled=False)
        )


CPU = Runtime(torch.device("cpu"))


def choose_runtime(name: str, extras: frozenset[str] = frozenset()) -> Runtime:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"--device {name} cannot be used: {str(error).splitlines()[0]}") from None
    if extras and device.type != "cuda":
        raise InputError(f"--gpu-extra needs a CUDA device, and this run is on {device}")
    return Runtime(device, extras)
