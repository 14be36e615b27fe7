"""Prints the results of ``search``, ``retrain``, ``evaluate`` and ``compare``."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from experiments.evaluation.tables import HEADINGS, Table, difference_cell, figure, p_cell

if TYPE_CHECKING:
    from nas.workflows.compare import Comparison
    from nas.workflows.evaluate import EvaluateResult
    from nas.workflows.retrain import RetrainResult
    from nas.workflows.search import SearchResult

METHOD = (
    "Figures are means over seeds. The interval resamples speakers, and p is below 0.05 exactly when it "
    "leaves out 0. No p is corrected for the number of metrics: choose one before looking."
)


def print_search(result: "SearchResult") -> None:
    """Print what the search that gave ``result`` chose, and the command that retrains it."""
    from experiments.runs.saved import open_run
    from experiments.runs.search_files import read_ensemble
    from nas.oneshot.diagnostics import sentences
    from nas.reporting.mattered import summary
    from nas.study.winner import brief

    origin = result.genotype.provenance
    if ensemble := read_ensemble(open_run(result.folder)):
        print(summary(ensemble, result.corpus))
        print(f"Genotype, tables and plots: {result.folder}")
    else:
        found = f"Best of {origin.trials} trials on {result.corpus}: trial {origin.trial}"
        print(f"{found}, validation loss {origin.valid_loss:.4f}")
        print(*filter(None, [brief(origin.search["chosen"]), *sentences(origin.search)]), sep="\n")
        print(f"Genotype, trials and plots: {result.folder}")
    print(f"Next: dementia-nas retrain {shlex.quote(str(result.file))}")


def print_retraining(result: "RetrainResult") -> None:
    """Print the table and the verdict of the retraining that gave ``result``."""
    print(result.summary)
    print(f"Predictions, metrics, tables, plots and weights: {result.folder}")


def print_evaluation(result: "EvaluateResult") -> None:
    """Print the table and the verdict of the evaluation ``result``, and where its files are."""
    from experiments.runs.saved import open_run
    from experiments.runs.search_files import read_fold_weights
    from nas.reporting.mattered import for_terminal, weights_table

    print(result.summary)
    if (weights := read_fold_weights(open_run(result.folder))) is not None:
        print(f"\n{for_terminal(weights_table(weights))}\n")
    print(f"Predictions, metrics, tables and each fold's search: {result.folder}")


def print_comparison(result: "Comparison", first: Path, second: Path, as_json: bool) -> None:
    """Print ``result``, the comparison of the runs in ``first`` and ``second``, as a table or ``as_json``."""
    if as_json:
        print(json.dumps(asdict(result), indent=2, allow_nan=False))
        return
    rows = [
        [
            HEADINGS[name],
            *(figure(name, entry[side]) for side in ("first", "second")),
            difference_cell(name, entry),
            p_cell(entry["p"]),
        ]
        for name, entry in result.metrics.items()
    ]
    title = f"First minus second, on {result.speakers} speakers ({result.source})"
    columns = ["Metric", "First", "Second", "Difference [95% interval]", "p"]
    print(Table(title, columns, rows, [f"First is {first}; second is {second}.", METHOD]).markdown(), end="")
