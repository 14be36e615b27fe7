"""Opens a run folder for a command: one at a time, and only with the settings and data that the folder began with."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from experiments.checksums import Checksums
from experiments.console import say
from experiments.corpus.listing import some
from experiments.corpus.naming import outcome_names
from experiments.corpus.recording import Recording
from experiments.corpus.sample import Sample, marks
from experiments.features import cache
from experiments.files import make_private, sweep, write_json
from experiments.runs import paths
from experiments.runs.damage import check_journals, discard_damaged_work
from experiments.runs.paths import RUNS, SLURM
from experiments.runs.record import FORMAT, Kind, RunRecord, find_record, read_record, versions
from experiments.runs.recordings import write_recordings
from experiments.runs.resumption import check_no_smaller, check_same
from experiments.stamps import is_ours
from search_spaces.errors import InputError

SHARED_WAIT = 60  # seconds for which a command waits while another checks a folder that they share


@contextmanager
def run_folder(
    out: Path | None,
    kind: Kind,
    sample: Sample,
    settings: Mapping[str, Any],
    growable: Sequence[str] = (),
    *,
    given: Collection[str] = (),
    unread: Collection[str] = (),
    shared: bool = False,
    baselines: Collection[str] | None = None,
    outcome: Sequence[str] = (),
    plan: str | None = None,
) -> Iterator[Path]:
    """Lock and yield the folder of a new or resumed run. A command that is refused has changed nothing.

    Args:
        out: The folder. Without one, its name follows from the settings, which is how a command finds its run again.
        kind: The command.
        sample: The run's recordings.
        settings: All that decides the results. A resumed run must have the same.
        growable: The keys of the settings that may be larger than those of a resumed run.
        given: The keys of the settings that the user chose.
        unread: The keys of the settings that have no effect in this run, and so may differ too.
        shared: Whether several commands may work in the folder at once, each claiming its pieces of work. The folder
            is then locked only while it is checked.
        baselines: The baselines that the command runs, if the user chooses them. They must include the run's own.
        outcome: The names of the classes or of the score, if not those that the training recordings give.
        plan: The digest of the search that an evaluation scores.
    """
    settings = json.loads(json.dumps(settings))
    folder, name = find_run(out, kind, sample, settings, free := [*growable, *unread, *_either(kind, settings)])
    record = RunRecord(
        format=FORMAT, name=name, kind=kind, corpus=sample.name, synthetic=sample.synthetic, task=settings["task"],
        settings=dict(settings), given=sorted(given), versions=versions(), plan=plan,
        outcome=tuple(outcome or outcome_names(sample.train, settings["task"])),
    )  # fmt: skip
    if before := _earlier_run(folder, kind):  # asked before locking too, which would leave a file in a user's folder
        check_same(folder, before, record, sample, free)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    lock = FileLock(folder / paths.LOCK, mode=0o600)
    try:
        lock.acquire(timeout=SHARED_WAIT if shared else 0)
    except Timeout:
        raise InputError(f"{folder} is in use by another command") from None
    try:
        if before := _earlier_run(folder, kind):
            check_same(folder, before, record, sample, free)
            check_no_smaller(folder, record, growable, baselines)
            check_journals(folder, record)
            say(f"Resuming {folder}.")
            _sweep(folder, kind, shared or (folder / SLURM).exists())
            discard_damaged_work(folder, kind)
        sweep(cache.root(), shared=True)
        _track(folder, kind, before)
        _make_private(folder, kind)
        write_json(folder / paths.RECORD, record.model_dump())
        write_recordings(folder, sample, record.task)
        if shared:
            lock.release()
        yield folder
    finally:
        lock.release()


def find_run(
    out: Path | None, kind: str, sample: Sample, settings: Mapping[str, Any], free: Collection[str]
) -> tuple[Path, str]:
    """Return the folder and the name of a run, which are the same whenever the same command is given.

    A run keeps the name that it began with, even if a later version would name it otherwise.

    Args:
        out: The folder, if the user named one.
        kind: The command.
        sample: The run's recordings.
        settings: All that decides the results.
        free: The keys of the settings that may differ within one run.
    """

    free = [*free, *_either(kind, settings)]

    def fixed(values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in json.loads(json.dumps(values)).items() if key not in free}

    stem = f"{kind}-{'demo-' if sample.synthetic else ''}"
    name = stem + cache.digest(fixed(settings))[:8]
    for folder in [out] if out else [RUNS / name, *sorted(RUNS.glob(stem + "[0-9a-f]" * 8))]:
        before = find_record(folder)
        if before and fixed(before.settings) == fixed(settings):
            return folder, before.name
    return out or RUNS / name, name


def _either(kind: str, settings: Mapping[str, Any]) -> list[str]:
    """Return the keys of the precisions that are left to the hardware, and so go on with a run begun in any.

    A retraining keeps its models, which must predict as they did.
    """
    precisions = [] if kind == "retrain" else [key for key in settings if key.endswith(".precision")]
    return [key for key in precisions if settings[key] == "auto"]


def count_scoring(test: Sequence[Recording], run: Path, names: Sequence[str] = ("",)) -> int:
    """Record that ``run`` scored the models ``names`` on ``test``, and return the count so far on this machine."""
    ledger = cache.folder("scored") / cache.digest(marks(test))
    ledger.mkdir(0o700, parents=True, exist_ok=True)
    for name in names:
        (ledger / cache.digest(str(run.resolve()), name)).touch(0o600)
    return sum(1 for _ in ledger.iterdir())


def _earlier_run(folder: Path, kind: str) -> RunRecord | None:
    """Return the record of the run in the folder, or None if a new run can begin there without replacing a file."""
    if folder.is_file():
        raise InputError(f"--out {folder}: it is a file. Name a folder.")
    # Listed before the record is looked for, because a command that shares the folder writes the record first.
    taken = sorted(path.name for path in folder.glob("*") if paths.is_output(path.name, kind))
    if (folder / paths.RECORD).exists():
        return read_record(folder)
    if taken:
        raise InputError(
            f"{folder} is not a run folder, and its {some(taken)} could be overwritten. Choose another --out."
        )
    return None


def _sweep(folder: Path, kind: str, shared: bool) -> None:
    sweep(folder, shared, nested=False)
    for name in paths.SUBFOLDERS[kind]:
        sweep(folder / name, shared)


def _track(folder: Path, kind: str, before: RunRecord | None) -> None:
    """Keep checksums from now on. A run that has none gets them for its files, which have just been checked."""
    checksums, files = Checksums.read(folder), []
    if before and not checksums.files:
        files = [path for path in folder.iterdir() if paths.is_output(path.name, kind) or _is_report(path)]
        files = list(filter(Path.is_file, files))
        # Without a checksum, a file is kept when it is replaced. That suits those that users edit, and damaged ones.
        doubtful = [paths.GENOTYPE, paths.JOURNAL, "*.md", "*.tex", "comparison.csv", "table*.csv", "fig*.csv"]
        doubtful += [paths.PREDICTIONS] * (not _has_sound_predictions(folder))
        files = [path for path in files + paths.stored_files(folder, kind) if not any(map(path.match, doubtful))]
    checksums.track(paths.SUBFOLDERS[kind], files)


def _has_sound_predictions(folder: Path) -> bool:
    from experiments.runs.saved import open_run  # which loads pandas

    with suppress(InputError):
        return open_run(folder).predictions is not None
    return False


def _make_private(folder: Path, kind: str) -> None:
    """Close the run's files to other users, and the folder too unless the user keeps other things in it."""
    others = False
    for path in folder.iterdir():
        if paths.is_output(path.name, kind) or paths.is_housekeeping(path.name):
            for inner in (path, *path.rglob("*")):
                make_private(inner)
        else:
            job_logs = path.name == SLURM and not path.stat().st_mode & 0o077  # a user's own would be open
            others |= not (job_logs or _is_report(path))
    if not others:
        make_private(folder)


def _is_report(path: Path) -> bool:
    return path.name == paths.REPORT and path.is_file() and is_ours(path)
