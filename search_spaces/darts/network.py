"""A stack of cells: mixed ones in the supernet, fixed ones in a derived network. Equations are DARTS-BERT's."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from search_spaces.darts.convolutions import Convolutions
from search_spaces.darts.layout import CONVOLUTIONS, Term
from search_spaces.darts.operations import POOLS, BatchNorm, FactorizedReduce, relu_conv_bn, stems
from search_spaces.genotype import EDGES, NODES, OPERATIONS, Cells

_SKIP, _POOLED = OPERATIONS.index("skip_connect"), [OPERATIONS.index(name) for name in POOLS]


class Cell(nn.Module):
    """What both kinds of cell share: two inputs, brought to ``channels`` and to one size."""

    def __init__(self, inputs: tuple[int, int], channels: int, reduces: bool, follows: bool, affine: bool) -> None:
        super().__init__()
        self.reduces = reduces
        older = (FactorizedReduce if follows else relu_conv_bn)(inputs[0], channels, affine)
        self.prepare = nn.ModuleList([older, relu_conv_bn(inputs[1], channels, affine)])

    def stride(self, source: int) -> int:
        return 2 if self.reduces and source < 2 else 1


class FixedCell(Cell):
    """Equation 1: each node sums the two (operation, source) pairs that ``edges`` gives it."""

    def __init__(
        self, edges: Sequence[tuple[str, int]], inputs: tuple[int, int], channels: int, reduces: bool, follows: bool
    ) -> None:
        super().__init__(inputs, channels, reduces, follows, affine=True)
        self.sources = [source for _, source in edges]
        self.convolutions, self.others = nn.ModuleDict(), nn.ModuleDict()  # by node, and by edge
        for node in range(NODES):
            terms = []
            for edge in (2 * node, 2 * node + 1):
                operation, source = edges[edge]
                stride = self.stride(source)
                if operation in CONVOLUTIONS:
                    terms.append(Term(operation, stride, source))
                elif operation in POOLS:
                    self.others[str(edge)] = POOLS[operation](stride)
                else:
                    self.others[str(edge)] = (
                        FactorizedReduce(channels, channels, True) if stride == 2 else nn.Identity()
                    )
            if terms:
                self.convolutions[str(node)] = Convolutions(channels, terms, affine=True)

    def forward(self, older: Tensor, newer: Tensor, weights: None) -> Tensor:
        states = [self.prepare[0](older), self.prepare[1](newer)]
        for node in range(NODES):
            edges = [edge for edge in (2 * node, 2 * node + 1) if str(edge) in self.others]
            parts = [self.others[str(edge)](states[self.sources[edge]]) for edge in edges]
            if len(parts) < 2:
                parts.append(self.convolutions[str(node)](states, older.new_ones(2 - len(parts))))
            states.append(sum(parts[1:], parts[0]))
        return torch.cat(states[2:], 1)


class Shortcuts(nn.Module):
    """The pools and the skip connection of all the ``edges`` that leave one state, weighted and summed for each.

    A pool has no parameters, so the edges share it, and one matrix product weights it for them all.
    """

    def __init__(self, channels: int, stride: int, edges: int) -> None:
        super().__init__()
        self.pools = nn.ModuleList(
            nn.Sequential(pool(stride), BatchNorm(channels, affine=False)) for pool in POOLS.values()
        )
        self.reductions = nn.ModuleList(
            FactorizedReduce(channels, channels, False) for _ in range(edges * (stride == 2))
        )

    def forward(self, x: Tensor, weights: Tensor) -> list[Tensor]:
        """``weights`` is [edges, the pools and then the skip connection]."""
        shared = [pool(x) for pool in self.pools] + ([] if self.reductions else [x])
        stacked = torch.stack([part.permute(0, 2, 3, 1) for part in shared])
        mixed = torch.tensordot(weights[:, : len(shared)].to(stacked.dtype), stacked, 1)
        sums = [part.permute(0, 3, 1, 2) for part in mixed]
        if not self.reductions:
            return sums
        return [part + w * reduce(x) for part, w, reduce in zip(sums, weights[:, -1], self.reductions, strict=True)]


class MixedCell(Cell):
    """Equation 2: every operation on every edge, weighted by ``weights`` [EDGES, OPERATIONS]. "none" adds nothing.

    As in DARTS, the batch norms have no scale or shift, and the pools are normalised too, so that no operation can
    outweigh another by its scale.
    """

    places: Tensor

    def __init__(self, inputs: tuple[int, int], channels: int, reduces: bool, follows: bool) -> None:
        super().__init__(inputs, channels, reduces, follows, affine=False)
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
        self.sizes = list(map(len, places))
        flat = [edge * len(OPERATIONS) + operation for group in places for edge, operation in group]
        self.register_buffer("places", torch.tensor(flat), persistent=False)

    def forward(self, older: Tensor, newer: Tensor, weights: Tensor) -> Tensor:
        states, shares = (
            [self.prepare[0](older), self.prepare[1](newer)],
            weights.flatten()[self.places].split(self.sizes),
        )
        leaving: list[Iterator[Tensor]] = []
        for node, convolutions in enumerate(self.convolutions):
            for state in range(len(leaving), len(states)):
                leaving.append(
                    iter(self.shortcuts[state](states[state], shares[NODES + state].view(-1, len(POOLS) + 1)))
                )
            states.append(sum(map(next, leaving), convolutions(states, shares[node])))
        return torch.cat(states[2:], 1)


class Network(nn.Module):
    """Images [batch, 3, s, s] to maps [batch, num_features, s/32, s/32]. Without ``cells`` it is the supernet.

    ``alphas`` is [normal and reduction, EDGES, OPERATIONS].
    """

    def __init__(self, cells: Cells | None, channels: int, depth: int) -> None:
        super().__init__()
        self.stem, self.stem_end = stems(channels)
        self.cells = nn.ModuleList()
        inputs, follows = (channels, channels), True
        for index in range(depth):
            reduces = index in (depth // 3, 2 * depth // 3)
            channels *= 2 if reduces else 1
            shape = inputs, channels, reduces, follows
            self.cells.append(
                FixedCell(cells.reduce if reduces else cells.normal, *shape) if cells else MixedCell(*shape)
            )
            inputs, follows = (inputs[1], NODES * channels), reduces
        self.num_features = inputs[1]
        self.alphas = None if cells else nn.Parameter(1e-3 * torch.randn(2, len(EDGES), len(OPERATIONS)))

    def forward_features(self, images: Tensor) -> Tensor:
        weights = (None, None) if self.alphas is None else self.alphas.softmax(-1).unbind()
        older = self.stem(images.contiguous(memory_format=torch.channels_last))
        newer = self.stem_end(older)
        for cell in self.cells:
            older, newer = newer, cell(older, newer, weights[1 if cell.reduces else 0])
        return newer
