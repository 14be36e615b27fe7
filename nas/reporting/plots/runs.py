"""Every figure that a genotype or a run folder has."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments.corpus.naming import subject
from experiments.runs import paths
from experiments.runs.saved import SYNTHETIC, SavedRun, open_run
from experiments.runs.search_files import SearchFiles, read_ensemble, read_fold_weights, read_search
from nas.reporting.plots.alphas import alphas_figure
from nas.reporting.plots.architecture import architecture_figure
from nas.reporting.plots.cells import cell_figures, first_and_best
from nas.reporting.plots.choices import choices_figure
from nas.reporting.plots.curves import curves_figure
from nas.reporting.plots.diagnostics import diagnostic_figures
from nas.reporting.plots.ensemble import ensemble_figures, weights_figure
from nas.reporting.plots.importance import importance_figure
from nas.reporting.plots.learning import learning_figure
from nas.reporting.plots.students import students_figure
from nas.reporting.plots.study import study_figure
from nas.reporting.plots.style import save
from search_spaces.darts.topology import DARTS_OPERATIONS
from search_spaces.genotype import Genotype


def _genotype_figures(genotype: Genotype, note: str) -> dict[str, Figure]:
    figures = {"architecture": architecture_figure(genotype, note)}
    having = [(n, cells) for n, member in enumerate(genotype.members, 1) if (cells := member.architecture.cells)]
    for number, cells in having:
        prefix = f"member{number}_" * (len(having) > 1)
        figures |= {prefix + name: figure for name, figure in cell_figures(cells, note).items()}
    return figures


def _search_figures(search: SearchFiles, note: str) -> dict[str, Figure]:
    figures = {"study": study_figure(search.trials, search.winner, note)}
    if importance := importance_figure(search.trials, note):
        figures["importance"] = importance
    if cells := search.cells:
        figures["cells"] = first_and_best(cells.first, cells.best, cells.best_epoch, note)
    if search.alphas is not None:
        operations = cells.operations if cells else DARTS_OPERATIONS
        figures["alphas"] = alphas_figure(search.alphas, cells.best_epoch if cells else None, note, operations)
    return figures


def _search_note(run: SavedRun) -> str:
    """A genotype may be retrained on another corpus than it was searched on, and its search must not take that name."""
    if run.about.kind == "search":
        return run.source
    if run.genotype and _from_demo(run.genotype):
        return SYNTHETIC
    return (
        f"from the search behind this run ({run.source})" if run.about.synthetic else "from the search behind this run"
    )


def _from_demo(genotype: Genotype) -> bool:
    origin = genotype.provenance
    return origin.data is None and (origin.space is not None or origin.trial is not None)


def run_figures(run: SavedRun) -> dict[str, Figure]:
    """Return every figure that the files of ``run`` allow, by its name."""
    figures = _genotype_figures(run.genotype, f"{subject(run.about.names)}, {run.source}") if run.genotype else {}
    history, title = run.folder / paths.HISTORY, "Retraining"
    if run.genotype and (choices := choices_figure(run.genotype.provenance.search, _search_note(run))):
        figures["choices"] = choices
    if ensemble := read_ensemble(run):
        figures |= ensemble_figures(ensemble, _search_note(run))
    if (weights := read_fold_weights(run)) is not None:
        figures["winners"] = weights_figure(weights, run.source)
    for students in (place / paths.STUDENTS for place in (run.folder, run.folder / paths.SEARCH)):
        if students.exists():
            figures["students"] = students_figure(students, _search_note(run))
    if search := read_search(run):
        figures |= _search_figures(search, _search_note(run))
        if run.about.kind == "search" and search.winner_folder:
            history, title = search.winner_folder / paths.HISTORY, f"The chosen trial ({search.winner})"
            if (derived := history.with_name(paths.DERIVED_HISTORY)).exists():
                figures["derived"] = curves_figure(derived, f"{title}: its derived network", run.source)
                title += ": its supernet"
    if history.exists():
        figures["curves"] = curves_figure(history, title, run.source)
    if run.scored:
        figures |= diagnostic_figures(run.predictions, run.about.task, run.about.names, run.source, run.references)
    if (curve := run.folder / paths.CURVE).exists():
        figures["learning_curve"] = learning_figure(curve, f"{subject(run.about.names)}, {run.source}")
    return figures


def plot_run(folder: Path, out: Path | None = None) -> list[Path]:
    """Draw all that the run in ``folder`` allows, as PNG and SVG, into ``out`` or else that folder."""
    return save(run_figures(open_run(folder)), out or folder)


def plot_genotype(genotype: Genotype, out: Path) -> list[Path]:
    """Draw the members of ``genotype``, and any cells, as PNG and SVG into the folder ``out``."""
    return save(_genotype_figures(genotype, f"searched on the {SYNTHETIC}" if _from_demo(genotype) else ""), out)
