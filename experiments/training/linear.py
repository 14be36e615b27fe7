"""The linear learner: logistic or ridge regression on the fixed vectors of a member's branches."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from experiments.training.checkpoint import Tensors
from experiments.training.learner import Epoch, Fitted, Learner, Response
from experiments.training.regression import Columns, Regression, regression
from search_spaces.branches.sources import Input
from search_spaces.learners import Linear


class LinearLearner(Learner):
    """Fits a linear model in one step, on the CPU."""

    validates = False
    fitted: Regression

    @property
    def inverse_penalty(self) -> float:
        """The C of logistic regression."""
        assert isinstance(self.member.learner, Linear)
        return self.member.learner.inverse_penalty

    def columns(self, rows: np.ndarray) -> Columns:
        """Return what the model reads of ``rows``."""
        return self._columns(self.data.batch(rows).inputs)

    def _numbers(self, inputs: Mapping[str, Any]) -> dict[str, Tensor]:
        branches = self.member.architecture.branches
        return {name: inputs[name].flatten(1) for name, branch in branches.items() if branch.fixed == "numbers"}

    def _columns(self, inputs: Mapping[str, Any]) -> Columns:
        numbers = self._numbers(inputs)
        bags = [given for name, given in inputs.items() if name not in numbers]
        terms = [[term for bag in row for term in bag] for row in zip(*bags, strict=True)] if bags else None
        arrays = [values.detach().cpu().double().numpy() for values in numbers.values()]
        return Columns(np.hstack(arrays) if arrays else np.zeros((len(bags[0]), 0)), terms)

    def fit(
        self,
        train: np.ndarray,
        valid: np.ndarray,
        seed: tuple[int, ...],
        on_epoch: Callable[[Epoch], None],
        checkpoint: Path,
    ) -> Fitted:
        """Fit to ``train``, and score on ``valid``.

        One exact step has no use for ``seed``, ``on_epoch`` or ``checkpoint``.
        """
        task, targets = self.member.architecture.task, self.data.targets.cpu().numpy()
        self.fitted = regression(self.columns(train), targets[train], task, self.inverse_penalty)
        return self._scored(train, valid)

    def _scored(self, train: np.ndarray, valid: np.ndarray) -> Fitted:
        predicted, targets = self.predict(valid), self.data.targets.cpu().numpy()
        if self.member.architecture.task == "mmse":  # in the same units as a network's loss
            losses = (predicted[:, 0] - targets[valid]) ** 2 / (targets[train].var() or 1)
        else:
            losses = -np.log(predicted[np.arange(len(valid)), targets[valid]].clip(1e-30))
        return Fitted([], float(losses.mean()))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return the class probabilities, or the score, of each of ``rows``."""
        return self.fitted.predict(self.columns(rows))

    def state(self) -> Tensors:
        """Return the model's arrays."""
        return {field.name: torch.tensor(getattr(self.fitted, field.name)) for field in fields(Regression)}

    def restore(self, state: Tensors) -> None:
        """Take on the arrays in ``state``, if they fit the member's branches."""
        columns = self.columns(np.arange(1))
        if state.keys() != {field.name for field in fields(Regression)}:
            raise RuntimeError("not the state of a linear model")
        self.fitted = Regression(**{name: tensor.numpy() for name, tensor in state.items()})
        if (len(self.fitted.mean), len(self.fitted.terms) > 0) != (columns.numbers.shape[1], columns.terms is not None):
            raise RuntimeError("the state of a linear model of other branches")

    def response(self, name: str, inputs: Mapping[str, Input]) -> Response:
        """Return the response to the branch ``name``, while the others keep their ``inputs``."""
        fitted, device, start = self.fitted, self.runtime.device, 0
        mine = slice(0, 0)
        for other, values in self._numbers(inputs).items():
            mine, start = slice(start, start + values.shape[1]) if other == name else mine, start + values.shape[1]

        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=device)

        def outputs(given: Input) -> Tensor:
            values = tensor(fitted.outputs(self._columns({**inputs, name: given})))
            if not isinstance(given, Tensor):
                return values
            return values + (given - given.detach()).nan_to_num().flatten(1) @ tensor(
                fitted.slopes[mine]
            )  # adds only the gradient

        return Response(outputs, tensor(fitted.mean[mine]))
