"""The inputs of the text branch: the output of whatever is frozen in its encoder."""

from typing import Any

import torch
from torch import Tensor

from search_spaces.branches.sources import FeatureStore, Listed, Source, Stacked
from search_spaces.branches.text import TextBranch
from search_spaces.encoders import pretrained
from search_spaces.encoders.text import OPTION, Tokens, cached_layers, pool_windows
from search_spaces.errors import InputError


def text_source(store: FeatureStore, branch: TextBranch, sequences: bool) -> Source[Any]:
    """Return the output of all that is frozen in ``branch``, for the transcripts in ``store``.

    That is the pooled vectors [rows, width] if the encoder is frozen and the fusion reads no ``sequences``. It is the
    token ids if the whole encoder must run, and otherwise the cached states of the tokens.
    """
    first = cached_layers(branch)
    if branch.layer != "last":
        layers = store.text_layers(branch)
        if branch.layer != "all" and branch.layer >= layers.shape[1]:
            raise InputError(f"text.layer is {branch.layer}, but {branch.model} has {layers.shape[1] - 1} layers")
        return Stacked(layers.flatten(1) if branch.layer == "all" else layers[:, branch.layer], None)

    def pool() -> Tensor:
        found = store.text_states(branch, pretrained.config(branch.model, OPTION).num_hidden_layers)
        vectors = [pool_windows(states.split(lengths), branch.pooling) for states, lengths in found]
        return torch.stack(vectors).to(store.device)

    key = branch.model, branch.max_tokens, branch.overflow, branch.pooling
    summary = store.keep(key, pool) if branch.standardize else None
    if not (branch.tuned_layers or sequences):
        return Stacked(store.keep(key, pool), summary)
    found = store.text_tokens(branch) if first is None else store.text_states(branch, first)
    # Copied, because a memory map holds its file open.
    tokens = [Tokens(values.to(store.device, copy=True), lengths) for values, lengths in found]
    return Listed(tokens.__getitem__, summary)
