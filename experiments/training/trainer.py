"""The one trainer of networks. A search updates its alphas through a step hook, and prunes through a callback."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from experiments.features.batches import Batch, Dataset
from experiments.training import checkpoint as stored
from experiments.training.gradient_check import check_trainer
from experiments.training.learner import Epoch
from experiments.training.runtime import Runtime
from search_spaces.architecture import Architecture
from search_spaces.darts.convolutions import Convolutions
from search_spaces.errors import InputError
from search_spaces.learners import Gradient
from search_spaces.model import Model

CLIP = 5.0  # of the gradient's norm, as in DARTS
CHECKPOINT_SECONDS = 2.0  # at least, between checkpoints
QUICK_WRITE = 0.1  # seconds. A checkpoint that takes longer puts off the next in proportion, so they cost 5% at most
NORM_BATCHES = 40  # after which batch norm has forgotten all but 1.5% of its earlier statistics


class Untrainable(InputError):
    """These settings give no model. A study records that, and goes on to others."""


@contextmanager
def within_memory() -> Iterator[None]:
    """Turn a lack of memory inside the block into an ``Untrainable`` error that says what to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only CUDA's allocator has an exception of its own.
        if isinstance(error, MemoryError) or any(s in str(error) for s in ("out of memory", "allocate memory")):
            raise Untrainable("out of memory. Lower training.batch_size or --workers, or shrink the model.") from None
        raise


class StepHook(Protocol):
    """What a search strategy does around the trainer's steps."""

    def before_epoch(self) -> None:
        """Prepare for an epoch."""

    def before_step(self, batch: Batch) -> None:
        """Act before the weights learn from ``batch``."""

    def after_epoch(self) -> None:
        """Act after the last step of an epoch, and before validation."""

    def state(self) -> stored.Tensors:
        """Return what a checkpoint must hold of the hook."""

    def restore(self, state: stored.Tensors) -> None:
        """Continue from a checkpoint's ``state``."""


@dataclass
class Fit:
    """The epochs of one training so far, under the settings ``training``."""

    history: list[Epoch]
    training: Gradient
    loss: float = math.nan  # on the validation rows, of the weights that were kept

    @property
    def settled(self) -> list[Epoch]:
        """The epochs that are late enough to be kept. Until there is one, it is the latest."""
        return self.history[int(self.training.settle * self.training.epochs) :] or self.history[-1:]

    @property
    def best(self) -> Epoch:
        """The one of those with the lowest validation loss."""
        return min(self.settled, key=lambda row: row["valid_loss"])


def reseed(*parts: int) -> None:
    """Seed torch from the numbers ``parts``, such as a seed, a fold and an epoch."""
    torch.manual_seed(int(np.random.SeedSequence(parts).generate_state(1)[0]))


def shuffled_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Shuffle ``rows`` into batches of at most ``size`` and of nearly one length, as a tiny one upsets batch norm."""
    return np.array_split(rows[torch.randperm(len(rows)).numpy()], math.ceil(len(rows) / size))


def rate_factor(training: Gradient, epoch: int) -> float:
    """Return what the schedule of ``training`` multiplies the learning rates by in ``epoch``, counted from 0."""
    if training.schedule == "step":
        return training.step_factor ** (epoch // training.step_epochs)
    return (1 + math.cos(math.pi * epoch / training.epochs)) / 2 if training.schedule == "cosine" else 1.0


@torch.no_grad()
def logits_of(model: Model, data: Dataset, rows: np.ndarray, batch_size: int, runtime: Runtime) -> Tensor:
    """Return a network's logits, without gradients.

    Args:
        model: The network, which must be in evaluation mode.
        data: Its inputs.
        rows: The rows to predict.
        batch_size: The most rows that are predicted together.
        runtime: Where it runs.
    """
    if any(source.alone for source in data.sources.values()):
        batch_size = 1
    batches = map(data.batch, np.array_split(rows, math.ceil(len(rows) / batch_size)))
    with runtime.autocast():
        return torch.cat([model(batch.inputs).logits for batch in batches])


class Trainer:
    """A fresh network and its optimiser.

    Args:
        architecture: The network to build.
        training: The rates, the schedule and the other settings of training.
        data: Its inputs and targets.
        train: The rows that it is standardised to and learns from.
        seed: The numbers that all its randomness follows from.
        runtime: Where it runs.
    """

    build: type[Model] = Model

    def __init__(
        self,
        architecture: Architecture,
        training: Gradient,
        data: Dataset,
        train: np.ndarray,
        seed: tuple[int, ...],
        runtime: Runtime,
    ) -> None:
        reseed(*seed)
        self.model = model = self.build(architecture).to(runtime.device).train()
        self.training, self.data, self.train, self.seed, self.runtime = training, data, train, seed, runtime
        data.calibrate(model, train)
        for module in model.modules():
            if isinstance(module, Convolutions):
                module.batched = "batched" in runtime.extras
        for alphas in model.alphas:
            alphas.requires_grad_(False)  # they belong to the hook, which asks for their gradient itself
        self.weights = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = self._optimizer(architecture)
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        check_trainer(self)

    def _optimizer(self, architecture: Architecture) -> torch.optim.Optimizer:
        training = self.training
        # New weights get an L2 penalty, which makes the linear model logistic regression. Under Adam that would
        # erase what pretrained weights know, so theirs is decoupled.
        rates = {"speech": training.speech_rate, "text": training.text_rate}
        groups: list[dict[str, Any]] = [
            {
                "params": [p for p in module.pretrained.parameters() if p.requires_grad],
                "lr": rates[architecture.branches[name].modality],
                "decoupled_weight_decay": True,
            }
            for name, module in self.model.branches.items()
            if module.pretrained is not None
        ]
        tuned = {parameter for group in groups for parameter in group["params"]}
        groups.append({"params": [p for p in self.weights if p not in tuned], "lr": training.rate})
        return torch.optim.Adam(groups, weight_decay=training.weight_decay, fused=self.runtime.fused_optimizer)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the task's loss on ``batch`` as "train", and each weighted extra loss by its name."""
        with self.runtime.autocast():
            output = self.model(batch.inputs)
        losses = {"train": self.model.task_loss(output.logits, batch.targets), **output.losses}
        if output.speech_logits is not None:
            losses["speech"] = self.model.speech_weight * self.model.task_loss(output.speech_logits, batch.targets)
        return losses

    def loss(self, batch: Batch) -> Tensor:
        """Return the sum of the losses on ``batch``."""
        return torch.stack(list(self.losses(batch).values())).sum()

    def step(self, batch: Batch) -> dict[str, Tensor]:
        """Update the weights once from ``batch``, and return its losses."""
        losses = self.losses(batch)
        torch.autograd.backward(list(losses.values()))
        torch.nn.utils.clip_grad_norm_(self.weights, CLIP, foreach=self.runtime.fused_optimizer)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {name: loss.detach() for name, loss in losses.items()}

    def logits(self, rows: np.ndarray) -> Tensor:
        """Return the logits of ``rows``, in evaluation mode."""
        logits = logits_of(self.model.eval(), self.data, rows, self.training.batch_size, self.runtime)
        self.model.train()
        return logits

    def _valid_loss(self, rows: np.ndarray) -> float:
        return self.model.task_loss(self.logits(rows), self.data.targets[rows]).item()

    @torch.no_grad()
    def _refit_norms(self) -> None:
        """Averaged weights need batch statistics of their own (Izmailov et al., 2018)."""
        for name, module in self.model.branches.items():
            if any(isinstance(part, _BatchNorm) for part in module.modules()):
                reseed(*self.seed, 0, 3)
                plain = self.training.model_copy(update={"augment": False})
                for _ in range(NORM_BATCHES):
                    rows = shuffled_batches(self.train, plain.batch_size)[0]
                    with self.runtime.autocast():
                        module(self.data.sources[name].take(rows, plain))

    def _batches(self, epoch: int) -> Iterator[tuple[np.ndarray, float]]:
        """Yield the rows of each step of ``epoch``, with what the learning rates are multiplied by."""
        for rows in shuffled_batches(self.train, self.training.batch_size):
            yield rows, rate_factor(self.training, epoch)

    def _epoch(self, epoch: int, valid: np.ndarray, hook: StepHook | None) -> Epoch:
        reseed(*self.seed, epoch + 1)  # so that a resumed run needs no generator's state
        if hook:
            hook.before_epoch()
        steps = []
        for rows, factor in self._batches(epoch):
            for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
                group["lr"] = rate * factor
            batch = self.data.batch(rows, self.training)
            if hook:
                hook.before_step(batch)
            steps.append(self.step(batch))
        if hook:
            hook.after_epoch()
        means = {f"{name}_loss": torch.stack([step[name] for step in steps]).mean().item() for name in steps[0]}
        valid_loss = self._valid_loss(valid)
        if not math.isfinite(valid_loss + means["train_loss"]):
            raise Untrainable(f"training diverged in epoch {epoch + 1}: the loss is not finite. Lower training.rate.")
        return {"epoch": epoch + 1, "steps": len(steps), **means, "valid_loss": valid_loss}

    def fit(
        self,
        valid: np.ndarray,
        hook: StepHook | None = None,
        on_epoch: Callable[[Epoch], None] = lambda row: None,
        checkpoint: Path | None = None,
    ) -> Fit:
        """Train, and leave the model with the weights to keep.

        Args:
            valid: The rows whose loss chooses the best epoch and stops training early.
            hook: What a search strategy does around each step.
            on_epoch: Called with each epoch's losses, those of a resumed training's earlier epochs included.
            checkpoint: Where unfinished work is kept and continued from. The caller removes it.
        """
        fit, kept, due = Fit([], self.training), {}, time.monotonic() + CHECKPOINT_SECONDS
        averages = self.training.keep == "mean"
        if checkpoint and checkpoint.exists():
            tensors, fit.history = stored.load_tensors(checkpoint)
            kept = {name: tensor.to(self.runtime.device) for name, tensor in stored.within("best", tensors).items()}
            self.model.load_state_dict(stored.within("model", tensors))
            stored.restore_optimizer(self.optimizer, stored.within("optimizer", tensors))
            if hook:
                hook.restore(stored.within("hook", tensors))
            for row in fit.history:
                on_epoch(row)
        patience = self.training.patience or self.training.epochs
        while (done := len(fit.history)) < self.training.epochs and not (done and done - fit.best["epoch"] >= patience):
            fit.history.append(row := self._epoch(done, valid, hook))
            if averages and (count := len(fit.settled)) > 1:
                for name, tensor in self.model.state_dict().items():
                    if tensor.is_floating_point():
                        kept[name].lerp_(tensor, 1 / count)
            elif fit.best is row:
                kept = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
            if checkpoint and (began := time.monotonic()) >= due:
                parts = {"model": self.model.state_dict(), "optimizer": stored.optimizer_state(self.optimizer)}
                parts |= {"best": kept, "hook": dict(hook.state()) if hook else {}}
                tensors = {k: v for name, part in parts.items() for k, v in stored.under(name, part).items()}
                stored.save_tensors(checkpoint, tensors, fit.history)
                due = (now := time.monotonic()) + CHECKPOINT_SECONDS * max(1, (now - began) / QUICK_WRITE)
            on_epoch(row)
        self.model.load_state_dict(kept)
        if averages:
            self._refit_norms()
        fit.loss = self._valid_loss(valid) if averages else fit.best["valid_loss"]
        return fit

    def epoch_seconds(self, hook: StepHook | None = None) -> float:
        """Estimate the time of an epoch with ``hook`` by timing a few steps, which change the model's weights."""
        rows = [some for some, _ in self._batches(0)]
        tuned = any(module.pretrained is not None for module in self.model.branches.values())
        for _ in range(1 if tuned else 3):  # a step that tunes an encoder is long enough to need no warming up
            start, batch = time.perf_counter(), self.data.batch(rows[0], self.training)
            if hook:
                hook.before_step(batch)
            self.step(batch)["train"].item()
        return (time.perf_counter() - start) * len(rows) * 1.1  # validation adds about a tenth
