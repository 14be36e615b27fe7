"""Make a paper's table or figure, with our rows beside the published ones."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.evaluation.intervals import score
from experiments.evaluation.metrics import point_metrics
from experiments.evaluation.summary import LEGEND, comparability, source
from experiments.evaluation.tables import HEADINGS, MISSING, Table, cell, figure
from experiments.papers.exhibits import Exhibit, System
from experiments.papers.published import PAPERS, Published, published
from experiments.runs import paths
from experiments.runs.saved import read_json
from experiments.runs.search_files import DerivedCells
from experiments.transcription.wer import word_errors
from nas.reporting.plots import plot_bars, plot_scatter, plot_series
from nas.reporting.plots.cells import first_and_best
from nas.reporting.plots.style import save
from nas.workflows.reproduction.job import label
from nas.workflows.reproduction.runner import F_SCORE, NotRun, Runner, SystemResult
from search_spaces.genotype import read_genotype

METRICS = ("precision", "recall", "f1", "accuracy", "specificity", "auc")


def _published(runner: Runner, number: str, exhibit: Exhibit) -> list[Published]:
    """Return the paper's rows for the user's corpus if it has any, and else for ADReSS or for its only corpus."""
    rows = published(runner.job.paper, exhibit.published or number)
    corpora = [row.corpus for row in rows]
    corpus = next(name for name in (runner.samples["manual"].name, "ADReSS", corpora[0]) if name in corpora)
    return [row for row in rows if row.corpus == corpus]


def _word_error_rate(runner: Runner, system: System) -> float:
    if system.transcripts not in runner.samples:
        raise NotRun(f"it needs --transcripts {system.transcripts}=MANIFEST")
    manual, heard = (runner.features[name].recordings for name in ("manual", system.transcripts))
    errors, words = np.sum([word_errors(a.text or "", b.text or "") for a, b in zip(manual, heard, strict=True)], 0)
    return errors / max(words, 1)


def _name(system: System, outcome: SystemResult) -> str:
    if outcome.fold_layers:
        return f"{system.name} (layer chosen in each fold)"
    return f"{system.name} (layer {outcome.settings.flat()['speech.layer']})" if system.layer else system.name


def make_exhibit(runner: Runner, number: str, exhibit: Exhibit, stem: Path) -> Table:
    """Train the systems of one table or figure, draw it if it is a figure, and return its table.

    Args:
        runner: The runner that trains the systems.
        number: The number of the table or figure, such as ``7`` or ``fig3``.
        exhibit: Its title, kind and systems.
        stem: The path of the figure's files, without a suffix.
    """
    job, sample, theirs = runner.job, runner.samples["manual"], _published(runner, number, exhibit)
    paper, metrics = PAPERS[job.paper], ("wer",) if exhibit.kind == "wer" else METRICS
    rows, notes, outcomes = [], [], {}

    def quote(row: Published) -> list[str]:
        origin = f"published on {row.corpus} ({label(row.table)})"
        return [row.system, origin, *(row.values.get(metric, MISSING) for metric in metrics)]

    for system in exhibit.systems:
        try:
            if exhibit.kind == "wer":
                rows.append([system.name, source(sample), figure("wer", _word_error_rate(runner, system))])
            else:
                outcome = outcomes[system.name] = runner.run(system)
                scores = score(outcome.result.predictions, "binary")
                name = _name(system, outcome)
                if outcome.fold_layers:
                    counts = ", ".join(
                        f"layer {n} in {count}" for n, count in Counter(outcome.fold_layers).most_common()
                    )
                    notes.append(
                        f"{system.name}: each fold chose by its own validation speakers ({counts} of the folds)."
                    )
                rows.append([name, source(sample), *(cell(m, scores.get(paper.metric(m))) for m in metrics)])
        except NotRun as reason:
            rows.append([system.name, "not run", *[MISSING] * len(metrics)])
            notes.append(f"{system.name} was not run: {reason}")
        rows += [quote(row) for row in theirs if row.system == system.name]
    rows += [
        quote(row)
        for row in theirs
        if not (row.own or exhibit.published or row.system in {one.name for one in exhibit.systems})
    ]
    if len(outcomes) == len(exhibit.systems) or (outcomes and exhibit.kind in ("depth", "bars")):
        _draw(runner, exhibit, outcomes, stem, source(sample))
    notes += [f"Published: {paper.citation}, “{paper.title}”."]
    if exhibit.kind != "wer":
        notes += [paper.convention, f"{LEGEND} They follow the same averaging."]
        if not any(r.label is not None for r in sample.test) and sample.own_split:
            notes.append("Ours have no scores, because no test recording has a label. Their predictions are written.")
        changed = [f"{key}={Path(v).name if Path(str(v)).is_absolute() else v}" for key, v in job.changes.items()]
        notes += [f"Changed from the paper's preset: {', '.join(changed)}."] * bool(changed)
        if job.paper == "tsac-att" and runner.usual == "manual" and not exhibit.systems[0].transcripts:
            notes.append("Ours read the corpus's own transcripts; the paper read those of wav2vec 2.0.")
    notes += comparability(sample, [row.corpus for row in theirs])
    title = f"{job.paper}, {label(number)}: {exhibit.title}"
    return Table(title, ["System", "Source", *(HEADINGS[metric] for metric in metrics)], rows, notes)


def _percent(predictions: pd.DataFrame, metric: str = F_SCORE) -> float:
    value = point_metrics(predictions, "binary").get(metric)
    return np.nan if value is None else 100 * value


def _choice(outcome: SystemResult) -> str:
    if outcome.fold_layers:
        return f"each fold chose its own layer ({', '.join(map(str, sorted(set(outcome.fold_layers))))})"
    return f"validation chose layer {outcome.settings.flat()['speech.layer']}"


def _draw(runner: Runner, exhibit: Exhibit, outcomes: dict[str, SystemResult], stem: Path, note: str) -> None:
    title, first = exhibit.title, next(iter(outcomes.values()))
    sweeps = [runner.by_layer(s.layer) for s in exhibit.systems if isinstance(s.layer, System) and s.name in outcomes]
    series: dict[str, Any]
    if exhibit.kind == "cells":
        trial = read_genotype(first.folder / paths.GENOTYPE).provenance.trial or 0
        cells = read_json(paths.trial_folder(first.folder, trial) / paths.CELLS, DerivedCells)
        save({stem.name: first_and_best(cells.first, cells.best, cells.best_epoch, note)}, stem.parent)
    elif exhibit.kind == "depth":
        series = {
            name: {
                o.settings.flat()["speech.depth"]: _percent(getattr(o.result, part), "accuracy")
                for o in outcomes.values()
            }
            for name, part in (("test", "predictions"), ("validation", "validation"))
        }
        plot_series(stem, title, "Cells", "Accuracy (%)", series, f"{note}; choose a depth by validation")
    elif exhibit.kind == "layers":
        series = {
            name: {layer: _percent(getattr(o.result, part)) for layer, o in sweeps[0].items()}
            for name, part in (("test", "predictions"), ("validation", "validation"))
        }
        plot_series(stem, title, "Layer", "F-score (%)", series, f"{note}; {_choice(first)}")
    elif exhibit.kind == "scatter":
        points = {
            str(n): (_percent(o.result.predictions), _percent(sweeps[1][n].result.predictions))
            for n, o in sweeps[0].items()
        }
        plot_scatter(stem, title, "F-score of speech alone (%)", "F-score fused with text (%)", points, note)
    elif exhibit.kind == "bars":
        shown = {_name(s, outcomes[s.name]): outcomes[s.name] for s in exhibit.systems if s.name in outcomes}
        entries = {name: score(o.result.predictions, "binary").get(F_SCORE) for name, o in shown.items()}
        bars = {name: (100 * e["mean"], 100 * e["low"], 100 * e["high"]) for name, e in entries.items() if e}
        plot_bars(stem, title, "F-score (%), with its 95% interval", bars, note)
    elif exhibit.kind == "weights":
        series, recordings = {}, runner.features["manual"].recordings
        for name, outcome in outcomes.items():
            weights = outcome.result.layer_weights
            assert weights is not None
            labels = np.array([recordings[row].label for part in outcome.parts for row in part.test], float)
            groups = {f"{name}, controls": labels == 0, f"{name}, cases": labels == 1}
            if outcome.settings.flat()["speech.layer_mix"] == "weighted" or np.isnan(labels).all():
                groups = {name: np.ones(len(labels), bool)}
            series |= {key: dict(enumerate(weights[mask].mean(0), 1)) for key, mask in groups.items() if mask.any()}
        plot_series(stem, title, "Layer", "Mean weight on the test recordings", series, note)
