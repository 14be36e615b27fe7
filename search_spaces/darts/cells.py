"""The cell of a derived network, and the base that it shares with the supernet's. Equation numbers are DARTS-BERT's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from search_spaces.darts.convolutions import Convolutions
from search_spaces.darts.layout import CONVOLUTIONS, Term
from search_spaces.darts.operations import ADDED, POOLS, FactorizedReduce, added, relu_conv_bn
from search_spaces.darts.topology import NODES


class Cell(nn.Module):
    """The base of both kinds of cell, which brings the two inputs to the same width and size.

    Args:
        inputs: The numbers of channels of the older input and of the newer one.
        channels: The number of channels of each state within the cell.
        reduces: Whether this is a reduction cell.
        follows: Whether the older input is twice as high and wide as the newer one, as it is after a reduction cell.
        affine: Whether the batch norms learn a scale and a shift.
    """

    def __init__(self, inputs: tuple[int, int], channels: int, reduces: bool, follows: bool, affine: bool) -> None:
        super().__init__()
        self.reduces = reduces
        older = (FactorizedReduce if follows else relu_conv_bn)(inputs[0], channels, affine)
        self.prepare = nn.ModuleList([older, relu_conv_bn(inputs[1], channels, affine)])

    def stride(self, source: int) -> int:
        """Return the stride of the edges that leave state ``source``, which is 2 for a reduction cell's inputs."""
        return 2 if self.reduces and source < 2 else 1


class FixedCell(Cell):
    """A cell in which each node is the sum of two chosen operations (equation 1).

    Args:
        edges: Two pairs for each node in turn, each of an operation's name and the state that it reads.
        inputs: The numbers of channels of the older input and of the newer one.
        channels: The number of channels of each state within the cell.
        reduces: Whether this is a reduction cell.
        follows: Whether the older input is twice as high and wide as the newer one.
    """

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
        """Return the nodes, joined along the channels, from the ``older`` and ``newer`` of the last two cells' maps."""
        states = [self.prepare[0](older), self.prepare[1](newer)]
        for node in range(NODES):
            edges = [edge for edge in (2 * node, 2 * node + 1) if str(edge) in self.others]
            parts = [self.others[str(edge)](states[self.sources[edge]]) for edge in edges]
            if len(parts) < 2:
                parts.append(self.convolutions[str(node)](states, older.new_ones(2 - len(parts))))
            states.append(sum(parts[1:], parts[0]))
        return torch.cat(states[2:], 1)
