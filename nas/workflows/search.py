"""The workflow of ``dementia-nas search``, which searches a space on the training speakers."""

from dataclasses import dataclass, replace
from pathlib import Path

from experiments.config.presets import PRESETS
from experiments.console import say
from experiments.corpus.columns.training import with_columns
from experiments.corpus.sample import fingerprint, load_sample
from experiments.corpus.unlabelled import recorded, unlabelled_of
from experiments.runs import genotypes, paths
from experiments.runs.folder import find_run, run_folder
from nas.compute.resources import Compute
from nas.study.database import Database
from nas.study.plan import Plan
from nas.study.resuming import as_begun
from search_spaces.branches.choosing import sections
from search_spaces.dimensions import Range
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype
from search_spaces.spaces import EVERY_LAYER

GROWABLE = ("search.trials", "search.reruns")


@dataclass(frozen=True)
class SearchResult:
    """A finished search."""

    folder: Path
    file: Path  # the genotype to retrain: the copy in the current folder, if one was made
    genotype: Genotype
    corpus: str


def describe(plan: Plan) -> None:
    """Tell the user what each trial of ``plan`` does, and which settings are searched."""
    settings, preset, flat = plan.settings, PRESETS[plan.preset], plan.settings.flat()
    search = settings.search
    stages = [] if plan.inactive("search.epochs") else [f"{search.epochs} supernet epochs ({search.strategy})"]
    if not plan.searches_cells:
        epochs = f" of up to {settings.training.epochs} epochs" * (not plan.inactive("training.epochs"))
        stages.append(f"{search.folds} folds{epochs}")
    elif plan.teaching:
        stages.append(f"{search.rank_epochs} epochs for each of {search.shortlist} pairs of cells")
    elif not plan.inactive("search.rank_epochs"):
        stages.append(f"{search.rank_epochs} epochs of the {'derived' if stages else 'drawn'} network")
    loss = "cross-validated" if not plan.searches_cells else "the teacher's" if plan.teaching else "validation"
    each = f"{' and '.join(stages)}, ranked on {loss} loss"
    budget = f"For {plan.pool.minutes:g} minutes," if plan.pool and plan.pool.minutes else search.trials
    trials = f"{budget} trials ({search.sampler}), each of {each}."
    if plan.pool:
        families = ", ".join(plan.pool.families(settings, plan.given))
        trials = (
            f"Ridge regression, scored by leaving each speaker out, on: {families}.{f' {trials}' * plan.pool.trains}"
        )
    elif plan.teaching and plan.dimensions.keys() - plan.teaching.dimensions.keys():
        trials += f" Then {search.label_trials} trials of {search.folds} folds choose the rest by the labels."
    say(f"Plan: space {plan.space}, preset {plan.preset}. {trials}")
    if plan.teaching:
        say(f"  teacher of the cells: {plan.teaching.first['speech.teacher']}")
    elif plan.searches_cells:
        say("  teacher of the cells: none, so they learn from the labels alone")
    for name in sections(settings.kind):
        if not plan.inactive(key := f"{name}.model"):
            if plan.pool:
                continue
            tuned = flat.get(f"{name}.tuned_layers", "all")
            say(f"  {name} model: {', '.join(plan.values(key))} ({f'layers tuned: {tuned}' if tuned else 'frozen'})")
        elif key in plan.given:
            say(f"  {name} model: not read, because {plan.inactive(key)}")
    for key, dimension in plan.dimensions.items():
        values = (
            f"{dimension.low} to {dimension.high}" if isinstance(dimension, Range) else ", ".join(map(str, dimension))
        )
        where = " (chosen by the supernet)" * (key in plan.relaxed)
        say(f"  {key}: {'every layer' if dimension == EVERY_LAYER else values}{where}")
    if preset.paper:
        ours = [
            f"{key}={flat[key]}"
            for key in settings.addressed(preset.ours)
            if key not in plan.given and not plan.inactive(key)
        ]
        say(f"  Ours, where the paper is silent: {', '.join(ours)}")


def run(
    plan: Plan, data: Path | None, out: Path | None, compute: Compute, database: Database | None, hand_over: bool
) -> SearchResult:
    """Run or resume a search.

    Args:
        plan: The settings and the space.
        data: A manifest or a corpus folder, or None for the demo.
        out: The run folder. Without it, one under runs/.
        compute: Where the trials run.
        database: The database that holds the study, or None for a journal in the run folder.
        hand_over: Whether to copy the genotype into the current folder too.
    """
    sample = load_sample(data, plan.settings, plan.values("modalities"))
    plan = as_begun(plan.for_corpus(sample.own_split), out)
    sample, (settings,) = with_columns(sample, plan.settings)
    describe(plan := replace(plan, settings=settings))
    unlabelled = unlabelled_of([(plan.member or plan).settings], sample.train + sample.test, sample.test)

    import numpy as np

    from experiments.features.store import Features
    from nas.study.storage import opened
    from nas.study.winner import search

    compute.runtime()  # a device that cannot be used must fail before anything is written
    record = plan.record() | plan.revisions() | compute.record
    record["training data"] = fingerprint(sample.train, plan.settings.task)
    record |= recorded(unlabelled)
    if database and plan.pool and not plan.pool.trains:
        raise InputError("--storage has no effect, because the auto space runs trials only with --minutes or --trials")
    if database:
        record["storage"] = f"the PostgreSQL database {database.name}"
        database = replace(database, study=find_run(out, "search", sample, record, [*GROWABLE, *plan.unread()])[1])
        with opened(Path(), database):
            say(f"Study {database.study} at {database}")
    with (
        run_folder(
            out, "search", sample, record, GROWABLE, given=plan.given, unread=plan.unread(), shared=bool(database)
        ) as folder,
        compute.started(folder) as runtime,
    ):
        features, rows = Features(sample.train, runtime.device, unlabelled), np.arange(len(sample.train))
        genotype = search(plan, features, rows, folder, runtime, data, database=database)
        file = genotypes.hand_over(folder) if hand_over else folder / paths.GENOTYPE
        from nas.reporting.plots import plot_run  # only now, as matplotlib would delay the first step

        plot_run(folder)
    return SearchResult(folder, file, genotype, sample.name)
