"""Runs a frozen speech encoder over recordings, and writes their states into the cache.

Processes that share a cache claim the recordings one by one, so each is encoded once and none waits for other work.
"""

import shutil
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from experiments.console import progress, say
from experiments.corpus.recording import SAMPLE_RATE
from experiments.features import cache
from experiments.files import claim, sweep
from search_spaces.encoders import pretrained
from search_spaces.encoders.families import OPTION, SpeechFamily
from search_spaces.errors import InputError

POLL_SECONDS = 0.2


class Work(NamedTuple):
    """One recording to encode.

    Attributes:
        frames: The cache entry for its states, float16 [states, frames, width].
        lengths: The cache entry for the number of frames in each chunk.
        seconds: The length of its audio.
        chunks: A function that decodes it into chunks of samples.
    """

    frames: Path
    lengths: Path
    seconds: float
    chunks: Callable[[], list[Tensor]]

    @property
    def done(self) -> bool:
        """Whether both entries are whole."""
        return cache.has(self.frames) and cache.has(self.lengths)


class _Begun(NamedTuple):
    work: Work
    lengths: list[int]
    states: deque[Future[np.ndarray]]
    claim: ExitStack


class Encoding:
    """The encoder of ``family`` at work on ``device``. Its weights are loaded when the first recording is claimed."""

    def __init__(self, family: SpeechFamily, device: torch.device) -> None:
        self.family, self.device = family, device

    @cached_property
    def _stack(self) -> nn.Module:
        return self.family.stack().eval().to(self.device)

    def complete(self, missing: Sequence[Work]) -> None:
        """Return when all the ``missing`` recordings have been encoded, by this process or by another."""
        self._announce(missing)
        sweep(cache.folder("frames"), shared=True)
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
        frames = sum(work.seconds for work in missing) * family.frames(10 * SAMPLE_RATE) / 10
        needed = frames * (family.depth + 1) * family.width * 2
        plan = f"Caching {family.model} for {len(missing)} recordings needs {needed / 1e9:.2f} GB of disk"
        plan += f" in {cache.root()}"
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
                if not mine.enter_context(claim(work.frames.with_suffix(""))):
                    held.append(work)
                elif work.done:
                    mine.close()
                    advance(work.seconds)
                else:
                    chunks, stack = work.chunks(), self._stack
                    states = deque(executor.submit(self._encode, stack, chunk) for chunk in chunks)
                    begun.append(_Begun(work, [self.family.frames(len(chunk)) for chunk in chunks], states, mine))
                # Only as many recordings are claimed ahead as keep the cores busy.
                while len(begun) > 1 and sum(len(one.lengths) for one in begun) - len(begun[0].lengths) >= workers:
                    self._write(begun.popleft(), advance)
            while begun:
                self._write(begun.popleft(), advance)
        return held

    def _encode(self, stack: nn.Module, chunk: Tensor) -> np.ndarray:
        with torch.inference_mode():
            states = torch.stack([state.half() for state in stack(chunk.to(self.device))])
        if not all(extreme.isfinite() for extreme in states.aminmax()):
            raise pretrained.failure(self.family.model, OPTION, "its states overflow the cache's 16-bit floats")
        return states.cpu().numpy()

    def _write(self, begun: _Begun, advance: Callable[[float], None]) -> None:
        shape = self.family.depth + 1, sum(begun.lengths), self.family.width
        with begun.claim, cache.writing(begun.work.frames) as file:
            # Plain writes and not a map, through which a full disk would kill the process.
            np.lib.format.write_array_header_1_0(file, {"descr": "<f2", "fortran_order": False, "shape": shape})
            origin, done = file.tell(), 0
            for length in begun.lengths:
                for layer, frames in enumerate(begun.states.popleft().result()):
                    file.seek(origin + (layer * shape[1] + done) * shape[2] * 2)
                    file.write(frames.data)
                done += length
                advance(begun.work.seconds * length / shape[1])
            cache.save(begun.work.lengths, np.array(begun.lengths))
