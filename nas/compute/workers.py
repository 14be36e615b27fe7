"""Runs workers as processes on this machine, and holds what they share with the workers on a cluster."""

import gc
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from experiments.console import console, say
from experiments.training.runtime import Runtime, choose_runtime
from search_spaces import plugins
from search_spaces.errors import InputError

MOST_DEATHS = 10  # of workers in a row, while the work does not advance


@dataclass
class Assignment:
    """Everything that is sent to a worker.

    Attributes:
        work: The function that the worker calls with its runtime.
        device: The name of the worker's device.
        extras: The GPU speed-ups to use.
        name: A name that identifies the worker in a study.
        registrations: The plug-ins' registrations, which the worker repeats in its own process.
    """

    work: Callable[[Runtime], None]
    device: str
    extras: frozenset[str]
    name: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    registrations: list[Callable[[], None]] = field(default_factory=lambda: list(plugins.REGISTRATIONS))

    def __call__(self) -> Exception | None:
        """Do the work, and return any error that the user can fix, so that the command can report it and stop."""
        gc.set_threshold(100_000)
        for register in self.registrations:
            register()
        try:
            self.work(Runtime(choose_runtime(self.device, self.extras).device, self.extras, worker=self.name))
        except (InputError, OSError) as error:
            return error
        return None


class Workers:
    """The base of groups of up to ``size`` workers. A subclass says how a worker is started and stopped."""

    size: int
    remote: bool
    poll_seconds: float

    def start(self, slot: int, work: Callable[[Runtime], None]) -> tuple[Assignment, Any]:
        """Start the worker number ``slot`` on ``work``. Return its assignment, and a job with done() and result()."""
        raise NotImplementedError

    def is_death(self, error: Exception) -> bool:
        """Return whether ``error``, which a job's result raised, means that its worker was killed."""
        raise NotImplementedError

    def close(self) -> None:
        """Stop all the workers."""
        raise NotImplementedError

    def run(
        self, work: Callable[[Runtime], None], most: int, watch: Callable[[], object], died: Callable[[str], None]
    ) -> None:
        """Run the same work in several workers, replace any that is killed, and wait until all have finished.

        Args:
            work: The function that each worker calls with its own runtime.
            most: The most workers that the work can keep busy.
            watch: A function that is called while waiting. Its result must change whenever the work advances.
            died: A function that is called with the name of each worker that is killed.

        Raises:
            InputError: If a worker reports one, or if workers keep dying while the work does not advance.
        """
        active, deaths, mark = {slot: self.start(slot, work) for slot in range(min(self.size, most))}, 0, watch()
        while active:
            time.sleep(self.poll_seconds)
            for slot, (task, job) in list(active.items()):
                if not job.done():
                    continue
                del active[slot]
                try:
                    refusal = job.result()
                except Exception as error:
                    if not self.is_death(error):
                        raise
                    died(task.name)
                    if (deaths := deaths + 1) >= max(MOST_DEATHS, 4 * self.size):
                        raise InputError(
                            f"workers were killed {deaths} times with no progress, most likely for lack of memory. "
                            "Lower --workers or training.batch_size, or see the jobs' logs; the same command resumes."
                        ) from None
                    say(f"Worker {slot} was killed. Another takes over its work.")
                    active[slot] = self.start(slot, work)
                    continue
                if refusal:
                    raise refusal
            if mark != (mark := watch()):
                deaths = 0


def _begin(parent: int) -> None:
    def follow() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    console.quiet = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command stops its workers itself
    threading.Thread(target=follow, daemon=True).start()  # and a killed command leaves none behind


def _warm_up() -> None:
    gc.set_threshold(100_000)
    import torch
    import transformers.models.auto.configuration_auto  # noqa: F401

    import nas.study.loop  # noqa: F401

    torch.optim.Adam([torch.zeros(1)])  # whose first call imports the compiler


class LocalWorkers(Workers):
    """Workers that are processes on this machine.

    Args:
        size: The number of workers.
        cores: The number of threads to divide between them.
        devices: The names of the devices, which are given to the workers in turn.
        extras: The GPU speed-ups to use.
    """

    remote, poll_seconds = False, 0.25

    def __init__(self, size: int, cores: int, devices: list[str], extras: frozenset[str]) -> None:
        self.size, self.cores, self.devices, self.extras = size, cores, devices, extras
        self.pools: dict[int, Any] = {}  # one process each, so that a death takes no other worker with it
        for slot in range(min(size, cores)):
            self._pool(slot).submit(_warm_up)  # while the command reads its features

    def _pool(self, slot: int) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        if slot not in self.pools:
            names = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"
            threads = dict.fromkeys(names, str(max(1, self.cores // self.size)))
            self.pools[slot] = ProcessPoolExecutor(1, initializer=_begin, initargs=(os.getpid(),), env=threads)
        return self.pools[slot]

    def start(self, slot: int, work: Callable[[Runtime], None]) -> tuple[Assignment, Any]:
        """Give ``work`` to the process number ``slot``, replacing it if it died. Return the assignment and a future."""
        task = Assignment(work, self.devices[slot % len(self.devices)], self.extras)
        try:
            return task, self._pool(slot).submit(task)
        except Exception as error:
            if not self.is_death(error):
                raise
            self.pools.pop(slot).shutdown(wait=False)
            return task, self._pool(slot).submit(task)

    def is_death(self, error: Exception) -> bool:
        """Return whether ``error`` means that a worker's process was killed."""
        from joblib.externals.loky.process_executor import TerminatedWorkerError

        return isinstance(error, TerminatedWorkerError)

    def close(self) -> None:
        """Kill the workers' processes."""
        for pool in self.pools.values():
            pool.shutdown(kill_workers=True)
