"""Turn a run's predictions into its metrics, its verdict and its comparison table."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.corpus.sample import Sample
from experiments.evaluation import baselines, controls, verdicts
from experiments.evaluation.intervals import score
from experiments.evaluation.paired import paired
from experiments.evaluation.predictions import write_predictions
from experiments.evaluation.tables import HEADINGS, MISSING, Table, cell
from experiments.files import write_json
from experiments.papers.published import PAPERS, published
from experiments.runs import paths

SHOWN = {
    "binary": ("precision", "recall", "f1", "accuracy", "specificity", "auc"),
    "three-class": ("accuracy", "macro_f1", "uar"),
    "mmse": ("rmse", "mae"),
}
MAIN = {"binary": "auc", "three-class": "macro_f1", "mmse": "rmse"}
LEGEND = "Ours: mean ± standard deviation over seeds [95% interval over speakers]."
# For each paper, the tables that hold its headline rows.
HEADLINES = {"darts-bert": ("1",), "hubert-mine": ("1", "2"), "tsac-att": ("8",)}

Frames = Mapping[str, pd.DataFrame]


def source(sample: Sample) -> str:
    """Return the words with which every result on ``sample`` says where its data came from."""
    return "synthetic demo" if sample.synthetic else f"measured on {sample.name}"


def comparability(sample: Sample, corpora: Sequence[str]) -> list[str]:
    """Return a note if ``sample`` is not from each of the ``corpora`` on which published figures were measured."""
    if not (others := [corpus for corpus in dict.fromkeys(corpora) if corpus != sample.name]):
        return []
    return [f"Figures published on {' and '.join(others)} are not comparable with ours, which are from {sample.name}."]


def scores_table(title: str, task: str, rows: Mapping[str, Mapping[str, Any]], origin: str) -> Table:
    """Make a table with a row for each system and a column for each of the task's main metrics.

    Args:
        title: The table's title.
        task: "binary", "three-class" or "mmse".
        rows: The result of `score` for each system, by the system's name.
        origin: The text of the Source column.
    """
    body = [
        [name, origin, *(cell(metric, scores.get(metric)) for metric in SHOWN[task])] for name, scores in rows.items()
    ]
    return Table(title, ["System", "Source", *(HEADINGS[metric] for metric in SHOWN[task])], body, [LEGEND])


def _add_published(table: Table, sample: Sample, papers: Sequence[str]) -> None:
    corpora = []
    for paper in papers:
        rows = [row for number in HEADLINES[paper] for row in published(paper, number) if row.own]
        corpus = sample.name if any(row.corpus == sample.name for row in rows) else "ADReSS"
        for row in (row for row in rows if row.corpus == corpus):
            origin = f"published on {corpus} ({paper}, Table {row.table})"
            table.rows.append([row.system, origin, *(row.values.get(metric, MISSING) for metric in SHOWN["binary"])])
        table.notes.append(f"{paper}: {PAPERS[paper].convention}")
        corpora.append(corpus)
    table.notes += comparability(sample, corpora)


def summarize(
    folder: Path,
    sample: Sample,
    task: str,
    predictions: pd.DataFrame,
    *,
    references: Frames,
    times_scored: int,
    papers: Sequence[str] = (),
    cautions: Sequence[str] = (),
) -> str:
    """Write the predictions, metrics.json and the comparison table, and return the text to print.

    Args:
        folder: The run folder.
        sample: The recordings that the run used.
        task: "binary", "three-class" or "mmse".
        predictions: The model's predictions, with a row for each test recording and seed.
        references: The predictions of each baseline and control, by its key.
        times_scored: How often this test set has been scored, counting this run.
        papers: The papers whose headline figures join the table.
        cautions: Sentences to add to the verdict.
    """
    write_predictions(folder / paths.PREDICTIONS, predictions)
    scored, ours, metric = predictions[predictions["label"].notna()], score(predictions, task), MAIN[task]
    results = {
        name: {"test": score(frame, task), "versus": paired(predictions, frame, task, metrics=[metric])}
        for name, frame in references.items()
        if ours
    }
    speakers, unscored = scored["speaker"].nunique(), predictions["id"].nunique() - scored["id"].nunique()
    if ours:
        verdict = [f"{HEADINGS[metric]} {cell(metric, ours[metric])} on {speakers} test speakers ({source(sample)})."]
        verdict += [verdicts.sentence(name, task, metric, ours[metric]["mean"], r) for name, r in results.items()]
        verdict += [f"{unscored} test recordings have no label: they are predicted, but not scored."] * bool(unscored)
    else:
        verdict = [f"No scores, because no test recording has a label ({source(sample)}). The predictions are written."]
    if times_scored > 1:
        verdict.append(f"This test set has been scored {times_scored} times. The best of several scores is too high.")
    verdict += cautions
    write_json(
        folder / paths.METRICS,
        {
            "task": task,
            "corpus": sample.name,
            "synthetic": sample.synthetic,
            "test": ours,
            "speakers": speakers,
            "recordings": scored["id"].nunique(),
            "times_scored": times_scored,
            "baselines": {name: r for name, r in results.items() if name in baselines.TITLES},
            "controls": {name: r for name, r in results.items() if name in controls.TITLES},
            "verdict": verdict,
        },
    )
    rows = {
        f"{'Control' if name in controls.TITLES else 'Baseline'}: {verdicts.title(name, task)}": r["test"]
        for name, r in results.items()
    }
    table = scores_table(f"Comparison ({source(sample)})", task, {"This model": ours, **rows}, source(sample))
    if task == "binary":
        _add_published(table, sample, papers)
    table.write((folder / paths.COMPARISON).with_suffix(""))
    write_json(folder / paths.COMPARISON, [asdict(table)])
    return "\n".join([table.markdown(), *verdict] if ours else verdict)
