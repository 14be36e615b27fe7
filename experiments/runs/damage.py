"""Finds damaged files in a run folder, and clears away those that a resumed run can safely make again.

A file is checked against its checksum. Version 0.2 wrote none, so a file without one is checked by what it must
contain. Loads without torch.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from experiments.checksums import TENSORS, Checksums
from experiments.console import say
from experiments.runs import paths
from experiments.runs.journal import check_journal
from experiments.runs.record import RunRecord
from search_spaces.errors import InputError
from search_spaces.genotype import read_genotype
from search_spaces.spec import load_json

LARGEST_WEIGHT = np.float64(1e15)  # far above any trained weight or variance, and below most garbled ones
INCOMPLETE = "a part of it is missing"


def damaged(path: Path, cause: object) -> InputError:
    """Return the error for the file at ``path``, which is damaged as ``cause`` says."""
    return InputError(
        f"{path}: the file is damaged: {cause}. Restore it, or delete it and run the command that made it again."
    )


def verify(path: Path) -> bool:
    """Raise an error if the file at ``path`` is damaged, and return whether a checksum vouches for it."""
    checksums = Checksums.covering(path)
    if cause := _fault(path, checksums):
        raise damaged(path, cause)
    return bool(checksums and checksums.knows(path))


def verify_stored_work(folder: Path, record: RunRecord) -> None:
    """Raise an error if a journal or any finished work is damaged in ``folder``, whose run has this ``record``."""
    check_journals(folder, record)
    checksums = Checksums.read(folder)
    for path in filter(_is_work, paths.stored_files(folder, record.kind)):
        unfinished = path.parent.name == paths.CHECKPOINTS or path == paths.checkpoint_of(path)
        if not unfinished and (cause := _fault(path, checksums)):
            raise damaged(path, cause)


def check_journals(folder: Path, record: RunRecord) -> None:
    """Raise an error if the journal of any search is damaged in ``folder``, whose run has this ``record``."""
    searches = [folder] if record.kind == "search" and "storage" not in record.settings else []
    for name in {paths.FOLDS, paths.SYSTEMS}.intersection(paths.SUBFOLDERS[record.kind]):
        searches += sorted(place for place in (folder / name).glob("*") if place.is_dir())
    for search in searches:
        check_journal(search)


def discard_damaged_work(folder: Path, kind: str) -> None:
    """Remove the damaged work of the run of this ``kind`` in ``folder``, so that the run does that work again."""
    checksums = Checksums.read(folder)
    for path in filter(_is_work, paths.stored_files(folder, kind)):
        stale, cause = [path], _fault(path, checksums)
        # A part and a winner each mark a job as done, so they also go when another output of that job is lost.
        if (
            not cause
            and kind == "retrain"
            and path.parent.name == paths.PARTS
            and not any(path.is_relative_to(folder / name) for name in (paths.BASELINES, paths.INNER))
            and path.suffix == ".json"
        ):
            cause = _lost(path := paths.weights_of(path), checksums)
            stale.append(path)
        elif not cause and path.name == paths.WINNER:
            cause = _lost(path := path.with_name(paths.GENOTYPE), checksums)
        if cause:
            say(f"{path} is {'damaged: ' * path.exists()}{cause}. It will be made again.")
            for file in stale:
                file.unlink(missing_ok=True)


def read_part(path: Path, valid: int | None, test: int) -> dict[str, Any]:
    """Return the part at ``path``, which must hold outputs for ``test`` rows, and for ``valid`` ones if given."""
    part = load_json(path)
    if len(part["test"]) != test or valid not in (None, len(part["valid"])):
        raise damaged(path, "it does not hold an output for each recording")
    return dict(part)


def _is_work(path: Path) -> bool:
    """Return whether a run that finds no file at ``path`` makes it again."""
    return (
        path.parent.name in (paths.PARTS, paths.CHECKPOINTS, paths.CANDIDATES)
        or path.suffix in TENSORS
        or path.name == paths.WINNER
        or path.match("rerun*.json")
    )


def _lost(path: Path, checksums: Checksums) -> str | None:
    return _fault(path, checksums) if path.exists() else "missing"


def _fault(path: Path, checksums: Checksums | None) -> str | None:
    """Return what is wrong with a file, or None if it is sound or has just been removed."""
    try:
        if checksums and (same := checksums.matches(path)) is not None:
            return None if same else "its content has changed since it was written"
        if path.suffix in TENSORS:
            _check_tensors(path)
        elif path.name == paths.GENOTYPE:
            read_genotype(path)
        elif _is_work(path):
            _check_result(path, json.loads(path.read_bytes()))
    except FileNotFoundError:
        pass
    except (ValueError, SafetensorError, InputError) as error:
        return str(error)
    except KeyError, TypeError, AttributeError:
        return INCOMPLETE
    return None


def _check_tensors(path: Path) -> None:
    with safe_open(path, "np") as file:
        json.loads(file.metadata()["notes"])
        for name in list(file.keys()) if path.parent.name == paths.WEIGHTS else ():
            _require((np.abs(file.get_tensor(name)) < LARGEST_WEIGHT).all(), "a weight is out of all range")


def _check_result(path: Path, result: dict[str, Any]) -> None:
    """Check a winner, a part, a stage of a trial or a rerun. A key that is missing raises KeyError."""
    if path.name == paths.WINNER:
        place = paths.fold_folder(path.parents[2], result["seed"], result["fold"])
        _require(place == path.parent and math.isfinite(result["valid_loss"]), "it is not this fold's winner")
    elif path.parent.name == paths.PARTS:
        epochs, outputs = [row["epoch"] for row in result["history"]], result["valid"] + result["test"]
        _require(epochs == list(range(1, len(epochs) + 1)), "an epoch is missing")
        _require(all(math.isfinite(sum(row)) for row in outputs + result["layers"]), "an output is not finite")
        _require(all(abs(sum(row) - 1) < 1e-5 for row in outputs if len(row) > 1), "its probabilities do not sum to 1")
    elif path.parent.name == paths.CHECKPOINTS:
        _require("history" in result and ("loss" in result or {"chosen", "summary"} <= result.keys()), INCOMPLETE)
    else:
        _require(result.keys(), INCOMPLETE)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
