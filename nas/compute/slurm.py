"""Runs workers as Slurm jobs, through submitit."""

import logging
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError, UncompletedJobError

from experiments.console import say
from experiments.training.runtime import Runtime
from nas.compute.workers import Assignment, Workers
from search_spaces.errors import InputError

DEFAULTS = {"time": "4:00:00", "cpus_per_task": "4", "mem": "16G"}
REQUEUES = 1000  # of a job that reaches its time limit
ASK_SECONDS = 20  # between questions to the scheduler about one job


class _Requeued(submitit.helpers.Checkpointable):
    """A job that is queued again unchanged on pre-emption or at its time limit. It resumes from the run's files."""

    def __init__(self, task: Assignment) -> None:
        self.task = task

    def __call__(self) -> Exception | None:
        return self.task()


class _Job:
    """A job whose state comes from squeue. submitit asks sacct, which never answers on a cluster without accounting."""

    def __init__(self, job: Any) -> None:
        self.job, self.asked, self.misses = job, time.monotonic(), 0

    def done(self) -> bool:
        if self.job.paths.result_pickle.exists():
            return True
        if time.monotonic() - self.asked > ASK_SECONDS:
            answer = subprocess.run(["squeue", "-h", "-j", self.job.job_id], capture_output=True, text=True)
            gone = "Invalid job id" in answer.stderr or not (answer.returncode or answer.stdout.strip())
            self.asked, self.misses = time.monotonic(), (self.misses + 1) * gone
        return self.misses > 1  # a shared file system may show the result late

    def result(self) -> Any:
        if not self.job.paths.result_pickle.exists():
            raise UncompletedJobError(self.job.job_id)
        return self.job.result()


class SlurmWorkers(Workers):
    """Workers that each run as one Slurm job.

    Args:
        size: The most jobs at once.
        folder: The folder for the jobs' scripts and logs.
        options: The options for sbatch. ``executor=local`` runs the jobs on this machine instead.
        device: The device that each job asks for on its own node.
        extras: The GPU speed-ups to use.
    """

    remote, poll_seconds = True, 2.0

    def __init__(
        self, size: int, folder: Path, options: Mapping[str, str], device: str, extras: frozenset[str]
    ) -> None:
        self.size, self.folder, self.device, self.extras = size, folder, device, extras
        self.jobs: list[Any] = []
        folder.mkdir(mode=0o700, exist_ok=True)  # the jobs' pickles hold the transcripts
        logging.getLogger("submitit").setLevel(logging.ERROR)
        if options.get("executor") == "local":
            self.executor: Any = submitit.LocalExecutor(folder, max_num_timeout=REQUEUES)
            self.executor.update_parameters(timeout_min=7 * 24 * 60)
        else:
            self.executor = submitit.SlurmExecutor(folder, max_num_timeout=REQUEUES)
            chosen = {key.replace("-", "_"): value for key, value in options.items()}
            # sbatch refuses two ways of asking for memory, or for cores.
            rivals = {"mem": {"mem_per_cpu", "mem_per_gpu"}, "cpus_per_task": {"cpus_per_gpu"}}
            defaults = {key: value for key, value in DEFAULTS.items() if not rivals.get(key, set()) & chosen.keys()}
            self.executor.update_parameters(job_name="dementia-nas", additional_parameters=defaults | chosen)

    def start(self, slot: int, work: Callable[[Runtime], None]) -> tuple[Assignment, Any]:
        """Submit a job that does ``work``, and return its assignment and the job. Any ``slot`` gets the same kind."""
        task = Assignment(work, self.device, self.extras)
        try:
            self.jobs.append(job := self.executor.submit(_Requeued(task)))
        except (FailedJobError, FailedSubmissionError) as error:
            raise InputError(f"sbatch refused the job: {error}") from None
        say(f"Submitted job {job.job_id}; its log is {job.paths.stderr}")
        return task, _Job(job) if isinstance(job, submitit.SlurmJob) else job

    def is_death(self, error: Exception) -> bool:
        """Return whether ``error`` means that a job ended without a result."""
        return type(error) is UncompletedJobError or "UncompletedJobError" in str(error)

    def close(self) -> None:
        """Cancel the unfinished jobs, and delete all the jobs' pickles, which hold transcripts."""
        for job in self.jobs:
            if not job.paths.result_pickle.exists():
                job.cancel(check=False)
            job.paths.submitted_pickle.unlink(missing_ok=True)
            job.paths.result_pickle.unlink(missing_ok=True)
