"""The module that tunes a speech encoder's top layers, pools their frames, and mixes the layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fusion.layers import LearnedWeights, TwoStepAttention
from fusion.operators import Stream
from fusion.pooling import AttentiveStatistics, pool
from search_spaces.branches.modules import BranchModule, Standardize
from search_spaces.branches.ssl import SslBranch
from search_spaces.branches.ssl.source import layer_plan
from search_spaces.devices import recomputed
from search_spaces.encoders.families import family_of

Chunks = Sequence[Sequence[Tensor]]  # for each recording, its chunks


class FastAttention(AttentiveStatistics):
    """Attentive statistics pooling, computed by CPU kernels where the frames are frozen."""

    def moments(self, chunks: Sequence[Tensor], matrix: Tensor, bias: Tensor) -> Tensor:
        """Return the weighted moments of ``chunks``, where the hidden layer is ``matrix`` and ``bias``."""
        fits = matrix.is_cpu and matrix.dtype == torch.float32 and len(matrix) % 8 == matrix.shape[1] % 16 == 0
        if not fits or any(chunk.requires_grad for chunk in chunks):
            return super().moments(chunks, matrix, bias)
        from search_spaces.kernels.attention import Moments  # numba is slow to import

        return Moments.apply([chunk.contiguous() for chunk in chunks], matrix, bias, self.vector)


class SslModule(BranchModule[Tensor | Chunks]):
    """The trained part of ``branch``, which passes on its frames if the fusion reads ``sequences``.

    A chunk is either samples or the sums of frozen states [sums, frames, width]. If nothing before the pooling is
    trained, the input is instead the pooled groups of states, [batch, groups, pooled width].
    """

    def __init__(self, branch: SslBranch, sequences: bool) -> None:
        plan, family = layer_plan(branch), family_of(branch.model)
        width = family.width * len(branch.pooled_parts)
        super().__init__(width, family.width, branch.projection)
        self.pooling, self.plan, self.sequences = branch.pooling, plan, sequences
        self.attention = FastAttention(family.width, branch.attention_width) if branch.pooling == "attentive" else None
        self.standardize = Standardize(len(plan.groups), width)
        self.mix: nn.Module | None = None
        self.mixes_layers = branch.layer_mix in ("weighted", "tsac")
        if self.mixes_layers:
            self.mix = LearnedWeights(len(plan.groups)) if branch.layer_mix == "weighted" else TwoStepAttention(width)
        self.poolings: nn.Module | None = None  # a supernet's choice among them
        first = plan.given[-1][0] if plan.given else None
        self.encoder = family.stack(first, plan.groups[-1][-1]) if branch.tuned_layers else None

    @property
    def pretrained(self) -> nn.Module | None:
        """The encoder's tuned layers."""
        return self.encoder

    def calibrate(self, summary: Tensor) -> None:
        """Standardise by the training rows' pooled groups in ``summary``, which for attention are pooled uniformly."""
        self.standardize.fit(summary)
        if self.attention:
            centre, spread = summary.mean((0, 1)).chunk(2)
            self.attention.centre.copy_(centre)
            self.attention.spread.copy_(spread)

    def _encode(self, chunk: Tensor) -> Tensor:
        assert self.encoder is not None
        given = [layer for (layer,) in self.plan.given or [(0,)]]
        states = dict(zip(given, chunk, strict=True)) if self.plan.given else {}
        states.update(enumerate(self.encoder(states.get(given[-1], chunk)), given[-1]))
        return torch.stack([torch.stack([states[layer] for layer in group]).sum(0) for group in self.plan.groups])

    def pooled(self, inputs: Tensor | Chunks) -> tuple[Tensor, Chunks]:
        """Return the standardised groups [batch, groups, width] of ``inputs``, and the frames that they pool."""
        if isinstance(inputs, Tensor):
            return self.standardize(inputs), ()
        if self.encoder:
            # A batch holds ten minutes of speech, whose activations fit only if each chunk's are recomputed.
            inputs = [[recomputed(self._encode, chunk) for chunk in chunks] for chunks in inputs]
        if self.attention:
            groups = [[chunk[n] for chunk in chunks] for chunks in inputs for n in range(len(self.plan.groups))]
            pooled = self.attention(groups).unflatten(0, (len(inputs), -1))
        else:
            pooled = torch.stack([pool(chunks, self.pooling) for chunks in inputs])
        return self.standardize(pooled), inputs

    def layer_weights(self, inputs: Tensor | Chunks) -> Tensor:
        """Return the weights [batch, layers] that the mixed layers get for ``inputs``."""
        assert self.mix is not None
        return self.mix(self.pooled(inputs)[0])

    def forward(self, inputs: Tensor | Chunks) -> Stream:
        """Return a vector for each recording in ``inputs``."""
        pooled, frames = self.pooled(inputs)
        pooled = self.poolings(pooled) if self.poolings else pooled
        weights = self.mix(pooled) if self.mix else None
        vector = pooled[:, 0] if weights is None else (weights[:, None] @ pooled)[:, 0]
        sequences = [torch.cat(list(chunks), 1) for chunks in frames] if self.sequences else []
        sequences = [s[0] if weights is None else torch.tensordot(weights[n], s, 1) for n, s in enumerate(sequences)]
        return Stream(self.project(vector), sequences)
