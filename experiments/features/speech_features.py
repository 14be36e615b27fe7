"""The hidden states of a frozen speech encoder. Each recording is encoded once, and then read from the cache.

State 0 is the first layer's input, and state n is the nth layer's output.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import SAMPLE_RATE, Recording
from experiments.features import cache
from experiments.features.encoding import Encoding, Work
from fusion.pooling import pool
from search_spaces.branches.ssl import SslBranch
from search_spaces.encoders import pretrained
from search_spaces.encoders.families import OPTION, family_of

VERSION = 1  # of the cached numbers
SHORTEST_TAIL = 0.1  # of a chunk. A shorter end joins the chunk before, as it would otherwise count as much.


def chunks_of(recording: Recording, spec: SslBranch) -> list[Tensor]:
    """Decode ``recording`` and cut its waveform into chunks of the length that ``spec`` gives."""
    samples, size = torch.from_numpy(waveform(recording)), round(spec.chunk_seconds * SAMPLE_RATE)
    return list(samples.tensor_split(list(range(size, len(samples) - round(SHORTEST_TAIL * size) + 1, size))))


def heard_seconds(recording: Recording) -> float:
    """Return how many seconds of ``recording`` a model hears, which are only its kept spans if it has any."""
    return sum(end - start for start, end in recording.keep) if recording.keep else recording.seconds or 0.0


def _entry(kind: str, recording: Recording, spec: SslBranch, *more: object) -> Path:
    model = pretrained.revision(spec.model, OPTION)
    return cache.entry(kind, VERSION, recording.digest, recording.keep, model, spec.chunk_seconds, *more)


def fill(recordings: Sequence[Recording], spec: SslBranch, device: torch.device) -> None:
    """Encode each recording whose states are missing from the cache, or damaged there.

    Args:
        recordings: The recordings whose states are needed.
        spec: The speech branch's settings, which name the encoder and the length of a chunk.
        device: The device that runs the encoder.
    """
    works = {
        (frames := _entry("frames", one, spec)): Work(
            frames, _entry("lengths", one, spec), heard_seconds(one), partial(chunks_of, one, spec)
        )
        for one in recordings
    }
    if missing := [work for work in works.values() if not work.done]:
        Encoding(family_of(spec.model), device).complete(missing)


def cached_chunks(recording: Recording, spec: SslBranch) -> Sequence[Tensor]:
    """Return the states of each chunk, mapped from the cache, as float16 [states, frames, width].

    Args:
        recording: The recording whose states are read.
        spec: The speech branch's settings.
    """
    fill([recording], spec, torch.device("cpu"))  # an entry may be lost in the course of a run
    states = torch.from_numpy(cache.load(_entry("frames", recording, spec)))
    return states.split(cache.load(_entry("lengths", recording, spec)).tolist(), 1)


def frames(recording: Recording, spec: SslBranch, groups: Sequence[Sequence[int]]) -> Iterator[Tensor]:
    """Yield, for each chunk, the sum of each group of states, as float32 [groups, frames, width].

    Args:
        recording: The recording whose states are read.
        spec: The speech branch's settings.
        groups: The numbers of the states in each sum.
    """
    for chunk in cached_chunks(recording, spec):
        sums = torch.empty(len(groups), *chunk.shape[1:])
        for total, (first, *rest) in zip(sums, groups, strict=True):
            total.copy_(chunk[first])
            for layer in rest:
                total += chunk[layer]
        yield sums


def pooled(recording: Recording, spec: SslBranch, group: Sequence[int]) -> Tensor:
    """Return the mean, standard deviation and maximum over time, each averaged over the chunks, as [3, width].

    Args:
        recording: The recording whose states are read.
        spec: The speech branch's settings.
        group: The numbers of the states that are summed before pooling.
    """
    path = _entry("pooled", recording, spec, list(group))
    if not cache.has(path):
        rows = [torch.cat([pool([x], "statistics"), pool([x], "max")]) for (x,) in frames(recording, spec, [group])]
        cache.save(path, torch.stack(rows).mean(0).view(3, -1).numpy())
    return torch.from_numpy(np.load(path))
