"""What a search left in a run folder: its own, or the copy that a retraining keeps."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from experiments.runs import paths
from experiments.runs.damage import damaged, verify
from experiments.runs.saved import SavedRun, read_json, read_log
from search_spaces.branches.base import without_folders
from search_spaces.darts.topology import DARTS_OPERATIONS, EDGES, Cells
from search_spaces.errors import InputError

OUTCOME_COLUMNS = ("number", "state", "valid_loss", "seconds")
EFFECT_COLUMNS = [
    "marker", "title", "family", "unit", "contrast", "measure", "effect", "low", "high",
    "speakers", "mean", "reference_speakers", "reference_mean",
]  # fmt: skip
WINNER_COLUMNS = ["seed", "fold", "valid_loss"]  # of winners.csv, whose other columns say what the fold chose


class DerivedCells(BaseModel):
    """The content of cells.json: a supernet's cells after its first epoch and after its best."""

    first: Cells
    best: Cells
    best_epoch: int = Field(ge=0)
    operations: tuple[str, ...] = DARTS_OPERATIONS  # the columns of the alphas


@dataclass(frozen=True)
class SearchFiles:
    """The trials of a search, and what its winning trial wrote.

    Attributes:
        trials: A row for each trial. Its settings are text, and missing where they did not apply.
        winner: The number of the chosen trial. An ensemble has none.
        winner_folder: The folder of that trial.
        cells: The cells that its supernet derived.
        alphas: The weights of its supernet's operations, [epochs + 1, 2, edges, operations].
    """

    trials: pd.DataFrame
    winner: int | None
    winner_folder: Path | None
    cells: DerivedCells | None
    alphas: np.ndarray | None


@dataclass(frozen=True)
class EnsembleFiles:
    """The tables of a search of the auto space, all of which come from its training speakers.

    Attributes:
        leaderboard: A row for each candidate, with the least loss first. Its layer is text.
        families: A row for each family, with the heaviest first.
        markers: A row for each marker and contrast, with the largest effect first.
        scores: The ensemble's held-out scores, as its genotype records them.
        in_networks: The short names of the encoders that its trained networks read.
    """

    leaderboard: pd.DataFrame
    families: pd.DataFrame
    markers: pd.DataFrame
    scores: dict[str, float]
    in_networks: frozenset[str] = frozenset()

    @property
    def metric(self) -> str:
        """The metric that the tables give beside the loss, which is "auc" or "rmse"."""
        return "rmse" if "rmse" in self.scores else "auc"

    @property
    def layers(self) -> pd.DataFrame:
        """The rows of the leaderboard that read an encoder, in the order of their family, pooling and layer."""
        rows = self.leaderboard.dropna(subset="layer").drop(columns="candidate")
        rows = rows.sort_values("layer", key=lambda layer: pd.to_numeric(layer, errors="coerce"))
        return rows.sort_values(["family", "pooling"], kind="stable", ignore_index=True)

    @property
    def dropped(self) -> list[str]:
        """The encoders that the search tried and that no member reads."""
        weights = self.layers.groupby("family")["weight"].sum()
        # The search numbers a family whose name is taken.
        return [one for one in weights.index[weights == 0] if not {one, re.sub(r"-\d$", "", one)} & self.in_networks]

    @property
    def found_signal(self) -> bool:
        """Whether the held-out loss is below that of knowing nothing by more than luck would put it."""
        return bool(evidence(self.scores) > least_evidence(len(self.families)))


def evidence(scores: Mapping[str, float]) -> float:
    """Return the log-likelihood, over all speakers, by which an ensemble's held-out ``scores`` beat knowing nothing."""
    loss, chance = scores["loss"], scores["chance_loss"]
    each = math.log(max(chance, 1e-12) / max(loss, 1e-12)) / 2 if "rmse" in scores else chance - loss
    return scores["speakers"] * each


def least_evidence(families: int) -> float:
    """Return the evidence that a search of so many ``families`` exceeds with about 1 in 20 sets of shuffled labels.

    It is far above 0, because each candidate's penalty and calibration were chosen with all the training speakers. It
    hardly depends on the task or the number of speakers. The benchmark tests.benchmarks.luck checks it.
    """
    return 5.5 + 2 * math.log(families)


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


def read_ensemble(run: SavedRun) -> EnsembleFiles | None:
    """Return the tables of the auto search of ``run``, or None if it is no such search and keeps no copy of one."""
    root = run.search_folder
    if not run.genotype or "chance_loss" not in (scores := run.genotype.provenance.search.get("scores", {})):
        return None
    if root != run.folder and not (root / paths.LEADERBOARD).exists():
        return None
    networks = (member.architecture for member in run.genotype.members if member.learner.kind == "gradient")
    metrics = ["loss", "rmse" if "rmse" in scores else "auc"]
    sides = [f"{metric}_{side}" for metric in metrics for side in ("alone", "with", "without")]
    numbers = EFFECT_COLUMNS[EFFECT_COLUMNS.index("effect") :]
    return EnsembleFiles(
        _read_table(root / paths.LEADERBOARD, ["candidate", "family", "layer", "pooling"], [*metrics, "weight"]),
        _read_table(root / paths.FAMILIES, ["family"], ["weight", *sides]).sort_values(
            "weight", ascending=False, kind="stable", ignore_index=True
        ),
        _read_table(root / paths.EFFECTS, EFFECT_COLUMNS[: -len(numbers)], numbers),
        scores,
        frozenset(without_folders(one.encoder) for model in networks for one in model.branches.values() if one.encoder),
    )


def read_fold_weights(run: SavedRun) -> pd.DataFrame | None:
    """Return each family's weight in each outer fold of ``run``, or None if it is no evaluation of the auto space.

    There is a row for each fold, and a column for each family with the heaviest first.
    """
    if run.about.kind != "evaluate" or "families" not in run.about.settings:
        return None
    families = [name for name in read_log(run.folder / paths.WINNERS, [], []) if name not in WINNER_COLUMNS]
    weights = read_log(run.folder / paths.WINNERS, [], families)[families].fillna(0)
    return weights[weights.mean().sort_values(ascending=False, kind="stable").index]


def _read_table(path: Path, texts: list[str], numbers: list[str]) -> pd.DataFrame:
    table = read_log(path, [], numbers)
    if missing := [column for column in texts if column not in table]:
        raise damaged(path, f"it has no column for {', '.join(missing)}")
    return table


def read_search(run: SavedRun) -> SearchFiles | None:
    """Return the trials of the search of ``run``, or None if it ran none or keeps no copy of them."""
    root = run.search_folder
    table = root / paths.TRIALS_TABLE
    copied = root != run.folder
    if not table.exists() and (copied or (root / paths.LEADERBOARD).exists()) or copied and not run.genotype:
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
