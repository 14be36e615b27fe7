"""The gradient learner: a network, fitted by the one trainer."""

import copy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from experiments.training.checkpoint import Tensors
from experiments.training.learner import Epoch, Fitted, Learner, Response
from experiments.training.trainer import Trainer, logits_of, within_memory
from fusion.operators import Operator
from search_spaces.branches.sources import Input
from search_spaces.learners import Gradient
from search_spaces.model import Model, build_model


class GradientLearner(Learner):
    """Trains a member's network, and keeps the weights that its validation rows choose."""

    validates = True
    model: Model

    @property
    def training(self) -> Gradient:
        """The rates, the schedule and the other settings of training."""
        assert isinstance(self.member.learner, Gradient)
        return self.member.learner

    @property
    def epochs(self) -> int:
        """The most epochs that a fit reports."""
        return self.training.epochs

    def _trainer(self, train: np.ndarray, seed: tuple[int, ...]) -> Trainer:
        return Trainer(self.member.architecture, self.training, self.data, train, seed, self.runtime)

    def fit(
        self,
        train: np.ndarray,
        valid: np.ndarray,
        seed: tuple[int, ...],
        on_epoch: Callable[[Epoch], None],
        checkpoint: Path,
    ) -> Fitted:
        """Train from ``seed`` on ``train``, and stop by ``valid``.

        Each epoch is reported to ``on_epoch``, and unfinished work is kept in ``checkpoint``.
        """
        with within_memory():
            trainer = self._trainer(train, seed)
            fit = trainer.fit(valid, None, on_epoch, checkpoint)
        self.model = trainer.model.eval().requires_grad_(False)
        return Fitted(fit.history, fit.loss)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return the class probabilities, or the score, of each of ``rows``."""
        logits = logits_of(self.model, self.data, rows, self.training.batch_size, self.runtime)
        return self.model.predict(logits).cpu().numpy()

    def state(self) -> Tensors:
        """Return the network's state dictionary."""
        return self.model.state_dict()

    def restore(self, state: Tensors) -> None:
        """Load ``state`` into the network, which is built on the first call."""
        if not hasattr(self, "model"):
            architecture = self.member.architecture.as_trained()
            self.model = build_model(architecture).to(self.runtime.device).eval().requires_grad_(False)
        self.model.load_state_dict(state)

    def snapshot(self) -> Self:
        """Return a learner with a copy of the network."""
        twin = super().snapshot()
        twin.model = copy.deepcopy(self.model)
        return twin

    def response(self, name: str, inputs: Mapping[str, Input]) -> Response:
        """Return the response to the branch ``name``. The other branches are run on their ``inputs`` only once."""
        model, module = self.model, self.model.branches[name]
        with torch.no_grad():
            others = {other: branch(inputs[other]) for other, branch in model.branches.items() if other != name}

        def outputs(given: Input) -> Tensor:
            logits = model.decide(others | {name: module(given)})
            return model.predict(logits) if model.score else logits

        return Response(outputs, module.typical, module)

    def seconds(self, train: np.ndarray) -> float:
        """Estimate how long a fit to the rows ``train`` takes, by timing a few steps."""
        with within_memory():
            return self._trainer(train, (0,)).epoch_seconds() * self.epochs

    def layer_weights(self, rows: np.ndarray) -> list[list[float]]:
        """Return the weights that each of ``rows`` gives to an encoder's layers, if the model mixes layers."""
        for name, module in self.model.branches.items():
            if module.mixes_layers:
                return [
                    module.layer_weights(self.data.sources[name].take(row, None))[0].tolist() for row in rows[:, None]
                ]
        return []

    def attention(self, inputs: Mapping[str, Input]) -> dict[str, Tensor]:
        """Return the fusion's weights over the "modalities", "time" or "tokens" of one recording's ``inputs``."""
        if not isinstance(fusion := self.model.fusion, Operator):
            return {}
        weights = fusion.attention(*self.model.by_modality(self.model.streams(inputs)))
        return {name: rows[0] for name, rows in weights.items()}
