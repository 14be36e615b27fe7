"""The branch that reads a self-supervised speech encoder, such as HuBERT. Loads without torch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from search_spaces.branches.base import Branch, EncoderBranch, Modality, TunedLayers
from search_spaces.rules import GRADIENT, Values, none_of, one_of, setting

if TYPE_CHECKING:
    from search_spaces.branches.findings import Findings, Probe
    from search_spaces.branches.sources import FeatureStore, Source
    from search_spaces.branches.ssl.module import SslModule

# Which of the mean, the deviation and the maximum each pooling uses. Attention starts from uniform weights.
POOLED_PARTS = {"mean": [0], "statistics": [0, 1], "attentive": [0, 1], "max": [2]}

# A supernet mixes pooled vectors from the cache, so nothing before the pooling may be trained or read.
_ON_VECTORS = (
    GRADIENT,
    one_of(".tuned_layers", 0),
    none_of(".pooling", "attentive"),
    none_of("fusion.operator", "sequence_attention"),
)


def _depth(values: Values, section: str) -> int:
    from search_spaces.encoders.families import family_of

    return family_of(values[f"{section}.model"]).depth


class SslBranch(EncoderBranch):
    """A pretrained speech encoder, whose frames are pooled in chunks that are then averaged."""

    name: ClassVar[str] = "ssl"
    modality: ClassVar[Modality] = "speech"

    model: str = setting(
        "facebook/hubert-base-ls960",
        "The encoder: a Hugging Face name or a folder. `--speech-model` sets it.",
        decides=True,
        names_model=True,
    )
    tuned_layers: TunedLayers = setting(
        0, "How many of the top layers are fine-tuned, or `all`.", decides=True, at_most=_depth
    )
    chunk_seconds: float = setting(10, "The length of the chunks that are encoded one at a time.", ge=0.1, le=60)
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto",
        "The number format of the frozen layers. `auto` takes bfloat16 where the hardware has it, which is faster.",
        search="never",
    )
    pooling: Literal["mean", "max", "statistics", "attentive"] = setting(
        "statistics",
        "How a chunk's frames become one vector. `statistics` joins their mean and deviation, and `attentive` learns "
        "weights for those.",
        decides=True,
        relax=_ON_VECTORS,
    )
    attention_width: int = setting(
        32, "The hidden width of attentive pooling.", one_of(".pooling", "attentive"), ge=1, le=1024
    )
    layer_mix: Literal["last", "single", "weighted", "tsac", "all"] = setting(
        "last",
        "Which layers are read: the sum of the last ones, a single one, or all with learned weights. Under `tsac` "
        "those weights depend on the recording. A linear model can read `all` side by side.",
        decides=True,
        # These read every frame of every layer at every step, which costs about twelve times any other trial.
        costly=[
            {".layer_mix": ("weighted", "tsac"), ".pooling": ("attentive",)},
            {".layer_mix": ("weighted", "tsac"), "fusion.operator": ("sequence_attention",)},
        ],
        # Each layer's frames take 0.28 GB an hour, so attention reads the two that HuBERT-MINE does.
        bulky=[
            {".layer_mix": ("single",), ".pooling": ("attentive",), ".tuned_layers": (0,)},
            {".layer_mix": ("last",), ".last_layers": (1, 3, 4), ".pooling": ("attentive",), ".tuned_layers": (0,)},
        ],
    )
    last_layers: int = setting(
        1, "How many of the last layers are summed.", one_of(".layer_mix", "last"), at_most=_depth, ge=1
    )
    layer: int = setting(
        1,
        "The one layer that is read. Layer 0 is the first layer's input.",
        one_of(".layer_mix", "single"),
        relax=_ON_VECTORS, relax_with={".layer_mix": "single"}, at_most=_depth, ge=0,
    )  # fmt: skip

    @property
    def fixed(self) -> Literal["numbers"] | None:
        """Numbers, if nothing is learned on the way to the pooled vector."""
        learned = self.tuned_layers or self.pooling == "attentive" or self.layer_mix in ("weighted", "tsac")
        return None if learned else "numbers"

    @property
    def has_module(self) -> bool:
        """Whether a network can read the branch, for which its layers must be mixed into one vector."""
        return self.layer_mix != "all"

    @property
    def pooled_parts(self) -> list[int]:
        """Which of the mean, the deviation and the maximum make up the pooled vector."""
        return POOLED_PARTS[self.pooling]

    @property
    def open_layers(self) -> tuple[int, ...]:
        """The layers that a supernet chooses from."""
        return ()

    def featurise(self, store: FeatureStore, sequences: bool) -> Source[Any]:
        """Return what the frozen layers make of the recordings in ``store``. ``sequences`` needs their frames."""
        from search_spaces.branches.ssl.source import ssl_source

        return ssl_source(store, self, sequences)

    def announce(self, store: FeatureStore, sequences: bool) -> None:
        """Tell ``store`` which frames the branch will read, which depends on whether the fusion reads ``sequences``."""
        from search_spaces.branches.ssl.source import framed_states

        store.expect_frames(self, framed_states(self, sequences))

    def build(self, sequences: bool) -> SslModule:
        """Return the module that tunes, pools and mixes the layers. ``sequences`` passes on the frames."""
        from search_spaces.branches.ssl.module import SslModule

        return SslModule(self, sequences)

    def explain(self, probe: Probe) -> Findings:
        """Return the output of ``probe`` for each chunk alone, and any weights over the layers and over time."""
        from search_spaces.branches.ssl.explanation import explain_speech

        return explain_speech(self, probe)

    def relaxed(self, section: str, options: Mapping[str, tuple[Any, ...]]) -> Branch:
        """Return the branch of ``section`` with the poolings and layers in ``options`` left open."""
        poolings, layers = options.get("pooling", ()), options.get("layer", ())
        return RelaxedSsl(**dict(self), section=section, poolings=poolings, layers=layers)

    def describe(self) -> list[str]:
        """Return the encoder, its pooling and its layers."""
        model, tuned = super().describe()
        last = "last layer" if self.last_layers == 1 else f"sum of the last {self.last_layers} layers"
        mixes = {"last": last, "single": f"layer {self.layer}", "weighted": "learned layer weights"}
        mixes["all"] = "all layers"
        return [model, f"{tuned}, {self.pooling} pooling", mixes.get(self.layer_mix, "TSAC over the layers")]


class RelaxedSsl(SslBranch):
    """A frozen encoder in a supernet. An empty tuple leaves that setting as it is. It is never stored."""

    section: str
    poolings: tuple[str, ...] = ()
    layers: tuple[int, ...] = ()

    @property
    def pooled_parts(self) -> list[int]:
        """All three parts, if the pooling is open."""
        return [0, 1, 2] if self.poolings else super().pooled_parts

    @property
    def open_layers(self) -> tuple[int, ...]:
        """The layers that the supernet chooses from."""
        return self.layers

    def build(self, sequences: bool) -> SslModule:
        """Return the module with a choice for each open setting. ``sequences`` passes on the frames."""
        from search_spaces.supernet.mixed import MixedLayers, MixedPooling

        module = super().build(sequences)
        if self.layers:
            module.mix = MixedLayers(f"{self.section}.layer", self.layers)
        if self.poolings:
            module.poolings = MixedPooling(f"{self.section}.pooling", [POOLED_PARTS[name] for name in self.poolings])
        return module
