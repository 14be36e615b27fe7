"""A stack of cells. The supernet and the fixed network differ only in which terms their nodes sum."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from search_spaces.darts.convolutions import Convolutions
from search_spaces.darts.layout import CONVOLUTIONS, Term
from search_spaces.darts.operations import POOLS, FactorizedReduce, relu_conv_bn, stems
from search_spaces.genotype import EDGES, NODES, OPERATIONS, Cells


class Node(nn.Module):
    """The weighted sum of ``terms``; ``index`` is the node's place among the cell's states."""

    places: Tensor

    def __init__(self, index: int, channels: int, terms: Sequence[Term], affine: bool) -> None:
        super().__init__()
        convolutions = sorted(term for term in terms if term.operation in CONVOLUTIONS)
        self.convolutions = Convolutions(channels, convolutions, affine) if convolutions else None
        self.others = [term for term in terms if term.operation not in CONVOLUTIONS]
        self.reductions = nn.ModuleDict({
            str(n): FactorizedReduce(channels, channels, affine)
            for n, term in enumerate(self.others)
            if term.operation == "skip_connect" and term.stride == 2
        })  # fmt: skip
        places = [
            EDGES.index((term.source, index)) * len(OPERATIONS) + OPERATIONS.index(term.operation)
            for term in convolutions + self.others
        ]
        self.register_buffer("places", torch.tensor(places), persistent=False)

    def forward(self, states: list[Tensor], pooled: dict[str, Tensor], weights: Tensor | None) -> Tensor:
        mine = states[0].new_ones(len(self.places)) if weights is None else weights.take(self.places)
        split = len(mine) - len(self.others)
        total = self.convolutions(states, mine[:split]) if self.convolutions else None
        for n, ((operation, stride, source), weight) in enumerate(zip(self.others, mine[split:], strict=True)):
            if operation in POOLS:
                x = pooled[f"{operation}_{source}"]
            else:
                x = self.reductions[str(n)](states[source]) if stride == 2 else states[source]
            if weights is None:
                total = x if total is None else total + x
            else:
                total = weight * x if total is None else torch.addcmul(total, weight, x)
        assert total is not None
        return total


class Cell(nn.Module):
    """``edges`` are a fixed cell's (operation, source) pairs; None puts every operation on every edge.

    As in DARTS, a searching cell's batch norms have no scale or shift, and its pools are normalised too, so that no
    operation can outweigh another by its scale.
    """

    def __init__(
        self, edges: Sequence[tuple[str, int]] | None, inputs: tuple[int, int], channels: int, reduces: bool, follows: bool
    ) -> None:
        super().__init__()
        self.reduces, affine = reduces, edges is not None
        self.prepare = nn.ModuleList([
            (FactorizedReduce if follows else relu_conv_bn)(inputs[0], channels, affine),
            relu_conv_bn(inputs[1], channels, affine),
        ])  # fmt: skip
        self.nodes, self.pools = nn.ModuleList(), nn.ModuleDict()
        for node in range(NODES):
            every = [(operation, source) for source in range(node + 2) for operation in OPERATIONS[1:]]
            pairs = every if edges is None else edges[2 * node : 2 * node + 2]
            terms = [Term(operation, 2 if reduces and source < 2 else 1, source) for operation, source in pairs]
            self.nodes.append(Node(node + 2, channels, terms, affine))
            # A pool has no parameters, so the edges that leave a state share it.
            for operation, stride, source in terms:
                if operation in POOLS:
                    norm = [] if affine else [nn.BatchNorm2d(channels, affine=False)]
                    self.pools[f"{operation}_{source}"] = nn.Sequential(POOLS[operation](stride), *norm)

    def forward(self, older: Tensor, newer: Tensor, weights: Tensor | None) -> Tensor:
        states = [self.prepare[0](older), self.prepare[1](newer)]
        pooled: dict[str, Tensor] = {}
        for node in self.nodes:
            for name, pool in self.pools.items():
                if name not in pooled and int(name[-1]) < len(states):
                    pooled[name] = pool(states[int(name[-1])])
            states.append(node(states, pooled, weights))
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
            edges = cells and (cells.reduce if reduces else cells.normal)
            self.cells.append(Cell(edges, inputs, channels, reduces, follows))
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
