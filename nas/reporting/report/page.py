"""Put a run's sentences, tables and figures on one page."""

import base64
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from experiments.evaluation.groups import SMALLEST_GROUP, by_sex_and_age
from experiments.evaluation.tables import Table
from experiments.runs.saved import open_run
from experiments.runs.search_files import read_ensemble, read_fold_weights, read_search
from nas.oneshot.diagnostics import sentences
from nas.reporting import mattered
from nas.reporting.plots.architecture import TASKS
from nas.reporting.plots.runs import run_figures
from nas.reporting.plots.style import rendered
from nas.reporting.report import content

KINDS = {"search": "Search", "retrain": "Retrained model", "evaluate": "Nested cross-validation"}
FIGURES = {  # section -> figure -> its text for those who cannot see it
    "Results": {},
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
    "Training": {"curves": "Training and validation loss by epoch", "derived": "The same for the derived network"},
    "Errors": {"roc": "ROC curve", "calibration": "Calibration", "confusion": "Confusion matrix"},
    "Groups": {},
}


def embedded(figure: Figure, text: str, kind: str = "svg") -> dict[str, object]:
    """Return ``figure`` as an inline image of this ``kind``, with ``text`` for those who cannot see it."""
    encoded, media = base64.b64encode(rendered(figure, kind)).decode(), "svg+xml" if kind == "svg" else kind
    return {"source": f"data:image/{media};base64,{encoded}", "text": text, "width": round(figure.get_figwidth() * 96)}


def render_report(folder: Path) -> str:
    """Return the report of the run in ``folder`` as HTML. It holds aggregates only."""
    run = open_run(folder)
    run.verify()
    search, ensemble, weights = read_search(run), read_ensemble(run), read_fold_weights(run)
    tables: dict[str, list[Table | None]] = {"Search": [content.best_trials(search)] if search else []}
    tables["Model"] = [content.members_table(run.genotype)]
    texts = {"Search": sentences(run.genotype.provenance.search) if run.genotype else []}
    if ensemble:
        tables["What mattered"] = [*mattered.tables(ensemble)]
        texts["What mattered"] = [*(mattered.verdict(ensemble) if run.scored else ()), mattered.TRAINING]
    elif weights is not None:
        tables["What mattered"] = [mattered.weights_table(weights)]
    verdict, facts = content.search_verdict(search, ensemble), ""
    if run.scored:
        verdict, facts = content.scored_verdict(run), content.scored_facts(run)
        tables["Results"] = [content.metrics_table(run), content.references_table(run), *run.comparison]
        tables["Groups"] = [by_sex_and_age(run.predictions, run.about.task, run.source)]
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
        title=f"{KINDS[run.about.kind]}: {TASKS[run.about.task]}, {run.source}",
        about=run.about,
        verdict=verdict,
        facts=facts,
        sections=[section for section in sections if section["sentences"] or section["tables"] or section["images"]],
        smallest=SMALLEST_GROUP,
    )
