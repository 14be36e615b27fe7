"""How a supernet's choices are learned. Each strategy is a hook on the one trainer's step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from experiments.config.settings import Settings
from experiments.corpus.splits import hold_out
from experiments.features.batches import Batch
from experiments.training import checkpoint as stored
from experiments.training.trainer import Trainer, shuffled_batches
from search_spaces.darts.derivation import as_weights, derive
from search_spaces.darts.network import Network
from search_spaces.supernet.choice import Choice

Weights = dict[str, np.ndarray]  # by the choice's key


class FirstOrder:
    """DARTS (Liu, Simonyan and Yang, 2019): before each weight update, one Adam step on the alphas.

    PC-DARTS is this on a partial supernet.

    Args:
        trainer: The trainer of the supernet's weights.
        rows: The rows that the alphas learn from, which the weights do not see.
        settings: The trial's settings.
    """

    sampled = False

    def __init__(self, trainer: Trainer, rows: np.ndarray, settings: Settings) -> None:
        self.trainer, self.rows, self.task, self.search = trainer, rows, settings.task, settings.search
        self.choices, self.alphas = trainer.model.choices, trainer.model.alphas
        self.optimizer = torch.optim.Adam(
            self.alphas, self.search.alpha_rate, (0.5, 0.999), weight_decay=self.search.alpha_decay
        )
        self.waiting: list[np.ndarray] = []
        self.traces: list[list[Tensor]] = [[] for _ in self.choices]  # the weights at the start and after each epoch
        self.after_epoch()

    @property
    def progress(self) -> float:
        """The share of the epochs that are done."""
        return (len(self.traces[0]) - 1) / self.trainer.training.epochs

    def draw(self, choice: Choice) -> Tensor | None:
        """Return the weights of ``choice`` for one pass in training, or None for the softmax of its alphas."""
        return None

    def expected(self, choice: Choice) -> Tensor:
        """Return how strongly each option of ``choice`` is favoured."""
        return choice.alphas.softmax(-1)

    def validated(self, choice: Choice) -> Tensor:
        """Return the weights of ``choice`` with which the supernet is validated."""
        return self.expected(choice)

    def impose(self, weights: Callable[[Choice], Tensor | None], sampled: bool | None = None) -> None:
        """Give each choice its ``weights``. If they are ``sampled``, options with no weight are not computed."""
        for choice in self.choices:
            choice.imposed, choice.sampled = weights(choice), self.sampled if sampled is None else sampled

    @contextmanager
    def learning(self, *, alphas: bool, weights: bool) -> Iterator[None]:
        """Compute gradients only for the ``alphas``, the ``weights`` or both, which can spare BERT a backward pass."""

        def switch(alphas: bool, weights: bool) -> None:
            for parameters, learns in ((self.alphas, alphas), (self.trainer.weights, weights)):
                for parameter in parameters:
                    parameter.requires_grad_(learns)

        switch(alphas, weights)
        try:
            yield
        finally:
            switch(False, True)

    def alpha_gradient(self, batch: Batch) -> Sequence[Tensor]:
        """Return the gradient of the loss on ``batch`` with respect to the alphas."""
        with self.learning(alphas=True, weights=False):
            self.impose(self.draw)
            return torch.autograd.grad(self.trainer.loss(batch), self.alphas, materialize_grads=True)

    def gradient(self, train: Batch, valid: Batch) -> Sequence[Tensor]:
        """Return the gradient that the alphas follow, from the batch ``valid``. First order ignores ``train``."""
        return self.alpha_gradient(valid)

    def before_epoch(self) -> None:
        """Divide the speakers between the weights and the alphas anew, if the settings ask for that."""
        if self.search.redraw:
            rows, seed = np.union1d(self.trainer.train, self.rows), int(torch.randint(2**31, ()))
            self.trainer.train, self.rows = hold_out(self.trainer.data.recordings, rows, self.task, 0.5, seed)

    def before_step(self, batch: Batch) -> None:
        """Update the alphas once the warm-up is over, and draw the weights with which ``batch`` is learned."""
        if len(self.traces[0]) > self.search.warmup_epochs:
            training = self.trainer.training
            self.waiting = self.waiting or shuffled_batches(self.rows, training.batch_size)
            gradients = self.gradient(batch, self.trainer.data.batch(self.waiting.pop(), training))
            for alphas, gradient in zip(self.alphas, gradients, strict=True):
                alphas.grad = gradient
            # Beta-decay (Ye et al., 2022): the gradient of the edges' mean logsumexp, with a weight that grows from 0.
            for alphas in (choice.alphas for choice in self.choices if self.search.beta_decay):
                weight = self.search.beta_decay * self.progress / alphas[..., 0].numel()
                alphas.grad = alphas.grad + weight * alphas.softmax(-1)  # type: ignore[operator]
            self.optimizer.step()
        self.impose(self.draw)

    def after_epoch(self) -> None:
        """Record each choice's weights, and prepare the supernet for validation."""
        self.waiting = []
        for trace, choice in zip(self.traces, self.choices, strict=True):
            trace.append(self.expected(choice).cpu())
        self.impose(self.validated)

    def state(self) -> stored.Tensors:
        """Return the recorded weights and the state of the alphas' optimiser."""
        traces = {f"trace{n or ''}": torch.stack(trace) for n, trace in enumerate(self.traces)}
        return traces | stored.under("optimizer", stored.optimizer_state(self.optimizer))

    def restore(self, state: stored.Tensors) -> None:
        """Continue from a checkpoint's ``state``."""
        self.traces = [list(state[f"trace{n or ''}"]) for n in range(len(self.choices))]
        stored.restore_optimizer(self.optimizer, stored.within("optimizer", state))

    def favoured(self, loss: Callable[[], float]) -> Weights:
        """Return a score for every option. ``loss`` scores the supernet under the weights that are imposed."""
        return {
            choice.key: (self.expected(choice) * (choice.edge_weights() if isinstance(choice, Network) else 1))
            .cpu()
            .numpy()
            for choice in self.choices
        }


class SecondOrder(FirstOrder):
    """Equations 7 and 8: the gradient after a virtual weight step, with the Hessian product by finite differences."""

    RADIUS = 0.01  # how far the weights move to either side

    def gradient(self, train: Batch, valid: Batch) -> Sequence[Tensor]:
        """Return the alphas' gradient on ``valid``, after a virtual step of the weights on ``train``."""
        self.impose(self.draw)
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
            both = torch.autograd.grad(trainer.loss(valid), [*self.alphas, *weights], materialize_grads=True)
        # Folding each weight's rate into the direction is equation 7 when they differ, as BERT's and the cells' do.
        direction = scaled(both[len(self.alphas) :])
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
        return [direct - (up - down) / (2 * epsilon) for direct, up, down in zip(both, *sides, strict=False)]


def _one_hot(scores: Tensor) -> Tensor:
    return F.one_hot(scores.argmax(-1), scores.shape[-1]).to(scores.dtype)


class Gdas(FirstOrder):
    """Dong and Yang, 2019: each pass samples one operation an edge, and the alphas learn through a Gumbel softmax."""

    sampled = True
    TEMPERATURES = 10, 0.1

    def draw(self, choice: Choice) -> Tensor:
        """Sample one option for each decision of ``choice``, at a temperature that falls over the epochs."""
        return F.gumbel_softmax(choice.alphas, float(np.interp(self.progress, (0, 1), self.TEMPERATURES)), hard=True)

    def validated(self, choice: Choice) -> Tensor:
        """Return the favourite option of each decision of ``choice``."""
        return _one_hot(choice.alphas)


class DrNas(FirstOrder):
    """Chen et al., 2021: the weights are drawn from a Dirichlet distribution, whose concentrations are learned."""

    def draw(self, choice: Choice) -> Tensor:
        """Draw the weights of ``choice`` from its Dirichlet distribution."""
        concentrations = (F.elu(choice.alphas) + 1).clamp_min(1e-4).cpu()  # MPS cannot draw from it
        return torch.distributions.Dirichlet(concentrations, validate_args=False).rsample().to(choice.alphas.device)

    def expected(self, choice: Choice) -> Tensor:
        """Return the mean of the Dirichlet distribution of ``choice``."""
        return F.normalize(F.elu(choice.alphas) + 1, p=1, dim=-1)


class RandomPaths(FirstOrder):
    """Li and Talwalkar, 2019: each step trains a random architecture, and then the best of many is kept."""

    sampled = True
    CANDIDATES = 100

    def draw(self, choice: Choice) -> Tensor:
        """Draw one architecture for ``choice``, uniformly."""
        scores = torch.rand(choice.alphas.shape)
        if isinstance(choice, Network):
            return torch.from_numpy(as_weights(derive(scores.numpy(), self.search.most_skips))).to(choice.alphas)
        return _one_hot(scores).to(choice.alphas)

    def validated(self, choice: Choice) -> Tensor:
        """Draw another architecture for ``choice``."""
        return self.draw(choice)

    def before_step(self, batch: Batch) -> None:
        """Draw the architecture that learns from ``batch``."""
        self.impose(self.draw)

    def favoured(self, loss: Callable[[], float]) -> Weights:
        """Return the random architecture with the lowest ``loss``."""
        candidates = [{choice.key: self.draw(choice) for choice in self.choices} for _ in range(self.CANDIDATES)]

        def score(candidate: dict[str, Tensor]) -> float:
            self.impose(lambda choice: candidate[choice.key])
            return loss()

        return {key: weights.cpu().numpy() for key, weights in min(candidates, key=score).items()}


HOOKS = {
    "darts": FirstOrder,
    "darts2": SecondOrder,
    "pc-darts": FirstOrder,
    "gdas": Gdas,
    "drnas": DrNas,
    "random": RandomPaths,
}
