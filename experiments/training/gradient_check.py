"""Compares a GPU's gradients with the CPU's before a model is trained there.

A faulty GPU operation seldom raises an error. It gives wrong gradients, and the run ends with a worse model.
"""

import copy
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from experiments.training.runtime import CPU, Runtime
from search_spaces.darts.convolutions import Convolutions
from search_spaces.errors import InputError

ROWS = 4  # the most recordings in the step that is compared
TOLERANCE = 0.05  # the error allowed in each parameter's gradient, as a share of that gradient's norm
NEGLIGIBLE = 1e-6  # an error below this share of the whole gradient's norm is rounding
ATTEMPTS = 3
NUDGE = 1e-5  # the relative change to the weights between attempts, which is a little more than rounding

Loss = Callable[[Any, torch.device], Tensor]
Gradients = dict[str, Tensor]

_passed: list[set[Hashable]] = []  # the kinds of model that this process has checked


class WrongGradients(InputError):
    """The device's gradients differ from the CPU's. This stops the command, since no other trial could trust it."""


def needs_check(device: torch.device) -> bool:
    """Return whether ``device`` computes values and is not the CPU, which is the reference."""
    return device != CPU.device and device.type != "meta"


def check_trainer(trainer: Any) -> None:
    """Check the gradients of the weights and the alphas of a new ``trainer``, on a few of its training recordings."""

    @cache
    def batch() -> Any:
        return trainer.data.batch(trainer.train[: min(ROWS, trainer.training.batch_size)], trainer.training)

    def loss(model: Any, device: torch.device) -> Tensor:
        stand_in = copy.copy(trainer)
        stand_in.model, stand_in.runtime = model, Runtime(device)  # without the extras, so in float32
        for alphas in model.alphas:
            alphas.requires_grad_()
        return stand_in.loss(small_copy(batch(), device))

    check_gradients(trainer.model, loss, trainer.runtime.device)


def small_copy(batch: Any, device: torch.device) -> Any:
    """Return ``batch`` with its tensors on ``device``, and with only the first chunk of each recording.

    The batch may be any nest of tuples, lists and dictionaries. A recording's chunks are a list of like tensors
    within the list of recordings.
    """

    def are_chunks(node: Any) -> bool:
        tensors = isinstance(node, list) and all(isinstance(item, Tensor) for item in node)
        return tensors and len({(item.dtype, item.dim()) for item in node}) == 1

    def are_recordings(node: Any) -> bool:
        return isinstance(node, list) and all(map(are_chunks, node))

    def move(node: Any) -> Any:
        if are_recordings(node):
            return [[chunks[0].to(device)] for chunks in node]
        return node.to(device) if isinstance(node, Tensor) else node

    return tree_map(move, batch, is_leaf=are_recordings)


def check_gradients(module: nn.Module, loss: Loss, device: torch.device) -> None:
    """Compare one step's gradients on a device with the CPU's, unless this process has done so for such a module.

    The step runs on copies, in float32 and without dropout. The module and torch's random state stay as they were.

    Rounding alone can tip a ReLU or a maximum, and so move many gradients. A disagreement is therefore tried again
    with slightly different weights. It counts only if it comes every time, and is well beyond what those different
    weights do to the CPU's own result.

    Args:
        module: The model that is about to be trained.
        loss: A function from a copy of the module, and the device that it is on, to the loss of one fixed batch.
        device: The device that will train it. Nothing is done for the CPU.

    Raises:
        WrongGradients: If any parameter's gradient differs by more than ``TOLERANCE``.
    """
    if not needs_check(device):
        return
    kind = {device, *_parts(module)}
    if any(kind <= other for other in _passed):
        return
    with _forked_random_state(device), _without_tf32():
        errors = _lasting_errors(module, loss, device)
    if errors:
        worst = max(errors, key=errors.__getitem__)
        how = f"off by {errors[worst]:.0%}" if errors[worst] < 10 else "entirely wrong"
        raise WrongGradients(
            f"{device} computes wrong gradients for this model with torch {torch.__version__}, so training there "
            f"would give wrong results. In a test step, the gradients of {len(errors)} of its parameters differed "
            f"from the CPU's, and that of {worst} was {how}.\n"
            "Run the same command with --device cpu, or try another version of torch or of the GPU's driver."
        )
    _passed.append(kind)


def _parts(module: nn.Module) -> Iterator[Hashable]:
    """Yield what makes a kind of model: its types of layer and whether they learn, but not their number or widths."""
    for part in module.modules():
        learns = any(parameter.requires_grad for parameter in part.parameters(recurse=False))
        yield type(part), learns
        if isinstance(part, nn.Conv2d):
            yield part.kernel_size, part.stride, part.dilation, part.groups > 1
        if isinstance(part, Convolutions):
            yield from ((term.operation, term.stride, part.batched) for term in part.layout.terms)


def _lasting_errors(module: nn.Module, loss: Loss, device: torch.device) -> dict[str, float]:
    """Return the relative error of each parameter whose gradient is wrong in every attempt."""
    errors: dict[str, float] = {}
    references: list[Gradients] = []
    for attempt in range(ATTEMPTS):
        probe = _probe(module, attempt)
        expected = _gradients(probe, loss, CPU.device)
        found = _gradients(probe, loss, device)
        floor = NEGLIGIBLE * torch.nn.utils.get_total_norm(expected.values())
        if not floor.isfinite():  # the model is at fault and not the device, as training will report
            return {}
        for name in list(errors if attempt else expected):
            error = float((found[name] - expected[name]).norm().nan_to_num(torch.inf))
            errors[name] = min(error, errors.get(name, error))
            if error <= max(TOLERANCE * expected[name].norm(), floor):
                del errors[name]
        if not errors:
            return {}
        references.append({name: expected[name] for name in errors})
    return {
        name: float(error / expected[name].norm())
        for name, error in errors.items()
        if error > 3 * max((one[name] - other[name]).norm() for one, other in pairwise(references))
    }


@torch.no_grad()
def _probe(module: nn.Module, attempt: int) -> nn.Module:
    """Return a copy on the CPU that has no dropout, but whose batch norms and extra losses work as in training."""
    probe = copy.deepcopy(module).cpu().eval()
    for part in probe.modules():
        normalises = any(name.startswith("running") for name, _ in part.named_buffers(recurse=False))
        part.training = normalises or part is probe
    fixed, varying = torch.Generator().manual_seed(0), torch.Generator().manual_seed(1 + attempt)
    for parameter in (parameter for parameter in probe.parameters() if parameter.requires_grad):
        if not parameter.any():  # a layer that starts at zero would hide the gradients of all that comes before it
            parameter.normal_(0, 0.1, generator=fixed)
        if attempt:
            parameter.mul_(torch.empty_like(parameter).normal_(1, NUDGE, generator=varying))
    return probe


def _gradients(probe: nn.Module, loss: Loss, device: torch.device) -> Gradients:
    probe.zero_grad()
    with torch.enable_grad():
        loss(probe.to(device), device).backward()
    return {name: p.grad.cpu() for name, p in probe.named_parameters() if p.grad is not None}


def _forked_random_state(device: torch.device) -> Any:
    return torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)


@contextmanager
def _without_tf32() -> Iterator[None]:
    """Make CUDA compute in true float32. By default its convolutions keep only three decimal digits."""
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn]  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    try:
        for backend in backends:
            backend.fp32_precision = "ieee"
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision
