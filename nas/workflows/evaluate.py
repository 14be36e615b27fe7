"""``dementia-nas evaluate``: nested cross-validation, which scores the search itself and not one lucky winner."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from experiments.console import duration, say
from experiments.corpus.columns.cells import categories
from experiments.corpus.columns.names import has_column
from experiments.corpus.columns.training import with_columns
from experiments.corpus.listing import some
from experiments.corpus.naming import outcome_names
from experiments.corpus.recording import Recording
from experiments.corpus.sample import Sample, divide, fingerprint, read_corpus
from experiments.corpus.splits import target
from experiments.corpus.unlabelled import recorded, unlabelled_of
from experiments.runs import paths
from experiments.runs.folder import count_scoring, run_folder
from experiments.runs.record import find_record
from nas.compute.resources import Compute
from nas.study.plan import Plan
from nas.study.resuming import as_begun
from nas.workflows.purpose import prevalence_of
from nas.workflows.search import describe
from search_spaces.errors import InputError

MOST_GROUPS = 50  # that are left out in turn


def run(
    plan: Plan,
    data: Path | None,
    out: Path | None,
    *,
    folds: int | None = None,
    repeats: int | None = None,
    leave_out: str | None = None,
    prevalence: float | None = None,
    all_speakers: bool,
    compute: Compute,
) -> Path:
    """Search and retrain inside each outer fold, score the folds' held-out speakers, and return the folder.

    Args:
        plan: The search to evaluate.
        data: A manifest or a corpus folder, or None for the demo.
        out: The run folder, or None to name one after the settings.
        folds: The number of outer folds, which is 5 by default.
        repeats: How many times the speakers are dealt into folds, which is twice by default. With ``leave_out`` only
            the seed changes, and the default is once.
        leave_out: A column, such as the site, whose values are held out in turn in place of folds.
        prevalence: The share of cases at which predictive values are given.
        all_speakers: Whether the test speakers take part, which counts as a scoring of the test set.
        compute: The device and the workers.
    """
    if "search.reruns" in plan.given:
        raise InputError("search.reruns has no effect, because evaluate repeats the whole search")
    if leave_out and folds:
        raise InputError("--folds has no effect, because --leave-out makes a fold of each value in its column")
    repeats, prevalence = repeats or (1 if leave_out else 2), prevalence_of(prevalence, plan.settings.task)
    plan = as_begun(plan, out)
    if "training.seeds" in plan.given or plan.settings.training.protocol == "kfold":
        raise InputError("evaluate makes its own folds and seeds: use --folds and --repeats")
    sample = divide(read_corpus(data, plan.settings, plan.values("modalities")), plan.settings, data)
    sample, (settings,) = with_columns(sample, plan.settings)
    plan, task = replace(plan, settings=settings), settings.task
    labelled = replace(sample, test=tuple(r for r in sample.test if target(r, task) is not None))
    recordings = everyone = labelled.train + labelled.test
    if all_speakers:
        say(labelled.summary(everyone=True))
    else:
        recordings = sample.train
        if (
            labelled.test
            and out
            and (begun := find_record(out))
            and begun.settings.get("data") == fingerprint(everyone, task)
        ):
            raise InputError(f"{out} was begun with the test speakers. Add --all-speakers, or choose another --out.")
        say(sample.summary())
        if sample.test:
            say("Cross-validating inside the training speakers. --all-speakers adds the test speakers.")
    groups = _groups(recordings, leave_out, sample.name) if leave_out else {}
    folds = len(groups) or folds or 5
    describe(plan)
    unlabelled = unlabelled_of([(plan.member or plan).settings], sample.train + sample.test, sample.train + sample.test)

    import pandas as pd

    from experiments.corpus import splits
    from experiments.evaluation.baselines import Baselines
    from experiments.evaluation.references import references
    from experiments.evaluation.summary import summarize
    from experiments.features.store import Features
    from experiments.files import write_text
    from experiments.training.protocols import Part
    from nas.reporting.plots import plot_run
    from nas.study.winner import search_seconds
    from nas.workflows.nested import nested

    _, rows, first = compute.runtime(), np.arange(len(recordings)), plan.settings.seed
    outer = [
        Part(seed, fold, rest, rest[:0], held)
        for seed in range(first, first + repeats)
        for fold, (rest, held) in enumerate(groups.values() or splits.folds(recordings, rows, task, folds, seed))
    ]
    for part in outer:
        where = f"without {leave_out} {[*groups][part.fold]}" if groups else f"outer fold {part.fold}"
        splits.check_learnable([recordings[row] for row in part.train], task, f"{sample.name}, {where}")
    record = plan.record() | plan.revisions() | compute.record | recorded(unlabelled)
    record |= {"data": fingerprint(recordings, task), "folds": folds, "repeats": repeats}
    record |= {"leave out": leave_out} if leave_out else {}
    whole = Sample(recordings, (), sample.name, sample.synthetic)
    with (
        run_folder(
            out, "evaluate", whole, record, ["repeats"], given=plan.given, unread=plan.unread(), plan=plan.digest
        ) as folder,
        compute.started(folder) as runtime,
    ):
        features = Features(recordings, runtime.device, unlabelled)
        if not (runtime.remote or plan.pool):
            seconds = len(outer) * search_seconds(plan, features, outer[0].train, folder, runtime)
            say(f"Estimate: {duration(seconds)} for {len(outer)} searches in one process, before pruning.")
        predictions, winners = nested(plan, features, outer, folder, runtime, data)
        write_text(folder / paths.WINNERS, pd.DataFrame(winners, dtype=object).to_csv(index=False))
        rivals = Baselines(plan.recipe(), searched=plan.encoders())
        names = rivals.cheap(all(r.text is not None for r in recordings))
        how = f"with each {leave_out} left out in turn" if leave_out else f"{repeats} x {folds} folds"
        cautions = [
            f"Nested cross-validation, {how}. The winners' own validation loss averaged "
            f"{np.mean([w['valid_loss'] for w in winners]):.3f}; it is too good, because it chose them."
        ]
        if "modalities" in plan.dimensions and not plan.pool:
            counts = Counter(winner["modalities"] for winner in winners).most_common()
            cautions.append(
                f"Modalities chosen: {', '.join(f'{name} in {count}' for name, count in counts)} of the folds."
            )
        if all_speakers and labelled.test:
            count_scoring(sample.test, folder)
        summarize(
            folder,
            whole,
            task,
            predictions,
            cautions=cautions,
            references=references(rivals, names, features, outer, folder, runtime),
            names=outcome_names(recordings, task),
            prevalence=prevalence,
            times_scored=count_scoring(recordings, folder),
        )
        plot_run(folder)
    return folder


def _groups(recordings: Sequence[Recording], column: str, source: str) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the rows that train and those that are held out, for each value in the ``column``.

    A person who has recordings under two values never trains the model that is tested on either.
    """
    if not has_column(recordings, column):
        raise InputError(
            f"{source}: --leave-out {column}: the other columns are {some(recordings[0].columns) or 'none'}"
        )
    values, speakers = categories(recordings, column), np.array([one.speaker for one in recordings])
    if blank := [one.id for one, value in zip(recordings, values, strict=True) if value is None]:
        raise InputError(f"{source}: --leave-out {column}: the cell is empty for {some(blank)}")
    if not 2 <= len(found := sorted(set(map(str, values)))) <= MOST_GROUPS:
        raise InputError(f"{source}: --leave-out {column} needs 2 to {MOST_GROUPS} values, and there are {len(found)}")
    held = {value: np.flatnonzero(np.array(values) == value) for value in found}
    return {value: (np.flatnonzero(~np.isin(speakers, speakers[rows])), rows) for value, rows in held.items()}
