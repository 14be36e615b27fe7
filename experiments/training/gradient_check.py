"""Compares a GPU's gradients with the CPU's before a model is trained there.

A faulty GPU operation seldom raises an error. It gives wrong gradients, and the run ends with a worse model.
"""

import copy
import dataclasses
import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from experiments.training.runtime import CPU, Runtime
from search_spaces.darts.convolutions import Convolutions
from search_spaces.errors import InputError

ROWS = 3  # the recordings in the step that is compared
TOLERANCE = 0.05  # the error allowed in each parameter's gradient, as a share of that gradient's norm
NEGLIGIBLE = 1e-5  # a gradient far below this share of the largest one is mostly rounding
ATTEMPTS = 3
NUDGE = 1e-6  # the relative change to the weights between attempts, which is a little more than rounding

Loss = Callable[[Any, torch.device], Tensor]
Results = dict[str, Tensor]

_GRADIENT = "the gradient of"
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
        return trainer.data.batch(trainer.train[:ROWS], trainer.training)

    def loss(model: Any, device: torch.device) -> Tensor:
        stand_in = copy.copy(trainer)
        stand_in.model, stand_in.runtime = model, Runtime(device)  # without the extras, so in float32
        for alphas in model.alphas:
            alphas.requires_grad_()
        return stand_in.loss(small_copy(batch(), device))

    check_gradients(trainer.model, loss, trainer.runtime.device)


def small_copy(batch: Any, device: torch.device) -> Any:
    """Return ``batch`` with its tensors on ``device``, and with only the first chunk of each recording.

    The batch may be any nest of tuples, lists, dictionaries and dataclasses. A recording's chunks are a list of like
    tensors within the list of recordings.
    """

    def are_chunks(node: Any) -> bool:
        tensors = isinstance(node, list) and all(isinstance(item, Tensor) for item in node)
        return tensors and len({(item.dtype, item.dim()) for item in node}) == 1

    def are_recordings(node: Any) -> bool:
        return isinstance(node, list) and all(map(are_chunks, node))

    def move(node: Any) -> Any:
        if are_recordings(node):
            return [[chunks[0].to(device)] for chunks in node]
        if dataclasses.is_dataclass(node) and not isinstance(node, type):
            names = [field.name for field in dataclasses.fields(node) if field.init]
            return dataclasses.replace(node, **{name: small_copy(getattr(node, name), device) for name in names})
        return node.to(device) if isinstance(node, Tensor) else node

    return tree_map(move, batch, is_leaf=are_recordings)


def check_gradients(module: nn.Module, loss: Loss, device: torch.device) -> None:
    """Compare one step's gradients on a device with the CPU's, unless this process has done so for such a module.

    The step runs on copies, in float32 and without dropout. The module and torch's random state stay as they were.

    Rounding alone can tip a ReLU or a maximum, and so move many gradients. A disagreement is therefore tried again
    with slightly different weights. It counts only if it comes every time, and if the CPU's own result is steady
    under that change.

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
        errors = _lasting_errors(_probe(module), loss, device)
    if errors:
        worst = max(errors, key=errors.__getitem__)
        how = f"off by {errors[worst]:.0%}" if errors[worst] < 10 else "entirely wrong"
        raise WrongGradients(
            f"{device} computes wrong gradients for this model with torch {torch.__version__}, so training there "
            f"would give wrong results. In a test step, {worst} was {how}, compared with the CPU's.\n"
            "Run the same command with --device cpu, or try another version of torch or of the GPU's driver."
        )
    _passed.append(kind)


def _parts(module: nn.Module) -> Iterator[Hashable]:
    """Yield what makes a kind of model: its types of layer and whether they learn, but not their number or widths."""
    for part in module.modules():
        learns = any(parameter.requires_grad for parameter in part.parameters(recurse=False))
        yield str(type(part)), learns  # by name, since weight normalisation makes a class for each layer
        if isinstance(part, nn.Conv2d):
            yield part.kernel_size, part.stride, part.dilation, part.groups > 1
        if isinstance(part, Convolutions):
            yield from ((term.operation, term.stride, part.batched) for term in part.layout.terms)


def _lasting_errors(probe: nn.Module, loss: Loss, device: torch.device) -> dict[str, float]:
    """Return the relative error of each result that the device gets wrong in every attempt."""
    errors: dict[str, float] = {}
    for attempt in range(ATTEMPTS):
        expected = _step(probe, loss, CPU.device, {})
        found = _differences(_step(probe, loss, device, expected), expected)
        errors = {name: found[name] for name in (errors if attempt else found) if found[name] > TOLERANCE}
        if errors:
            _nudge(probe, attempt)
            unsteady = _differences(_step(probe, loss, CPU.device, expected), expected)
            errors = {name: error for name, error in errors.items() if unsteady[name] < TOLERANCE / 2}
        if not errors:
            break
    return errors


def _differences(found: Results, expected: Results) -> dict[str, float]:
    """Return the relative error of each result. That of a result which is not finite on the CPU counts as 0."""
    floor = NEGLIGIBLE * max(float(value.norm()) for name, value in expected.items() if name.startswith(_GRADIENT))
    return {
        name: float(((found[name] - value).norm() / (value.norm() + floor + 1e-30)).nan_to_num(math.inf))
        if value.isfinite().all()
        else 0.0
        for name, value in expected.items()
    }


def _is_batch_norm(part: nn.Module) -> bool:
    return any(name.startswith("running") for name, _ in part.named_buffers(recurse=False))


@torch.no_grad()
def _probe(module: nn.Module) -> nn.Module:
    """Return a copy on the CPU that has no dropout, but whose batch norms and extra losses work as in training."""
    probe, generator = copy.deepcopy(module).cpu().eval(), torch.Generator().manual_seed(ATTEMPTS)
    for part in probe.modules():
        part.training = part is probe or _is_batch_norm(part)
    for parameter in probe.parameters():
        if parameter.requires_grad and not parameter.any():
            parameter.normal_(0, 0.1, generator=generator)  # zeros would hide the gradients of all layers before them
    return probe


@torch.no_grad()
def _nudge(probe: nn.Module, seed: int) -> None:
    generator = torch.Generator().manual_seed(seed)
    for parameter in probe.cpu().parameters():
        parameter.mul_(torch.empty_like(parameter).normal_(1, NUDGE, generator=generator))


def _step(probe: nn.Module, loss: Loss, device: torch.device, reference: Results) -> Results:
    """Return each parameter's gradient, and each batch norm's output.

    Batch norms amplify rounding, until the gradients of two correct passes through 20 cells differ by a tenth. So once
    an output is recorded, its values are replaced with those in ``reference``, if any, and the pass goes on from them.
    """
    results: Results = {}

    def record(name: str, _part: nn.Module, _inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            key = f"the output of {name} (number {len(results) + 1} in the pass)"
            results[key] = output.detach().to("cpu", copy=True)
            if key in reference:
                output.data.copy_(reference[key])

    probe.zero_grad()
    with ExitStack() as hooks, torch.enable_grad():
        for name, part in probe.to(device).named_modules():
            if _is_batch_norm(part):
                hooks.enter_context(part.register_forward_hook(partial(record, name)))
        loss(probe, device).backward()
    for name, parameter in probe.named_parameters():
        if parameter.requires_grad:
            gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            results[f"{_GRADIENT} {name}"] = gradient.cpu()
    return results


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
