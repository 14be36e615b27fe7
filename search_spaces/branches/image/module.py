"""The module that reads log-Mel images with cells or a timm network."""

from typing import Any

from torch import Tensor, nn

from fusion.operators import Stream
from search_spaces.branches.image.source import Windows
from search_spaces.branches.modules import BranchModule, Standardize
from search_spaces.devices import in_fast_layout
from search_spaces.encoders import pretrained

OPTION = "--set speech.model"


def timm_network(model: str, with_weights: bool) -> Any:
    """Return timm's network ``model`` without its classifier, and ``with_weights`` as it was pretrained."""
    import timm

    try:
        if not with_weights:
            return timm.create_model(model, num_classes=0)
        weights = pretrained.locate(f"timm/{model}", OPTION) / "model.safetensors"
        return timm.create_model(model, True, num_classes=0, pretrained_cfg_overlay={"file": str(weights)})
    except (RuntimeError, OSError) as error:
        raise pretrained.failure(model, OPTION, error) from None


class ImageModule(BranchModule[Tensor | Windows]):
    """Averages a network's last feature maps over frequency and time.

    Args:
        network: A module with ``forward_features`` and ``num_features``, as timm's networks have.
        projection: The width that the average is projected to.
        sequences: Whether each place in the maps is passed on too.
        tuned: Whether the network's weights are pretrained, and are to be trained as such.
    """

    def __init__(self, network: Any, projection: int, sequences: bool, tuned: bool = False) -> None:
        super().__init__(network.num_features, network.num_features, projection)
        self.network, self.standardize, self.sequences, self.tuned = network, Standardize(3, 1, 1), sequences, tuned
        self.maps = nn.Identity()  # where Grad-CAM listens

    @property
    def pretrained(self) -> nn.Module | None:
        """The network, if it is fine-tuned."""
        return self.network if self.tuned else None

    @staticmethod
    def standardizer(summary: Tensor) -> Standardize:
        """Return the standardisation for a ``summary`` [rows, 2, 3] of each channel's mean and mean square."""
        standardize, (mean, square) = Standardize(3, 1, 1), summary.mean(0)[..., None, None]
        standardize.mean, standardize.deviation = mean, (square - mean * mean).clamp_min(1e-6).sqrt()
        return standardize

    def calibrate(self, summary: Tensor) -> None:
        """Standardise each of the three channels by the training rows' ``summary``."""
        self.standardize.load_state_dict(self.standardizer(summary).state_dict())

    def forward(self, inputs: Tensor | Windows) -> Stream:
        """Return a vector for each recording in ``inputs``, which are images [batch, 3, height, width] or windows."""
        images, counts = inputs if isinstance(inputs, Windows) else (inputs, [1] * len(inputs))
        maps = self.maps(self.network.forward_features(in_fast_layout(self.standardize(images))))
        means = inputs.averaged(maps.mean((2, 3))) if isinstance(inputs, Windows) else maps.mean((2, 3))
        sequences = [part.flatten(0, 1) for part in maps.flatten(2).mT.split(counts)] if self.sequences else []
        return Stream(self.project(means), sequences)
