"""The branches that read log-Mel images: searched cells, and a timm network. Loads without torch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import model_validator

from search_spaces.branches.base import Branch, Modality, without_folders
from search_spaces.darts.topology import Cells
from search_spaces.rules import Values, one_of, setting
from search_spaces.spec import Spec

if TYPE_CHECKING:
    from search_spaces.branches.findings import Findings, Probe
    from search_spaces.branches.image.module import ImageModule
    from search_spaces.branches.sources import FeatureStore, Source


class Image(Spec):
    """The log-Mel, delta and delta-delta image of 16 kHz audio, under a Hann window."""

    bands: int = setting(224, "The number of Mel bands.", ge=8, le=512)
    hop: int = setting(1024, "The samples between frames.", ge=64, le=8192)
    n_fft: int = setting(2048, "The samples in one frame.", ge=256, le=8192)
    size: int = setting(224, "The height and width that the image is resized to.", ge=32, le=1024, multiple_of=32)
    window: int = setting(
        0,
        "The frames in each window that the recording is cut into. At 0 it is squeezed into one image.",
        decides=True, ge=0, le=4096, multiple_of=32,
    )  # fmt: skip

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.n_fft < 4.5 * self.bands:
            raise ValueError(f"n_fft={self.n_fft} leaves some of the {self.bands} Mel bands empty")
        return self


class ImageBranch(Branch):
    """A convolutional network over the images."""

    modality: ClassVar[Modality] = "speech"
    optional: ClassVar[bool] = False
    reads_images: ClassVar[bool] = True

    image: Image = Image()

    def featurise(self, store: FeatureStore, sequences: bool) -> Source[Any]:
        """Return the images of the recordings in ``store``, which are the same with and without ``sequences``."""
        from search_spaces.branches.image.source import image_source

        return image_source(store, self.image)

    def explain(self, probe: Probe) -> Findings:
        """Return the spectrogram, and the Grad-CAM map that shows where the output of ``probe`` came from."""
        from search_spaces.branches.image.explanation import explain_image

        return explain_image(self.image, probe)

    def describe(self) -> list[str]:
        """Return whether the network reads windows or one image."""
        return [f"log-Mel windows of {self.image.window}" if self.image.window else "log-Mel image"]


class CellsBranch(ImageBranch):
    """A stack of DARTS cells over log-Mel images."""

    name: ClassVar[str] = "cells"

    cells: Cells | None = setting(None, "The normal and the reduction cell. A search chooses them.", search="never")
    depth: int = setting(8, "The number of cells in the stack.", ge=1, le=64)
    channels: int = setting(16, "The channels of the first cell.", ge=2, le=256, multiple_of=2)

    def build(self, sequences: bool) -> ImageModule:
        """Return the network, which is the supernet until the cells are chosen. ``sequences`` passes on its maps."""
        return self._module(sequences, partial=False)

    def _module(self, sequences: bool, partial: bool) -> ImageModule:
        from search_spaces.branches.image.module import ImageModule
        from search_spaces.darts.network import Network

        return ImageModule(Network(self.cells, self.channels, self.depth, partial), self.projection, sequences)

    def relaxed(self, section: str, options: Mapping[str, tuple[Any, ...]]) -> Branch:
        """Return the supernet of ``section``, in which ``options`` may ask for partial channels."""
        return PartialCells(**dict(self)) if "partial" in options else self

    def describe(self) -> list[str]:
        """Return the input and the size of the stack."""
        return [*super().describe(), f"{self.depth} cells, {self.channels} channels"]


class PartialCells(CellsBranch):
    """The supernet of PC-DARTS, whose operations read half of the channels. It is never stored."""

    def build(self, sequences: bool) -> ImageModule:
        """Return the supernet. ``sequences`` passes on its maps."""
        return self._module(sequences, partial=True)


class TimmBranch(ImageBranch):
    """A network from the timm library over log-Mel images."""

    name: ClassVar[str] = "timm"
    suggests: ClassVar[Values] = {"training.speech_rate": 5e-4}  # a Transformer's 2e-5 would leave it barely tuned

    model: str = setting("resnet18.a1_in1k", "The network's name in timm.")
    pretrained: bool = setting(True, "Whether it starts from its ImageNet weights.", decides=True)
    fine_tune: bool = setting(
        True,
        "Whether those weights train at `training.speech_rate` with decoupled decay. If not, they train as new ones.",
        one_of(".pretrained", True),
        decides=True,
    )

    @property
    def downloads(self) -> list[str]:
        """The repository of the pretrained weights."""
        return [f"timm/{self.model}"] * self.pretrained

    @property
    def tunes(self) -> bool:
        """Whether the network is pretrained, and is trained as such."""
        return self.pretrained and self.fine_tune

    def build(self, sequences: bool) -> ImageModule:
        """Return the network without its classifier. ``sequences`` passes on its maps."""
        from search_spaces.branches.image.module import ImageModule, timm_network

        return ImageModule(timm_network(self.model, self.pretrained), self.projection, sequences, self.tunes)

    def as_trained(self) -> Self:
        """Return the branch without its download, since the trained weights hold the whole network."""
        return self.model_copy(update={"pretrained": False})

    def describe(self) -> list[str]:
        """Return the input and the network's name."""
        return [*super().describe(), without_folders(self.model)]
