"""The device and the worker processes that a model runs on. They change its speed, but never its method."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Protocol

import torch

from search_spaces.devices import avoiding_faults
from search_spaces.errors import InputError


class Crew(Protocol):
    """A group of worker processes, on this machine or on a cluster.

    Attributes:
        size: The most workers that run at once.
        remote: Whether they run on other machines.
    """

    size: int
    remote: bool

    def run(
        self, work: Callable[[Runtime], None], most: int, watch: Callable[[], object], died: Callable[[str], None]
    ) -> None:
        """Run the same work in several workers, replace any that dies, and wait until all have finished.

        Args:
            work: The function that each worker calls with its own runtime.
            most: The most workers that the work can keep busy.
            watch: A function that is called while waiting. Its result must change whenever the work advances.
            died: A function that is called with the name of each worker that dies.
        """


@dataclass(frozen=True)
class Runtime:
    """Where and how one process computes.

    Attributes:
        device: The device that holds the model and its inputs.
        extras: The GPU speed-ups that the user asked for, out of "batched", "fused" and "bf16".
        crew: The workers to hand work to. Without any, this process does the work itself.
        worker: The name of this process, if it is a worker.
    """

    device: torch.device
    extras: frozenset[str] = frozenset()
    crew: Crew | None = None
    worker: str = ""

    @property
    def workers(self) -> int:
        """The number of processes that share the work."""
        return self.crew.size if self.crew else 1

    @property
    def remote(self) -> bool:
        """Whether this process may be on a cluster's login node, where it must not train."""
        return bool(self.crew and self.crew.remote)

    @property
    def fused_optimizer(self) -> bool | None:
        """The ``fused`` argument for torch's optimisers, where None leaves the choice to torch."""
        return True if self.device.type == "cpu" or "fused" in self.extras else None

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Adapt a forward pass to the device: use bfloat16 if it was asked for, and avoid the device's known faults."""
        precision = torch.autocast(self.device.type, torch.bfloat16) if "bf16" in self.extras else nullcontext()
        with precision, avoiding_faults(self.device):
            yield


CPU = Runtime(torch.device("cpu"))


def choose_runtime(name: str, extras: frozenset[str] = frozenset()) -> Runtime:
    """Return the runtime for a device, or raise ``InputError`` if it cannot be used.

    Args:
        name: The value of ``--device``. "auto" means CUDA if there is such a GPU, and otherwise the CPU. It never
            means MPS, where torch has several known faults and this package is untested.
        extras: The values of ``--gpu-extra``, which need a CUDA device.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"--device {name} cannot be used: {str(error).splitlines()[0]}") from None
    if extras and device.type != "cuda":
        raise InputError(f"--gpu-extra needs a CUDA device, and this run is on {device}")
    return Runtime(device, extras)
