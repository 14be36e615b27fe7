"""The record of a run, run.json: which command made the folder, from which corpus and with which settings."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from experiments.corpus.naming import USUAL
from experiments.runs import paths
from experiments.runs.migration import from_format_1
from search_spaces.architecture import Task
from search_spaces.errors import InputError
from search_spaces.spec import load_json, validated

FORMAT: Literal[2] = 2

Kind = Literal["search", "retrain", "evaluate", "score", "reproduce"]


class RunRecord(BaseModel):
    """The content of run.json. Its settings may hold local paths, so they stay out of whatever is shared."""

    format: Literal[2]
    name: str  # from the settings that the run began with; a database knows its study by it
    kind: Kind
    corpus: str
    synthetic: bool
    task: Task
    settings: dict[str, Any]
    given: list[str] = []  # the keys of the settings that the user chose
    versions: dict[str, str] = {}
    outcome: tuple[str, ...] = ()  # the corpus's names for the classes, or for the score
    plan: str | None = None  # in an evaluation, the digest of the search that it scores

    @property
    def names(self) -> tuple[str, ...]:
        """What to call the classes, or the score."""
        return self.outcome or USUAL[self.task]


def read_record(folder: Path) -> RunRecord:
    """Return the record of the run in ``folder``, or raise an error that says why it has none."""
    if not (path := folder / paths.RECORD).is_file():
        cause = "it has no run.json" if folder.is_dir() else "it is a file" if folder.exists() else "it does not exist"
        raise InputError(f"{folder}: not a run folder: {cause}")
    values = load_json(path)
    if isinstance(values, dict) and isinstance(number := values.get("format"), int):
        if number > FORMAT:
            raise InputError(f"{path}: run format {number} needs a newer dementia-nas")
        with suppress(KeyError, TypeError, AttributeError):  # validation says what is wrong
            values = from_format_1(values) if number == 1 else values
    return validated(RunRecord, values, f"{path}: damaged, or not the record of a run")


def find_record(folder: Path) -> RunRecord | None:
    """Return the record of the run in ``folder``, or None if it has no readable one."""
    try:
        return read_record(folder)
    except InputError:
        return None


def versions() -> dict[str, str]:
    """Return the installed versions of the packages that a run's numbers depend on."""
    found = {}
    for package in ("dementia-nas", "torch", "transformers", "optuna", "numpy"):
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            found[package] = "not installed"
    return found
