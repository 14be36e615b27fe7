"""The workflow of ``dementia-nas retrain``, which trains a genotype from fresh weights and scores it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from experiments.config.changes import EPOCHS
from experiments.config.recipe import recipe_of
from experiments.config.settings import Settings
from experiments.console import duration, say
from experiments.corpus.columns.names import has_column
from experiments.corpus.columns.training import with_columns
from experiments.corpus.origin import sample_after_search, without_ids
from experiments.corpus.sample import Sample, fingerprint
from experiments.corpus.unlabelled import recorded, unlabelled_of
from experiments.evaluation.baselines import MODALITY, Baselines
from experiments.evaluation.thresholds import threshold_for
from experiments.files import write_bytes, write_json, write_text
from experiments.papers.published import PAPERS
from experiments.runs import inputs, paths
from experiments.runs.facts import Threshold, facts_of
from experiments.runs.folder import count_scoring, run_folder
from experiments.runs.genotypes import search_history
from experiments.runs.revisions import revisions, teachers
from experiments.runs.trained_on import trained_on
from nas.compute.resources import Compute
from nas.workflows.purpose import Purpose
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype

PAPERS_OF_SPACE = {"darts_speech": ["darts-bert"], "fusion": ["hubert-mine", "tsac-att"]}
SEARCHED = (
    "Some of the folds' test speakers may have helped to choose this genotype, which makes these scores too high. "
    "`dementia-nas evaluate` searches inside each fold."
)


def run(
    path: Path,
    genotype: Genotype,
    data: Path | None,
    out: Path | None,
    changes: dict[str, Any],
    baselines: list[str],
    models: dict[str, str],
    compute: Compute,
    purpose: Purpose,
) -> Path:
    """Run or resume a retraining, and return its folder.

    Args:
        path: The genotype's file.
        genotype: What that file holds.
        data: A manifest or a corpus folder. Without it, the search's.
        out: The run folder. Without it, one under runs/.
        changes: The settings that differ from the genotype's, by their keys.
        baselines: The baselines to run beside the cheap ones.
        models: The pretrained model of a baseline, by the baseline's name.
        compute: Where the models are trained.
        purpose: Whether the model is final, its threshold, and what else is measured.
    """
    if EPOCHS in (changes := dict(changes)):
        changes |= recipe_of(genotype).within(changes.pop(EPOCHS))
    origin, recipe = genotype.provenance, recipe_of(genotype).changed(changes)
    modalities = [*recipe.modalities, *(MODALITY[name] for name in baselines if name in MODALITY)]
    settings, sample = sample_after_search(path, origin, data, recipe.shared, changes, modalities)
    purpose, sample, settings = purpose.applied(sample, recipe, settings, changes)
    covariates = _dropped_covariates(genotype, sample)
    sample, members = with_columns(sample, *recipe.members, *covariates)
    recipe = replace(recipe, members=members[: len(recipe.members)]).sharing(settings)
    tested = sample.train * (settings.training.protocol == "kfold") + sample.test
    unlabelled = unlabelled_of(recipe.members, sample.train + sample.test, tested)

    from experiments.evaluation.out_of_fold import OutOfFold
    from experiments.evaluation.references import references
    from experiments.evaluation.summary import summarize, summarize_final
    from experiments.features.store import Features
    from experiments.limits.describing import of_training
    from experiments.runs.reference import store_reference
    from experiments.training.protocols import plan
    from experiments.training.retraining import Refit
    from nas.reporting.plots import plot_run

    _, parts, task = compute.runtime(), plan(sample, settings, purpose.final), settings.task
    recordings, columns = sample.train + sample.test, members[-1].branch("columns") if covariates else None
    rivals = Baselines(recipe, models, origin.search.get("encoders", {}), columns)
    if purpose.final and (baselines or models):
        raise InputError("--baselines has no effect, because a final model has no test set")
    baselines = [] if purpose.final else rivals.available(baselines, all(r.text is not None for r in recordings))
    prepared = inputs.inputs_of(sample.train, sample.audio, settings.data)
    facts = facts_of(sample.train, task, settings.data, prepared.language)
    facts = facts.model_copy(
        update={"final": purpose.final, "estimates": _estimates(path, genotype, sample, out, purpose)}
    )
    record = recipe.record() | {"data": [fingerprint(rows, task) for rows in (sample.train, sample.test)]}
    record |= compute.record | revisions(recipe) | teachers(recipe) | recorded(unlabelled) | purpose.record()
    history, trained = search_history(path, genotype), recipe.genotype(without_ids(origin, data, settings.data, sample))
    with (
        run_folder(
            out, "retrain", sample, record, ["training.seeds"], unread=recipe.unread(), baselines=baselines
        ) as folder,
        compute.started(folder) as runtime,
    ):
        write_json(folder / paths.GENOTYPE, trained.model_dump(mode="json"))
        write_json(folder / paths.INPUTS, prepared.model_dump())
        heard = [*origin.searched, *(one.digest for more in unlabelled.values() for one in more)]
        fitted = recordings if trained.training.protocol == "kfold" else sample.train
        place = data or (Path(origin.data) if origin.data else None)
        write_json(folder / paths.TRAINED, trained_on(fitted, place, settings.data, heard).model_dump())
        for name, content in history.items():
            write_bytes(folder / name, content)
        features = Features(recordings, runtime.device, unlabelled)
        work = Refit(recipe, features, parts, folder, keep_weights=True)
        if not runtime.remote and (seconds := work.seconds(runtime)):
            epochs = [member.training.epochs for member in recipe.members if member.learner == "gradient"]
            length = f" of up to {max(epochs)} epochs" if epochs else ""
            say(
                f"Plan: {trained.training.seeds} seeds by the {trained.training.protocol} protocol, {len(work.jobs())} "
                f"models{length}. Estimate: {duration(seconds)}"
                f"{' in one process' * bool(runtime.crew)}."
            )
        # The threshold comes first, so that no finished weights ever lie beside facts that lack it.
        inner, cautions = OutOfFold(recipe, features, len(sample.train), folder), []
        if aim := purpose.aim:
            value, count = threshold_for(inner.predictions(runtime), aim), facts.speakers[aim.label]
            threshold = Threshold(value=value, metric=aim.metric, level=aim.level, speakers=count)
            facts, cautions = facts.model_copy(update={"threshold": threshold}), [threshold.sentence()]
        write_json(folder / paths.FACTS, facts.model_dump())
        result = work.run(runtime, "Retraining")
        store_reference(folder, trained, features, len(sample.train))
        write_json(folder / paths.LIMITS, of_training(recipe, features, len(sample.train)).model_dump())
        if len(result.history):
            write_text(folder / paths.HISTORY, result.history.to_csv(index=False))
        if purpose.learning_curve or (folder / paths.CURVE).exists():
            curve, lesson = inner.learning_curve(runtime)
            write_text(folder / paths.CURVE, curve.to_csv(index=False))
            cautions.append(lesson)
        if purpose.final:
            summarize_final(folder, sample, task, facts, cautions)
        else:
            found, times, predictions = {}, 0, result.predictions
            if predictions["label"].notna().any():
                found = references(rivals, baselines, features, parts, folder, runtime, aim)
                times = count_scoring(sample.test or sample.train, folder)
            if trained.training.protocol == "kfold" and origin.searched and (origin.trials > 1 or genotype.has_cells):
                cautions.append(SEARCHED)
            summarize(
                folder,
                sample,
                task,
                predictions.assign(threshold=facts.threshold.value) if facts.threshold else predictions,
                references=found,
                times_scored=times,
                names=facts.outcome,
                prevalence=purpose.prevalence,
                papers=_papers(genotype),
                cautions=cautions,
            )
        plot_run(folder)
    return folder


def _papers(genotype: Genotype) -> list[str]:
    origin = genotype.provenance
    space = origin.space or ("darts_speech" if genotype.has_cells else "fusion")
    return [str(origin.preset)] if origin.preset in PAPERS else PAPERS_OF_SPACE.get(space, list(PAPERS))


def _dropped_covariates(genotype: Genotype, sample: Sample) -> list[Settings]:
    """Return a model of the columns that the search was given and no member kept, which are a baseline all the same."""
    names = genotype.provenance.search.get("columns", ())
    kept = any("columns" in member.architecture.branches for member in genotype.members)
    if kept or not names or not all(has_column(sample.train, name) for name in names):
        return []
    return [Settings().changed({"task": genotype.task, "columns.names": names})]


def _estimates(path: Path, genotype: Genotype, sample: Sample, out: Path | None, purpose: Purpose) -> tuple[str, ...]:
    """Return the nested estimates of a final model, from beside its search and its own folder, and from runs/."""
    from experiments.runs.estimates import estimate_in, estimates_near

    if purpose.estimate:
        return (estimate_in(purpose.estimate, genotype, sample),)
    places = [paths.RUNS, path.parent, path.resolve().parent.parent, *([out.parent] if out else [])]
    return tuple(estimates_near(places, genotype, sample)) if purpose.final else ()
