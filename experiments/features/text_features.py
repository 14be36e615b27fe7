"""The hidden states of a text encoder's frozen layers, computed once for each transcript and cached."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from experiments.console import progress
from experiments.features import cache
from search_spaces.branches.text import TextBranch
from search_spaces.encoders import pretrained
from search_spaces.encoders.text import OPTION, Tokens, pool_windows, tokenize

VERSION = 1  # of the cached numbers
POOLINGS = ("mean", "cls")


def states(texts: Sequence[str], spec: TextBranch, layer: int, device: torch.device) -> list[Path]:
    """Cache the states [tokens, width] of each text, and return the entries' paths, which `read` opens.

    Args:
        texts: The transcripts.
        spec: The text branch's settings, which name the encoder and say how long texts are split.
        layer: The number of layers that the tokens pass through.
        device: The device that runs the encoder.
    """
    key = VERSION, pretrained.revision(spec.model, OPTION), spec.max_tokens, spec.overflow, layer
    paths = [cache.entry("text", *key, text) for text in texts]
    missing = {path: text for path, text in zip(paths, texts, strict=True) if not _is_cached(path)}
    for path, lengths, outputs in _encoded(missing, spec, device):
        cache.save(_lengths(path), np.array(lengths))
        cache.save(path, torch.cat([window[layer][0] for window in outputs]).cpu().numpy())
    return paths


def layers(texts: Sequence[str], spec: TextBranch, device: torch.device) -> torch.Tensor:
    """Return every state of each of ``texts`` under each of the ``POOLINGS``, as [texts, poolings, states, width].

    The encoder of ``spec`` runs on ``device`` once for each text that is not in the cache.
    """
    key = VERSION, pretrained.revision(spec.model, OPTION), spec.max_tokens, spec.overflow, "pooled layers"
    paths = [cache.entry("text", *key, text) for text in texts]
    for path, _, outputs in _encoded(
        {p: text for p, text in zip(paths, texts, strict=True) if not cache.has(p)}, spec, device
    ):
        states = [[window[0] for window in state] for state in zip(*outputs, strict=True)]
        pooled = [torch.stack([pool_windows(windows, pooling) for windows in states]) for pooling in POOLINGS]
        cache.save(path, torch.stack(pooled).cpu().numpy())
    return torch.from_numpy(np.stack([np.array(cache.load(path)) for path in paths]))


def _encoded(
    missing: dict[Path, str], spec: TextBranch, device: torch.device
) -> Iterator[tuple[Path, list[int], list[list[torch.Tensor]]]]:
    """Yield each text's entry, the lengths of its windows, and each window's states [1, tokens, width]."""
    if not missing:
        return
    model = pretrained.encoder(spec.model, OPTION).eval().to(device)
    with progress("Text encoder", len(missing)) as advance:
        for path, text in missing.items():
            ids, lengths = tokenize(spec, text)
            with torch.inference_mode():
                outputs = [model(window[None].to(device), output_hidden_states=True) for window in ids.split(lengths)]
            yield path, lengths, [[*out.hidden_states[:-1], out.last_hidden_state] for out in outputs]
            advance(1)


def read(path: Path) -> Tokens:
    """Map the states at ``path`` into memory, with the length of each window of tokens."""
    return Tokens(torch.from_numpy(cache.load(path)), cache.load(_lengths(path)).tolist())


def _lengths(path: Path) -> Path:
    return path.with_suffix(".lengths.npy")


def _is_cached(path: Path) -> bool:
    return cache.has(path) and cache.has(_lengths(path))
