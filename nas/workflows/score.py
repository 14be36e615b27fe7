"""The workflow of ``dementia-nas score``, which tests a frozen model on another cohort."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.config.changes import data_changes
from experiments.config.data import DataOptions
from experiments.config.settings import Settings
from experiments.console import say
from experiments.corpus.carrying import fitted
from experiments.corpus.columns.training import with_values
from experiments.corpus.listing import Listing
from experiments.corpus.loading import load_corpus
from experiments.corpus.naming import USUAL, outcome_names, subject
from experiments.corpus.recording import Recording
from experiments.corpus.sample import Sample, fingerprint
from experiments.corpus.splits import check_learnable, folds, target
from experiments.evaluation.baselines import Baselines
from experiments.evaluation.groups import by_column
from experiments.evaluation.people import with_own_columns
from experiments.evaluation.references import references
from experiments.evaluation.summary import summarize
from experiments.evaluation.thresholds import FOLDS, Aim
from experiments.features.store import Features
from experiments.files import write_json
from experiments.inference.columns import column_values
from experiments.inference.ensemble import by_seed
from experiments.inference.recordings import is_one_recording, prepared, read_for
from experiments.limits.judging import doubts_of, sentences
from experiments.runs import paths
from experiments.runs.folder import count_scoring, run_folder
from experiments.runs.model_folder import ModelFolder
from experiments.runs.trained_on import TrainedOn, read_trained_on, refuse_trained
from experiments.training.protocols import Part
from experiments.training.runtime import Runtime, choose_runtime
from nas.reporting.plots import plot_run
from nas.workflows import report
from nas.workflows.purpose import prevalence_of
from search_spaces.errors import InputError
from search_spaces.provenance import Provenance

EXPORTED = (
    "An exported model knows its training files but not their speakers' names, so check that this cohort holds none of "
    "those people."
)
WITHIN = (
    "The training corpus is not at hand, so the baselines and controls were cross-validated inside this cohort, at a "
    "threshold of 0.5. Unlike the model, they did not have to carry over from elsewhere."
)


def run(
    model: ModelFolder,
    data: Path,
    out: Path | None,
    changes: Mapping[str, Any],
    *,
    prevalence: float | None = None,
    by: Sequence[str] = (),
    other_people: bool = False,
    recogniser: str | None = None,
    device: str = "auto",
) -> Path:
    """Score a model on a cohort, write the results and their report, and return their folder.

    Args:
        model: The trained model.
        data: The cohort's manifest or folder.
        out: The run folder. Without it, one under runs/.
        changes: The ``data.*`` settings that the cohort needs.
        prevalence: The share of cases at which predictive values are given.
        by: The columns by which the report gives results.
        other_people: Whether speakers who have the names of training speakers are other people.
        recogniser: The speech recogniser for recordings that have no transcript.
        device: Where the model runs.
    """
    task, facts, runtime = model.genotype.task, model.card.facts, choose_runtime(device)
    prevalence, known = prevalence_of(prevalence, task), read_trained_on(model.path)
    if is_one_recording(data):
        raise InputError(f"{data}: score takes a labelled corpus. `dementia-nas predict` takes one recording.")
    corpus = read_for(model, data, recogniser=recogniser, changes=_reading(model, data, changes), scored=True)
    if all(target(one, task) is None for one in corpus.recordings):
        raise InputError(f"{data}: no recording has {'a score' if task == 'mmse' else 'a label'}. Use `predict`.")
    refuse_trained(corpus.recordings, known, model.card.trained, data, other_people)
    names, cautions = _outcome(model, corpus.recordings, data, changes)
    features, foreign = prepared(corpus.recordings, model, recogniser, runtime.device)
    cohort = list(features.recordings)
    sample, predictions = Sample((), tuple(cohort), corpus.name, corpus.synthetic), by_seed(model, features, runtime)
    cautions += sentences(doubts_of(model, features, foreign))
    for name in by:  # a mistyped one is refused before anything is written
        by_column(with_own_columns(predictions, cohort, task)[:0], name, task, "")
    record = {"task": task, "model": model.digest, "training.seeds": model.genotype.training.seeds}
    record |= {"data": fingerprint(cohort, task)}
    with run_folder(out, "score", sample, record, outcome=names) as folder:
        bare = model.genotype.model_copy(update={"provenance": Provenance(data=str(model.path))})
        write_json(folder / paths.GENOTYPE, bare.model_dump(mode="json"))
        if facts:
            write_json(folder / paths.FACTS, facts.model_dump())
        if threshold := facts and facts.threshold:
            predictions = predictions.assign(threshold=threshold.value)
            cautions.append(threshold.sentence())
        training = _training(model, known)
        found = _references(model, training, cohort, folder, runtime)
        cautions += [WITHIN] * bool(found and not training) + [EXPORTED] * (known is None)
        how: dict[str, Any] = {"names": names, "prevalence": prevalence, "cautions": cautions}
        summarize(
            folder, sample, task, predictions, references=found, times_scored=count_scoring(cohort, folder), **how
        )
        plot_run(folder)
        report.run(folder, None, by)
    return folder


def _reading(model: ModelFolder, data: Path, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``changes``, with those settings of the training corpus that suit the table at ``data`` too."""
    given = {key.removeprefix("data.") for key in data_changes(changes)}
    if not (own := {k: v for k, v in model.card.facts.reading.items() if k not in given} if model.card.facts else {}):
        return dict(changes)
    asked = Settings().changed({**{f"data.{name}": value for name, value in own.items()}, **changes}, "options").data
    kept = fitted(data, asked, given)[0].changed(*own)
    for words, names in (("Read as the training corpus was, with", kept), ("Not applied here:", own.keys() - kept)):
        if names:
            say(f"{words} {', '.join(f'data.{name}={own[name]}' for name in sorted(names))}.")
    return {**{f"data.{name}": own[name] for name in kept}, **changes}


def _outcome(
    model: ModelFolder, cohort: Sequence[Recording], data: Path, changes: Mapping[str, Any]
) -> tuple[tuple[str, ...], list[str]]:
    """Return what the cohort calls its classes or score, with a caution if the model's names differ."""
    task, theirs = model.genotype.task, outcome_names(cohort, model.genotype.task)
    names = tuple(
        own if own != usual else name for own, usual, name in zip(theirs, USUAL[task], model.names, strict=True)
    )
    if model.names == USUAL[task] or subject(names).casefold() == subject(model.names).casefold():
        return names, []
    if task == "mmse" and "data.score_column" not in changes:
        raise InputError(
            f"{data}: the model predicts {model.names[0]}, and this table's score is {names[0]}. Name the column to "
            "compare it with by --set data.score_column=HEADING."
        )
    return names, [f"The model was trained for {subject(model.names)}, and this cohort has {subject(names)}."]


def _training(model: ModelFolder, known: TrainedOn | None) -> list[Recording]:
    """Return the model's training recordings, or none unless all of them are still where they were."""
    if not (known and known.recordings):
        return []
    needs = {"audio": "speech" in model.recipe.modalities, "text": "text" in model.recipe.modalities}
    with suppress(InputError):
        corpus = load_corpus(Path(known.data) if known.data else None, DataOptions(**known.options), **needs)
        found = [one for one in corpus.recordings if known.recordings.get(one.id) == one.digest]
        if len(found) == len(known.recordings) and all(target(one, model.genotype.task) is not None for one in found):
            listing = Listing(model.path, corpus.name, rows=list(found))
            return list(with_values(found, column_values(model.recipe, listing, None)))
    return []


def _references(
    model: ModelFolder, training: list[Recording], cohort: list[Recording], folder: Path, runtime: Runtime
) -> dict[str, pd.DataFrame]:
    """Fit the baselines and controls to the ``training`` recordings or, without those, inside the ``cohort``."""
    task, recordings, aim = model.genotype.task, training + cohort, None
    rows = np.flatnonzero([target(one, task) is not None for one in recordings])
    if training:
        parts = [Part(0, 0, rows[: len(training)], rows[:0], rows[len(training) :])]
        threshold = model.card.facts and model.card.facts.threshold
        aim = Aim(threshold.metric, threshold.level) if threshold else None
    else:
        try:
            pairs = folds(recordings, rows, task, FOLDS, 0)
            for rest, _ in pairs:
                check_learnable([recordings[row] for row in rest], task, "a fold of the cohort")
        except InputError as error:
            say(f"No baselines or controls: the training corpus is not at hand, and this one is too small ({error}).")
            return {}
        parts = [Part(0, number, rest, rest[:0], held) for number, (rest, held) in enumerate(pairs)]
    rivals = Baselines(model.recipe, searched=model.genotype.provenance.search.get("encoders", {}))
    names = rivals.available([], all(one.text is not None for one in recordings))
    return references(rivals, names, Features(recordings, runtime.device), parts, folder, runtime, aim)
