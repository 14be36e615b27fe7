"""The speech branch that reads log-Mel images, with cells or a timm network."""

from typing import Any

from torch import Tensor

from fusion.operators import Stream
from search_spaces.darts.network import Network
from search_spaces.encoders import pretrained
from search_spaces.encoders.branch import Branch, Standardize
from search_spaces.genotype import CellsSpeech, TimmSpeech

OPTION = "--speech-model"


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
    """Images [batch, 3, size, size]. The summary is each channel's mean and mean square, [rows, 2, 3]."""

    def __init__(self, spec: CellsSpeech | TimmSpeech, sequences: bool) -> None:
        network = Network(spec.cells, spec.channels, spec.depth) if isinstance(spec, CellsSpeech) else _timm(spec)
        super().__init__(network.num_features, network.num_features, spec.projection)
        self.network, self.standardize, self.sequences = network, Standardize(3, 1, 1), sequences
        self.encoder = None

    def calibrate(self, summary: Tensor) -> None:
        mean, square = summary.mean(0)[..., None, None]
        self.standardize.mean.copy_(mean)
        self.standardize.deviation.copy_((square - mean * mean).clamp_min(1e-6).sqrt())

    def forward(self, inputs: Tensor) -> Stream:
        maps = self.network.forward_features(self.standardize(inputs))
        return Stream(self.project(maps.mean((2, 3))), maps.flatten(2).mT.unbind() if self.sequences else ())
