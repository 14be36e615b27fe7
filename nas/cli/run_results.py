"""Prints the results of ``search``, ``retrain``, ``evaluate``, ``score`` and ``compare``."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from experiments.evaluation.tables import HEADINGS, Table, difference_cell, figure, p_cell
from nas.cli.terminal import fitted, shown, wrapped

if TYPE_CHECKING:
    from nas.workflows.compare import Comparison
    from nas.workflows.search import SearchResult

METHOD = (
    "Figures are means over seeds. The interval resamples speakers, and p is below 0.05 exactly when it "
    "leaves out 0. No p is corrected for the number of metrics: choose one before looking."
)


def print_search(result: SearchResult) -> None:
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


def print_scores(folder: Path, files: str, by: Sequence[str] = ()) -> None:
    """Print the tables of the run in ``folder``, also ``by`` some columns, then its ``files``, and its verdict."""
    from experiments.evaluation.clinical import clinical_table
    from experiments.runs.saved import open_run
    from experiments.runs.search_files import read_fold_weights
    from nas.reporting.mattered import weights_table
    from nas.reporting.report.content import group_tables

    run = open_run(folder)
    tables = [*run.comparison, *group_tables(run, by)] if run.results.test else []
    tables += [clinical_table(run.results.clinical, run.about.names, run.source)] if run.results.clinical else []
    tables += [] if (weights := read_fold_weights(run)) is None else [weights_table(weights)]
    print(*map(fitted, tables), f"{files}: {folder}\n", *map(wrapped, run.results.verdict), sep="\n")


def print_comparison(result: Comparison, first: Path, second: Path, as_json: bool) -> None:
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
    print(shown(Table(title, columns, rows, [f"First is {first}; second is {second}.", METHOD])), end="")
