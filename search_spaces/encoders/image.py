"""The speech branch that reads log-Mel images, with cells or a timm network."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fusion.operators import Stream
from search_spaces.darts.network import Network
from search_spaces.encoders import pretrained
from search_spaces.encoders.branch import Branch, Standardize
from search_spaces.genotype import CellsSpeech, TimmSpeech
from search_spaces.supernet.relaxed import PartialCells

OPTION = "--speech-model"


class Windows(NamedTuple):
    """The windows [windows, 3, bands, frames] of each recording in turn, and how many each has."""

    images: Tensor
    counts: list[int]

    def averaged(self, rows: Tensor) -> Tensor:
        """From a row a window to a row a recording."""
        return torch.stack([part.mean(0) for part in rows.split(self.counts)])


def _timm(spec: TimmSpeech) -> Any:
    import timm

    try:
        if not spec.pretrained:
            return timm.create_model(spec.model, num_classes=0)
        weights = pretrained.locate(f"timm/{spec.model}", OPTION) / "model.safetensors"
        return timm.create_model(spec.model, True, num_classes=0, pretrained_cfg_overlay={"file": str(weights)})
    except (RuntimeError, OSError) as error:
        raise pretrained.failure(spec.model, OPTION, error) from None


class ImageBranch(Branch):
    """Images [batch, 3, h, w] or ``Windows``. The summary is each channel's mean and mean square, [rows, 2, 3]."""

    def __init__(self, spec: CellsSpeech | TimmSpeech, sequences: bool) -> None:
        if isinstance(spec, CellsSpeech):
            network = Network(spec.cells, spec.channels, spec.depth, isinstance(spec, PartialCells))
        else:
            network = _timm(spec)
        super().__init__(network.num_features, network.num_features, spec.projection)
        self.network, self.standardize, self.sequences = network, Standardize(3, 1, 1), sequences
        self.encoder, self.maps = None, nn.Identity()  # the latter is where Grad-CAM listens

    @staticmethod
    def standardizer(summary: Tensor) -> Standardize:
        standardize, (mean, square) = Standardize(3, 1, 1), summary.mean(0)[..., None, None]
        standardize.mean, standardize.deviation = mean, (square - mean * mean).clamp_min(1e-6).sqrt()
        return standardize

    def calibrate(self, summary: Tensor) -> None:
        self.standardize.load_state_dict(self.standardizer(summary).state_dict())

    def forward(self, inputs: Tensor | Windows) -> Stream:
        images, counts = inputs if isinstance(inputs, Windows) else (inputs, [1] * len(inputs))
        maps = self.maps(self.network.forward_features(self.standardize(images)))
        means = inputs.averaged(maps.mean((2, 3))) if isinstance(inputs, Windows) else maps.mean((2, 3))
        sequences = [part.flatten(0, 1) for part in maps.flatten(2).mT.split(counts)] if self.sequences else []
        return Stream(self.project(means), sequences)
