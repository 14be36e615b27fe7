"""Turn a run's predictions into its metrics, its verdict and its comparison table."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.corpus.naming import subject
from experiments.corpus.recording import Recording
from experiments.corpus.sample import Sample
from experiments.corpus.splits import speakers_by_class
from experiments.evaluation import baselines, controls, verdicts
from experiments.evaluation.clinical import clinical, clinical_table
from experiments.evaluation.intervals import score
from experiments.evaluation.outcomes import by_visit
from experiments.evaluation.paired import paired
from experiments.evaluation.people import with_own_columns, write_people
from experiments.evaluation.predictions import write_predictions
from experiments.evaluation.tables import HEADINGS, MAIN, MISSING, Table, cell, figure
from experiments.files import write_json
from experiments.papers.published import PAPERS, published
from experiments.runs import paths
from experiments.runs.facts import Facts

SHOWN = {
    "binary": ("precision", "recall", "f1", "accuracy", "specificity", "auc"),
    "three-class": ("accuracy", "macro_f1", "uar"),
    "mmse": ("rmse", "mae"),
}
IMBALANCE = 3  # the ratio of the largest class to the smallest, from which the verdict says so
UNSCORED = (
    "No nested cross-validation of its search was found, so its score is unknown. Run `dementia-nas evaluate` with the "
    "search's options and then this command again, or `score` it on another cohort."
)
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


def _published(paper: str, corpus: str) -> list[Any]:
    return [row for number in HEADLINES[paper] for row in published(paper, number) if row.own and row.corpus == corpus]


def _add_published(table: Table, sample: Sample, papers: Sequence[str]) -> None:
    corpora = []
    for paper in papers:
        corpus = sample.name if _published(paper, sample.name) else "ADReSS"
        for row in _published(paper, corpus):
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
    names: Sequence[str],
    prevalence: float | None = None,
    papers: Sequence[str] = (),
    cautions: Sequence[str] = (),
) -> None:
    """Write the predictions, metrics.json and the tables.

    Args:
        folder: The run folder.
        sample: The recordings that the run used.
        task: "binary", "three-class" or "mmse".
        predictions: The model's predictions, with a row for each test recording and seed.
        references: The predictions of each baseline and control, by its key.
        times_scored: How often this test set has been scored, counting this run.
        names: The names of the classes, or that of the score.
        prevalence: The share of cases at which predictive values are given, if not that of the test set.
        papers: The papers whose headline figures join the table.
        cautions: Sentences to add to the verdict.
    """
    write_predictions(
        folder / paths.PREDICTIONS, own := with_own_columns(predictions, sample.train + sample.test, task)
    )
    write_people(folder, own, task)
    if rivals := [frame.assign(system=name) for name, frame in references.items() if name != "shuffled"]:
        write_predictions(folder / paths.REFERENCES, pd.concat(rivals))
    scored, ours, metric = predictions[predictions["label"].notna()], score(predictions, task), MAIN[task]
    results = {
        name: {"test": score(frame, task), "versus": paired(predictions, frame, task, metrics=[metric])}
        for name, frame in references.items()
        if ours
    }
    speakers, unscored = scored["speaker"].nunique(), predictions["id"].nunique() - scored["id"].nunique()
    if ours:
        result = f"{HEADINGS[metric]} {cell(metric, ours[metric])}"
        verdict = [f"{result} for {subject(names)}, on {speakers} test speakers ({source(sample)})."]
        verdict += [verdicts.sentence(name, task, metric, ours[metric]["mean"], r) for name, r in results.items()]
        verdict += [f"{unscored} test recordings have no label: they are predicted, but not scored."] * bool(unscored)
        verdict += _imbalance(sample.train or sample.test, task, names, ours, "threshold" in predictions)
    else:
        verdict = [f"No scores, because no test recording has a label ({source(sample)}). The predictions are written."]
    if times_scored > 1:
        verdict.append(f"This test set has been scored {times_scored} times. The best of several scores is too high.")
    verdict += cautions
    decided = clinical(predictions, prevalence) if task == "binary" else {}
    write_json(
        folder / paths.METRICS,
        {
            "task": task,
            "corpus": sample.name,
            "synthetic": sample.synthetic,
            "outcome": list(names),
            "test": ours,
            "clinical": decided,
            "speakers": speakers,
            "recordings": scored["id"].nunique(),
            "answers": by_visit(scored, task)["id"].nunique(),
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
    title = f"Comparison: {subject(names)} ({source(sample)})"
    table = scores_table(title, task, {"This model": ours, **rows}, source(sample))
    comparable = replace(table, rows=list(table.rows), notes=list(table.notes))
    if task == "binary":
        _add_published(table, sample, papers)
        _add_published(comparable, sample, [paper for paper in papers if _published(paper, sample.name)])
    stem = (folder / paths.COMPARISON).with_suffix("")
    table.write(stem, latex=comparable)  # a paper's table must not hold figures from another corpus
    write_json(folder / paths.COMPARISON, [asdict(table)])
    if decided:
        clinical_table(decided, names, source(sample)).write(folder / paths.CLINICAL)


def summarize_final(folder: Path, sample: Sample, task: str, facts: Facts, cautions: Sequence[str]) -> None:
    """Write the metrics.json of a model that was trained on everyone, and so has a verdict but no scores.

    Args:
        folder: The run folder.
        sample: The recordings that the run used.
        task: "binary", "three-class" or "mmse".
        facts: The facts of its training.
        cautions: Sentences to add to the verdict.
    """
    trained = f"A final model for {subject(facts.outcome)}, trained on all {facts.size()} of {sample.name}."
    about = {"task": task, "corpus": sample.name, "synthetic": sample.synthetic, "outcome": list(facts.outcome)}
    nothing = {"test": {}, "speakers": 0, "recordings": 0, "times_scored": 0}
    write_json(
        folder / paths.METRICS, about | nothing | {"verdict": [trained, *(facts.estimates or [UNSCORED]), *cautions]}
    )


def _imbalance(
    recordings: Sequence[Recording], task: str, names: Sequence[str], ours: Mapping[str, Any], aimed: bool
) -> list[str]:
    """Return a sentence if one class has far more speakers among ``recordings`` than another."""
    counts = speakers_by_class(recordings, task)
    if task == "mmse" or max(counts) < IMBALANCE * min(counts):
        return []
    sizes = ", ".join(f"{count} {name}" for name, count in zip(names, counts, strict=True))
    sentence = f"The classes are imbalanced ({sizes}), so accuracy flatters the model."
    if task == "binary" and not aimed:
        recall, specificity = (figure(name, ours[name]["mean"]) for name in ("recall", "specificity"))
        sentence += (
            f" At a threshold of 0.5, its sensitivity is {recall}% and its specificity {specificity}%. "
            "`retrain --sensitivity` or `--specificity` sets a threshold that suits your use."
        )
    return [sentence]
