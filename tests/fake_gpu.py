"""A stand-in GPU with the faults that torch's real ones are reported to have. It computes on the CPU."""

from contextlib import contextmanager

import pytest
import torch
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from experiments.training import gradient_check

DEVICE = torch.device("cpu", 1)  # which is not equal to the CPU, and so is checked
REAL = [
    pytest.param(name, marks=pytest.mark.skipif(not backend.is_available(), reason=f"needs {name}"))
    for name, backend in (("cuda", torch.cuda), ("mps", torch.backends.mps))
]


class Fault(TorchDispatchMode):
    """Passes the result of each of torch's operations with ``word`` in its name through ``change``."""

    def __init__(self, word, change):
        super().__init__()
        self.word, self.change = word, change

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        return self.change(result, *args) if self.word in operation.__name__ else result


def shifted_pooling():
    """CUDA's fault, in every layout: the gradient of padded average pooling lands one pixel off."""
    return Fault("avg_pool2d_backward", lambda gradient, *args: F.pad(gradient, (1, 0, 1, 0))[..., :-1, :-1])


@contextmanager
def pretending(kind):
    """Make every tensor answer as one on a "cuda" or "mps" device does, so that the code takes that device's paths."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cpu", False)
        patch.setattr(torch.Tensor, "is_mps", kind == "mps")
        yield


def install(monkeypatch, fault):
    """Give DEVICE the ``fault`` during the gradient check. Returns a list of the devices that the check steps on."""
    compute, steps = gradient_check._step, []

    def step(probe, loss, device, reference):
        steps.append(device)
        if device != DEVICE:
            return compute(probe, loss, device, reference)
        with pretending("cuda"), fault():
            return compute(probe, loss, device, reference)

    monkeypatch.setattr(gradient_check, "_step", step)
    monkeypatch.setattr(gradient_check, "_passed", [])
    return steps
