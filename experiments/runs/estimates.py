"""Finds the nested cross-validations that scored a model's search, for the card of a model that has no test set."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from experiments.corpus.sample import Sample
from experiments.evaluation.tables import HEADINGS, MAIN, cell
from experiments.evaluation.verdicts import OPENINGS
from experiments.runs import paths
from experiments.runs.recordings import are_among
from experiments.runs.saved import open_run
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype


def estimate_in(folder: Path, genotype: Genotype, sample: Sample) -> str:
    """Quote the evaluation in ``folder``, or refuse one that is not of the search of ``genotype`` on ``sample``."""
    run = open_run(folder)
    if run.about.kind != "evaluate":
        raise InputError(f"{folder} is a run of {run.about.kind}, and not of evaluate")
    if run.about.plan is None or run.about.plan != genotype.provenance.search.get("plan"):
        raise InputError(f"{folder} did not evaluate the search that chose this genotype: their options differ")
    if not are_among(folder, sample, genotype.task):
        raise InputError(f"{folder} evaluated other recordings, or other labels, than this model is trained on")
    settings, results, metric = run.about.settings, run.results, MAIN[genotype.task]
    column = settings.get("leave out")
    how = f"with each {column} left out in turn" if column else f"in {settings['repeats']} x {settings['folds']} folds"
    result = f"{HEADINGS[metric]} {cell(metric, results.test[metric].model_dump())} on {results.speakers} speakers"
    verdicts = (line for line in results.verdict if line.startswith(OPENINGS))
    return " ".join([f"Nested cross-validation of its search, {how}, gave {result}.", *verdicts])


def estimates_near(places: Iterable[Path], genotype: Genotype, sample: Sample) -> list[str]:
    """Quote every evaluation in one of the folders ``places`` that is of the search of ``genotype`` on ``sample``."""
    found = []
    for record in sorted({path.resolve() for place in places for path in place.glob(f"*/{paths.RECORD}")}):
        with suppress(InputError):
            found.append(estimate_in(record.parent, genotype, sample))
    return list(dict.fromkeys(found))
