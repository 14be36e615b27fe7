"""The cell of a derived network, and what it shares with the supernet's. Equations are DARTS-BERT's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from search_spaces.darts.convolutions import Convolutions
from search_spaces.darts.layout import CONVOLUTIONS, Term
from search_spaces.darts.operations import ADDED, POOLS, FactorizedReduce, added, relu_conv_bn
from search_spaces.genotype import NODES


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
                elif operation in ADDED:
                    self.others[str(edge)] = added(operation, channels, stride, affine=True)
                else:
                    self.others[str(edge)] = (
                        FactorizedReduce(channels, channels, True) if stride == 2 else nn.Identity()
                    )
            if terms:
                self.convolutions[str(node)] = Convolutions(channels, terms, affine=True)

    def forward(self, older: Tensor, newer: Tensor) -> Tensor:
        states = [self.prepare[0](older), self.prepare[1](newer)]
        for node in range(NODES):
            edges = [edge for edge in (2 * node, 2 * node + 1) if str(edge) in self.others]
            parts = [self.others[str(edge)](states[self.sources[edge]]) for edge in edges]
            if len(parts) < 2:
                parts.append(self.convolutions[str(node)](states, older.new_ones(2 - len(parts))))
            states.append(sum(parts[1:], parts[0]))
        return torch.cat(states[2:], 1)
