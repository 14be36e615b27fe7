"""dementia-nas compare: do two runs on the same test set really differ?"""

import json
from pathlib import Path

from experiments.console import say
from experiments.evaluation.metrics import point_metrics
from experiments.evaluation.paired import paired
from experiments.evaluation.tables import HEADINGS, Table, difference_cell, figure, p_cell
from experiments.runs.saved import open_run
from search_spaces.errors import InputError

METHOD = (
    "Figures are means over seeds. The interval resamples speakers, and p is from a two-sided permutation test "
    "paired by speaker. No p is corrected for the number of metrics: choose one before looking."
)


def run(first: Path, second: Path, *, as_json: bool) -> None:
    """Print each metric of both runs, and the first minus the second with its interval and p-value."""
    a, b = open_run(first), open_run(second)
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
    speakers = ours["speaker"].nunique()
    if as_json:
        about = {"task": task, "source": source, "synthetic": a.about.synthetic or b.about.synthetic}
        print(json.dumps({**about, "speakers": speakers, "metrics": metrics}, indent=2, allow_nan=False))
        return
    rows = [
        [
            HEADINGS[name],
            *(figure(name, entry[side]) for side in means),
            difference_cell(name, entry),
            p_cell(entry["p"]),
        ]
        for name, entry in metrics.items()
    ]
    columns = ["Metric", "First", "Second", "Difference [95% interval]", "p"]
    notes = [f"First is {first}; second is {second}.", METHOD]
    print(Table(f"First minus second, on {speakers} speakers ({source})", columns, rows, notes).markdown(), end="")
