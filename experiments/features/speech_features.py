"""The hidden states of a frozen speech encoder. Each recording is encoded once, and then read from the cache.

State 0 is the first layer's input, and state n is the nth layer's output.
"""

import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from experiments.console import progress, say
from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import SAMPLE_RATE, Recording
from experiments.features import cache
from experiments.files import lock_of, sweep
from fusion.pooling import pool
from search_spaces.branches.ssl import SslBranch
from search_spaces.encoders import pretrained
from search_spaces.encoders.families import OPTION, family_of
from search_spaces.errors import InputError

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


def _is_cached(recording: Recording, spec: SslBranch) -> bool:
    return all(cache.has(_entry(kind, recording, spec)) for kind in ("frames", "lengths"))


def fill(recordings: Sequence[Recording], spec: SslBranch, device: torch.device) -> None:
    """Encode each recording whose states are missing from the cache, or damaged there.

    Args:
        recordings: The recordings whose states are needed.
        spec: The speech branch's settings, which name the encoder and the length of a chunk.
        device: The device that runs the encoder.
    """
    entries = {_entry("frames", recording, spec): recording for recording in recordings}
    if not all(_is_cached(recording, spec) for recording in entries.values()):
        cache.folder(".locks")  # so that it is private
        with lock_of(folder := cache.folder("frames")):  # other workers wait, and then find the work done
            sweep(folder, shared=False)
            if missing := {path: one for path, one in entries.items() if not _is_cached(one, spec)}:
                _encode(missing, spec, device)


def _encode(missing: dict[Path, Recording], spec: SslBranch, device: torch.device) -> None:
    family, seconds = family_of(spec.model), sum(map(heard_seconds, missing.values()))
    needed = seconds * family.frames(10 * SAMPLE_RATE) / 10 * (family.depth + 1) * family.width * 2
    free = shutil.disk_usage(cache.root()).free
    plan = f"Caching {spec.model} for {len(missing)} recordings needs {needed / 1e9:.2f} GB of disk in {cache.root()}"
    if needed > free:
        raise InputError(f"{plan}, and {free / 1e9:.2f} GB are free. Set {cache.VARIABLE} to a larger disk.")
    say(f"{plan} ({free / 1e9:.0f} GB free).")
    stack = family.stack().eval().to(device)

    def encode(chunk: Tensor) -> np.ndarray:
        with torch.inference_mode():
            states = torch.stack([state.half() for state in stack(chunk.to(device))])
        if not all(extreme.isfinite() for extreme in states.aminmax()):
            raise pretrained.failure(spec.model, OPTION, "its states overflow the cache's 16-bit floats")
        return states.cpu().numpy()

    # On a CPU, a chunk a core beats all cores on one chunk, and the features do not depend on the core count.
    threads = torch.get_num_threads()
    workers = threads if device.type == "cpu" else 1
    pending: deque[tuple[Path, Recording, list[int], deque[Future[np.ndarray]]]] = deque()

    def write() -> None:
        path, recording, lengths, futures = pending.popleft()
        shape = family.depth + 1, sum(lengths), family.width
        with cache.writing(path) as file:
            # Plain writes and not a map, through which a full disk would kill the process.
            np.lib.format.write_array_header_1_0(file, {"descr": "<f2", "fortran_order": False, "shape": shape})
            origin, done = file.tell(), 0
            for length in lengths:
                for layer, frames in enumerate(futures.popleft().result()):
                    file.seek(origin + (layer * shape[1] + done) * shape[2] * 2)
                    file.write(frames.data)
                done += length
                advance(heard_seconds(recording) * length / shape[1])
            cache.save(_entry("lengths", recording, spec), np.array(lengths))

    executor = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    try:
        with progress("Speech encoder", seconds) as advance:
            for path, recording in missing.items():
                chunks = chunks_of(recording, spec)
                lengths = [family.frames(len(chunk)) for chunk in chunks]
                pending.append((path, recording, lengths, deque(executor.submit(encode, chunk) for chunk in chunks)))
                while len(pending) > 1 and sum(len(job[2]) for job in pending) - len(pending[0][2]) >= workers:
                    write()
            while pending:
                write()
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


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
