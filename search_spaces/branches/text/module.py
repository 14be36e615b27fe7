"""The module that tunes a text encoder's top layers and pools its tokens."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fusion.operators import Stream
from search_spaces.branches.modules import BranchModule, Standardize
from search_spaces.branches.text import TextBranch
from search_spaces.encoders import pretrained
from search_spaces.encoders.text import OPTION, Tokens, cached_layers, pool_windows, tuned_stack


class TextModule(BranchModule[Tensor | Sequence[Tokens]]):
    """The trained part of ``branch``, which passes on its tokens if the fusion reads ``sequences``.

    The input is each transcript's tokens or, if nothing before the pooling is trained, its pooled vector.
    """

    def __init__(self, branch: TextBranch, sequences: bool) -> None:
        cached_layers(branch)  # which refuses a model that is not a text encoder
        width = pretrained.config(branch.model, OPTION).hidden_size
        super().__init__(width, width, branch.projection)
        self.branch, self.sequences, self.standardize = branch, sequences, Standardize(width)
        self.encoder = tuned_stack(branch) if branch.tuned_layers else None

    @property
    def pretrained(self) -> nn.Module | None:
        """The encoder's tuned layers."""
        return self.encoder

    def calibrate(self, summary: Tensor) -> None:
        """Standardise by the training rows' pooled vectors in ``summary``."""
        self.standardize.fit(summary)
        if self.branch.projection:
            # At unit length. Otherwise hundreds of inputs fit the labels in one epoch, before the cells learn anything.
            self.standardize.deviation *= summary.shape[1] ** 0.5

    def forward(self, inputs: Tensor | Sequence[Tokens]) -> Stream:
        """Return a vector for each transcript in ``inputs``."""
        if isinstance(inputs, Tensor):
            return Stream(self.project(self.standardize(inputs)))
        values, lengths = torch.cat([t.values for t in inputs]), [n for t in inputs for n in t.lengths]
        only_cls = self.branch.pooling == "cls" and not self.sequences
        windows = iter(self.encoder(values, lengths, only_cls) if self.encoder else values.split(lengths))
        transcripts = [[next(windows) for _ in tokens.lengths] for tokens in inputs]
        pooled = torch.stack([pool_windows(transcript, self.branch.pooling) for transcript in transcripts])
        sequences = [torch.cat(transcript) for transcript in transcripts] if self.sequences else ()
        return Stream(self.project(self.standardize(pooled)), sequences)
