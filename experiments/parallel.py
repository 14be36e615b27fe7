"""Process many audio files at once, on all cores."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from experiments.console import progress

SMALL_BYTES = 8 * 10**6  # less audio than this is done before worker processes could start


def over_files[T](
    title: str, work: Callable[..., T], jobs: Sequence[tuple[Any, ...]], files: Sequence[Path]
) -> list[T]:
    """Run jobs in worker processes, since decoding holds the GIL, and return their results in order.

    Args:
        title: The name of the progress bar.
        work: The function to call.
        jobs: The arguments of each call.
        files: The file that each job reads. Their sizes drive the progress bar.
    """
    if not jobs:
        return []
    from joblib import Parallel, cpu_count, delayed, parallel_config

    sizes = [file.stat().st_size if file.is_file() else 1 for file in files]
    workers = min(cpu_count(), len(jobs)) if sum(sizes) > SMALL_BYTES else 1
    results = []
    with progress(title, sum(sizes)) as advance, parallel_config("loky", inner_max_num_threads=1):
        done = Parallel(workers, return_as="generator", idle_worker_timeout=10)(delayed(work)(*job) for job in jobs)
        for result, size in zip(done, sizes, strict=True):
            results.append(result)
            advance(size)
    return results
