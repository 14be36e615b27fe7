"""Muon (Jordan et al., 2024), which moves a matrix of weights equally far along each direction of its gradient.

A student reaches a given loss in about half as many steps with it as with Adam. Torch's own Muon takes one 2-D matrix
at a time, in bfloat16, whereas cells keep their small matrices in stacks, and most CPUs are slow in that precision.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
QUINTIC = 3.4445, -4.775, 2.0315  # the coefficients of the authors' Newton-Schulz iteration
ITERATIONS = 5


def orthogonalised(matrices: Tensor) -> Tensor:
    """Return the ``matrices`` [count, rows, columns] with each of their singular values brought close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x, (a, b, c) = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12), QUINTIC
    for _ in range(ITERATIONS):
        square = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(square, square, square, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Adam):
    """Muon for the first group of parameters, which are stacks of matrices or convolutions, and Adam for the rest."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the parameters from their gradients. Any ``closure`` is Adam's."""
        group, alike = self.param_groups[0], defaultdict(list)
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            if not (state := self.state[weight]):  # under Adam's names, since it is Adam that loads a checkpoint
                state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
            ahead = weight.grad.lerp(state["exp_avg"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
            stack = ahead if ahead.dim() == 3 else ahead.flatten(1)[None]
            alike[stack.shape[1:]].append((weight, stack))
            weight.grad = None
        for weights, stacks in (zip(*pairs, strict=True) for pairs in alike.values()):
            moves = orthogonalised(torch.cat(stacks)).split([len(stack) for stack in stacks])
            for weight, move in zip(weights, moves, strict=True):
                weight.sub_(move.reshape(weight.shape), alpha=group["lr"])
        return super().step(closure)
