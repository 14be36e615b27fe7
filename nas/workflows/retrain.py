"""The workflow of ``dementia-nas retrain``, which trains a genotype from fresh weights and scores it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from experiments.config.changes import EPOCHS
from experiments.config.recipe import Recipe, recipe_of
from experiments.console import duration, say
from experiments.corpus.columns.training import with_columns
from experiments.corpus.origin import sample_after_search, without_ids
from experiments.corpus.sample import fingerprint
from experiments.corpus.unlabelled import recorded, unlabelled_of
from experiments.evaluation.baselines import MODALITY, Baselines
from experiments.files import write_bytes, write_json, write_text
from experiments.papers.published import PAPERS
from experiments.runs import inputs, paths
from experiments.runs.folder import count_scoring, run_folder
from experiments.runs.genotypes import search_history
from experiments.runs.revisions import revisions, teachers
from nas.compute.resources import Compute
from search_spaces.errors import InputError, ModelUnavailable
from search_spaces.genotype import Genotype

PAPERS_OF_SPACE = {"darts_speech": ["darts-bert"], "fusion": ["hubert-mine", "tsac-att"]}


@dataclass(frozen=True)
class RetrainResult:
    """A finished retraining."""

    folder: Path
    summary: str  # the comparison table as Markdown, and the verdict


def run(
    path: Path,
    genotype: Genotype,
    data: Path | None,
    out: Path | None,
    changes: dict[str, Any],
    baselines: list[str],
    models: dict[str, str],
    compute: Compute,
) -> RetrainResult:
    """Run or resume a retraining.

    Args:
        path: The genotype's file.
        genotype: What that file holds.
        data: A manifest or a corpus folder. Without it, the search's.
        out: The run folder. Without it, one under runs/.
        changes: The settings that differ from the genotype's, by their keys.
        baselines: The baselines to run beside the cheap ones.
        models: The pretrained model of a baseline, by the baseline's name.
        compute: Where the models are trained.
    """
    if EPOCHS in (changes := dict(changes)):
        changes |= recipe_of(genotype).within(changes.pop(EPOCHS))
    origin, recipe = genotype.provenance, recipe_of(genotype).changed(changes)
    modalities = [*recipe.modalities, *(MODALITY[name] for name in baselines if name in MODALITY)]
    settings, sample = sample_after_search(path, origin, data, recipe.shared, changes, modalities)
    sample, members = with_columns(sample, *recipe.members)
    recipe = replace(recipe, members=members).sharing(settings)
    tested = sample.train * (settings.training.protocol == "kfold") + sample.test
    unlabelled = unlabelled_of(recipe.members, sample.train + sample.test, tested)

    from experiments.evaluation.controls import controls
    from experiments.evaluation.summary import summarize
    from experiments.features.store import Features
    from experiments.runs.reference import store_reference
    from experiments.training.protocols import plan
    from experiments.training.retraining import Refit
    from nas.reporting.plots import plot_run

    _, parts, task = compute.runtime(), plan(sample, settings), settings.task
    recordings, rivals = sample.train + sample.test, Baselines(recipe, models, origin.search.get("encoders", {}))
    baselines = _baselines(rivals, baselines, all(r.text is not None for r in recordings))
    record = recipe.record() | {"data": [fingerprint(rows, task) for rows in (sample.train, sample.test)]}
    record |= compute.record | revisions(recipe) | teachers(recipe) | recorded(unlabelled)
    history, trained = search_history(path, genotype), recipe.genotype(without_ids(origin, data, settings.data, sample))
    with (
        run_folder(
            out, "retrain", sample, record, ["training.seeds"], unread=recipe.unread(), baselines=baselines
        ) as folder,
        compute.started(folder) as runtime,
    ):
        write_json(folder / paths.GENOTYPE, trained.model_dump(mode="json"))
        write_json(folder / paths.INPUTS, inputs.inputs_of(sample.train, sample.audio, settings.data).model_dump())
        for place, content in history.items():
            write_bytes(folder / place, content)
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
        result = work.run(runtime, "Retraining")
        store_reference(folder, trained, features, len(sample.train))
        if len(result.history):
            write_text(folder / paths.HISTORY, result.history.to_csv(index=False))
        references, times, cautions = {}, 0, []
        if result.predictions["label"].notna().any():
            references = {name: rivals.run(name, features, parts, folder, runtime) for name in baselines}
            references |= controls(recordings, task, parts)[0]
            times = count_scoring(sample.test or sample.train, folder)
        if trained.training.protocol == "kfold" and origin.searched and (origin.trials > 1 or genotype.has_cells):
            cautions.append(
                "Some of the folds' test speakers may have helped to choose this genotype, which makes these "
                "scores too high. `dementia-nas evaluate` searches inside each fold."
            )
        space = origin.space or ("darts_speech" if genotype.has_cells else "fusion")
        papers = [str(origin.preset)] if origin.preset in PAPERS else PAPERS_OF_SPACE.get(space, list(PAPERS))
        summary = summarize(
            folder,
            sample,
            task,
            result.predictions,
            references=references,
            times_scored=times,
            papers=papers,
            cautions=cautions,
        )
        plot_run(folder)
    return RetrainResult(folder, summary)


def _baselines(rivals: Baselines, asked: list[str], has_text: bool) -> list[str]:
    """Return the baselines to run, once their encoders have been found, so that none fails after the training."""
    names = list(dict.fromkeys(rivals.cheap(has_text) + asked))
    if unused := rivals.models.keys() - set(names):
        raise InputError(f"--baseline-model names {', '.join(unused)}, which --baselines does not run")
    own = {one.model for one in rivals.recipe.encoders.values()}
    for name in [name for name in names if name in ("probe", "bert")]:
        baseline = Recipe((rivals.settings(name),))
        (model,) = (one.model for one in baseline.encoders.values())
        try:
            revisions(baseline)
        except ModelUnavailable:
            if name in asked or name in rivals.models or model in own:
                raise
            say(f"The {name} baseline is left out, because the search's encoder, {model}, cannot be loaded here.")
            names.remove(name)
        else:
            if model not in own:
                say(f"The {name} baseline reads {model}.")
    return names
