"""``dementia-nas controls``: score what should not predict the label."""

import json
from pathlib import Path

from experiments.config.settings import Settings
from experiments.console import say
from experiments.corpus.sample import load_sample
from experiments.evaluation.controls import TITLES, controls
from experiments.evaluation.intervals import score
from experiments.evaluation.summary import scores_table, source
from experiments.training.protocols import plan
from search_spaces.errors import InputError


def run(data: Path | None, settings: Settings, *, as_json: bool) -> None:
    """Fit each control on the training speakers, and print its scores on the test speakers.

    Args:
        data: A manifest or a corpus folder, or None for the demo.
        settings: The task and the ``data.*`` settings.
        as_json: Whether to print JSON and not a table.
    """
    sample, task = load_sample(data, settings, ()), settings.task
    found, absent = controls(sample.train + sample.test, task, plan(sample, settings.changed({"training.seeds": 1})))
    scores = {name: score(frame, task) for name, frame in found.items()}
    if not all(scores.values()):
        raise InputError(f"{data}: the controls cannot be scored, because no test recording has a label")
    for name, reason in absent.items():
        say(f"No control for {TITLES[name]}: {reason}.")
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        rows = {TITLES[name].capitalize(): metrics for name, metrics in scores.items()}
        print(
            scores_table(f"Controls on the test speakers ({source(sample)})", task, rows, source(sample)).markdown(),
            end="",
        )
