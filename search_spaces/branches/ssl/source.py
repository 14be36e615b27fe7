"""Which of a speech encoder's states a branch needs, and the source that supplies them.

State 0 is the first layer's input, and state n is the output of layer n.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from search_spaces.branches.sources import FeatureStore, Listed, Source, Stacked
from search_spaces.branches.ssl import SslBranch
from search_spaces.encoders import pretrained
from search_spaces.encoders.families import family_of
from search_spaces.errors import InputError

Groups = list[tuple[int, ...]]


class LayerPlan(NamedTuple):
    """The states that a branch reads.

    Attributes:
        groups: The states of each group are summed, the sums are pooled, and the pooled groups are mixed.
        given: The sums that the frozen layers must supply. None means that the branch reads the waveform.
    """

    groups: Groups
    given: Groups | None


def layer_plan(branch: SslBranch) -> LayerPlan:
    """Return the states that ``branch`` reads, or refuse a layer that its encoder lacks."""
    depth = family_of(branch.model).depth
    key = {"last": "last_layers", "single": "layer"}.get(branch.layer_mix)
    if key and getattr(branch, key) > depth:
        raise InputError(f"speech.{key} is {getattr(branch, key)}, but {branch.model} has {depth} layers")
    groups: Groups = [(layer,) for layer in branch.open_layers or range(1, depth + 1)]
    if key and not branch.open_layers:
        groups = [(branch.layer,) if key == "layer" else tuple(range(depth + 1 - branch.last_layers, depth + 1))]
    if branch.tuned_layers == 0:
        return LayerPlan(groups, groups)
    # Layers above the highest one read are never run, so the top that is tuned ends there.
    frozen = pretrained.frozen_layers(branch.tuned_layers, groups[-1][-1], "speech.tuned_layers")
    if frozen is None:
        return LayerPlan(groups, None)
    return LayerPlan(groups, [*((layer,) for group in groups for layer in group if layer < frozen), (frozen,)])


def ssl_source(store: FeatureStore, branch: SslBranch, sequences: bool) -> Source[Any]:
    """Return the output of all that is frozen in ``branch``, for the recordings in ``store``.

    That is the pooled vectors [rows, groups, width] if nothing before the pooling is trained and the fusion reads no
    ``sequences``. It is the samples if every layer is tuned, and otherwise the cached frames.
    """
    groups, given = layer_plan(branch)

    def pooled() -> Tensor:
        statistics = torch.stack([store.speech_statistics(branch, group) for group in groups], 1)
        return statistics[:, :, branch.pooled_parts].flatten(2)

    summary = pooled() if branch.standardize else None
    if given is None:
        return Listed(lambda row: store.speech_chunks(row, branch), summary)
    if branch.tuned_layers or sequences or branch.pooling == "attentive":
        return Listed(store.speech_frames(branch, given), summary)
    return Stacked(pooled() if summary is None else summary, summary)
