"""The branches that read markers, which are measures of speech and language with a name. Loads without torch."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from search_spaces.branches.base import Modality, without_folders
from search_spaces.branches.markers.catalogue import MARKERS, SPEECH_FAMILIES, Marker, names
from search_spaces.branches.vector import VectorBranch
from search_spaces.encoders.pretrained import NO_MODEL
from search_spaces.rules import setting

if TYPE_CHECKING:
    from search_spaces.branches.sources import FeatureStore, Source

__all__ = ["MARKERS", "LanguageBranch", "Marker", "MarkersBranch"]


class MarkersBranch(VectorBranch):
    """The [markers](markers.md) of timing, voice and spectrum, which are measured in the audio."""

    name: ClassVar[str] = "markers"
    modality: ClassVar[Modality] = "speech"

    family: Literal["all", "timing", "voice", "spectrum"] = setting(
        "all", "Which markers are read: `timing`, `voice`, `spectrum` or `all`."
    )

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the markers, in order."""
        return names(*SPEECH_FAMILIES) if self.family == "all" else names(self.family)

    @property
    def width(self) -> int:
        """How many markers a recording has."""
        return len(self.columns)

    def featurise(self, store: FeatureStore, sequences: bool) -> Source[Any]:
        """Return the markers of each recording in ``store``, which are the same with and without ``sequences``."""
        from search_spaces.branches.sources import Stacked

        every = names(*SPEECH_FAMILIES)
        values = store.speech_markers()[:, [every.index(name) for name in self.columns]]
        return Stacked(values, values)

    def describe(self) -> list[str]:
        """Return how many markers are read, and their family."""
        return [f"{self.width} {'speech' if self.family == 'all' else self.family} markers"]


class LanguageBranch(VectorBranch):
    """The [markers](markers.md) of language, which are measured in the transcript."""

    name: ClassVar[str] = "language"
    modality: ClassVar[Modality] = "text"

    model: str = setting(
        "distilbert/distilgpt2",
        "The causal language model of English that gives coherence and surprisal: a Hugging Face name or a folder. "
        f"`{NO_MODEL}` leaves those two markers out.",
        names_model=True,
    )

    @property
    def encoder(self) -> str | None:
        """The language model, if there is one."""
        return None if self.model == NO_MODEL else self.model

    @classmethod
    def role(cls) -> str:
        """Return "language", since the language model is not the text encoder."""
        return cls.name

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the markers, in order."""
        return names("language", with_model=self.encoder is not None)

    @property
    def width(self) -> int:
        """How many markers a transcript has."""
        return len(self.columns)

    def featurise(self, store: FeatureStore, sequences: bool) -> Source[Any]:
        """Return the markers of each transcript in ``store``, which are the same with and without ``sequences``."""
        from search_spaces.branches.sources import Stacked

        values = store.language_markers(self.encoder)
        return Stacked(values, values)

    def describe(self) -> list[str]:
        """Return how many markers are read, and the language model."""
        return [f"{self.width} language markers", *([without_folders(self.encoder)] if self.encoder else [])]
