"""The cell of the supernet, which mixes every operation on every edge."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from search_spaces.darts.cells import Cell
from search_spaces.darts.convolutions import Convolutions
from search_spaces.darts.layout import CONVOLUTIONS, Term
from search_spaces.darts.operations import ADDED, POOLS, BatchNorm, FactorizedReduce, added, has_kernels
from search_spaces.darts.topology import EDGES, NODES, OPERATIONS
from search_spaces.devices import in_fast_layout

_SKIP, _POOLED = OPERATIONS.index("skip_connect"), [OPERATIONS.index(name) for name in POOLS]


class Shortcuts(nn.Module):
    """The poolings and skip connections of all the edges that leave one state.

    A pooling has no parameters, so the edges share its result, and one matrix product weights it for them all.

    Args:
        channels: The state's number of channels.
        stride: The stride of the edges. At stride 2, each edge's skip connection has weights of its own.
        edges: The number of edges that leave the state.
    """

    def __init__(self, channels: int, stride: int, edges: int) -> None:
        super().__init__()
        self.pools = nn.ModuleList(
            nn.Sequential(pool(stride), BatchNorm(channels, affine=False)) for pool in POOLS.values()
        )
        self.reductions = nn.ModuleList(
            FactorizedReduce(channels, channels, False) for _ in range(edges * (stride == 2))
        )

    def norms(self) -> list[Any]:
        """Return the batch norms of the poolings, and then those of the skip connections."""
        return [module.get_submodule("1") for module in self.pools] + [module.norm for module in self.reductions]

    def forward(self, x: Tensor, weights: Tensor) -> list[Tensor]:
        """Return each edge's weighted sum for the state ``x``. ``weights`` is [edges, poolings and then the skip]."""
        shared = [pool(x) for pool in self.pools] + ([] if self.reductions else [x])
        # On the CPU the maps are channels-last, and stacking them in that order keeps them so.
        stacked = torch.stack([part.permute(0, 2, 3, 1) for part in shared] if x.is_cpu else shared)
        mixed = torch.tensordot(weights[:, : len(shared)].to(stacked.dtype), stacked, 1)
        sums = [part.permute(0, 3, 1, 2) if x.is_cpu else part for part in mixed]
        if not self.reductions:
            return sums
        return [part + w * reduce(x) for part, w, reduce in zip(sums, weights[:, -1], self.reductions, strict=True)]


def _interleaved(first: Tensor, second: Tensor) -> Tensor:
    """Join two batches of maps by taking a channel from each in turn, in the layout that cells have on the device."""
    if not first.is_cpu:
        return torch.stack([first, second], 2).flatten(1, 2)
    return torch.stack([half.permute(0, 2, 3, 1) for half in (first, second)], -1).flatten(3).permute(0, 3, 1, 2)


class MixedCell(Cell):
    """A cell in which each edge is a weighted sum of all operations (DARTS-BERT's equation 2).

    The operation "none" adds nothing. As in DARTS, the batch norms have no scale or shift, and the poolings are
    normalised too, so that no operation can outweigh another by its scale.

    Args:
        inputs: The numbers of channels of the older input and of the newer one.
        channels: The number of channels of each state within the cell.
        reduces: Whether this is a reduction cell.
        follows: Whether the older input is twice as high and wide as the newer one.
        partial: Whether to connect the channels partially, as PC-DARTS does. Half of them go through the operations,
            the others bypass them under the edge's total weight, and the halves are then interleaved.
    """

    places: Tensor

    def __init__(
        self, inputs: tuple[int, int], channels: int, reduces: bool, follows: bool, partial: bool = False
    ) -> None:
        super().__init__(inputs, channels, reduces, follows, affine=False)
        self.partial, channels = partial, channels // 2 if partial else channels
        self.convolutions, self.shortcuts = nn.ModuleList(), nn.ModuleList()
        places: list[list[tuple[int, int]]] = []  # the (edge, operation) of each weight, for each module in turn
        for node in range(2, NODES + 2):
            terms = sorted(Term(name, self.stride(source), source) for name in CONVOLUTIONS for source in range(node))
            self.convolutions.append(Convolutions(channels, terms, affine=False))
            places.append([(EDGES.index((term.source, node)), OPERATIONS.index(term.operation)) for term in terms])
        for state in range(NODES + 1):
            leaving = [edge for edge, (source, _) in enumerate(EDGES) if source == state]
            self.shortcuts.append(Shortcuts(channels, self.stride(state), len(leaving)))
            places.append([(edge, operation) for edge in leaving for operation in (*_POOLED, _SKIP)])
        self.added = nn.ModuleList(
            nn.ModuleDict({name: added(name, channels, self.stride(source), affine=False) for name in ADDED})
            for source, _ in EDGES
        )
        self.terms, self.sizes = places[:NODES], list(map(len, places))
        flat = [edge * len(OPERATIONS) + operation for group in places for edge, operation in group]
        self.register_buffer("places", torch.tensor(flat), persistent=False)

    def forward(self, older: Tensor, newer: Tensor, weights: Tensor, sampled: bool = False) -> Tensor:
        """Return the nodes, joined along the channels.

        Args:
            older: The output of the cell before the last.
            newer: The output of the last cell.
            weights: The weight of each operation on each edge, as [EDGES, OPERATIONS].
            sampled: Whether to skip the operations whose weight is 0, which pays when most are.
        """
        states = [self.prepare[0](older), self.prepare[1](newer)]
        shares = weights.flatten()[self.places]
        # One call for the whole cell would bypass the hooks through which a GPU's results are compared with these.
        watched = any(module._forward_hooks for module in self.convolutions)
        if has_kernels(states[0]) and not (sampled or self.partial or self.added[0] or watched):
            return self._fused(states, shares)
        return torch.cat((self._sampled if sampled else self._mixed)(states, weights, shares.split(self.sizes)), 1)

    def _fused(self, states: list[Tensor], shares: Tensor) -> Tensor:
        from search_spaces.darts.fused import FusedCell

        kernels = [tensor for module in self.convolutions for tensor in (module.taps, module.matrices)]
        reductions = [part.matrix() for module in self.shortcuts for part in module.reductions]  # type: ignore[union-attr, operator]
        return FusedCell.apply(self, shares, *states, *kernels, *reductions)

    def _mixed(self, states: list[Tensor], weights: Tensor, shares: Sequence[Tensor]) -> list[Tensor]:
        inputs: list[Tensor] = []
        passing: list[Tensor] = []
        leaving: list[Iterator[Tensor]] = []
        for node, convolutions in enumerate(self.convolutions):
            for state in range(len(inputs), len(states)):
                x = states[state]
                if self.partial:
                    x, rest = map(in_fast_layout, x.chunk(2, 1))
                    passing.append(F.max_pool2d(rest, 2) if self.stride(state) == 2 else rest)
                inputs.append(x)
                leaving.append(iter(self.shortcuts[state](x, shares[NODES + state].view(-1, len(POOLS) + 1))))
            total, first = sum(map(next, leaving), convolutions(inputs, shares[node])), EDGES.index((0, node + 2))
            for edge, x in enumerate(inputs, first):
                for name, operation in self.added[edge].items():  # type: ignore[operator]
                    total = total + weights[edge, OPERATIONS.index(name)] * operation(x)
            if self.partial:
                passed = [weight * x for weight, x in zip(weights[first:].sum(1), passing, strict=False)]
                total = _interleaved(total, sum(passed[1:], passed[0]))
            states.append(total)
        return states[2:]

    def _sampled(self, states: list[Tensor], weights: Tensor, shares: Sequence[Tensor]) -> list[Tensor]:
        chosen = {(edge, operation) for edge, operation in weights.detach().nonzero().tolist()}
        pooled = dict[tuple[int, int], Tensor]()

        def other(edge: int, operation: int) -> Tensor:
            source, node = EDGES[edge]
            shortcuts, x = self.shortcuts[source], states[source]
            assert isinstance(shortcuts, Shortcuts)
            if operation == _SKIP:
                return shortcuts.reductions[node - 2](x) if shortcuts.reductions else x
            if operation not in _POOLED:
                return self.added[edge].get_submodule(OPERATIONS[operation])(x)
            if (source, operation) not in pooled:
                pooled[source, operation] = shortcuts.pools[_POOLED.index(operation)](x)
            return pooled[source, operation]

        for node, convolutions in enumerate(self.convolutions):
            assert isinstance(convolutions, Convolutions)
            parts = [
                weights[edge, operation] * other(edge, operation)
                for edge, operation in sorted(chosen)
                if EDGES[edge][1] == node + 2 and operation and OPERATIONS[operation] not in CONVOLUTIONS
            ]
            if terms := tuple(t for t, place in enumerate(self.terms[node]) if place in chosen):
                parts.append(convolutions.some(terms, states, shares[node][list(terms)]))
            # A node whose edges are all "none" stays in the graph, so that the loss always has a gradient.
            stride = self.stride(0)
            states.append(sum(parts[1:], parts[0]) if parts else weights[0, 0] * 0 * states[0][..., ::stride, ::stride])
        return states[2:]
