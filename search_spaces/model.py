"""Builds the model that an architecture describes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fusion.mine import Mine
from fusion.operators import OPERATORS, Operator, Stream
from search_spaces.encoders.branch import Branch, Standardize
from search_spaces.encoders.image import ImageBranch
from search_spaces.encoders.ssl import SslBranch
from search_spaces.encoders.text import TextBranch
from search_spaces.genotype import OUTPUTS, Architecture, Genotype, SslSpeech
from search_spaces.supernet.choice import Choice
from search_spaces.supernet.mixed import MixedFusion
from search_spaces.supernet.relaxed import RelaxedFusion


class Output(NamedTuple):
    logits: Tensor  # for regression, one column: the standardised score
    losses: dict[str, Tensor]  # weighted, to be added to the task's loss
    speech_logits: Tensor | None = None  # in training, from the images alone


class Model(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        speech, text, fusion, head = architecture.speech, architecture.text, architecture.fusion, architecture.head
        sequences = architecture.reads_sequences
        self.speech: Branch | None = None
        if speech:
            self.speech = (
                SslBranch(speech, sequences) if isinstance(speech, SslSpeech) else ImageBranch(speech, sequences)
            )
        self.ssl = SslBranch(architecture.ssl, False) if architecture.ssl else None
        self.text = TextBranch(text, sequences) if text else None
        self.fusion: Operator | MixedFusion | None = None
        self.mine, self.mine_weight = None, fusion.mine_weight if fusion else 0.0
        widths = sum(branch.width for branch in (self.speech, self.ssl) if branch), self.text.width if self.text else 0
        if fusion and self.speech and self.text:
            items = [(self.speech.item_width, self.text.item_width)] if sequences else []
            if isinstance(fusion, RelaxedFusion):
                self.fusion = MixedFusion(*widths, fusion)
            else:
                self.fusion = OPERATORS[fusion.operator](*widths, fusion.width, fusion.out, *items)
            self.mine = Mine(*widths) if fusion.mine_weight else None
        width, outputs = self.fusion.out_width if self.fusion else sum(widths), OUTPUTS[architecture.task]
        hidden = [nn.Linear(width, head.width), nn.ReLU()] if head.width else []
        last = nn.Linear(head.width or width, outputs)
        self.head = nn.Sequential(*hidden, nn.Dropout(head.dropout), last)
        if not hidden and not any(spec.projection for spec in (speech, text) if spec) and not fusion:
            # A linear probe: on a hundred rows, the noise of a random start would never be trained away.
            nn.init.zeros_(last.weight)
        self.speech_head, self.speech_weight = None, head.speech_weight
        if head.speech_weight and self.speech:
            self.speech_head = nn.Linear(self.speech.width, outputs)
        self.score = Standardize() if architecture.task == "mmse" else None

    def streams(self, speech: Any, text: Any, ssl: Any = None) -> list[Stream]:
        """What is fused: speech and then text, of those that the model reads."""
        streams = [branch(inputs) for branch, inputs in ((self.speech, speech), (self.text, text)) if branch]
        if self.ssl:
            streams[0] = Stream(torch.cat([streams[0].vector, self.ssl(ssl).vector], 1))
        return streams

    def decide(self, streams: Sequence[Stream]) -> Tensor:
        return _precise(self.head(self.fusion(*streams) if self.fusion else streams[0].vector))

    def forward(self, speech: Any, text: Any, ssl: Any = None) -> Output:
        streams, losses, alone = self.streams(speech, text, ssl), {}, None
        if self.mine and self.training:
            losses["mine"] = -self.mine_weight * self.mine(*(stream.vector for stream in streams))
        if self.speech_head and self.training:
            alone = _precise(self.speech_head(streams[0].vector[:, : self.speech_head.in_features]))
        return Output(self.decide(streams), losses, alone)

    def task_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy, or the squared error in units of the training scores' variance."""
        return F.mse_loss(logits[:, 0], self.score(targets)) if self.score else F.cross_entropy(logits, targets)

    def predict(self, logits: Tensor) -> Tensor:
        """Class probabilities, or the score."""
        return torch.addcmul(self.score.mean, logits, self.score.deviation) if self.score else logits.softmax(1)

    @property
    def choices(self) -> list[Choice]:
        """What a supernet leaves open, with the cells first."""
        return [module for module in self.modules() if isinstance(module, Choice) and module.key]

    @property
    def alphas(self) -> list[nn.Parameter]:
        """The parameters that describe the architecture."""
        return [parameter for choice in self.choices for parameter in choice.parameters(recurse=False)]


def _precise(logits: Tensor) -> Tensor:
    return logits.to(torch.promote_types(logits.dtype, torch.float32))


def build_model(genotype: Genotype | Architecture) -> Model:
    """A model with fresh weights. An architecture whose cells are not yet chosen gives the supernet."""
    return Model(genotype.architecture if isinstance(genotype, Genotype) else genotype)
