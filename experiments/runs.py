"""Run folders: one command at a time, and only ever with the settings and data that the folder began with."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from experiments.console import say
from experiments.data import cache
from experiments.data.recording import Recording
from experiments.files import write_json
from experiments.sample import Sample, marks
from search_spaces.errors import InputError

FORMAT = 1
RUNS = Path("runs")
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
    out: Path | None, kind: str, sample: Sample, settings: Mapping[str, Any], growable: Sequence[str] = ()
) -> Iterator[Path]:
    """Lock and yield a new or resumed run's folder. Only the ``growable`` settings may differ from a resumed run's.

    Without ``out`` the name follows from the settings, which is how the same command finds its run again.
    """
    settings = json.loads(json.dumps(settings))
    fixed = {key: value for key, value in settings.items() if key not in growable}
    folder = out or RUNS / f"{kind}-{'demo-' if sample.synthetic else ''}{cache.digest(fixed)[:8]}"
    record = folder / "run.json"
    if not record.exists() and (taken := [name for name in _RESULTS if (folder / name).exists()]):
        raise InputError(
            f"{folder} is not a run folder, and its {taken[0]} could be overwritten. Choose another --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder} is in use by another command") from None
    with lock:
        if record.exists():
            _check_same(record, kind, fixed)
            say(f"Resuming {folder}.")
        for leftover in folder.rglob(".*.partial*"):
            leftover.unlink()
        about = {"format": FORMAT, "kind": kind, "corpus": sample.name, "synthetic": sample.synthetic}
        write_json(record, {**about, "task": settings["task"], "settings": settings, "versions": versions()})
        write_json(folder / "splits.json", sample.splits())
        yield folder


def _check_same(record: Path, kind: str, settings: Mapping[str, Any]) -> None:
    try:
        before = json.loads(record.read_bytes())
        old, new = {"kind": before["kind"], **before["settings"]}, {"kind": kind, **settings}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{record}: the file is damaged: {error!r}") from None
    keys = ["kind"] if old["kind"] != kind else [key for key in new if old.get(key) != new[key]]
    if keys:
        lines = "".join(f"\n  {key}: was {old.get(key)}, now {new[key]}" for key in keys)
        raise InputError(f"{record.parent} holds another run. Choose another --out, or restore:{lines}")


def count_scoring(test: Sequence[Recording], run: Path, names: Sequence[str] = ("",)) -> int:
    """Record that ``run`` scored the models ``names`` on ``test``; return the count so far on this machine."""
    ledger = cache.root() / "scored" / cache.digest(marks(test))
    ledger.mkdir(parents=True, exist_ok=True)
    for name in names:
        (ledger / cache.digest(str(run.resolve()), name)).touch()
    return sum(1 for _ in ledger.iterdir())
