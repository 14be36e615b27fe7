"""A stack of cells: mixed ones in the supernet, fixed ones in a derived network."""

import torch
from torch import Tensor, nn

from search_spaces.darts.cells import FixedCell
from search_spaces.darts.mixed import MixedCell
from search_spaces.darts.operations import stems
from search_spaces.devices import in_cell_layout
from search_spaces.genotype import EDGES, NODES, OPERATIONS, Cells
from search_spaces.supernet.choice import Choice


class Network(Choice):
    """Images [batch, 3, h, w] to maps [batch, num_features, h/32, w/32]. Without ``cells`` it is the supernet.

    ``alphas`` is [normal and reduction, EDGES, OPERATIONS]. A ``partial`` supernet also weights each node's edges
    against each other, by ``betas`` [normal and reduction, EDGES].
    """

    def __init__(self, cells: Cells | None, channels: int, depth: int, partial: bool = False) -> None:
        super().__init__()
        self.stem, self.stem_end = stems(channels)
        self.cells = nn.ModuleList()
        inputs, follows = (channels, channels), True
        for index in range(depth):
            reduces = index in (depth // 3, 2 * depth // 3)
            channels *= 2 if reduces else 1
            shape = inputs, channels, reduces, follows
            self.cells.append(
                FixedCell(cells.reduce if reduces else cells.normal, *shape) if cells else MixedCell(*shape, partial)
            )
            inputs, follows = (inputs[1], NODES * channels), reduces
        self.num_features = inputs[1]
        if cells is None:
            self.offer("speech.cells", OPERATIONS, 2, len(EDGES))
        self.betas = nn.Parameter(1e-3 * torch.randn(2, len(EDGES))) if partial else None

    def edge_weights(self) -> Tensor | float:
        """[2, EDGES, 1]"""
        if self.betas is None:
            return 1.0
        return torch.cat([edges.softmax(1) for edges in self.betas.split(list(range(2, NODES + 2)), 1)], 1)[..., None]

    def forward_features(self, images: Tensor) -> Tensor:
        older = self.stem(in_cell_layout(images))
        newer = self.stem_end(older)
        weights = (self.weights() * self.edge_weights()).unbind() if self.key else None
        for cell in self.cells:
            how = (weights[1 if cell.reduces else 0], self.sampled) if weights else ()
            older, newer = newer, cell(older, newer, *how)
        return newer
