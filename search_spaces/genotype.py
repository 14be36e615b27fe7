"""The genotype: a whole model, how to train it and where it came from. Loads without torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from search_spaces.errors import InputError
from search_spaces.provenance import Provenance
from search_spaces.spec import Spec, load_json, validated

FORMAT: Final = 1
NODES = 4  # with the two inputs and the output, a cell has 7

DARTS_OPERATIONS = (
    "none", "max_pool_3x3", "avg_pool_3x3", "skip_connect",
    "sep_conv_3x3", "sep_conv_5x5", "dil_conv_3x3", "dil_conv_5x5",
)  # fmt: skip
OPERATIONS = list(DARTS_OPERATIONS)  # the columns of the alphas; plug-ins add theirs
EDGES = tuple((source, node) for node in range(2, NODES + 2) for source in range(node))  # their rows

OWN_OPERATORS = (
    "concat", "tucker", "mfb", "mfh", "block", "mutan", "at_fusion", "gmu", "cross_attention", "sequence_attention",
)  # fmt: skip
ADDED_OPERATORS: list[str] = []  # by plug-ins


def _among(name: str, known: Sequence[str]) -> str:
    if name not in known:
        raise ValueError(f"must be one of {', '.join(known)}, or come from a plug-in named with --plugin")
    return name


Operation = Annotated[str, AfterValidator(lambda name: _among(name, OPERATIONS[1:]))]
Operator = Annotated[str, AfterValidator(lambda name: _among(name, [*OWN_OPERATORS, *ADDED_OPERATORS]))]
Task = Literal["binary", "three-class", "mmse"]
OUTPUTS: dict[str, int] = {"binary": 2, "three-class": 3, "mmse": 1}

TunedLayers = Annotated[int, Field(ge=0)] | Literal["all"]
Width = Annotated[int, Field(ge=0, le=4096)]
Rate = Annotated[float, Field(gt=0, le=10)]


def sparse(default: Any, **limits: Any) -> Any:
    """A field that is written only when it differs from ``default``.

    Files, run names and cache keys are made from what is written, so a new setting must leave them as they were.
    """
    return Field(default=default, exclude_if=lambda value: value == default, **limits)


class Cells(Spec):
    """Two (operation, source) pairs for each node. Sources 0 and 1 are the cell's inputs, 2 its first node."""

    normal: tuple[tuple[Operation, int], ...]
    reduce: tuple[tuple[Operation, int], ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, cell in (("normal", self.normal), ("reduce", self.reduce)):
            if len(cell) != 2 * NODES:
                raise ValueError(f"the {name} cell has {len(cell)} edges and needs {2 * NODES}")
            for edge, (_, source) in enumerate(cell):
                if not 0 <= source < edge // 2 + 2:
                    raise ValueError(f"edge {edge} of the {name} cell reads state {source}, which does not precede it")
        return self


class Image(Spec):
    """The log-Mel, delta and delta-delta image of 16 kHz audio, with a Hann window."""

    bands: int = Field(default=224, ge=8, le=512)
    hop: int = Field(default=1024, ge=64, le=8192)
    n_fft: int = Field(default=2048, ge=256, le=8192)
    size: int = Field(default=224, ge=32, le=1024, multiple_of=32)
    window: int = sparse(0, ge=0, le=4096, multiple_of=32)  # in frames; 0 squeezes the recording into one image

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.n_fft < 4.5 * self.bands:
            raise ValueError(f"n_fft={self.n_fft} leaves some of the {self.bands} Mel bands empty")
        return self


class Branch(Spec):
    projection: Width = 64  # 0 passes the encoder's vector on as it is


class CellsSpeech(Branch):
    kind: Literal["cells"] = "cells"
    cells: Cells | None = None  # None until a search has chosen them
    depth: int = Field(default=8, ge=1, le=64)
    channels: int = Field(default=16, ge=2, le=256, multiple_of=2)
    image: Image = Image()


class TimmSpeech(Branch):
    kind: Literal["timm"] = "timm"
    model: str = "resnet18.a1_in1k"
    pretrained: bool = True
    image: Image = Image()


class Pretrained(Branch):
    model: str
    tuned_layers: TunedLayers = 0  # counted from the top
    standardize: bool = True  # by the mean and deviation of the training rows


class SslSpeech(Pretrained):
    kind: Literal["ssl"] = "ssl"
    model: str = "facebook/hubert-base-ls960"
    chunk_seconds: float = Field(default=10, ge=0.1, le=60)
    pooling: Literal["mean", "max", "statistics", "attentive"] = "statistics"
    attention_width: int = Field(default=32, ge=1, le=1024)
    layer_mix: Literal["last", "single", "weighted", "tsac"] = "last"
    last_layers: int = Field(default=1, ge=1)  # how many are summed when layer_mix is "last"
    layer: int = Field(default=1, ge=0)  # the one read when layer_mix is "single"; 0 is the first layer's input


class Text(Pretrained):
    model: str = "google-bert/bert-base-uncased"
    pooling: Literal["cls", "mean"] = "cls"
    max_tokens: int = Field(default=512, ge=8)
    overflow: Literal["windows", "truncate"] = "windows"


Speech = Annotated[CellsSpeech | SslSpeech | TimmSpeech, Field(discriminator="kind")]


class Fusion(Spec):
    operator: Operator = "block"
    width: int = Field(default=32, ge=8, le=1024, multiple_of=8)
    out: int = Field(default=16, ge=1, le=4096)
    mine_weight: float = Field(default=0, ge=0, le=100)  # lambda

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.operator == "tucker" and self.width > 256:
            raise ValueError("a Tucker core has width cubed parameters, so its width is limited to 256")
        return self


class Head(Spec):
    width: Width = 0  # 0 is no hidden layer
    dropout: float = Field(default=0, ge=0, lt=1)
    speech_weight: float = sparse(0, ge=0, le=100)  # of a second loss, from the images alone


class Architecture(Spec):
    task: Task = "binary"
    speech: Speech | None = None
    ssl: SslSpeech | None = sparse(None)  # a frozen encoder, whose vector is joined to that of the images
    text: Text | None = None
    fusion: Fusion | None = None
    head: Head = Head()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.speech is None and self.text is None:
            raise ValueError("a model needs speech or text")
        if (self.fusion is None) != (self.speech is None or self.text is None):
            raise ValueError("fusion goes with both speech and text, and only with both")
        if self.ssl and (self.image is None or self.ssl.tuned_layers or self.reads_sequences):
            raise ValueError("ssl must be frozen, goes beside cells or timm, and rules out sequence_attention")
        return self

    @property
    def image(self) -> Image | None:
        return self.speech.image if isinstance(self.speech, CellsSpeech | TimmSpeech) else None

    @property
    def encoders(self) -> dict[str, Pretrained]:
        """The pretrained encoders, by their part's name."""
        return {name: part for name in ("speech", "ssl", "text") if isinstance(part := getattr(self, name), Pretrained)}

    @property
    def cells(self) -> Cells | None:
        return self.speech.cells if isinstance(self.speech, CellsSpeech) else None

    @property
    def reads_sequences(self) -> bool:
        return self.fusion is not None and self.fusion.operator == "sequence_attention"


class Training(Spec):
    epochs: int = Field(default=30, ge=1, le=10_000)
    batch_size: int = Field(default=8, ge=1, le=4096)
    rate: Rate = 1e-3  # of all weights that are not pretrained
    speech_rate: Rate = 2e-5
    text_rate: Rate = 2e-5
    weight_decay: float = Field(default=3e-4, ge=0, le=100)
    schedule: Literal["constant", "cosine", "step"] = "cosine"
    step_epochs: int = Field(default=4, ge=1)
    step_factor: float = Field(default=0.1, gt=0, le=1)
    patience: int = Field(default=0, ge=0)  # 0 never stops early
    settle: float = Field(default=0, ge=0, lt=1)  # the share of the epochs that are too early to be the best
    keep: Literal["best", "mean"] = sparse("best")  # of the later epochs' weights
    augment: bool = False
    mask_share: float = sparse(0.15, ge=0, le=0.5)  # the most of an axis that one of SpecAugment's masks covers
    crops: int = sparse(2, ge=1, le=64)  # the windows drawn from a recording at each step
    protocol: Literal["holdout", "average", "vote", "kfold"] = "holdout"
    valid_fraction: float = Field(default=0.2, gt=0, lt=1)
    folds: int = Field(default=5, ge=2, le=100)
    seeds: int = Field(default=5, ge=1, le=1000)


class Genotype(Spec):
    format: Literal[1]
    architecture: Architecture
    training: Training = Training()
    provenance: Provenance = Provenance()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if isinstance(self.architecture.speech, CellsSpeech) and self.architecture.cells is None:
            raise ValueError("architecture.speech.cells is missing")
        return self


def read_genotype(path: Path) -> Genotype:
    values = load_json(path)
    if isinstance(values, dict) and isinstance(values.get("format"), int) and values["format"] > FORMAT:
        raise InputError(f"{path}: genotype format {values['format']} needs a newer dementia-nas")
    return validated(Genotype, values, path)
