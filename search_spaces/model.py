"""The network that an architecture describes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fusion.mine import Mine
from fusion.operators import OPERATORS, Operator, Stream
from search_spaces.architecture import OUTPUTS, Architecture, RelaxedFusion
from search_spaces.branches.base import MODALITIES
from search_spaces.branches.modules import BranchModule, Standardize
from search_spaces.branches.sources import Input
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype
from search_spaces.supernet.choice import Choice
from search_spaces.supernet.mixed import MixedFusion


class Output(NamedTuple):
    """What a network gives for a batch.

    Attributes:
        logits: A column for each class or, for regression, one column with the standardised score.
        losses: Extra losses by name, weighted and ready to be added to the task's loss.
        speech_logits: In training, the logits from the images alone.
    """

    logits: Tensor
    losses: dict[str, Tensor]
    speech_logits: Tensor | None = None


class Model(nn.Module):
    """The branches, the fusion and the head of ``architecture``, with fresh weights.

    Attributes:
        branches: Each branch's module, by the branch's name.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        fusion, head, sequences = architecture.fusion, architecture.head, architecture.reads_sequences
        self.branches: dict[str, BranchModule[Any]] = {}
        for section, branch in architecture.sections.items():
            if hasattr(self, section):
                raise InputError(
                    f"a plug-in's branch cannot be called '{section}', which names a part of every network"
                )
            self.branches[branch.name] = branch.build(sequences)
            self.add_module(section, self.branches[branch.name])
        self._joined = [names for modality in MODALITIES if (names := list(architecture.of(modality)))]
        widths = [sum(self.branches[name].width for name in names) for names in self._joined]
        self.fusion: Operator | MixedFusion | None = None
        self.mine, self.mine_weight = None, fusion.mine_weight if fusion else 0.0
        if fusion:
            speech, text = widths
            items = [tuple(self.branches[names[0]].item_width for names in self._joined)] if sequences else []
            if isinstance(fusion, RelaxedFusion):
                self.fusion = MixedFusion(speech, text, fusion)
            else:
                self.fusion = OPERATORS[fusion.operator](speech, text, fusion.width, fusion.out, *items)
            self.mine = Mine(speech, text) if fusion.mine_weight else None
        width, outputs = self.fusion.out_width if self.fusion else sum(widths), OUTPUTS[architecture.task]
        self._late = list(architecture.of("columns"))  # which join after the fusion
        width += sum(self.branches[name].width for name in self._late)
        hidden = [nn.Linear(width, head.width), nn.ReLU()] if head.width else []
        last = nn.Linear(head.width or width, outputs)
        self.head = nn.Sequential(*hidden, nn.Dropout(head.dropout), last)
        if not (hidden or fusion or next(iter(architecture.branches.values())).projection):
            # A linear probe: on a hundred rows, the noise of a random start would never be trained away.
            nn.init.zeros_(last.weight)
        self.speech_head, self.speech_weight = None, head.speech_weight
        if head.speech_weight and architecture.of("speech"):
            self.speech_head = nn.Linear(self.branches[self._joined[0][0]].width, outputs)
        self.score = Standardize() if architecture.task == "mmse" else None

    def streams(self, inputs: Mapping[str, Input]) -> dict[str, Stream]:
        """Run each branch on its entry of ``inputs``."""
        return {name: module(inputs[name]) for name, module in self.branches.items()}

    def by_modality(self, streams: Mapping[str, Stream]) -> list[Stream]:
        """Join the branches' ``streams`` into one for speech and then one for text, of those that the model reads."""
        return [
            streams[names[0]] if len(names) == 1 else Stream(torch.cat([streams[name].vector for name in names], 1))
            for names in self._joined
        ]

    def decide(self, streams: Mapping[str, Stream]) -> Tensor:
        """Return the logits for the branches' ``streams``."""
        return self._logits(self.by_modality(streams), streams)

    def _logits(self, joined: list[Stream], streams: Mapping[str, Stream]) -> Tensor:
        vectors = [self.fusion(*joined)] if self.fusion else [stream.vector for stream in joined]
        vectors += [streams[name].vector for name in self._late]
        return _precise(self.head(torch.cat(vectors, 1) if len(vectors) > 1 else vectors[0]))

    def forward(self, inputs: Mapping[str, Input]) -> Output:
        """Return the logits and the extra losses for ``inputs``, which map each branch's name to its input."""
        joined, losses, alone = self.by_modality(streams := self.streams(inputs)), {}, None
        if self.mine and self.training:
            losses["mine"] = -self.mine_weight * self.mine(*(stream.vector for stream in joined))
        if self.speech_head and self.training:
            alone = _precise(self.speech_head(joined[0].vector[:, : self.speech_head.in_features]))
        return Output(self._logits(joined, streams), losses, alone)

    def task_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return the cross-entropy of ``logits`` for ``targets``, or the squared error of the standardised score."""
        return F.mse_loss(logits[:, 0], self.score(targets)) if self.score else F.cross_entropy(logits, targets)

    def predict(self, logits: Tensor) -> Tensor:
        """Turn ``logits`` into class probabilities, or into the score."""
        return torch.addcmul(self.score.mean, logits, self.score.deviation) if self.score else logits.softmax(1)

    @property
    def choices(self) -> list[Choice]:
        """What a supernet leaves open, with the cells first."""
        return [module for module in self.modules() if isinstance(module, Choice) and module.key]

    @property
    def alphas(self) -> list[nn.Parameter]:
        """The parameters that weigh the options of those choices."""
        return [parameter for choice in self.choices for parameter in choice.parameters(recurse=False)]


def _precise(logits: Tensor) -> Tensor:
    return logits.to(torch.promote_types(logits.dtype, torch.float32))


def build_model(genotype: Genotype | Architecture) -> Model:
    """Return a network with fresh weights.

    Args:
        genotype: A genotype whose one member is a network, or a member's architecture. An architecture whose cells are
            not yet chosen gives the supernet.
    """
    if isinstance(genotype, Architecture):
        return Model(genotype)
    if [member.learner.kind for member in genotype.members] != ["gradient"]:
        raise InputError("this genotype is not one network. Give build_model the architecture of one of its networks.")
    return Model(genotype.members[0].architecture)
