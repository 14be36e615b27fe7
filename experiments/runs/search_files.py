"""What a search left in a run folder: its own, or the copy that a retraining keeps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from experiments.runs import paths
from experiments.runs.damage import damaged, verify
from experiments.runs.saved import SavedRun, read_json, read_log
from search_spaces.darts.topology import DARTS_OPERATIONS, EDGES, Cells
from search_spaces.errors import InputError

OUTCOME_COLUMNS = ("number", "state", "valid_loss", "seconds")


class DerivedCells(BaseModel):
    """The content of cells.json: a supernet's cells after its first epoch and after its best."""

    first: Cells
    best: Cells
    best_epoch: int = Field(ge=0)
    operations: tuple[str, ...] = DARTS_OPERATIONS  # the columns of the alphas


@dataclass(frozen=True)
class SearchFiles:
    """The trials of a search, and what its winning trial wrote."""

    trials: pd.DataFrame  # the settings are text, and missing where they did not apply
    winner: int | None
    winner_folder: Path | None
    cells: DerivedCells | None
    alphas: np.ndarray | None  # [epochs + 1, 2, edges, operations]


def settings_of(trials: pd.DataFrame) -> list[str]:
    """Return the columns of the table of ``trials`` that are settings."""
    return [column for column in trials if column not in OUTCOME_COLUMNS]


def completed(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of ``trials`` that ran to their end and have a loss."""
    return trials[(trials["state"] == "COMPLETE") & trials["valid_loss"].notna()]


def _read_alphas(path: Path, operations: int) -> np.ndarray:
    verify(path)
    try:
        with path.open("rb") as file:
            alphas = np.lib.format.read_array(file, allow_pickle=False).astype(float)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path}: cannot read the alphas: {error}") from None
    if alphas.shape[1:] != (2, len(EDGES), operations) or not len(alphas) or not np.isfinite(alphas).all():
        raise InputError(f"{path}: not finite alphas of shape [epochs + 1, 2, {len(EDGES)}, {operations}]")
    return alphas


def read_search(run: SavedRun) -> SearchFiles | None:
    """Return the search of ``run``, or None if it is not a search and keeps no copy of one."""
    root = run.folder / paths.SEARCH if run.scored else run.folder
    table = root / paths.TRIALS_TABLE
    if not table.exists() and (run.scored or (root / paths.LEADERBOARD).exists()) or run.scored and not run.genotype:
        return None
    trials = read_log(table, ["number"], ["valid_loss"]).sort_values("number")
    if "state" not in trials:
        raise damaged(table, "it has no column for state")
    origin = run.genotype.provenance if run.genotype else None
    if origin and len(trials) < origin.trials and not verify(table):
        raise damaged(table, f"it holds {len(trials)} of the search's {origin.trials} trials")
    winner = origin.trial if origin else None
    if winner is None and not origin and len(done := completed(trials)):
        winner = int(done.loc[done["valid_loss"].idxmin(), "number"])
    if winner is None:
        return SearchFiles(trials, None, None, None, None)
    folder = paths.trial_folder(root, winner)
    cells = read_json(folder / paths.CELLS, DerivedCells) if (folder / paths.CELLS).exists() else None
    operations = len(cells.operations if cells else DARTS_OPERATIONS)
    alphas = _read_alphas(folder / paths.ALPHAS, operations) if (folder / paths.ALPHAS).exists() else None
    return SearchFiles(trials, winner, folder, cells, alphas)
