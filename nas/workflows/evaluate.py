"""``dementia-nas evaluate``: nested cross-validation, which scores the search itself and not one lucky winner."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.console import duration, say
from experiments.corpus.columns.training import with_columns
from experiments.corpus.sample import Sample, divide, fingerprint, read_corpus
from experiments.corpus.splits import target
from experiments.corpus.unlabelled import recorded, unlabelled_of
from experiments.runs import paths
from experiments.runs.folder import count_scoring, run_folder
from experiments.runs.record import find_record
from nas.compute.resources import Compute
from nas.study.plan import Plan
from nas.study.resuming import as_begun
from nas.workflows.search import describe
from search_spaces.errors import InputError


@dataclass(frozen=True)
class EvaluateResult:
    """A finished evaluation: its folder, and its comparison table as Markdown with the verdict."""

    folder: Path
    summary: str


def run(
    plan: Plan,
    data: Path | None,
    out: Path | None,
    *,
    folds: int,
    repeats: int,
    all_speakers: bool,
    compute: Compute,
) -> EvaluateResult:
    """Search and retrain inside each outer fold, and return the scores of the folds' held-out speakers.

    Args:
        plan: The search to evaluate.
        data: A manifest or a corpus folder, or None for the demo.
        out: The run folder, or None to name one after the settings.
        folds: The number of outer folds.
        repeats: How many times the speakers are dealt into folds.
        all_speakers: Whether the test speakers take part, which counts as a scoring of the test set.
        compute: The device and the workers.
    """
    if "search.reruns" in plan.given:
        raise InputError("search.reruns has no effect, because evaluate repeats the whole search")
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
        say("Cross-validating inside the training speakers. --all-speakers adds the test speakers.")
    describe(plan)
    unlabelled = unlabelled_of([(plan.member or plan).settings], sample.train + sample.test, sample.train + sample.test)

    import numpy as np
    import pandas as pd

    from experiments.corpus import splits
    from experiments.evaluation.baselines import Baselines
    from experiments.evaluation.controls import controls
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
        for fold, (rest, held) in enumerate(splits.folds(recordings, rows, task, folds, seed))
    ]
    for part in outer:
        splits.check_learnable([recordings[row] for row in part.train], task, f"{sample.name}, outer fold {part.fold}")
    record = plan.record() | plan.revisions() | compute.record | recorded(unlabelled)
    record |= {"data": fingerprint(recordings, task), "folds": folds, "repeats": repeats}
    whole = Sample(recordings, (), sample.name, sample.synthetic)
    with (
        run_folder(out, "evaluate", whole, record, ["repeats"], given=plan.given, unread=plan.unread()) as folder,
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
        references = {name: rivals.run(name, features, outer, folder, runtime) for name in names}
        cautions = [
            f"Nested cross-validation, {repeats} x {folds} folds. The winners' own validation loss averaged "
            f"{np.mean([w['valid_loss'] for w in winners]):.3f}; it is too good, because it chose them."
        ]
        if "modalities" in plan.dimensions and not plan.pool:
            counts = Counter(winner["modalities"] for winner in winners).most_common()
            cautions.append(
                f"Modalities chosen: {', '.join(f'{name} in {count}' for name, count in counts)} of the folds."
            )
        if all_speakers and labelled.test:
            count_scoring(sample.test, folder)
        summary = summarize(
            folder,
            sample,
            task,
            predictions,
            cautions=cautions,
            references=references | controls(recordings, task, outer)[0],
            times_scored=count_scoring(recordings, folder),
        )
        plot_run(folder)
    return EvaluateResult(folder, summary)
