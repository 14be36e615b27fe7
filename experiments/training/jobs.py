"""Pieces of work that each end by writing one file, done once each by whichever process claims them."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from experiments.console import progress
from experiments.files import claim, is_free
from experiments.training.runtime import Runtime

POLL_SECONDS = 0.5

Advance = Callable[[float], None]
Jobs = Mapping[Path, Callable[[Runtime, Advance], None]]  # a job may report each share of itself that it has done


def complete(jobs: Jobs, runtime: Runtime, title: str) -> None:
    """Do the jobs whose files are missing, or wait for the processes that are doing them.

    Args:
        jobs: Each job, under the file that it writes last.
        runtime: The device, and the workers if there are any.
        title: The title of the progress bar.
    """
    waiting = {path: job for path, job in jobs.items() if not path.exists()}
    with progress(title, len(waiting)) as advance:
        shown = 0.0

        def partly(share: float) -> None:
            nonlocal shown
            shown += share
            advance(share)

        def watch() -> int:
            partly((done := sum(path.exists() for path in waiting)) - shown)
            return done

        while watch() < len(waiting):
            if not (free := sum(not path.exists() and is_free(path) for path in waiting)):
                time.sleep(POLL_SECONDS)
            elif runtime.crew:
                runtime.crew.run(partial(_work, waiting), free, watch, lambda worker: None)
            else:
                _work(waiting, runtime, partly, watch)


def _work(
    jobs: Jobs, runtime: Runtime, advance: Advance = lambda share: None, finished: Callable[[], object] = lambda: None
) -> None:
    for path, job in jobs.items():
        with claim(path) as mine:
            if mine and not path.exists():
                job(runtime, advance)
                finished()
