"""A trained model's folder, from ``retrain`` or ``export``. Loads without torch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from experiments.config.effects import idle
from experiments.config.settings import Settings, settings_of
from experiments.corpus.loading import load_corpus
from experiments.runs import inputs, paths
from experiments.runs.damage import verify
from experiments.runs.inputs import Inputs
from experiments.runs.paths import CARD, ENCODERS, weights_path
from experiments.runs.record import RunRecord, read_record
from experiments.runs.recordings import read_splits
from experiments.runs.revisions import pinned
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype, read_genotype
from search_spaces.spec import Spec, load_json, validated


class Card(Spec):
    """The content of model.json, in which an exported model describes itself."""

    format: Literal[1]
    corpus: str
    synthetic: bool
    revisions: dict[str, str]  # of the pretrained encoders, by their part's name
    inputs: Inputs


@dataclass(frozen=True)
class ModelFolder:
    """A trained model on disk, whose weights have been found whole."""

    path: Path
    genotype: Genotype
    settings: Settings  # with the encoders as they can be loaded here
    card: Card
    weights: dict[tuple[int, int], Path]  # by seed and fold


def open_model(path: Path, models: Mapping[str, str] | None = None) -> ModelFolder:
    """Open a trained model, and check that none of its files is missing or damaged.

    Args:
        path: The folder of a retraining or of an exported model.
        models: Where an encoder lies now, under the key ``speech.model`` or ``text.model``.
    """
    if (path / CARD).is_file():
        for name in (CARD, paths.GENOTYPE):
            verify(path / name)
        card, genotype = validated(Card, load_json(path / CARD), path / CARD), read_genotype(path / paths.GENOTYPE)
    elif (path / paths.RECORD).is_file():
        card, genotype = _of_run(path)
    else:
        cause = "it has no run.json or model.json" if path.is_dir() else "it is a file" if path.exists() else "missing"
        raise InputError(f"{path}: not the folder of a trained model ({cause}). `dementia-nas retrain` makes one.")
    settings = settings_of(genotype)
    moved, encoders = settings.addressed(models or {}), genotype.architecture.encoders
    if unread := [key for key in moved if key.removesuffix(".model") not in encoders]:
        raise InputError(f"{unread[0]} has no effect, because this model has no such encoder")
    for part, spec in encoders.items():
        inside = path / ENCODERS / part
        name = moved.get(f"{part}.model") or (str(inside.resolve()) if inside.is_dir() else spec.model)
        settings = settings.changed({f"{part}.model": pinned(part, name, card.revisions.get(part))})
    if settings.speech.kind == "timm":
        settings = settings.changed({"speech.pretrained": False})  # the stored weights are all of it
    training = settings.training
    weights = {
        (seed, fold): weights_path(path, seed, fold)
        for seed in range(settings.seed, settings.seed + training.seeds)
        for fold in range(1 if training.protocol == "holdout" else training.folds)
    }
    if missing := [file for file in weights.values() if not file.is_file()]:
        remedy = (
            "Export the model again" if (path / CARD).is_file() else "Run the retraining's command again to make it"
        )
        raise InputError(f"{missing[0]} is missing. {remedy}.")
    for file in weights.values():
        verify(file)
    return ModelFolder(path, genotype, settings, card, weights)


def _of_run(path: Path) -> tuple[Card, Genotype]:
    run = read_record(path)
    if run.kind != "retrain":
        raise InputError(f"{path}: {run.kind} keeps no weights. `dementia-nas retrain GENOTYPE` trains a model.")
    genotype = read_genotype(path / paths.GENOTYPE)
    seeded = genotype.provenance.model_copy(update={"seed": run.settings.get("seed", genotype.provenance.seed)})
    genotype = genotype.model_copy(update={"provenance": seeded})
    _check_as_trained(path, run, genotype)
    verify(file := path / paths.INPUTS)
    prepared = validated(Inputs, load_json(file), file) if file.exists() else _unrecorded(path, run, genotype)
    revisions = {
        part: run.settings[key] for part in genotype.architecture.encoders if (key := f"{part} model") in run.settings
    }
    return Card(format=1, corpus=run.corpus, synthetic=run.synthetic, revisions=revisions, inputs=prepared), genotype


def _check_as_trained(path: Path, run: RunRecord, genotype: Genotype) -> None:
    """Refuse a genotype that was edited after training, since the weights might load into it and predict wrongly."""
    settings = settings_of(genotype)
    for key, value in json.loads(json.dumps(settings.written())).items():
        unread = key.startswith(("data.", "search.")) or key.endswith(".model")  # an encoder is known by its revision
        if key in run.settings and not unread and value != run.settings[key] and not idle(key, settings.flat()):
            raise InputError(
                f"{path / paths.GENOTYPE} has been edited: {key} is {value}, but the weights were trained with "
                f"{run.settings[key]}. Run the retraining's command again, which restores it and keeps your version."
            )


def _unrecorded(path: Path, run: RunRecord, genotype: Genotype) -> Inputs:
    """Version 0.1 did not record how the recordings were prepared, so this asks its corpus."""
    settings = Settings().changed({k: v for k, v in run.settings.items() if k.startswith("data.")}, path / paths.RECORD)
    data, options = genotype.provenance.data, settings.data
    try:
        corpus = load_corpus(Path(data) if data else None, options, audio=False, text=False, labels=False)
        same = {r.id for r in corpus.recordings} >= set(read_splits(path).train)
    except InputError:
        same = False
    if same:
        return inputs.inputs_of(corpus.recordings, corpus.audio, options)
    return inputs.inputs_of((), None if options.audio == "participant" else options.audio, options)
