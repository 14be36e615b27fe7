"""Runs NNI's own one-shot strategies on its own DARTS space and our images."""

import ast
import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from experiments.config.settings import Settings
from experiments.features.batches import Batch
from experiments.features.store import Features
from experiments.training import checkpoint as stored
from experiments.training import gradient_check
from experiments.training.learner import Epoch
from experiments.training.runtime import Runtime
from experiments.training.trainer import CLIP, Untrainable, rate_factor, reseed
from nas.oneshot.diagnostics import CELLS
from nas.oneshot.interchange import from_nni
from nas.oneshot.trained import Trained
from search_spaces.architecture import OUTPUTS, Architecture
from search_spaces.branches.image import CellsBranch
from search_spaces.branches.image.module import ImageModule
from search_spaces.branches.image.source import Windows
from search_spaces.branches.modules import Standardize
from search_spaces.darts.derivation import as_weights
from search_spaces.darts.topology import EDGES, OPERATIONS
from search_spaces.devices import avoiding_faults

CONTROLLER_DRAWS = 20  # of ENAS's, from which each epoch's weights are counted
ENAS_BATCHES = 4  # between the controller's updates; NNI's 20 would be one update in five epochs


class Problem(Protocol):
    """What NNI needs to know of a search."""

    @property
    def settings(self) -> Settings:
        """The trial's settings."""

    @property
    def features(self) -> Features:
        """The source of the recordings' images."""

    @property
    def valid(self) -> np.ndarray:
        """The rows on which the supernet is scored after each epoch."""

    @property
    def seed(self) -> int:
        """The seed of the initial weights and of the order of the batches."""

    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that train the weights, and the rows that train the alphas."""


def import_nni() -> None:
    """Import NNI. The typeguard that it pins names ``ast.Str``, which Python no longer has, but never uses it."""
    with patch.object(ast, "Str", ast.Constant, create=True), contextlib.redirect_stderr(io.StringIO()):  # gym's notice
        import nni.nas.strategy  # noqa: F401


@contextlib.contextmanager
def _quiet() -> Iterator[str]:
    """Silence NNI and Lightning, and yield a temporary folder for the files that they write."""
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
            import_nni()
            yield folder
    finally:
        logging.disable(logging.NOTSET)


class _InTurn:
    """Yields ENAS's batches with their roles, which NNI 3.0's own loader loses under Lightning 2."""

    def __init__(self, train: Callable[[], Any], valid: Callable[[], Any]) -> None:
        self.loaders = {"train": train(), "val": valid()}

    def __len__(self) -> int:
        return sum(map(len, self.loaders.values()))

    def __iter__(self) -> Iterator[tuple[Tensor, str]]:
        return ((rows, role) for role, batches in self.loaders.items() for rows in batches)


def _weights(oneshot: Any, enas: bool) -> np.ndarray:
    """Return the operation weights [2, EDGES, OPERATIONS]. For ENAS, "none" stands for an edge that is not drawn."""
    if enas:
        weights = np.mean(
            [as_weights(from_nni(oneshot.export(), "NNI")).clip(0, 1) for _ in range(CONTROLLER_DRAWS)], 0
        )
        weights[..., 0] = (1 - weights.sum(-1)).clip(0)
        return weights
    found = oneshot.export_probs()
    return np.array(
        [
            [[found[f"{cell}/{node}_{source}"].get(name, 0) for name in OPERATIONS] for source, node in EDGES]
            for cell in ("normal", "reduce")
        ]
    )


def _optimized(trainer: Any, oneshot: Any) -> Iterator[tuple[str, dict[str, Tensor]]]:
    """Yield each parameter's state in each optimiser under its name, since NNI's order of the alphas varies."""
    names = {parameter: name for name, parameter in oneshot.named_parameters()}
    controller = [oneshot.policy.optim] if hasattr(oneshot, "generator") else []
    for n, optimizer in enumerate([*trainer.optimizers, *controller]):
        for parameter in (parameter for group in optimizer.param_groups for parameter in group["params"]):
            yield f"{n}/{names[parameter]}", optimizer.state[parameter]


def _space(speech: CellsBranch, outputs: int) -> Any:
    from nni.nas.hub.pytorch import DARTS

    if speech.depth < 3:
        raise Untrainable(f"speech.depth is {speech.depth}, but NNI's strategies need at least 3 cells.")
    space = DARTS(width=speech.channels, num_cells=speech.depth, dataset="imagenet")
    space.classifier = nn.Linear(space.classifier.in_features, outputs)
    return space


def _loss(network: nn.Module, standardize: Standardize, score: Standardize, batch: Batch) -> Tensor:
    """Return the cross-entropy or, where the targets are scores, the squared error of their standardised values."""
    with avoiding_faults(batch.targets.device):
        if isinstance(given := batch.inputs["cells"], Windows):
            logits = given.averaged(network(standardize(given.images)))
        else:
            logits = network(standardize(given))
    if batch.targets.is_floating_point():
        return F.mse_loss(logits[:, 0], score(batch.targets))
    return F.cross_entropy(logits, batch.targets)


def _check_gradients(space: Any, standardize: Standardize, score: Standardize, batch: Batch, runtime: Runtime) -> None:
    """Check the device on the mixture of all the space's operations, which covers any that a strategy samples."""
    from nni.nas import strategy

    gradient_check.check_gradients(
        nn.ModuleDict({"network": strategy.DARTS().mutate_model(space), "images": standardize, "score": score}),
        lambda parts, device: _loss(parts.network, parts.images, parts.score, gradient_check.small_copy(batch, device)),
        runtime.device,
    )


def run_nni(problem: Problem, runtime: Runtime, checkpoint: Path, on_epoch: Callable[[Epoch], None]) -> Trained:
    """Search for cells with the NNI strategy that the settings name, and return what it found.

    Args:
        problem: The settings, recordings and seed of the search.
        runtime: Where to train.
        checkpoint: The file that holds the state after each epoch. The search resumes from it if it exists.
        on_epoch: A function that is called with each finished epoch's losses.
    """
    with _quiet() as scratch:
        return _run(problem, runtime, checkpoint, on_epoch, scratch)


def _run(
    problem: Problem, runtime: Runtime, checkpoint: Path, on_epoch: Callable[[Epoch], None], scratch: str
) -> Trained:
    import pytorch_lightning as pl
    from nni.nas import strategy
    from nni.nas.evaluator.pytorch import DataLoader, Lightning, LightningModule, Trainer
    from nni.nas.execution import SequentialExecutionEngine
    from nni.nas.space import RawFormatModelSpace
    from pytorch_lightning.plugins.environments import LightningEnvironment

    settings, speech, (train, alpha_rows) = problem.settings, problem.settings.branch("cells"), problem.halves()
    search, task, enas = settings.search, settings.task, settings.search.strategy == "nni-enas"
    training = settings.training.model_copy(update={"epochs": search.epochs})
    data = problem.features.to(runtime.device).dataset(Architecture(task=task, branches={"cells": speech}))
    summary = data.sources["cells"].summary
    assert summary is not None
    standardize, score = ImageModule.standardizer(summary[train]), Standardize().to(runtime.device)
    score.fit(data.targets[train].float())
    saved, history = stored.load_tensors(checkpoint) if checkpoint.exists() else ({}, [])
    losses, trace = list[float](), list[np.ndarray]()

    def loss_of(network: nn.Module, rows: np.ndarray, learning: bool) -> Tensor:
        return _loss(network, standardize, score, data.batch(rows, training if learning else None))

    class Learning(LightningModule):
        def training_step(self, rows: Tensor, index: int) -> Tensor:
            loss = loss_of(self.model, numbers := rows.cpu().numpy(), learning=True)
            if numbers[0] in train:  # DARTS calls this for the alphas' batches too
                losses.append(loss.item())
            return loss

        def validation_step(self, rows: Tensor, index: int) -> None:
            with torch.no_grad():
                self.log("reward", -loss_of(self.model, rows.cpu().numpy(), learning=False), on_step=True)

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.Adam(self.parameters(), training.rate, weight_decay=training.weight_decay)

    class Epochs(pl.Callback):
        def on_train_start(self, trainer: Any, oneshot: Any) -> None:
            if not saved:
                return trace.append(_weights(oneshot, enas))
            oneshot.load_state_dict(stored.within("model", saved))
            for name, state in _optimized(trainer, oneshot):
                for key, value in stored.within(name, saved).items():
                    state[key] = value if key == "step" else value.to(runtime.device)
            trace.extend(saved["trace"].numpy())
            done = trainer.fit_loop.epoch_progress.current
            done.completed = done.processed = len(history)

        def on_train_epoch_start(self, trainer: Any, oneshot: Any) -> None:
            reseed(problem.seed, 0, len(history) + 1)
            trainer.optimizers[0].param_groups[0]["lr"] = training.rate * rate_factor(training, len(history))

        def on_train_epoch_end(self, trainer: Any, oneshot: Any) -> None:
            network, batches = oneshot.model.eval(), np.array_split(problem.valid, -(-len(problem.valid) // 8))
            with torch.no_grad():
                valid = sum(loss_of(network, rows, False).item() * len(rows) for rows in batches) / len(problem.valid)
            network.train()
            if not np.isfinite(valid + sum(losses)):
                raise Untrainable(f"training diverged in epoch {len(history) + 1}. Lower training.rate.")
            row = {"epoch": len(history) + 1, "steps": len(losses), "train_loss": float(np.mean(losses))}
            history.append(row | {"valid_loss": valid})
            trace.append(_weights(oneshot, enas))
            losses.clear()
            if len(history) < search.epochs:
                parts = {"model": oneshot.state_dict(), **dict(_optimized(trainer, oneshot))}
                tensors = {k: v.clone() for name, part in parts.items() for k, v in stored.under(name, part).items()}
                stored.save_tensors(checkpoint, tensors | {"trace": torch.from_numpy(np.stack(trace))}, history)
            on_epoch(history[-1])

        def on_exception(self, trainer: Any, oneshot: Any, exception: BaseException) -> None:
            failures.append(exception)  # Lightning turns Ctrl-C into an exit

    def loader(rows: np.ndarray) -> Any:
        """Return a loader of row numbers. It has its own generator, as Lightning may fetch before an epoch's seed."""

        class Order:
            def __len__(self) -> int:
                return len(rows)

            def __iter__(self) -> Iterator[int]:
                return iter(np.random.default_rng([problem.seed, len(history)]).permutation(len(rows)).tolist())

        return DataLoader(rows.tolist(), batch_size=training.batch_size, sampler=Order())

    if gradient_check.needs_check(runtime.device):
        reseed(problem.seed, 0)
        few = data.batch(train[: gradient_check.ROWS], training)
        _check_gradients(_space(speech, OUTPUTS[task]), standardize, score, few, runtime)
    reseed(problem.seed, 0)
    np.random.seed(problem.seed)  # tianshou's generator
    failures: list[BaseException] = []
    space = _space(speech, OUTPUTS[task])
    warmup = {"warmup_epochs": search.warmup_epochs, "log_prob_every_n_step": 10**9}
    if enas:
        method = strategy.ENAS(batches_per_update=ENAS_BATCHES, reward_metric_name="reward", **warmup)
        method.train_dataloader = _InTurn  # type: ignore[method-assign, assignment]
    else:
        kind = strategy.DARTS if search.strategy == "nni-darts" else strategy.GumbelDARTS
        method = kind(arc_learning_rate=search.alpha_rate, gradient_clip_val=CLIP, **warmup)
    trainer = Trainer(
        max_epochs=search.epochs, callbacks=[Epochs()], default_root_dir=scratch, accelerator=runtime.device.type,
        devices=[runtime.device.index] if runtime.device.type == "cuda" else 1, logger=False,
        enable_progress_bar=False, enable_checkpointing=False, enable_model_summary=False,
        plugins=[LightningEnvironment()],  # in a Slurm job, pre-emption is submitit's
    )  # fmt: skip
    evaluator = Lightning(Learning(), trainer, train_dataloaders=loader(train), val_dataloaders=loader(alpha_rows))
    try:
        method(RawFormatModelSpace(space, evaluator), SequentialExecutionEngine())
    finally:
        if failures:
            raise failures[0]
    cells = from_nni(next(method.list_models()).sample, "NNI")
    return Trained({CELLS: as_weights(cells)}, {CELLS: np.stack(trace)}, history, len(history), cells)
