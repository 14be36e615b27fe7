"""Alpha updates, as hooks on the trainer's step (Liu, Simonyan and Yang, 2019)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from experiments.data.dataset import Batch
from experiments.settings import Search
from experiments.training import checkpoint as stored
from experiments.training.trainer import Trainer, shuffled_batches


class FirstOrder:
    """Before each weight update, one Adam step on the alphas with a batch of ``rows``, which the weights never see."""

    def __init__(self, trainer: Trainer, rows: np.ndarray, search: Search) -> None:
        assert trainer.model.alphas is not None
        self.trainer, self.rows, self.alphas = trainer, rows, trainer.model.alphas
        self.optimizer = torch.optim.Adam(
            [self.alphas], search.alpha_rate, (0.5, 0.999), weight_decay=search.alpha_decay
        )
        self.waiting: list[np.ndarray] = []
        self.trace: list[Tensor] = []  # the operations' weights at the start and after each epoch
        self.after_epoch()

    @contextmanager
    def learning(self, *, alphas: bool, weights: bool) -> Iterator[None]:
        """What needs no gradient is not differentiated: without ``weights``, BERT has no backward pass at all."""

        def switch(alphas: bool, weights: bool) -> None:
            self.alphas.requires_grad_(alphas)
            for parameter in self.trainer.weights:
                parameter.requires_grad_(weights)

        switch(alphas, weights)
        try:
            yield
        finally:
            switch(False, True)

    def alpha_gradient(self, batch: Batch) -> Tensor:
        with self.learning(alphas=True, weights=False):
            return torch.autograd.grad(self.trainer.loss(batch), self.alphas)[0]

    def gradient(self, train: Batch, valid: Batch) -> Tensor:
        return self.alpha_gradient(valid)

    def before_step(self, batch: Batch) -> None:
        training = self.trainer.training
        self.waiting = self.waiting or shuffled_batches(self.rows, training.batch_size)
        self.alphas.grad = self.gradient(batch, self.trainer.data.batch(self.waiting.pop(), training.augment))
        self.optimizer.step()

    def after_epoch(self) -> None:
        self.waiting = []
        self.trace.append(self.alphas.detach().softmax(-1).cpu())

    def state(self) -> stored.Tensors:
        return {"trace": torch.stack(self.trace), **stored.under("optimizer", stored.optimizer_state(self.optimizer))}

    def restore(self, state: stored.Tensors) -> None:
        self.trace = list(state["trace"])
        stored.restore_optimizer(self.optimizer, stored.within("optimizer", state))


class SecondOrder(FirstOrder):
    """Equations 7 and 8: the gradient after a virtual weight step, with the Hessian product by finite differences."""

    RADIUS = 0.01  # how far the weights move to either side

    def gradient(self, train: Batch, valid: Batch) -> Tensor:
        trainer, weights = self.trainer, self.trainer.weights
        rates = {p: group["lr"] for group in trainer.optimizer.param_groups for p in group["params"]}
        original = [weight.detach().clone() for weight in weights]
        buffers = list(trainer.model.buffers())
        statistics = [buffer.clone() for buffer in buffers]

        def scaled(gradients: Sequence[Tensor]) -> list[Tensor]:
            return list(torch._foreach_mul(list(gradients), [rates[weight] for weight in weights]))

        @torch.no_grad()
        def move(direction: list[Tensor], by: float) -> None:
            torch._foreach_copy_(list(weights), torch._foreach_add(original, direction, alpha=by))

        move(scaled(torch.autograd.grad(trainer.loss(train), weights, materialize_grads=True)), -1)
        with self.learning(alphas=True, weights=True):
            direct, *rest = torch.autograd.grad(trainer.loss(valid), [self.alphas, *weights], materialize_grads=True)
        # Folding each weight's rate into the direction is equation 7 when they differ, as BERT's and the cells' do.
        direction = scaled(rest)
        epsilon = self.RADIUS / torch.nn.utils.get_total_norm(direction).clamp_min(1e-20)
        torch._foreach_mul_(direction, epsilon)
        sides, seed = [], int(torch.randint(2**62, ()))
        for sign in (1, -1):
            move(direction, sign)
            torch.manual_seed(seed)  # dropout that differed between the sides would swamp their difference
            sides.append(self.alpha_gradient(train))
        move(direction, 0)
        for buffer, kept in zip(buffers, statistics, strict=True):
            buffer.copy_(kept)  # batch norm must not remember weights that never were
        return direct - (sides[0] - sides[1]) / (2 * epsilon)


STRATEGIES = {"darts": FirstOrder, "darts2": SecondOrder}
