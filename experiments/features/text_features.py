"""The hidden states of a text encoder's frozen layers, computed once for each transcript and cached."""

from collections.abc import Sequence
from pathlib import Path

import torch

from experiments.console import progress
from experiments.features import cache
from search_spaces.branches.text import TextBranch
from search_spaces.encoders import pretrained
from search_spaces.encoders.text import OPTION, Tokens, tokenize

VERSION = 1  # of the cached numbers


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
    if missing := {path: text for path, text in zip(paths, texts, strict=True) if not _is_cached(path)}:
        model = pretrained.encoder(spec.model, OPTION).eval().to(device)
        top = layer == model.config.num_hidden_layers
        with progress("Text encoder", len(missing)) as advance, torch.inference_mode():
            for path, text in missing.items():
                ids, lengths = tokenize(spec, text)
                outputs = [
                    model(window[None].to(device), output_hidden_states=not top) for window in ids.split(lengths)
                ]
                windows = [(out.last_hidden_state if top else out.hidden_states[layer])[0] for out in outputs]
                cache.save(_lengths(path), torch.tensor(lengths).numpy())
                cache.save(path, torch.cat(windows).cpu().numpy())
                advance(1)
    return paths


def read(path: Path) -> Tokens:
    """Map the states at ``path`` into memory, with the length of each window of tokens."""
    return Tokens(torch.from_numpy(cache.load(path)), cache.load(_lengths(path)).tolist())


def _lengths(path: Path) -> Path:
    return path.with_suffix(".lengths.npy")


def _is_cached(path: Path) -> bool:
    return cache.has(path) and cache.has(_lengths(path))
