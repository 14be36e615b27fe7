"""Which of a speech encoder's states a branch needs, and the source that supplies them.

State 0 is the first layer's input, and state n is the output of layer n.
"""

from typing import Any, NamedTuple

from torch import Tensor

from search_spaces.branches.sources import FeatureStore, Listed, Source, Stacked
from search_spaces.branches.ssl import SslBranch
from search_spaces.encoders import pretrained
from search_spaces.encoders.families import family_of
from search_spaces.errors import InputError

Groups = list[tuple[int, ...]]

MOST_SUMMED = 4  # of the last layers whose sum is pooled for the cache, which is as many as a search tries


def pooled_groups(depth: int) -> Groups:
    """Return the groups whose statistics are cached at this ``depth``: each state, and the last ones' sums."""
    sums = [tuple(range(depth + 1 - count, depth + 1)) for count in range(2, min(depth, MOST_SUMMED) + 1)]
    return [(state,) for state in range(depth + 1)] + sums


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
    lowest = 0 if branch.layer_mix == "all" else 1
    groups: Groups = [(layer,) for layer in branch.open_layers or range(lowest, depth + 1)]
    if key and not branch.open_layers:
        groups = [(branch.layer,) if key == "layer" else tuple(range(depth + 1 - branch.last_layers, depth + 1))]
    if branch.tuned_layers == 0:
        return LayerPlan(groups, groups)
    # Layers above the highest one read are never run, so the top that is tuned ends there.
    frozen = pretrained.frozen_layers(branch.tuned_layers, groups[-1][-1], "speech.tuned_layers")
    if frozen is None:
        return LayerPlan(groups, None)
    return LayerPlan(groups, [*((layer,) for group in groups for layer in group if layer < frozen), (frozen,)])


def framed_states(branch: SslBranch, sequences: bool) -> set[int]:
    """Return the states whose frames ``branch`` needs in the cache, which depends on whether it reads ``sequences``."""
    (groups, given), cached = layer_plan(branch), pooled_groups(family_of(branch.model).depth)
    whole = [group for group in groups if group not in cached and (branch.standardize or not branch.tuned_layers)]
    return {state for group in whole + (given or []) * _reads_frames(branch, sequences) for state in group}


def _reads_frames(branch: SslBranch, sequences: bool) -> bool:
    return bool(branch.tuned_layers or sequences or branch.pooling == "attentive")


def ssl_source(store: FeatureStore, branch: SslBranch, sequences: bool) -> Source[Any]:
    """Return the output of all that is frozen in ``branch``, for the recordings in ``store``.

    That is the pooled vectors [rows, groups, width] if nothing before the pooling is trained and the fusion reads no
    ``sequences``. It is the samples if every layer is tuned, and otherwise the cached frames.
    """
    groups, given = layer_plan(branch)
    branch.announce(store, sequences)

    def pooled() -> Tensor:
        return store.speech_statistics(branch, groups)[:, :, branch.pooled_parts].flatten(2)

    frames = store.speech_frames(branch, given) if given and _reads_frames(branch, sequences) else None
    summary = pooled() if branch.standardize else None
    if given is None:
        return Listed(lambda row: store.speech_chunks(row, branch), summary)
    if frames:
        return Listed(frames, summary)
    return Stacked(pooled() if summary is None else summary, summary)
