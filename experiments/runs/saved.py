"""A finished run, read back from its folder. A damaged file is an error that names it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel, RootModel

from experiments.evaluation.outcomes import outcomes_of
from experiments.evaluation.predictions import read_predictions
from experiments.evaluation.tables import Table
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype, Task, load_json, read_genotype, validated

SYNTHETIC = "synthetic demo"

M = TypeVar("M", bound=BaseModel)


class About(BaseModel):
    """run.json, less the settings, which may hold local paths."""

    format: Literal[1]
    kind: Literal["search", "retrain", "evaluate"]
    corpus: str
    synthetic: bool
    task: Task
    versions: dict[str, str] = {}


class Entry(BaseModel):
    mean: float | None
    std: float | None = None
    low: float | None = None
    high: float | None = None
    seeds: list[float | None] = []


class Difference(BaseModel):
    difference: float | None
    low: float | None
    high: float | None
    p: float | None


class Reference(BaseModel):
    test: dict[str, Entry]
    versus: dict[str, Difference] = {}


class Results(BaseModel):
    """metrics.json."""

    test: dict[str, Entry]
    speakers: int
    recordings: int
    times_scored: int
    baselines: dict[str, Reference] = {}
    controls: dict[str, Reference] = {}
    verdict: list[str] = []


def read_json(path: Path, model: type[M]) -> M:
    return validated(model, load_json(path), path)


def read_log(path: Path, counters: list[str], measures: list[str]) -> pd.DataFrame:
    """A CSV file as text, but for whole-number ``counters``, and ``measures`` that are NaN unless finite."""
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
    folder: Path
    about: About

    @property
    def source(self) -> str:
        """What every figure and table of the run says about its data."""
        return SYNTHETIC if self.about.synthetic else f"measured on {self.about.corpus}"

    @property
    def scored(self) -> bool:
        return self.about.kind != "search"

    @cached_property
    def genotype(self) -> Genotype | None:
        """None in a nested evaluation, and in a search that has not finished."""
        path = self.folder / "genotype.json"
        return read_genotype(path) if path.exists() else None

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The rows that have a label."""
        if not self.scored:
            raise InputError(f"{self.folder}: a search scores no test set. Retrain its genotype first.")
        path = self.folder / "predictions.csv"
        frame = read_predictions(path)
        try:
            outcomes_of(frame, self.about.task)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return frame[frame["label"].notna()]

    @cached_property
    def results(self) -> Results:
        return read_json(self.folder / "metrics.json", Results)

    @cached_property
    def comparison(self) -> list[Table]:
        return read_json(self.folder / "comparison.json", RootModel[list[Table]]).root


def open_run(folder: Path) -> SavedRun:
    if not (folder / "run.json").is_file():
        cause = "it has no run.json" if folder.is_dir() else "it is a file" if folder.exists() else "it does not exist"
        raise InputError(f"{folder}: not a run folder: {cause}")
    return SavedRun(folder, read_json(folder / "run.json", About))
