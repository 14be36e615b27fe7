"""What every branch states and does. Loads without torch, so each method imports what it computes with."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from search_spaces.dimensions import Space
from search_spaces.rules import GRADIENT, Values, setting
from search_spaces.spec import Spec

if TYPE_CHECKING:
    from search_spaces.branches.findings import Findings, Probe
    from search_spaces.branches.modules import BranchModule
    from search_spaces.branches.sources import FeatureStore, Source

Modality = Literal["speech", "text", "columns"]
MODALITIES: tuple[Modality, ...] = ("speech", "text")  # those of a recording, which the fusion joins
TunedLayers = Annotated[int, Field(ge=0)] | Literal["all"]


class Branch(Spec):
    """One named source of features. The fields of a subclass are its settings.

    Attributes:
        name: Its name in a genotype, which is also the section of its settings.
        modality: Whether it reads the audio ("speech"), the transcript ("text") or the manifest ("columns").
        optional: Whether a switch, ``NAME_branch``, puts it beside or instead of its modality's main branch.
        reads_images: Whether it reads log-Mel images, which can be augmented and given a loss of their own.
        space: The dimensions that a plug-in's branch adds to every search, by the names of its settings.
        suggests: Settings of other sections that change their default when this becomes the main speech branch.
    """

    name: ClassVar[str]
    modality: ClassVar[Modality]
    optional: ClassVar[bool] = True
    reads_images: ClassVar[bool] = False
    space: ClassVar[Space] = {}
    suggests: ClassVar[Values] = {}

    projection: int = setting(
        64,
        "The width that the branch's vector is projected to. At 0 it is passed on as it is.",
        GRADIENT,
        ge=0,
        le=4096,
    )

    @property
    def encoder(self) -> str | None:
        """The Transformers model that the branch reads, whose revision a run records. Its setting is ``model``."""
        return None

    @classmethod
    def role(cls) -> str:
        """Return what the branch's model serves as. "speech" and "text" are the encoders that the options name."""
        return cls.modality

    @property
    def downloads(self) -> list[str]:
        """The models that training needs on disk."""
        return [self.encoder] if self.encoder else []

    @property
    def tunes(self) -> bool:
        """Whether training changes pretrained weights."""
        return False

    @property
    def fixed(self) -> Literal["numbers", "terms"] | None:
        """What the featuriser gives if the branch trains nothing of its own, so that a linear model can read it."""
        return None

    @property
    def has_module(self) -> bool:
        """Whether the branch can be part of a network."""
        return True

    def featurise(self, store: FeatureStore, sequences: bool) -> Source[Any]:
        """Return the branch's inputs for every recording.

        Args:
            store: The recordings, and the cache of what has been computed from them.
            sequences: Whether the fusion reads frames or tokens as well as one vector for each recording.
        """
        raise NotImplementedError

    def announce(self, store: FeatureStore, sequences: bool) -> None:
        """Tell ``store`` what ``featurise`` will ask for with ``sequences``, so that one pass serves many models."""

    def build(self, sequences: bool) -> BranchModule[Any]:
        """Return the branch's module with fresh weights. With ``sequences`` it passes on its frames or tokens too."""
        raise NotImplementedError

    def explain(self, probe: Probe) -> Findings:
        """Return what in one recording moved the output, which ``probe`` computes for any input to this branch."""
        from search_spaces.branches.findings import Findings

        return Findings()

    def describe(self) -> list[str]:
        """Return a few short lines for the branch's box in a diagram, and for a model card."""
        return [self.name]

    def relaxed(self, section: str, options: Mapping[str, tuple[Any, ...]]) -> Branch:
        """Return the branch as a supernet holds it.

        Args:
            section: The section that its settings are addressed by.
            options: The values of each setting that the supernet chooses, by the setting's name.
        """
        return self

    def as_trained(self) -> Self:
        """Return the branch as it should be built when trained weights are about to be loaded into it."""
        return self

    def as_exported(self) -> Self:
        """Return the branch without any local path that prediction does not need."""
        return self


class EncoderBranch(Branch):
    """A branch that reads a pretrained Transformers model, which is called its encoder."""

    model: str
    tuned_layers: TunedLayers = 0
    standardize: bool = setting(
        True, "Whether the encoder's output is standardised by the training rows' mean and deviation.", GRADIENT
    )

    @property
    def encoder(self) -> str:
        """The model's name or folder."""
        return self.model

    @property
    def tunes(self) -> bool:
        """Whether any layer is fine-tuned."""
        return bool(self.tuned_layers)

    def describe(self) -> list[str]:
        """Return the encoder's name, and how much of it is tuned."""
        tuned = {0: "frozen", "all": "fine-tuned"}.get(self.tuned_layers, f"top {self.tuned_layers} tuned")
        return [without_folders(self.model), tuned]


def without_folders(model: str) -> str:
    """Return the last part of the name ``model``. It may be a local path, which a shared figure must not give away."""
    return re.split(r"[/\\]", model.rstrip("/\\"))[-1]
