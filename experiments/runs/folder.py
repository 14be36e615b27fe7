"""Run folders: one command at a time, and only ever with the settings and data that the folder began with."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from experiments.console import say
from experiments.features import cache
from experiments.corpus.recording import Recording
from experiments.files import sweep, write_json
from experiments.corpus.sample import Sample, marks
from search_spaces.errors import InputError

FORMAT = 1
RUNS = Path("runs")
SLURM = "slurm"  # in a run folder: the logs of jobs, which may outlive the command that submitted them
SHARED_WAIT = 10  # seconds
_RESULTS = (
    "genotype.json",
    "trials.csv",
    "predictions.csv",
    "metrics.json",
    "history.csv",
    "trials",
    "parts",
    "weights",
)


def versions() -> dict[str, str]:
    found = {}
    for package in ("dementia-nas", "torch", "transformers", "optuna", "numpy"):
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            found[package] = "not installed"
    return found


@contextmanager
def run_folder(
    out: Path | None,
    kind: str,
    sample: Sample,
    settings: Mapping[str, Any],
    growable: Sequence[str] = (),
    *,
    given: Collection[str] = (),
    shared: bool = False,
) -> Iterator[Path]:
    """Lock and yield a new or resumed run's folder. Only the ``growable`` settings may differ from a resumed run's.

    Without ``out`` the name follows from the settings, which is how the same command finds its run again.
    ``given`` are the settings that the user chose. A ``shared`` folder is locked only while it is checked, and the
    commands in it claim each piece of work.
    """
    settings = json.loads(json.dumps(settings))
    folder = out or RUNS / run_name(kind, sample, settings, growable)
    record = folder / "run.json"
    if not record.exists() and (taken := [name for name in _RESULTS if (folder / name).exists()]):
        raise InputError(
            f"{folder} is not a run folder, and its {taken[0]} could be overwritten. Choose another --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=SHARED_WAIT if shared else 0)
    except Timeout:
        raise InputError(f"{folder} is in use by another command") from None
    try:
        if record.exists():
            _check_same(record, kind, settings, growable)
            say(f"Resuming {folder}.")
        sweep(folder, shared or (folder / SLURM).exists())
        sweep(cache.root(), shared=True)
        about = {"format": FORMAT, "kind": kind, "corpus": sample.name, "synthetic": sample.synthetic}
        about |= {"task": settings["task"], "settings": settings, "given": sorted(given), "versions": versions()}
        write_json(record, about)
        write_json(folder / "splits.json", sample.splits())
        if shared:
            lock.release()
        yield folder
    finally:
        lock.release()


def run_name(kind: str, sample: Sample, settings: Mapping[str, Any], growable: Sequence[str]) -> str:
    fixed = {key: value for key, value in settings.items() if key not in growable}
    return f"{kind}-{'demo-' if sample.synthetic else ''}{cache.digest(fixed)[:8]}"


def _check_same(record: Path, kind: str, settings: Mapping[str, Any], growable: Sequence[str]) -> None:
    try:
        before = json.loads(record.read_bytes())
        old, new = {"kind": before["kind"], **before["settings"]}, {"kind": kind, **settings}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{record}: the file is damaged: {error!r}") from None
    keys = ["kind"] if old["kind"] != kind else [key for key in new | old if old.get(key) != new.get(key)]
    if keys := [key for key in keys if key not in growable]:
        lines = "".join(f"\n  {key}: was {old.get(key, 'not set')}, now {new.get(key, 'not set')}" for key in keys)
        raise InputError(f"{record.parent} holds another run. Choose another --out, or restore:{lines}")


def count_scoring(test: Sequence[Recording], run: Path, names: Sequence[str] = ("",)) -> int:
    """Record that ``run`` scored the models ``names`` on ``test``; return the count so far on this machine."""
    ledger = cache.root() / "scored" / cache.digest(marks(test))
    ledger.mkdir(parents=True, exist_ok=True)
    for name in names:
        (ledger / cache.digest(str(run.resolve()), name)).touch()
    return sum(1 for _ in ledger.iterdir())
