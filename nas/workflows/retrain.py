"""The workflow of ``dementia-nas retrain``, which trains a genotype from fresh weights and scores it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.config.effects import idle
from experiments.config.settings import Settings, settings_of
from experiments.console import duration, say
from experiments.corpus.origin import sample_after_search
from experiments.corpus.sample import fingerprint
from experiments.evaluation.baselines import MODALITY, baseline_settings, cheap_baselines, run_baseline
from experiments.files import write_bytes, write_json, write_text
from experiments.papers.published import PAPERS
from experiments.runs import inputs, paths
from experiments.runs.folder import count_scoring, run_folder
from experiments.runs.genotypes import search_history
from experiments.runs.revisions import revisions
from nas.compute.resources import Compute
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype

PAPERS_OF_SPACE = {"darts_speech": ["darts-bert"], "fusion": ["hubert-mine", "tsac-att"]}


@dataclass(frozen=True)
class RetrainResult:
    """A finished retraining."""

    folder: Path
    summary: str  # the comparison table as Markdown, and the verdict


def _settings(genotype: Genotype, changes: dict[str, Any]) -> Settings:
    changes = settings_of(genotype).addressed(changes)
    settings = settings_of(genotype).changed(changes, "options")
    if settings.searches_cells:
        raise InputError("options: this genotype has no cells to train. Search for them first.")
    for key in changes:
        if reason := "retraining searches nothing" if key.startswith("search.") else idle(key, settings.flat()):
            raise InputError(f"{key} has no effect, because {reason}")
    return settings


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
    origin, settings = genotype.provenance, _settings(genotype, changes)
    modalities = [settings.modalities, *map(MODALITY.__getitem__, baselines)]
    settings, sample = sample_after_search(path, origin, data, settings, changes, modalities)

    from experiments.evaluation.controls import controls
    from experiments.evaluation.summary import summarize
    from experiments.features.batches import Features
    from experiments.training.protocols import plan
    from experiments.training.retraining import retrain, retraining_seconds
    from nas.reporting.plots import plot_run

    _, parts, task = compute.runtime(), plan(sample, settings), settings.task
    recordings, training = sample.train + sample.test, settings.training
    baselines = list(dict.fromkeys(cheap_baselines(settings, all(r.text is not None for r in recordings)) + baselines))
    if unused := models.keys() - set(baselines):
        raise InputError(f"--baseline-model names {', '.join(unused)}, which --baselines does not run")
    for name in {"probe", "bert"} & set(baselines):
        revisions(baseline_settings(name, settings, models).architecture)
    record = {key: value for key, value in settings.written().items() if not key.startswith("search.")}
    record |= {"data": [fingerprint(rows, task) for rows in (sample.train, sample.test)]} | compute.record
    record |= revisions(settings.architecture)
    history = search_history(path, genotype)
    with (
        run_folder(out, "retrain", sample, record, ["training.seeds"], baselines=baselines) as folder,
        compute.started(folder) as runtime,
    ):
        trained = genotype.model_copy(update={"architecture": settings.architecture, "training": training})
        write_json(folder / paths.GENOTYPE, trained.model_dump(mode="json"))
        write_json(folder / paths.INPUTS, inputs.inputs_of(sample.train, sample.audio, settings.data).model_dump())
        for place, content in history.items():
            write_bytes(folder / place, content)
        features = Features(recordings, runtime.device)
        if not runtime.remote and (seconds := retraining_seconds(settings, features, parts, folder, runtime)):
            say(
                f"Plan: {training.seeds} seeds by the {training.protocol} protocol, {len(parts)} models of up to "
                f"{training.epochs} epochs. Estimate: {duration(seconds)}{' in one process' * bool(runtime.crew)}."
            )
        result = retrain(settings, features, parts, folder, runtime, title="Retraining", keep_weights=True)
        write_text(folder / paths.HISTORY, result.history.to_csv(index=False))
        references, times, cautions = {}, 0, []
        if result.predictions["label"].notna().any():
            references = {n: run_baseline(n, settings, models, features, parts, folder, runtime) for n in baselines}
            references |= controls(recordings, task, parts)[0]
            times = count_scoring(sample.test or sample.train, folder)
        if training.protocol == "kfold" and origin.searched and (origin.trials > 1 or genotype.architecture.cells):
            cautions.append(
                "Some of the folds' test speakers may have helped to choose this genotype, which makes these "
                "scores too high. `dementia-nas evaluate` searches inside each fold."
            )
        space = origin.space or ("darts_speech" if genotype.architecture.cells else "fusion")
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
