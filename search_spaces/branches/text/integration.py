"""Integrated gradients through a costly encoder and a cheap head, with few passes through the encoder.

With the encoder's states h(t) at the point t of the path, their Jacobian J(t) and the head's gradient g(t), the
attributions are the integral of J(t)' g(t). The Jacobian is costly, and smooth but for a few jumps. The head's gradient
is cheap but rough: the signed square root of a bilinear fusion gives it a pole wherever a feature changes sign, and a
rule that samples the product needs hundreds of steps to average those out. Product integration treats the two apart. In
each piece of the path it replaces J(t) by the polynomial through a few nodes t_k, with the Lagrange basis L_k(t):

    sum over k of J(t_k)' w_k,  where w_k is the integral of L_k(t) g(h(t)).

Each w_k is summed over many points, at which h(t) is interpolated too. Each node then costs one backward pass.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

PIECES = 8  # of the path, before any is halved
NODES = 3  # the Gauss-Legendre steps in each piece, at which the encoder runs; odd, so that one is its middle
POINTS = 512  # in each piece, at which the head runs
MOST_STEPS = 1024
TOLERANCE = 0.02  # of the change or, where the attributions nearly cancel, of a tenth of their total size
ROUNDING = 1e-4  # an error that is always allowed, since states differ a little with the size of their batch


class Integral(NamedTuple):
    """The result of integrated gradients.

    Attributes:
        attributions: A signed amount for each input.
        change: The output at the end of the path less that at its start, which the attributions should add up to.
        steps: The number of points at which the encoder's gradient was taken.
    """

    attributions: Tensor
    change: float
    steps: int


class _Piece(NamedTuple):
    start: float
    end: float
    attributions: Tensor
    error: float  # of their sum, against the output's change over the piece


def integrate(
    encode: Callable[[Tensor], Tensor], head: Callable[[Tensor], Tensor], baseline: Tensor, batch: int
) -> Integral:
    """Integrate the gradients of ``head(encode(x))`` along the straight path from ``baseline`` to all ones.

    The encoder's states jump in a few places, so the piece that errs most is halved until the attributions add up to
    the change in the output.

    Args:
        encode: A function from points of the path [points, inputs] to their states [points, ...].
        head: A function from states [points, ...] to their outputs [points].
        baseline: The start of the path [inputs].
        batch: The most points to encode at once. The ``NODES`` points of one piece always go together.
    """
    path = _Path(encode, head, baseline, max(batch, NODES))
    pieces, steps = path.pieces(np.linspace(0, 1, PIECES + 1).tolist()), PIECES * NODES
    change = path.change(0, 1)
    while True:
        total = torch.stack([piece.attributions for piece in pieces]).sum(0)
        allowed = max(TOLERANCE * max(abs(change), float(total.abs().sum()) / 10), ROUNDING)
        excess, errors = float(total.sum()) - change, np.array([piece.error for piece in pieces])
        resolved = np.abs(errors).max() <= allowed
        if (resolved and abs(excess) <= allowed) or steps + 2 * NODES > MOST_STEPS:
            return Integral(total, change, steps)
        # Once no piece errs much alone, only one that errs in the direction of their sum is worth halving.
        worst = pieces.pop(int(np.argmax(errors * excess if resolved else np.abs(errors))))
        pieces += path.pieces([worst.start, (worst.start + worst.end) / 2, worst.end])
        steps += 2 * NODES


class _Path:
    """The path from the baseline, at 0, to the input, at 1, with the encoder's states at the ends of its pieces."""

    def __init__(
        self, encode: Callable[[Tensor], Tensor], head: Callable[[Tensor], Tensor], baseline: Tensor, batch: int
    ) -> None:
        self.encode, self.head, self.baseline, self.batch = encode, head, baseline, batch
        self.states: dict[float, Tensor] = {}
        self.nodes, points = (np.polynomial.legendre.leggauss(NODES)[0] + 1) / 2, (np.arange(POINTS) + 0.5) / POINTS
        self.interpolation = _lagrange_basis(np.array([0, *self.nodes, 1]), points).to(baseline)
        self.weights = _lagrange_basis(self.nodes, points).T.to(baseline) / POINTS

    def change(self, start: float, end: float) -> float:
        """Return how far the output moves from ``start`` to ``end``, each of which is the end of a piece."""
        return float(self.head(torch.stack([self.states[start], self.states[end]])).diff())

    def pieces(self, ends: list[float]) -> list[_Piece]:
        """Integrate over each piece between two neighbouring ``ends``."""
        if new := [end for end in ends if end not in self.states]:
            with torch.no_grad():
                states = torch.cat([self.encode(points) for points in self._at(np.array(new)).split(self.batch)])
            self.states.update(zip(new, states, strict=True))
        spans, together = list(pairwise(ends)), self.batch // NODES
        return [piece for n in range(0, len(spans), together) for piece in self._integrated(spans[n : n + together])]

    def _at(self, shares: np.ndarray) -> Tensor:
        return self.baseline + self.baseline.new_tensor(shares[:, None]) * (1 - self.baseline)

    def _integrated(self, spans: list[tuple[float, float]]) -> list[_Piece]:
        inputs = torch.cat([self._at(start + (end - start) * self.nodes) for start, end in spans]).requires_grad_()
        states = self.encode(inputs)
        weights = []
        for (start, end), inner in zip(spans, states.detach().split(NODES), strict=True):
            weights.append(self._weights(start, end, inner))
            self.states[(start + end) / 2] = inner[NODES // 2]  # where the piece may be halved later
        (gradients,) = torch.autograd.grad(states, inputs, torch.cat(weights))
        found = gradients.unflatten(0, (-1, NODES)).sum(1) * (1 - self.baseline)
        return [
            _Piece(*span, attributions, float(attributions.sum()) - self.change(*span))
            for span, attributions in zip(spans, found, strict=True)
        ]

    def _weights(self, start: float, end: float, inner: Tensor) -> Tensor:
        """Return w_k [NODES, ...] for the piece from ``start`` to ``end``, given the states at its nodes."""
        known = torch.cat([self.states[start][None], inner, self.states[end][None]])
        between = torch.tensordot(self.interpolation, known, 1).requires_grad_()
        (slopes,) = torch.autograd.grad(self.head(between).sum(), between)
        return torch.tensordot(self.weights, slopes, 1) * (end - start)


def _lagrange_basis(nodes: np.ndarray, points: np.ndarray) -> Tensor:
    """Return the matrix [points, nodes] that takes a polynomial's values at the nodes to its values at the points."""
    return torch.from_numpy(np.vander(points, len(nodes)) @ np.linalg.inv(np.vander(nodes)))
