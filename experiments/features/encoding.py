"""Runs a frozen speech encoder over recordings, and writes their pooled states, and any frames, into the cache.

Processes that share a cache claim the recordings one by one, so each is encoded once and none waits for other work.
"""

import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property, reduce
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from experiments.console import progress, say
from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import SAMPLE_RATE, Recording
from experiments.corpus.sources import DEMO
from experiments.features import cache
from experiments.files import claim, sweep
from fusion.pooling import pool
from search_spaces.branches.ssl.source import pooled_groups
from search_spaces.encoders import pretrained
from search_spaces.encoders.families import OPTION, SpeechFamily
from search_spaces.encoders.precision import Precision, is_steady
from search_spaces.encoders.speech_stack import Stack
from search_spaces.errors import InputError

POLL_SECONDS = 0.2
BATCH_SECONDS = {"cuda": 160, "mps": 40}  # of audio that passes through the layers together. A CPU takes one chunk.


class Work(NamedTuple):
    """One recording to encode.

    Attributes:
        pooled: The cache entry for the ``statistics`` of each chunk's ``pooled_groups``, [chunks, groups, 3, width].
        frames: The cache entry for the frames of each state that is kept whole, float16 [frames, width].
        lengths: The cache entry for the number of frames in each chunk.
        seconds: The length of its audio.
        chunks: A function that decodes it into chunks of samples.
    """

    pooled: Path
    frames: Mapping[int, Path]
    lengths: Path
    seconds: float
    chunks: Callable[[], list[Tensor]]

    @property
    def done(self) -> bool:
        """Whether all the entries are whole."""
        return all(map(cache.has, (self.pooled, self.lengths, *self.frames.values())))


class _Encoded(NamedTuple):
    pooled: np.ndarray  # [chunks, groups, 3, width]
    frames: list[np.ndarray]  # for each kept state, [chunks, frames, width]


class _Begun(NamedTuple):
    work: Work
    lengths: list[int]
    batches: deque[Future[_Encoded]]
    claim: ExitStack


def statistics(frames: Tensor) -> Tensor:
    """Return the mean, standard deviation and maximum [..., 3, width] of ``frames`` [..., frames, width]."""
    return torch.cat([pool([frames], "statistics"), pool([frames], "max")], -1).unflatten(-1, (3, -1))


class Encoding:
    """The encoder of ``family`` on ``device``, in ``precision``, for chunks of ``chunk_seconds``.

    Its weights are loaded when the first recording is claimed.
    """

    def __init__(self, family: SpeechFamily, device: torch.device, precision: Precision, chunk_seconds: float) -> None:
        self.family, self.device, self.precision, self.chunk_seconds = family, device, precision, chunk_seconds
        self.batch_samples = round(BATCH_SECONDS.get(device.type, 0) * SAMPLE_RATE)
        self._loading = threading.Lock()

    @cached_property
    def _exact(self) -> Stack:
        return self.family.stack().eval().requires_grad_(False).to(self.device)

    @cached_property
    def _lowered(self) -> Stack:
        stack = self.family.stack().eval().requires_grad_(False).to(self.device)
        # Always the same speech, so that a recording's features do not depend on which others are encoded.
        voice = Recording("trial", "trial", DEMO.parent / "audio" / "demo01.ogg")
        stack.lower(torch.from_numpy(waveform(voice)[: 2 * SAMPLE_RATE]).to(self.device))
        return stack

    def _stack_for(self, chunk: Tensor) -> Stack:
        exact = self.precision == "float32" or is_steady(chunk)
        with self._loading:  # or each thread would load a copy
            return self._exact if exact else self._lowered

    def complete(self, missing: Sequence[Work]) -> None:
        """Return when all the ``missing`` recordings have been encoded, by this process or by another."""
        self._announce(missing)
        for kind in ("pooled", "frames"):
            sweep(cache.folder(kind), shared=True)
        # On a CPU, a chunk a core beats all cores on one chunk, and the features do not depend on the core count.
        threads, told = torch.get_num_threads(), False
        workers = threads if self.device.type == "cpu" else 1
        executor = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
        try:
            with progress("Speech encoder", sum(work.seconds for work in missing)) as advance:
                while missing := self._free_ones(missing, executor, workers, advance):
                    if not told:
                        say(f"Waiting for {len(missing)} recordings that another process is encoding.")
                    told = True
                    time.sleep(POLL_SECONDS)
        finally:
            executor.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)

    def _announce(self, missing: Sequence[Work]) -> None:
        family, free = self.family, shutil.disk_usage(cache.root()).free
        frames = sum(work.seconds * len(work.frames) for work in missing) * family.frames(10 * SAMPLE_RATE) / 10
        chunks = sum(work.seconds // self.chunk_seconds + 1 for work in missing)
        needed = (frames * 2 + chunks * len(pooled_groups(family.depth)) * 3 * 4) * family.width
        plan = f"Caching {family.model} in {self.precision} for {len(missing)} recordings"
        plan += f" needs {needed / 1e9:.2f} GB of disk in {cache.root()}"
        if needed > free:
            raise InputError(f"{plan}, and {free / 1e9:.2f} GB are free. Set {cache.VARIABLE} to a larger disk.")
        say(f"{plan} ({free / 1e9:.0f} GB free).")

    def _free_ones(
        self, missing: Sequence[Work], executor: ThreadPoolExecutor, workers: int, advance: Callable[[float], None]
    ) -> list[Work]:
        """Encode the recordings that no other process holds, and return those that one does."""
        begun, held = deque[_Begun](), []
        with ExitStack() as claims:
            for work in missing:
                mine = claims.enter_context(ExitStack())
                if not mine.enter_context(claim(work.pooled.with_suffix(""))):
                    held.append(work)
                elif work.done:
                    mine.close()
                    advance(work.seconds)
                else:
                    chunks = work.chunks()
                    batches = deque(executor.submit(self._encode, *batch, work) for batch in self._batches(chunks))
                    begun.append(_Begun(work, [self.family.frames(len(chunk)) for chunk in chunks], batches, mine))
                # Only as many recordings are claimed ahead as keep the cores busy.
                while len(begun) > 1 and sum(len(one.lengths) for one in begun) - len(begun[0].lengths) >= workers:
                    self._write(begun.popleft(), advance)
            while begun:
                self._write(begun.popleft(), advance)
        return held

    def _batches(self, chunks: list[Tensor]) -> Iterator[tuple[Stack, list[Tensor]]]:
        """Yield each stack with a run of its chunks of equal length, since padding would change their states."""
        for (stack, length), run in groupby(chunks, lambda chunk: (self._stack_for(chunk), len(chunk))):
            equal, size = list(run), max(self.batch_samples // max(length, 1), 1)
            yield from ((stack, equal[start : start + size]) for start in range(0, len(equal), size))

    def _encode(self, stack: Stack, chunks: list[Tensor], work: Work) -> _Encoded:
        with torch.inference_mode():
            # The statistics are those of the frames as they are cached, so that every pooling reads the same numbers.
            states = [state.half() for state in stack.batch([chunk.to(self.device) for chunk in chunks])]
            sums = (reduce(torch.add, (states[n].float() for n in group)) for group in pooled_groups(self.family.depth))
            pooled = torch.stack([statistics(frames) for frames in sums], 1).cpu()
        if not pooled.isfinite().all():
            raise pretrained.failure(self.family.model, OPTION, "its states overflow the cache's 16-bit floats")
        return _Encoded(pooled.numpy(), [states[n].cpu().contiguous().numpy() for n in work.frames])

    def _write(self, begun: _Begun, advance: Callable[[float], None]) -> None:
        work, pooled = begun.work, []
        header = {"descr": "<f2", "fortran_order": False, "shape": (sum(begun.lengths), self.family.width)}
        with begun.claim, ExitStack() as writing:
            # Plain writes and not a map, through which a full disk would kill the process.
            files = [writing.enter_context(cache.writing(path)) for path in work.frames.values()]
            for file in files:
                np.lib.format.write_array_header_1_0(file, header)
            while begun.batches:
                encoded = begun.batches.popleft().result()
                pooled.append(encoded.pooled)
                for file, frames in zip(files, encoded.frames, strict=True):
                    file.write(frames.data)
                advance(work.seconds * len(encoded.pooled) / len(begun.lengths))
            cache.save(work.lengths, np.array(begun.lengths))
            cache.save(work.pooled, np.concatenate(pooled))
