"""The learner of a member with taught cells. It teaches them, and hands their vectors to the member's own learner."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from experiments.features.store import Features
from experiments.training.checkpoint import Tensors, under, within
from experiments.training.learner import Epoch, Fitted, Learner, Response
from experiments.training.teaching.students import taught, teaching
from search_spaces.branches.sources import Input, Source, Stacked
from search_spaces.branches.taught import TaughtBranch
from search_spaces.branches.taught.student import Student

NAME, STUDENT = TaughtBranch.name, "student"


class TaughtLearner(Learner):
    """Fits a member that has a ``taught`` branch.

    Args:
        inner: The member's learner, which reads that branch as a fixed vector.
        features: The recordings.
    """

    student: Student

    def __init__(self, inner: Learner, features: Features) -> None:
        self.member, self.runtime, self.data, self.validates = inner.member, inner.runtime, inner.data, inner.validates
        self.inner, self.features = inner, features
        self.branch: Any = self.member.architecture.branches[NAME]

    @property
    def epochs(self) -> int:
        """The most epochs that a fit to the labels reports."""
        return self.inner.epochs

    def teach(self, rows: np.ndarray, seed: int) -> Learner:
        """Teach the cells on ``rows``, starting from ``seed``, and return the learner that now reads their vectors."""
        self._use(taught(self.branch, self.features, np.sort(rows), seed, self.runtime))
        return self.inner

    def _use(self, student: Student) -> None:
        @torch.no_grad()
        def vectors() -> Tensor:
            with self.runtime.autocast():
                return student.vectors(self.features.spectrograms())

        weights = hashlib.sha256(b"".join(t.cpu().numpy().tobytes() for t in student.state_dict().values()))
        self._read(student, self.features.keep((NAME, weights.digest(), student.window), vectors))

    def _read(self, student: Student, vectors: Tensor) -> None:
        source: Source[Any] = Stacked(vectors, vectors)
        self.student, self.inner.data = student, self.data._replace(sources={**self.data.sources, NAME: source})

    def fit(
        self,
        train: np.ndarray,
        valid: np.ndarray,
        seed: tuple[int, ...],
        on_epoch: Callable[[Epoch], None],
        checkpoint: Path,
    ) -> Fitted:
        """Teach on ``train`` and ``valid``, whose labels are not read, and then fit to the labels of ``train``.

        All the folds of one ``seed`` so share a student. See ``Learner`` for ``on_epoch`` and ``checkpoint``.
        """
        return self.teach(np.union1d(train, valid), seed[0]).fit(train, valid, seed, on_epoch, checkpoint)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return the class probabilities, or the score, of each of ``rows``."""
        return self.inner.predict(rows)

    def state(self) -> Tensors:
        """Return the student's weights, and what was learned from the labels."""
        return under(STUDENT, self.student.state_dict()) | dict(self.inner.state())

    def restore(self, state: Tensors) -> None:
        """Take on a saved ``state``, which needs no teacher."""
        (student := Student(self.branch)).load_state_dict(within(STUDENT, state))
        self._use(student.to(self.runtime.device).eval().requires_grad_(False))
        self.inner.restore({name: tensor for name, tensor in state.items() if not name.startswith(f"{STUDENT}/")})

    def snapshot(self) -> Self:
        """Return a learner that keeps the present student and state."""
        twin = super().snapshot()
        twin.inner = self.inner.snapshot()
        return twin

    def _as_vectors(self, inputs: Mapping[str, Any]) -> dict[str, Input]:
        return {**inputs, NAME: self.student.vectors(inputs[NAME])}

    def response(self, name: str, inputs: Mapping[str, Input]) -> Response:
        """Return the response to the branch ``name`` around ``inputs``. That to the cells also takes their vector."""
        found = self.inner.response(name, self._as_vectors(inputs))

        def outputs(given: Any) -> Tensor:
            return found.outputs(given if isinstance(given, Tensor) else self.student.vectors(given))

        return Response(outputs, found.typical, (self.student, found.typical)) if name == NAME else found

    def attention(self, inputs: Mapping[str, Input]) -> dict[str, Tensor]:
        """Return the fusion's weights for one recording's ``inputs``."""
        return self.inner.attention(self._as_vectors(inputs))

    def seconds(self, train: np.ndarray) -> float:
        """Estimate how long a fit to the labels of the rows ``train`` takes, once the cells are taught."""
        shape = len(self.data.recordings), 2 * self.branch.frame_width
        self._read(Student(self.branch), torch.rand(shape, device=self.runtime.device))
        return self.inner.seconds(train)

    def shared_seconds(self, rows: np.ndarray) -> float:
        """Estimate how long teaching on ``rows`` takes."""
        return teaching(self.branch, self.features, rows, 0, self.runtime).epoch_seconds() * self.branch.teaching_epochs
