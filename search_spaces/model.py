"""Builds the model that an architecture describes."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fusion.mine import Mine
from fusion.operators import OPERATORS
from search_spaces.encoders.branch import Branch, Standardize
from search_spaces.encoders.image import ImageBranch
from search_spaces.encoders.ssl import SslBranch
from search_spaces.encoders.text import TextBranch
from search_spaces.genotype import OUTPUTS, Architecture, Genotype, SslSpeech


class Output(NamedTuple):
    logits: Tensor  # for regression, one column: the standardised score
    losses: dict[str, Tensor]  # weighted, to be added to the task's loss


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
        self.text = text and TextBranch(text, sequences)
        self.fusion, self.mine, self.mine_weight = None, None, fusion.mine_weight if fusion else 0.0
        if fusion and self.speech and self.text:
            widths = self.speech.width, self.text.width
            items = [(self.speech.item_width, self.text.item_width)] if sequences else []
            self.fusion = OPERATORS[fusion.operator](*widths, fusion.width, fusion.out, *items)
            self.mine = Mine(*widths) if fusion.mine_weight else None
        width = self.fusion.out_width if self.fusion else sum(b.width for b in (self.speech, self.text) if b)
        hidden = [nn.Linear(width, head.width), nn.ReLU()] if head.width else []
        last = nn.Linear(head.width or width, OUTPUTS[architecture.task])
        self.head = nn.Sequential(*hidden, nn.Dropout(head.dropout), last)
        if not hidden and not any(spec.projection for spec in (speech, text) if spec) and not fusion:
            # A linear probe: on a hundred rows, the noise of a random start would never be trained away.
            nn.init.zeros_(last.weight)
        self.score = Standardize() if architecture.task == "mmse" else None

    def forward(self, speech: Any, text: Any) -> Output:
        streams = [branch(inputs) for branch, inputs in ((self.speech, speech), (self.text, text)) if branch]
        losses = {}
        if self.mine and self.training:
            losses["mine"] = -self.mine_weight * self.mine(*(stream.vector for stream in streams))
        logits = self.head(self.fusion(*streams) if self.fusion else streams[0].vector)
        return Output(logits.to(torch.promote_types(logits.dtype, torch.float32)), losses)

    def task_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy, or the squared error in units of the training scores' variance."""
        return F.mse_loss(logits[:, 0], self.score(targets)) if self.score else F.cross_entropy(logits, targets)

    def predict(self, logits: Tensor) -> Tensor:
        """Class probabilities, or the score."""
        return torch.addcmul(self.score.mean, logits, self.score.deviation) if self.score else logits.softmax(1)

    @property
    def alphas(self) -> nn.Parameter | None:
        return getattr(getattr(self.speech, "network", None), "alphas", None)


def build_model(genotype: Genotype | Architecture) -> Model:
    """A model with fresh weights. An architecture whose cells are not yet chosen gives the supernet."""
    return Model(genotype.architecture if isinstance(genotype, Genotype) else genotype)
