"""The hidden states of a frozen speech encoder. Each recording is encoded once, and then read from the cache.

State 0 is the first layer's input, and state n is the nth layer's output. The cache holds every state's statistics over
each chunk, and the frames of only those states that a model reads frame by frame.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import SAMPLE_RATE, Recording, heard_seconds
from experiments.features import cache
from experiments.features.encoding import Encoding, Work, statistics
from search_spaces.branches.ssl import SslBranch
from search_spaces.branches.ssl.source import pooled_groups
from search_spaces.encoders import pretrained
from search_spaces.encoders.families import OPTION, family_of
from search_spaces.encoders.precision import Precision, fastest

VERSION = 2  # of the cached numbers
SHORTEST_TAIL = 0.1  # of a chunk. A shorter end joins the chunk before, as it would otherwise count as much.


def chunks_of(recording: Recording, spec: SslBranch) -> list[Tensor]:
    """Decode ``recording`` and cut its waveform into chunks of the length that ``spec`` gives."""
    samples, size = torch.from_numpy(waveform(recording)), round(spec.chunk_seconds * SAMPLE_RATE)
    return list(samples.tensor_split(list(range(size, len(samples) - round(SHORTEST_TAIL * size) + 1, size))))


class SpeechCache:
    """The cached states of some recordings under one encoder.

    All are read in one precision, so that rounding cannot tell one group of recordings from another.

    Args:
        recordings: The recordings, which the methods take by row number.
        spec: The speech branch's settings, which name the encoder, its precision and the length of a chunk.
        device: The device that runs the encoder.
    """

    def __init__(self, recordings: Sequence[Recording], spec: SslBranch, device: torch.device) -> None:
        self.recordings, self.spec, self.device = recordings, spec, device
        self.family = family_of(spec.model)
        self.groups = pooled_groups(self.family.depth)
        self.precision = self._at_hand() if spec.precision == "auto" else spec.precision

    def _at_hand(self) -> Precision:
        """Return a precision in which all are cached, perhaps by another machine, or else the device's fastest."""
        for self.precision in ("float32", "bfloat16"):
            if all(self._entry("pooled", row).exists() for row in range(len(self.recordings))):
                return self.precision
        return fastest(self.device)

    def _entry(self, kind: str, row: int, *more: object) -> Path:
        one, model = self.recordings[row], pretrained.revision(self.spec.model, OPTION)
        return cache.entry(kind, VERSION, one.digest, one.keep, model, self.spec.chunk_seconds, self.precision, *more)

    def work(self, row: int, states: Collection[int] = ()) -> Work:
        """Return the entries of the recording in ``row``, with those for the frames of ``states``."""
        one, frames = self.recordings[row], {state: self._entry("frames", row, state) for state in sorted(states)}
        pooled, lengths = self._entry("pooled", row), self._entry("lengths", row)
        return Work(pooled, frames, lengths, heard_seconds(one), partial(chunks_of, one, self.spec))

    def fill(self, states: Collection[int] = (), expected: Collection[int] = ()) -> None:
        """Encode each recording whose statistics, or whose frames of ``states``, are missing or damaged.

        The frames of the ``expected`` states are kept in the same pass, but cause none of their own.
        """
        rows = [row for row in range(len(self.recordings)) if not self.work(row, states).done]
        self._complete([self.work(row, {*states, *expected}) for row in rows])

    def _complete(self, works: Sequence[Work]) -> None:
        if missing := list({work.pooled: work for work in works}.values()):
            Encoding(self.family, self.device, self.precision, self.spec.chunk_seconds).complete(missing)

    def _whole(self, row: int, states: Collection[int] = ()) -> Work:
        if not (work := self.work(row, states)).done:  # an entry may be lost in the course of a run
            self._complete([work])
        return work

    def frames(self, row: int, groups: Sequence[Sequence[int]]) -> Iterator[Tensor]:
        """Yield, for each chunk of ``row``, the sum of each of the ``groups`` of states, as [groups, frames, width]."""
        work = self._whole(row, {state for group in groups for state in group})
        lengths = cache.load(work.lengths).tolist()
        states = {state: torch.from_numpy(cache.load(path)).split(lengths) for state, path in work.frames.items()}
        for chunk, length in enumerate(lengths):
            sums = torch.empty(len(groups), length, self.family.width)
            for total, (first, *rest) in zip(sums, groups, strict=True):
                total.copy_(states[first][chunk])
                for state in rest:
                    total += states[state][chunk]
            yield sums

    def chunk_statistics(self, row: int, groups: Sequence[tuple[int, ...]]) -> Tensor:
        """Return the mean, deviation and maximum of the sums of ``groups`` in ``row``: [chunks, groups, 3, width]."""
        if set(groups) <= set(self.groups):
            return torch.from_numpy(cache.load(self._whole(row).pooled)[:, list(map(self.groups.index, groups))])
        return torch.stack([statistics(chunk) for chunk in self.frames(row, groups)])
