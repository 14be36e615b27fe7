"""The checked request of a ``reproduce`` command. Loads without torch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.config.changes import whole_path
from experiments.config.presets import PRESETS, WITHOUT_TEST_SPLIT
from experiments.config.settings import Settings, inactive
from experiments.papers.exhibits import EXHIBITS, Exhibit, System
from search_spaces.errors import InputError
from search_spaces.spec import unknown

_ROMAN = {numeral: str(n) for n, numeral in enumerate(["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"], 1)}


@dataclass(frozen=True)
class Job:
    """A paper, the tables and figures that are wanted of it, and the user's changes and transcripts."""

    paper: str
    exhibits: dict[str, Exhibit]
    changes: dict[str, Any]  # the user's, on the preset
    transcripts: dict[str, Path]

    def changes_of(self, system: System, own_split: bool = True) -> dict[str, Any]:
        """Return the changes to the preset that give ``system``, on a corpus with or without its ``own_split``.

        What a table varies wins over the user's changes, except for the number of epochs.
        """
        protocol = {} if own_split else WITHOUT_TEST_SPLIT.get(self.paper, {})
        budget = {key: value for key, value in self.changes.items() if key == "training.epochs"}
        return protocol | self.changes | system.changes | budget

    def settings(self, system: System, own_split: bool = True) -> Settings:
        """Return the settings of ``system``, on a corpus with or without its ``own_split``."""
        return PRESETS[self.paper].settings.changed(self.changes_of(system, own_split), "options")

    @property
    def systems(self) -> list[System]:
        """The systems of all the wanted tables and figures."""
        return [system for exhibit in self.exhibits.values() for system in exhibit.systems]


def label(number: str) -> str:
    """Return the heading of the table or figure ``number``, such as "Table 7" or "Fig. 3"."""
    return f"Fig. {number[3:]}" if number.startswith("fig") else f"Table {number}"


def make_job(
    paper: str,
    tables: list[str],
    changes: dict[str, Any],
    epochs: int | None,
    frozen: bool,
    transcripts: dict[str, Path],
) -> Job:
    """Check the options of ``reproduce``, and return the job that they ask for.

    Args:
        paper: The name of the paper's preset.
        tables: The tables and figures as the user typed them, or none for all.
        changes: The user's settings, by their dotted keys.
        epochs: The epochs of every training and search, or None for the paper's.
        frozen: Whether to freeze the pretrained encoders and standardise their output.
        transcripts: The manifest of each recogniser's transcripts, by the source's name.
    """
    exhibits, cells = {}, PRESETS[paper].settings.searches_cells
    for word in tables or EXHIBITS[paper]:
        number = re.sub(r"[\s.]|table|ure", "", word.lower())
        number = _ROMAN.get(number, number)
        if number not in EXHIBITS[paper]:
            raise InputError(f"{paper} has no table '{word}'. Choose from: {', '.join(EXHIBITS[paper])}.")
        exhibits[number] = EXHIBITS[paper][number]
    if transcripts and paper != "tsac-att":
        raise InputError(f"--transcripts is for tsac-att. For {paper}, give the recogniser's manifest as --data.")
    for name in transcripts.keys() - {"w2v", "classic"}:
        raise unknown("transcript source", name, ["w2v", "classic"])
    switches = (key for key in changes if key.endswith("_branch"))
    for key in {
        "task",
        "modalities",
        "speech.kind",
        "learner",
        "columns.names",
        "search.one_shot",
        "search.reruns",
        *switches,
    } & changes.keys():
        raise InputError(f"the papers' tables fix {key}")
    changes = PRESETS[paper].settings.addressed(changes)
    changes |= {key: whole_path(value) for key, value in changes.items() if key.endswith(".model")}
    implied: dict[str, Any] = {"search.trials": 1} if cells else {}
    if epochs:
        implied |= {"training.epochs": epochs} | ({"search.epochs": epochs} if cells else {})
    for name in (["text"] if cells else ["speech", "text"]) if frozen else []:
        implied |= {f"{name}.tuned_layers": 0, f"{name}.standardize": True}
    job = Job(paper, exhibits, implied | changes, transcripts)
    rows = [(system, job.settings(system)) for system in job.systems]
    if any(settings.searches_cells and settings.training.protocol == "kfold" for _, settings in rows):
        raise InputError(
            "training.protocol=kfold would score the cells on the speakers that they were searched on. "
            f"`dementia-nas evaluate --preset {paper}` searches inside each fold."
        )
    for key in changes:
        reasons = [
            "the table varies it"
            if key in system.changes and key != "training.epochs"
            else "no cells are searched"
            if key.startswith("search.") and not settings.searches_cells
            else inactive(key, settings.flat())
            for system, settings in rows
        ]
        if all(reasons) and not key.endswith(".model"):
            raise InputError(f"{key} has no effect, because {reasons[0]}")
    return job
