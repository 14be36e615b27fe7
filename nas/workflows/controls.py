"""``dementia-nas controls``: score what should not predict the label."""

from pathlib import Path
from typing import Any, NamedTuple

from experiments.config.settings import Settings
from experiments.console import say
from experiments.corpus.naming import outcome_names, subject
from experiments.corpus.sample import load_sample
from experiments.evaluation.controls import TITLES, controls
from experiments.evaluation.intervals import score
from experiments.evaluation.summary import scores_table, source
from experiments.evaluation.tables import Table
from experiments.training.protocols import plan
from search_spaces.errors import InputError


class ControlScores(NamedTuple):
    """Each control's metrics by its name, and the same as a table."""

    scores: dict[str, dict[str, Any]]
    table: Table


def run(data: Path | None, settings: Settings) -> ControlScores:
    """Fit each control on the training speakers, and return its scores on the test speakers.

    Args:
        data: A manifest or a corpus folder, or None for the demo.
        settings: The task and the ``data.*`` settings.
    """
    sample, task = load_sample(data, settings, ()), settings.task
    found, absent = controls(sample.train + sample.test, task, plan(sample, settings.changed({"training.seeds": 1})))
    scores = {name: score(frame, task) for name, frame in found.items()}
    if not all(scores.values()):
        raise InputError(f"{data}: the controls cannot be scored, because no test recording has a label")
    for name, reason in absent.items():
        say(f"No control for {TITLES[name]}: {reason}.")
    rows = {TITLES[name].capitalize(): metrics for name, metrics in scores.items()}
    title = f"Controls on the test speakers: {subject(outcome_names(sample.train, task))} ({source(sample)})"
    return ControlScores(scores, scores_table(title, task, rows, source(sample)))
