"""The options that say where a command runs. Loads without torch."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from nas.extras import require
from search_spaces.errors import InputError

if TYPE_CHECKING:
    from experiments.training.runtime import Runtime


@dataclass(frozen=True)
class Compute:
    """The options of a command that choose its device and its workers. Bad combinations raise ``InputError``.

    Attributes:
        device: The value of ``--device``.
        extras: The values of ``--gpu-extra``.
        workers: The number of workers, or None to work in this process.
        slurm: Whether the workers are Slurm jobs.
        slurm_options: The options to pass to sbatch.
    """

    device: str = "auto"
    extras: frozenset[str] = frozenset()
    workers: int | None = None
    slurm: bool = False
    slurm_options: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError("--workers must be 1 or more")
        if self.slurm_options and not self.slurm:
            raise InputError("--slurm-option has no effect without --slurm")
        if not self.slurm:
            return
        require("cluster", "--slurm", "submitit")
        if "executor" in self.slurm_options:
            if self.slurm_options != {"executor": "local"}:
                raise InputError("--slurm-option executor takes only the value local, and no sbatch option beside it")
        elif not shutil.which("sbatch"):
            raise InputError("--slurm needs sbatch, which is not on this machine. --workers alone runs here.")

    @property
    def record(self) -> dict[str, bool]:
        """The options that change a run's numbers by more than rounding, which the run must therefore store."""
        return {"bf16": "bf16" in self.extras}

    def runtime(self) -> Runtime:
        """Return this process's own runtime. With Slurm that is the CPU, since the device is the jobs' concern."""
        from experiments.training.runtime import CPU, choose_runtime

        return CPU if self.slurm else choose_runtime(self.device, self.extras)

    @contextmanager
    def started(self, folder: Path) -> Iterator[Runtime]:
        """Yield this process's runtime with its workers, and stop them afterwards. Slurm's logs go in ``folder``."""
        import torch

        from experiments.console import say
        from experiments.runs.folder import SLURM
        from nas.compute.workers import LocalWorkers, Workers

        runtime = self.runtime()
        if self.slurm:
            from nas.compute.slurm import SlurmWorkers

            crew: Workers = SlurmWorkers(
                self.workers or 1, folder / SLURM, self.slurm_options, self.device, self.extras
            )
        elif self.workers:
            devices, cores = [str(runtime.device)], torch.get_num_threads()
            if runtime.device.type == "cuda" and ":" not in self.device:
                devices = [f"cuda:{n}" for n in range(torch.cuda.device_count())]
            say(f"Workers: {self.workers}, with {max(1, cores // self.workers)} of {cores} threads each.")
            crew = LocalWorkers(self.workers, cores, devices, self.extras)
        else:
            yield runtime
            return
        with closing(crew):
            yield replace(runtime, crew=crew)
