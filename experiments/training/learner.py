"""What every learner does: it fits one member to training rows, predicts, and saves what it has learned."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from experiments.features.store import Features
from experiments.training.checkpoint import Tensors
from experiments.training.runtime import Runtime
from search_spaces.branches.sources import Input
from search_spaces.genotype import Member

Epoch = dict[str, Any]  # a row of history.csv


class Fitted(NamedTuple):
    """The losses of each epoch, if there were epochs, and the fitted model's loss on the validation rows."""

    history: list[Epoch]
    loss: float


class Response(NamedTuple):
    """How a fitted model responds to one branch of one recording, while the other branches stay as they are.

    Attributes:
        outputs: A differentiable function from the branch's input to the logits, or to the score, [batch, outputs].
        typical: The training rows' mean input, where the input is a vector.
        module: What the branch's explanation looks into, such as its module if the model is a network.
    """

    outputs: Callable[[Input], Tensor]
    typical: Tensor
    module: Any = None


class Learner(ABC):
    """One ``member``, fitted to or applied to the recordings of ``features`` in ``runtime``.

    Attributes:
        validates: Whether fitting needs validation rows. If it does not, a retraining gives it those to train on too.
    """

    validates: bool

    def __init__(self, member: Member, features: Features, runtime: Runtime) -> None:
        self.member, self.runtime = member, runtime
        self.data = features.to(runtime.device).dataset(member.architecture)

    @property
    def epochs(self) -> int:
        """The most epochs that a fit reports."""
        return 0

    @abstractmethod
    def fit(
        self,
        train: np.ndarray,
        valid: np.ndarray,
        seed: tuple[int, ...],
        on_epoch: Callable[[Epoch], None],
        checkpoint: Path,
    ) -> Fitted:
        """Fit the member afresh.

        Args:
            train: The rows to learn from.
            valid: The rows on which it is scored, and which may choose its epoch.
            seed: The numbers that all its randomness follows from.
            on_epoch: Called with each epoch's losses.
            checkpoint: Where unfinished work is kept and continued from. The caller removes it.
        """

    @abstractmethod
    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return the class probabilities, or the score, of each of ``rows``."""

    @abstractmethod
    def state(self) -> Tensors:
        """Return all that has been learned, as named tensors."""

    @abstractmethod
    def restore(self, state: Tensors) -> None:
        """Take on a saved ``state``. One that belongs to another model raises a ``RuntimeError``."""

    @abstractmethod
    def response(self, name: str, inputs: Mapping[str, Input]) -> Response:
        """Return the fitted model's response to the branch ``name``, around one recording's ``inputs``."""

    def snapshot(self) -> Self:
        """Return a learner that keeps the present state when another is restored into this one."""
        return copy.copy(self)

    def seconds(self, train: np.ndarray) -> float:
        """Estimate how long a fit to the rows ``train`` takes, if it does not stop early."""
        return 0.0

    def shared_seconds(self, rows: np.ndarray) -> float:
        """Estimate how long the work on ``rows`` takes that all the folds of one seed share."""
        return 0.0

    def layer_weights(self, rows: np.ndarray) -> list[list[float]]:
        """Return the weights that each of ``rows`` gives to an encoder's layers, if the model mixes layers."""
        return []

    def attention(self, inputs: Mapping[str, Input]) -> dict[str, Tensor]:
        """Return the fusion's weights over the "modalities", "time" or "tokens" of one recording's ``inputs``."""
        return {}
