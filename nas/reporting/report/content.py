"""The sentences and tables of the HTML report."""

from collections.abc import Sequence

from experiments.corpus.formats.tables import key
from experiments.corpus.naming import subject
from experiments.evaluation import verdicts
from experiments.evaluation.clinical import clinical, clinical_table
from experiments.evaluation.groups import by_column
from experiments.evaluation.tables import HEADINGS, MAIN, MISSING, Table, cell, difference_cell, p_cell
from experiments.runs.saved import SavedRun
from experiments.runs.search_files import EnsembleFiles, SearchFiles, completed, settings_of
from nas.reporting import mattered
from nas.reporting.plots.importance import choice_label
from search_spaces.families import families_of, how_combined, reads_by_family
from search_spaces.genotype import Genotype

BEST_TRIALS = 5


def search_verdict(search: SearchFiles | None, ensemble: EnsembleFiles | None) -> list[str]:
    """Return the sentences that say how the trials of a ``search`` ended, and which trial or ``ensemble`` it chose."""
    sentences = [*(mattered.verdict(ensemble) if ensemble else ()), *(_of_trials(search) if search else ())]
    return [*sentences, "A search scores no test speaker. Retrain its genotype for a result that can be quoted."]


def _of_trials(search: SearchFiles) -> list[str]:
    done, states = completed(search.trials), search.trials["state"]
    pruned, failed = (states == "PRUNED").sum(), (states == "FAIL").sum()
    sentences = [f"Trials: {len(done)} complete, {pruned} pruned, {failed} failed."]
    if len(chosen := done[done["number"] == search.winner]):
        loss, median = chosen["valid_loss"].iloc[0], done["valid_loss"].median()
        others = f"; the median complete trial has {median:.3f}" if len(done) > 1 else ""
        sentences.insert(0, f"The search chose trial {search.winner}, with a validation loss of {loss:.3f}{others}.")
        sentences.append("That loss is what the choice was made on, so it flatters the model.")
    return sentences


def members_table(genotype: Genotype | None) -> Table | None:
    """Tabulate the members of ``genotype`` by family, or return None if it has too few to need that."""
    if not genotype or not reads_by_family(genotype):
        return None
    rows = [[one.name, f"{one.weight:.0%}", "; ".join(one.lines)] for one in families_of(genotype)]
    return Table("The members, by family", ["Family", "Weight", "Members"], rows, [how_combined(genotype)])


def best_trials(search: SearchFiles) -> Table | None:
    """Tabulate the best trials of the ``search``, with a column for each, since the settings are too many for that."""
    best = completed(search.trials).nsmallest(BEST_TRIALS, "valid_loss")
    if best.empty:
        return None
    rows = [["Validation loss", *(f"{loss:.4f}" for loss in best["valid_loss"])]]
    rows += [
        [name, *best[name].map(choice_label, na_action="ignore").fillna(MISSING)]
        for name in settings_of(best)
        if best[name].notna().any()
    ]
    return Table("The best trials", ["Setting", *(f"Trial {number}" for number in best["number"])], rows)


def scored_verdict(run: SavedRun) -> list[str]:
    """Return the verdict of a scored ``run``. Its comparisons are worded afresh, as an older run's may not hold."""
    results = run.results
    comparisons = [
        verdicts.sentence(name, run.about.task, metric, results.test[metric].mean, reference.model_dump())
        for name, reference in (results.baselines | results.controls).items()
        for metric in reference.versus
        if metric in results.test
    ]
    others = [line for line in results.verdict if not line.startswith(verdicts.OPENINGS)]
    return others[:1] + comparisons + others[1:]


def clinical_tables(run: SavedRun, prevalence: float | None) -> list[Table]:
    """Tabulate a scored ``run``'s predictive values, at this ``prevalence`` or its own, and its calibration."""
    found = run.results.clinical
    if run.about.task == "binary" and (prevalence or not found):
        found = clinical(run.predictions, prevalence)
    return [clinical_table(found, run.about.names, run.source)] if found else []


def group_tables(run: SavedRun, by: Sequence[str]) -> list[Table]:
    """Tabulate a scored ``run``'s results ``by`` some columns, and by any whose values were left out in turn."""
    names = {key(name): name for name in (run.about.settings.get("leave out"), *by) if name}
    source = f"{subject(run.about.names)}, {run.source}"
    return [by_column(run.predictions, name, run.about.task, source) for name in names.values()]


def scored_facts(run: SavedRun) -> str:
    """Say how large the test set of the ``run`` is, and how often it had been scored."""
    results = run.results
    times = "once" if results.times_scored == 1 else f"{results.times_scored} times"
    return f"{results.speakers} test speakers, {results.recordings} recordings. This test set had been scored {times}."


def metrics_table(run: SavedRun) -> Table | None:
    """Tabulate every test metric of the ``run``, or return None if it has no scores."""
    rows = [[HEADINGS.get(name, name), cell(name, entry.model_dump())] for name, entry in run.results.test.items()]
    note = (
        "Mean ± standard deviation over seeds, then the mean's 95% interval over speakers. "
        "The interval is the uncertainty that matters; more seeds do not remove it."
    )
    rows.sort(key=lambda row: row[0] != HEADINGS[MAIN[run.about.task]])
    return (
        Table(f"Test results: {subject(run.about.names)} ({run.source})", ["Metric", "Result"], rows, [note])
        if rows
        else None
    )


def references_table(run: SavedRun) -> Table | None:
    """Tabulate the differences between the model of the ``run`` and its baselines and controls, if it has any."""
    rows = [
        [
            f"{kind.capitalize()}: {verdicts.title(name, run.about.task)}",
            cell(metric, reference.model_dump()["test"].get(metric)),
        ]
        + [difference_cell(metric, entry.model_dump()), p_cell(verdicts.p_value(entry.model_dump()))]
        for kind, references in (("baseline", run.results.baselines), ("control", run.results.controls))
        for name, reference in references.items()
        for metric, entry in reference.versus.items()
    ]
    columns = ["Reference", f"Its {HEADINGS[MAIN[run.about.task]]}", "Model minus it", "p"]
    note = (
        "Paired by speaker, with 95% intervals. A p-value is below 0.05 exactly when its interval leaves out 0. "
        "The p-values are two-sided and not corrected for their number."
    )
    return Table(f"The model against baselines and controls ({run.source})", columns, rows, [note]) if rows else None
