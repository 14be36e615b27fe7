"""The workflow of ``dementia-nas compare``, which tests whether two runs on the same test set really differ."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.console import say
from experiments.evaluation.metrics import point_metrics
from experiments.evaluation.paired import paired
from experiments.runs.saved import open_run
from search_spaces.errors import InputError


@dataclass(frozen=True)
class Comparison:
    """Two runs' metrics. Each has the ``first`` and ``second`` mean, and their difference, interval and p-value."""

    task: str
    source: str
    synthetic: bool
    speakers: int
    metrics: dict[str, dict[str, Any]]


def run(first: Path, second: Path) -> Comparison:
    """Return each metric of the run in the folder ``first`` minus that of the run in ``second``."""
    a, b = open_run(first), open_run(second)
    a.verify()
    b.verify()
    ours, theirs, task = a.predictions, b.predictions, a.about.task
    try:
        if task != b.about.task:
            raise InputError(f"their tasks are {task} and {b.about.task}")
        if not (differences := paired(ours, theirs, task)):
            raise InputError("no test recording has a label")
    except InputError as error:
        raise InputError(f"cannot compare {first} with {second}: {error}") from None
    source = " and ".join(dict.fromkeys([a.source, b.source]))
    if a.source != b.source:
        say("The runs name different corpora. Their recordings are taken to be the same, since ids and labels match.")
    means = {"first": point_metrics(ours, task), "second": point_metrics(theirs, task)}
    metrics = {name: {side: means[side][name] for side in means} | entry for name, entry in differences.items()}
    return Comparison(task, source, a.about.synthetic or b.about.synthetic, ours["speaker"].nunique(), metrics)
