"""Teaching as the one trainer does it: the model is a student, the rows are windows, and the targets are frames."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from experiments.training.runtime import Runtime
from experiments.training.teaching.lessons import PERIOD, WIDTH, Lessons
from experiments.training.teaching.muon import Muon
from experiments.training.trainer import Trainer
from fusion.operators import Stream
from search_spaces.architecture import Architecture
from search_spaces.branches.modules import BranchModule
from search_spaces.branches.taught import TaughtBranch
from search_spaces.branches.taught.student import Student
from search_spaces.darts.convolutions import Convolutions
from search_spaces.learners import Gradient
from search_spaces.model import Model

EPOCH_STEPS = 50
BATCH_FRAMES = 1024
MATRIX_RATE, MAP_RATE = 3, 0.1  # of the cells' matrices and of the map to the teacher, as multiples of the rate
PLANES = 3  # of the input. A convolution that reads no more channels than this is left to Adam.
RISING = 0.1  # the share of the steps over which the rate rises, before it falls to 0


class _Imitation(BranchModule[Tensor]):
    """The student of ``branch``, with the linear map from its frames to the teacher's, which only teaching needs."""

    def __init__(self, branch: _Imitating) -> None:
        self.joined = max(PERIOD // branch.period, 1) * branch.frame_width
        super().__init__(self.joined, self.joined, max(branch.period // PERIOD, 1) * WIDTH)
        self.student = Student(branch, branch.partial)
        nn.init.zeros_(self.project.get_parameter("weight"))

    def forward(self, inputs: Tensor) -> Stream:
        return Stream(self.project(self.student(inputs).relu().reshape(len(inputs), -1, self.joined)).flatten(1))


class _Imitating(TaughtBranch):
    """A branch while it is taught. It is never stored."""

    partial: bool = False

    def build(self, sequences: bool) -> _Imitation:
        return _Imitation(self)


class _Pupil(Model):
    """A model whose outputs are the student's guesses at the teacher's frames."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.head = nn.Sequential()

    def task_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return F.mse_loss(logits, targets)


class Teaching(Trainer):
    """A fresh student and its optimiser. Its loss is the share of the targets' variance that it fails to give.

    Args:
        branch: The student, which is a supernet if its cells are not chosen.
        lessons: The windows and their targets.
        train: The windows that it learns from.
        epochs: How long it learns.
        seed: The numbers that all its randomness follows from.
        runtime: Where it runs.
        partial: Whether a supernet's operations read only a part of the channels.
    """

    build = _Pupil

    def __init__(
        self,
        branch: TaughtBranch,
        lessons: Lessons,
        train: np.ndarray,
        epochs: int,
        seed: tuple[int, ...],
        runtime: Runtime,
        partial: bool = False,
    ) -> None:
        architecture = Architecture(branches={branch.name: _Imitating(**dict(branch), partial=partial)})
        size, last = BATCH_FRAMES // branch.window, 1 - 0.5 / epochs  # only the last epoch may be kept
        training = Gradient(epochs=epochs, batch_size=size, rate=branch.teaching_rate, weight_decay=0, settle=last)
        data: Any = lessons
        super().__init__(architecture, training, data, train, seed, runtime)

    @property
    def student(self) -> Student:
        """The student, without the map to the teacher's frames."""
        module = self.model.branches[TaughtBranch.name]
        assert isinstance(module, _Imitation)
        return module.student

    def _optimizer(self, architecture: Architecture) -> Muon:
        cells, rate = set(self.student.parameters()), self.training.rate
        matrices = [module.matrices for module in self.student.modules() if isinstance(module, Convolutions)]
        matrices += [weight for weight in self.weights if weight.dim() == 4 and weight.shape[1] > PLANES]
        others = cells - set(matrices)
        groups = [
            {"params": matrices, "lr": MATRIX_RATE * rate},
            {"params": [weight for weight in self.weights if weight in others], "lr": rate},
            {"params": [weight for weight in self.weights if weight not in cells], "lr": MAP_RATE * rate},
        ]
        return Muon(groups, fused=self.runtime.fused_optimizer)

    def _batches(self, epoch: int) -> Iterator[tuple[np.ndarray, float]]:
        size = self.training.batch_size
        steps = min(EPOCH_STEPS, math.ceil(len(self.train) / size))
        order = torch.randperm(len(self.train)).numpy()
        for step, rows in enumerate(np.resize(self.train[order], (steps, size))):
            done = (epoch + (step + 0.5) / steps) / self.training.epochs
            yield rows, min(done / RISING, (1 - done) / (1 - RISING))

    def _valid_loss(self, rows: np.ndarray) -> float:
        return self.model.task_loss(self.logits(rows), self.data.batch(rows).targets).item()
