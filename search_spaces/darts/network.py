"""The network that stacks cells: mixed ones in the supernet, and fixed ones in a derived network."""

import torch
from torch import Tensor, nn

from search_spaces.darts.cells import FixedCell
from search_spaces.darts.mixed import MixedCell
from search_spaces.darts.operations import speech_stem, stems
from search_spaces.darts.topology import EDGES, NODES, OPERATIONS, Cells, reductions
from search_spaces.devices import in_fast_layout
from search_spaces.supernet.choice import Choice


class Network(Choice):
    """A stem that shrinks images eightfold, and then a stack of cells, of which two are reduction cells.

    A supernet has ``alphas`` [2, EDGES, OPERATIONS], with the normal cell's first. All cells of a kind share them.

    Args:
        cells: The normal cell and the reduction cell, or None for the supernet.
        channels: The number of channels of the stem. A state's number doubles at each reduction cell.
        depth: The number of cells. The reduction cells stand a third and two thirds of the way up, so that a network of
            one cell has only one.
        partial: Whether the supernet is PC-DARTS's, which also learns ``betas`` [2, EDGES] to weight the edges into
            each node against each other.
        stride: If given, the stem is one for windows of speech, which shrinks time by this and frequency fourfold.
    """

    def __init__(
        self, cells: Cells | None, channels: int, depth: int, partial: bool = False, stride: int | None = None
    ) -> None:
        super().__init__()
        self.stem, self.stem_end = (speech_stem(channels, stride), nn.Identity()) if stride else stems(channels)
        self.cells = nn.ModuleList()
        inputs, follows = (channels, channels), not stride
        for index in range(depth):
            reduces = index in reductions(depth)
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
        """Return the softmax of the betas over each node's edges, as [2, EDGES, 1], or 1 if there are no betas."""
        if self.betas is None:
            return 1.0
        return torch.cat([edges.softmax(1) for edges in self.betas.split(list(range(2, NODES + 2)), 1)], 1)[..., None]

    def forward_features(self, images: Tensor) -> Tensor:
        """Return the last cell's maps [batch, num_features, height, width] for ``images`` with three channels."""
        older = self.stem(in_fast_layout(images))
        newer = self.stem_end(older)
        weights = (self.weights() * self.edge_weights()).unbind() if self.key else None
        for cell in self.cells:
            how = (weights[1 if cell.reduces else 0], self.sampled) if weights else ()
            older, newer = newer, cell(older, newer, *how)
        return newer
