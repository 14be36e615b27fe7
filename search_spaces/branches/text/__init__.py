"""The branch that reads the transcript with a BERT-like encoder. Loads without torch."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field

from search_spaces.branches.base import EncoderBranch, Modality, TunedLayers
from search_spaces.encoders import pretrained
from search_spaces.rules import Values, none_of, setting

if TYPE_CHECKING:
    from search_spaces.branches.findings import Findings, Probe
    from search_spaces.branches.sources import FeatureStore, Source
    from search_spaces.branches.text.module import TextModule


def _depth(values: Values, section: str) -> int:
    return int(pretrained.config(values[f"{section}.model"], "--text-model").num_hidden_layers)


class TextBranch(EncoderBranch):
    """A pretrained text encoder, whose tokens are pooled in windows that are then averaged."""

    name: ClassVar[str] = "text"
    modality: ClassVar[Modality] = "text"
    optional: ClassVar[bool] = False

    model: str = setting(
        "google-bert/bert-base-uncased",
        "The encoder: a Hugging Face name or a folder. `--text-model` sets it.",
        decides=True,
        names_model=True,
    )
    tuned_layers: TunedLayers = setting(
        0, "How many of the top layers are fine-tuned, or `all`.", decides=True, at_most=_depth
    )
    pooling: Literal["cls", "mean"] = setting(
        "cls", "Whether a window's vector is its [CLS] token or its tokens' mean."
    )
    layer: Annotated[int, Field(ge=0)] | Literal["last", "all"] = setting(
        "last",
        "The layer that is read, or `all` side by side. Layer 0 is the first layer's input.",
        none_of("learner", "gradient"),
        at_most=_depth,
    )
    max_tokens: int = setting(512, "The most tokens in one window.", ge=8)
    overflow: Literal["windows", "truncate"] = setting(
        "windows", "Whether a longer transcript is averaged over equal windows, or cut short."
    )

    @property
    def fixed(self) -> Literal["numbers"] | None:
        """Numbers, if the encoder is frozen."""
        return None if self.tuned_layers else "numbers"

    @property
    def has_module(self) -> bool:
        """Whether a network can read the branch, which it does at the last layer only."""
        return self.layer == "last"

    def featurise(self, store: FeatureStore, sequences: bool) -> Source[Any]:
        """Return what the frozen layers make of the transcripts in ``store``. ``sequences`` needs their tokens."""
        from search_spaces.branches.text.source import text_source

        return text_source(store, self, sequences)

    def build(self, sequences: bool) -> TextModule:
        """Return the module that tunes and pools the encoder. ``sequences`` passes on the tokens."""
        from search_spaces.branches.text.module import TextModule

        return TextModule(self, sequences)

    def explain(self, probe: Probe) -> Findings:
        """Return each word's share in the output of ``probe``, by integrated gradients."""
        from search_spaces.branches.text.explanation import explain_words

        return explain_words(self, probe)

    def describe(self) -> list[str]:
        """Return the encoder and its pooling."""
        model, tuned = super().describe()
        layer = {"last": [], "all": ["all layers"]}.get(str(self.layer), [f"layer {self.layer}"])
        return [model, f"{tuned}, {self.pooling} pooling", *layer]
