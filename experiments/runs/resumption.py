"""Decides whether a command may resume the run that a folder holds. Nothing here writes."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from experiments.corpus.sample import Sample
from experiments.runs import paths
from experiments.runs.record import RunRecord
from experiments.runs.recordings import changed_recordings
from search_spaces.errors import InputError
from search_spaces.genotype import read_genotype

DATA_KEYS = ("data", "training data")  # the settings that are digests of the recordings
OPTIONS = {"search.trials": "--trials ", "training.seeds": "--seeds ", "repeats": "--repeats "}


def check_same(folder: Path, before: RunRecord, now: RunRecord, sample: Sample, growable: Sequence[str]) -> None:
    """Refuse a command whose settings or recordings are not those of the run, and name each difference.

    Args:
        folder: The run folder.
        before: The record that the folder holds.
        now: The record of the command.
        sample: The command's recordings.
        growable: The settings that may differ.
    """
    if before.kind != now.kind:
        lines = [f"kind: was {before.kind}, now {now.kind}"]
    else:
        old, new = before.settings, now.settings
        keys = [key for key in new | old if old.get(key) != new.get(key) and key not in growable]
        lines = [f"{k}: was {old.get(k, 'not set')}, now {new.get(k, 'not set')}" for k in keys if k not in DATA_KEYS]
        if len(lines) < len(keys):
            lines += changed_recordings(folder, sample, now.task, training_only=now.kind == "search")
    if lines:
        raise InputError("\n  ".join([f"{folder} holds another run. Choose another --out, or restore:", *lines]))


def check_no_smaller(folder: Path, now: RunRecord, growable: Sequence[str], baselines: Collection[str] | None) -> None:
    """Refuse a command that would replace finished results with fewer. A run that never finished may be cut short.

    Args:
        folder: The run folder.
        now: The record of the command.
        growable: The settings that count the trials, reruns, seeds or repeats.
        baselines: The baselines that the command runs, or None if the user has no choice of them.
    """
    for key in growable:
        if (asked := now.settings.get(key)) is not None and asked < (finished := _finished(folder, now, key)):
            raise InputError(
                f"{folder} holds the finished results of {finished} {key.rpartition('.')[2]}, which {asked} would "
                f"replace. Ask for {OPTIONS.get(key, f'--set {key}=')}{finished} or more, or choose another --out."
            )
    if baselines is not None and not (scored := _scored_baselines(folder)) <= set(baselines):
        raise InputError(
            f"{folder} holds the scores of {', '.join(sorted(scored - set(baselines)))}, which would be lost. "
            f"Add --baselines {','.join(sorted({*scored, *baselines}))}, or choose another --out."
        )


def _finished(folder: Path, record: RunRecord, key: str) -> int:
    """Return the value of a growable setting that the results in the folder were made with, or 0 if it has none."""
    with suppress(InputError):
        if record.kind == "search":
            return int(read_genotype(folder / paths.GENOTYPE).provenance.search.get(key.removeprefix("search."), 0))
        from experiments.evaluation.predictions import read_predictions  # which loads pandas

        return int(read_predictions(folder / paths.PREDICTIONS)["seed"].nunique())
    return 0


def _scored_baselines(folder: Path) -> set[str]:
    from experiments.runs.saved import Results, read_json  # which loads pandas

    with suppress(InputError):
        return set(read_json(folder / paths.METRICS, Results).baselines)
    return set()
