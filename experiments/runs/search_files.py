"""What a search left in a run folder: its own, or the copy that a retraining keeps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from experiments.runs.saved import SavedRun, read_json, read_log
from search_spaces.errors import InputError
from search_spaces.genotype import DARTS_OPERATIONS, EDGES, Cells

OUTCOME_COLUMNS = ("number", "state", "valid_loss", "seconds")


class DerivedCells(BaseModel):
    first: Cells
    best: Cells
    best_epoch: int = Field(ge=0)
    operations: tuple[str, ...] = DARTS_OPERATIONS  # the columns of the alphas


@dataclass(frozen=True)
class SearchFiles:
    trials: pd.DataFrame  # the settings are text, and missing where they did not apply
    winner: int | None
    winner_folder: Path | None
    cells: DerivedCells | None
    alphas: np.ndarray | None  # [epochs + 1, 2, edges, operations]


def settings_of(trials: pd.DataFrame) -> list[str]:
    return [column for column in trials if column not in OUTCOME_COLUMNS]


def completed(trials: pd.DataFrame) -> pd.DataFrame:
    return trials[(trials["state"] == "COMPLETE") & trials["valid_loss"].notna()]


def _read_alphas(path: Path, operations: int) -> np.ndarray:
    try:
        with path.open("rb") as file:
            alphas = np.lib.format.read_array(file, allow_pickle=False).astype(float)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path}: cannot read the alphas: {error}") from None
    if alphas.shape[1:] != (2, len(EDGES), operations) or not len(alphas) or not np.isfinite(alphas).all():
        raise InputError(f"{path}: not finite alphas of shape [epochs + 1, 2, {len(EDGES)}, {operations}]")
    return alphas


def read_search(run: SavedRun) -> SearchFiles | None:
    """None when the run is not a search and keeps no copy of one."""
    root = run.folder / "search" if run.scored else run.folder
    if run.scored and not (root / "trials.csv").exists():
        return None
    trials = read_log(root / "trials.csv", ["number"], ["valid_loss"]).sort_values("number")
    if "state" not in trials:
        raise InputError(f"{root / 'trials.csv'}: damaged table: no column for state")
    winner = run.genotype.provenance.trial if run.genotype else None
    if winner is None and len(done := completed(trials)):
        winner = int(done.loc[done["valid_loss"].idxmin(), "number"])
    if winner is None:
        return SearchFiles(trials, None, None, None, None)
    folder = root / "trials" / f"{winner:04d}"
    cells = read_json(folder / "cells.json", DerivedCells) if (folder / "cells.json").exists() else None
    operations = len(cells.operations if cells else DARTS_OPERATIONS)
    alphas = _read_alphas(folder / "alphas.npy", operations) if (folder / "alphas.npy").exists() else None
    return SearchFiles(trials, winner, folder, cells, alphas)
