"""A finished run, read back from its folder. A damaged file is an error that names it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, RootModel

from experiments.corpus.listing import some
from experiments.evaluation.metrics import point_metrics
from experiments.evaluation.outcomes import outcomes_of
from experiments.evaluation.predictions import OUTPUT_COLUMNS, read_predictions
from experiments.evaluation.tables import Table
from experiments.runs import paths
from experiments.runs.damage import damaged, read_part, verify, verify_stored_work
from experiments.runs.facts import Facts
from experiments.runs.record import RunRecord, read_record
from experiments.runs.recordings import read_splits
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype, read_genotype
from search_spaces.spec import load_json, validated

SYNTHETIC = "synthetic demo"


class Entry(BaseModel):
    """One metric: its mean and deviation over seeds, its interval over speakers, and each seed's value."""

    mean: float | None
    std: float | None = None
    low: float | None = None
    high: float | None = None
    seeds: list[float | None] = []


class Difference(BaseModel):
    """The model's metric minus a reference's, with its interval and p-value."""

    difference: float | None
    low: float | None
    high: float | None
    p: float | None


class Reference(BaseModel):
    """The metrics of a baseline or a control, and the model's differences from them."""

    test: dict[str, Entry]
    versus: dict[str, Difference] = {}


class Results(BaseModel):
    """The content of metrics.json."""

    test: dict[str, Entry]
    speakers: int
    recordings: int
    answers: int | None = None
    times_scored: int
    clinical: dict[str, Any] = {}
    baselines: dict[str, Reference] = {}
    controls: dict[str, Reference] = {}
    verdict: list[str] = []


def read_json[M: BaseModel](path: Path, model: type[M]) -> M:
    """Return the JSON file at ``path`` as a ``model``, after checking its checksum if it has one."""
    verify(path)
    return validated(model, load_json(path), path)


def read_log(path: Path, counters: list[str], measures: list[str]) -> pd.DataFrame:
    """Return a CSV file of a run as a table of text, apart from the columns that are named here.

    Args:
        path: The file.
        counters: The columns of whole numbers.
        measures: The columns of real numbers, which become NaN where they are not finite.
    """
    verify(path)
    try:
        frame = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""], index_col=False)
        if missing := [column for column in counters + measures if column not in frame]:
            raise ValueError(f"no column for {', '.join(missing)}")
        frame = frame.astype(dict.fromkeys(counters, int) | dict.fromkeys(measures, float))
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: damaged table: {error}") from None
    frame[measures] = frame[measures].where(np.isfinite(frame[measures]))
    return frame


@dataclass
class SavedRun:
    """A run of any command but reproduce, whose files are read and checked when they are first needed."""

    folder: Path
    about: RunRecord

    @property
    def source(self) -> str:
        """What every figure and table of the run says about its data."""
        return SYNTHETIC if self.about.synthetic else f"measured on {self.about.corpus}"

    @property
    def scored(self) -> bool:
        """Whether the run predicts a test set, which neither a search nor a final retraining does."""
        return self.about.kind != "search" and not self.final

    @property
    def final(self) -> bool:
        """Whether the run trained a model on everyone."""
        return bool(self.about.settings.get("final"))

    @property
    def search_folder(self) -> Path:
        """Where the files of the search behind the run lie, if it has any."""
        return self.folder if self.about.kind == "search" else self.folder / paths.SEARCH

    @cached_property
    def facts(self) -> Facts | None:
        """What is known of the training of the run's model, if it has one and that was stored."""
        return read_json(path, Facts) if (path := self.folder / paths.FACTS).exists() else None

    @cached_property
    def references(self) -> dict[str, pd.DataFrame]:
        """The labelled predictions of each baseline and control, if they were stored."""
        if not (path := self.folder / paths.REFERENCES).exists():
            return {}
        verify(path)
        return {str(name): rows for name, rows in read_predictions(path).dropna(subset="label").groupby("system")}

    @cached_property
    def genotype(self) -> Genotype | None:
        """The run's genotype. A nested evaluation has none, and nor has a search that has not finished."""
        path = self.folder / paths.GENOTYPE
        return read_genotype(path) if path.exists() and self.about.kind != "evaluate" else None

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The rows of predictions.csv that have a label."""
        if self.final:
            raise InputError(f"{self.folder}: a final model has no test set. `dementia-nas score` tests it elsewhere.")
        if not self.scored:
            raise InputError(f"{self.folder}: a search scores no test set. Retrain its genotype first.")
        vouched = verify(path := self.folder / paths.PREDICTIONS)
        frame = read_predictions(path)
        try:
            outcomes_of(frame, self.about.task)
        except InputError as error:
            raise damaged(path, error) from None
        if not vouched and (cause := self._missing_rows(frame) or self._changed_values(frame)):
            raise damaged(path, cause)
        return frame[frame["label"].notna()]

    @cached_property
    def results(self) -> Results:
        """The content of metrics.json."""
        return read_json(self.folder / paths.METRICS, Results)

    @cached_property
    def comparison(self) -> list[Table]:
        """The tables that set the model beside its baselines and the published results."""
        return read_json(self.folder / paths.COMPARISON, RootModel[list[Table]]).root

    def verify(self) -> None:
        """Raise an error if the run's journals, parts, weights, winners or predictions are damaged."""
        verify_stored_work(self.folder, self.about)
        if self.scored:
            _ = self.predictions

    def _missing_rows(self, frame: pd.DataFrame) -> str | None:
        """Say which seeds or recordings the predictions lack."""
        settings, splits = self.about.settings, read_splits(self.folder)
        seeds = settings.get("repeats" if self.about.kind == "evaluate" else "training.seeds")
        if frame["seed"].nunique() != seeds:
            return f"it holds {frame['seed'].nunique()} seeds, and the run has {seeds}"
        expected = set(splits.train if self._cross_validated else splits.test)
        for seed, ids in frame.groupby("seed")["id"]:
            if absent := sorted(expected - set(ids)):
                return f"seed {seed} has no row for {some(absent)}"
        return None

    def _changed_values(self, frame: pd.DataFrame) -> str | None:
        """Say which other file of the run the predictions contradict."""
        stored, task = self.results.test, self.about.task
        for name, value in point_metrics(frame, task).items():
            if name in stored and not np.isclose(value or 0, stored[name].mean or 0):
                return f"its {name} is not that in {paths.METRICS}"
        protocol, folds = (self.about.settings.get(f"training.{key}", 0) for key in ("protocol", "folds"))
        if self._cross_validated or (protocol == "vote" and task != "mmse"):
            return None
        for seed, rows in frame.groupby("seed"):  # each row is then the mean of its seed's parts
            parts = [paths.part_path(self.folder, seed, fold) for fold in range(1 if protocol == "holdout" else folds)]
            if parts and all(part.exists() and not verify(part) for part in parts):
                found = rows.set_index("id").loc[read_splits(self.folder).test, OUTPUT_COLUMNS[task]].to_numpy()
                outputs = [np.array(read_part(part, None, len(found))["test"])[:, -found.shape[1] :] for part in parts]
                if not np.allclose(np.mean(outputs, 0), found, atol=1e-6):
                    return f"it disagrees with {some(parts)}"
        return None

    @property
    def _cross_validated(self) -> bool:
        return self.about.kind == "evaluate" or self.about.settings.get("training.protocol") == "kfold"


def open_run(folder: Path) -> SavedRun:
    """Return the search, retraining or evaluation in ``folder``."""
    if (record := read_record(folder)).kind == "reproduce":
        raise InputError(f"{folder} is a run of reproduce, whose tables and figures are in the folder already")
    return SavedRun(folder, record)
