"""The speech branch that reads a self-supervised encoder: choose its layers, pool the frames, mix."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fusion.layers import LearnedWeights, TwoStepAttention
from fusion.operators import Stream
from fusion.pooling import AttentiveStatistics, pool
from search_spaces.devices import recomputed
from search_spaces.encoders import pretrained
from search_spaces.encoders.branch import Branch, Standardize
from search_spaces.encoders.speech_stack import SpeechStack, speech_config
from search_spaces.errors import InputError
from search_spaces.genotype import SslSpeech
from search_spaces.supernet.mixed import MixedLayers, MixedPooling
from search_spaces.supernet.relaxed import RelaxedSsl, pooled_parts

Groups = list[tuple[int, ...]]


class LayerPlan(NamedTuple):
    groups: Groups  # the states of a group are summed, the sums pooled, and the pooled groups mixed
    given: Groups | None  # the sums that a frozen encoder must supply; None if the branch reads the waveform


def layer_plan(spec: SslSpeech) -> LayerPlan:
    depth = speech_config(spec.model).num_hidden_layers
    key = {"last": "last_layers", "single": "layer"}.get(spec.layer_mix)
    if key and getattr(spec, key) > depth:
        raise InputError(f"speech.{key} is {getattr(spec, key)}, but {spec.model} has {depth} layers")
    groups: Groups = [(layer,) for layer in range(1, depth + 1)]
    if key:
        groups = [(spec.layer,) if key == "layer" else tuple(range(depth + 1 - spec.last_layers, depth + 1))]
    if isinstance(spec, RelaxedSsl) and spec.layers:
        groups = [(layer,) for layer in spec.layers]
    if spec.tuned_layers == 0:
        return LayerPlan(groups, groups)
    # Layers above the highest one read are never run, so the top that is tuned ends there.
    frozen = pretrained.frozen_layers(spec.tuned_layers, groups[-1][-1], "speech.tuned_layers")
    if frozen is None:
        return LayerPlan(groups, None)
    return LayerPlan(groups, [*((layer,) for group in groups for layer in group if layer < frozen), (frozen,)])


class FastAttention(AttentiveStatistics):
    """The same pooling, by CPU kernels where the frames are frozen."""

    def moments(self, chunks: Sequence[Tensor], matrix: Tensor, bias: Tensor) -> Tensor:
        fits = matrix.is_cpu and matrix.dtype == torch.float32 and len(matrix) % 8 == matrix.shape[1] % 16 == 0
        if not fits or any(chunk.requires_grad for chunk in chunks):
            return super().moments(chunks, matrix, bias)
        from search_spaces.kernels.attention import Moments  # numba is slow to import

        return Moments.apply([chunk.contiguous() for chunk in chunks], matrix, bias, self.vector)


class SslBranch(Branch):
    """Takes, for each recording, its chunks: samples, or the given sums [sums, frames, width].

    If nothing before pooling is trained it takes the summary instead: the frozen encoder's pooled groups,
    [batch, groups, pooled width]. The summary for attentive pooling is that of uniform attention.
    """

    def __init__(self, spec: SslSpeech, sequences: bool) -> None:
        plan, frame = layer_plan(spec), speech_config(spec.model).hidden_size
        width = frame * len(pooled_parts(spec))
        super().__init__(width, frame, spec.projection)
        self.spec, self.plan, self.sequences = spec, plan, sequences
        self.attention = FastAttention(frame, spec.attention_width) if spec.pooling == "attentive" else None
        self.standardize = Standardize(len(plan.groups), width)
        self.mix: LearnedWeights | TwoStepAttention | MixedLayers | None = None
        if spec.layer_mix in ("weighted", "tsac"):
            self.mix = LearnedWeights(len(plan.groups)) if spec.layer_mix == "weighted" else TwoStepAttention(width)
        self.poolings = None
        if isinstance(spec, RelaxedSsl):
            self.mix = MixedLayers(f"{spec.section}.layer", spec.layers) if spec.layers else self.mix
            self.poolings = MixedPooling(f"{spec.section}.pooling", spec.poolings) if spec.poolings else None
        first = plan.given[-1][0] if plan.given else None
        self.encoder = SpeechStack(spec.model, first, plan.groups[-1][-1]) if spec.tuned_layers else None

    def calibrate(self, summary: Tensor) -> None:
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

    def pooled(self, inputs: Tensor | Sequence[Sequence[Tensor]]) -> tuple[Tensor, Sequence[Sequence[Tensor]]]:
        """The standardised groups [batch, groups, width], and the frames that they were pooled from."""
        if isinstance(inputs, Tensor):
            return self.standardize(inputs), ()
        if self.encoder:
            # A batch holds ten minutes of speech, whose activations fit only if each chunk's are recomputed.
            inputs = [[recomputed(self._encode, chunk) for chunk in chunks] for chunks in inputs]
        if self.attention:
            groups = [[chunk[n] for chunk in chunks] for chunks in inputs for n in range(len(self.plan.groups))]
            pooled = self.attention(groups).unflatten(0, (len(inputs), -1))
        else:
            pooled = torch.stack([pool(chunks, self.spec.pooling) for chunks in inputs])
        return self.standardize(pooled), inputs

    def forward(self, inputs: Tensor | Sequence[Sequence[Tensor]]) -> Stream:
        pooled, frames = self.pooled(inputs)
        pooled = self.poolings(pooled) if self.poolings else pooled
        weights = self.mix(pooled) if self.mix else None
        vector = pooled[:, 0] if weights is None else (weights[:, None] @ pooled)[:, 0]
        sequences = [torch.cat(list(chunks), 1) for chunks in frames] if self.sequences else []
        sequences = [s[0] if weights is None else torch.tensordot(weights[n], s, 1) for n, s in enumerate(sequences)]
        return Stream(self.project(vector), sequences)
