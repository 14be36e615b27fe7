"""Put a run's sentences, tables and figures on one page."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from experiments.corpus.naming import subject
from experiments.evaluation.groups import SMALLEST_GROUP, by_sex_and_age
from experiments.evaluation.tables import Table
from experiments.runs.saved import open_run
from experiments.runs.search_files import read_ensemble, read_fold_weights, read_search
from nas.oneshot.diagnostics import sentences
from nas.reporting import mattered
from nas.reporting.plots.runs import run_figures
from nas.reporting.plots.style import rendered
from nas.reporting.report import content
from nas.reporting.report.methods import methods
from search_spaces.errors import InputError

KINDS = {
    "search": "Search",
    "retrain": "Retrained model",
    "evaluate": "Nested cross-validation",
    "score": "External validation",
}
FIGURES = {  # section -> figure -> its text for those who cannot see it
    "Results": {},
    "Errors": {
        "roc": "ROC curve",
        "scatter": "Predicted against true scores",
        "calibration": "Calibration",
        "confusion": "Confusion matrix",
        "probabilities": "The probabilities in each class",
        "net_benefit": "Net benefit by threshold",
    },
    "Groups": {},
    "Methods": {},
    "What mattered": {
        "families": "What each family adds",
        "leaderboard": "The best candidates",
        "layers": "The score by layer",
        "markers": "The markers' effect sizes",
        "winners": "The families' weights in each fold",
    },
    "Model": {"architecture": "The model's blocks", "normal_cell": "Normal cell", "reduce_cell": "Reduction cell"},
    "Search": {
        "study": "Validation loss by trial",
        "students": "The teacher's loss of each pair of cells, against its cost",
        "importance": "Which choices mattered",
        "cells": "The cells after the first epoch and the best one",
        "alphas": "Operation weights by epoch",
        "choices": "The weights of the supernet's other choices",
    },
    "Training": {
        "learning_curve": "The score by the number of training speakers",
        "curves": "Training and validation loss by epoch",
        "derived": "The same for the derived network",
    },
}


def embedded(figure: Figure, text: str, kind: str = "svg") -> dict[str, object]:
    """Return ``figure`` as an inline image of this ``kind``, with ``text`` for those who cannot see it."""
    encoded, media = base64.b64encode(rendered(figure, kind)).decode(), "svg+xml" if kind == "svg" else kind
    return {"source": f"data:image/{media};base64,{encoded}", "text": text, "width": round(figure.get_figwidth() * 96)}


def render_report(folder: Path, by: Sequence[str] = (), prevalence: float | None = None) -> str:
    """Return a run's report as HTML, which names nobody.

    Args:
        folder: The run folder.
        by: The columns by which results are given, beside sex and age.
        prevalence: The share of cases at which predictive values are given, if not the run's own.
    """
    run = open_run(folder)
    if (by or prevalence) and not run.scored:
        raise InputError(f"--by and --prevalence have no effect, because {folder} has no test set")
    if prevalence and run.about.task != "binary":
        raise InputError(f"--prevalence has no effect, because the task is {run.about.task}")
    run.verify()
    search, ensemble, weights = read_search(run), read_ensemble(run), read_fold_weights(run)
    tables: dict[str, list[Table | None]] = {"Search": [content.best_trials(search)] if search else []}
    tables["Model"] = [content.members_table(run.genotype)]
    texts = {"Search": sentences(run.genotype.provenance.search) if run.genotype else [], "Methods": methods(run)}
    if ensemble:
        tables["What mattered"] = [*mattered.tables(ensemble)]
        texts["What mattered"] = [
            *(mattered.verdict(ensemble) if run.about.kind != "search" else ()),
            mattered.TRAINING,
        ]
    elif weights is not None:
        tables["What mattered"] = [mattered.weights_table(weights)]
    verdict, facts = run.results.verdict if run.final else content.search_verdict(search, ensemble), ""
    if run.scored:
        verdict, facts = content.scored_verdict(run), content.scored_facts(run)
        compared = [part for table in run.comparison for part in table.by_source()]
        tables["Results"] = [*compared[:1], content.references_table(run), *content.clinical_tables(run, prevalence)]
        tables["Results"] += [content.metrics_table(run), *compared[1:]]
        source = f"{subject(run.about.names)}, {run.source}"
        tables["Groups"] = [*content.group_tables(run, by), by_sex_and_age(run.predictions, run.about.task, source)]
    figures = run_figures(run)
    sections = [
        {
            "title": title,
            "sentences": texts.get(title, []),
            "tables": [table for table in tables.get(title, []) if table],
            "images": [embedded(figures[name], text) for name, text in shown.items() if name in figures],
        }
        for title, shown in FIGURES.items()
    ]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(
        files("nas.reporting.report").joinpath("report.html.jinja").read_text(encoding="utf-8")
    )
    return template.render(
        title=f"{'Final model' if run.final else KINDS[run.about.kind]}: {subject(run.about.names)}, {run.source}",
        about=run.about,
        verdict=verdict,
        facts=facts,
        sections=[section for section in sections if section["sentences"] or section["tables"] or section["images"]],
        smallest=SMALLEST_GROUP,
    )
