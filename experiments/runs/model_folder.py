"""A trained model's folder, from ``retrain`` or ``export``. Loads without torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from experiments.runs import inputs
from experiments.corpus.loading import load_corpus
from experiments.runs.inputs import Inputs
from experiments.runs.revisions import pinned
from experiments.config.settings import Settings, settings_of
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype, Spec, load_json, read_genotype, validated

CARD = "model.json"
ENCODERS = "encoders"  # in an exported folder: copies of the encoders that were local folders


class Card(Spec):
    """What an exported folder says of itself."""

    format: Literal[1]
    corpus: str
    synthetic: bool
    revisions: dict[str, str]  # of the pretrained encoders, by their part's name
    inputs: Inputs


class _Run(BaseModel):
    kind: str
    corpus: str
    synthetic: bool
    settings: dict[str, Any]


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    genotype: Genotype
    settings: Settings  # with the encoders as they can be loaded here
    card: Card
    weights: dict[tuple[int, int], Path]  # by seed and fold


def weights_path(folder: Path, seed: int, fold: int) -> Path:
    return folder / "weights" / f"seed{seed}-fold{fold}.safetensors"


def open_model(path: Path, models: Mapping[str, str] | None = None) -> ModelFolder:
    """``models`` may say where an encoder lies now, as ``speech.model`` or ``text.model``."""
    if (path / CARD).is_file():
        card, genotype = validated(Card, load_json(path / CARD), path / CARD), read_genotype(path / "genotype.json")
    elif (path / "run.json").is_file():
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
        raise InputError(f"{missing[0]} is missing. If the retraining was interrupted, run its command again.")
    return ModelFolder(path, genotype, settings, card, weights)


def _of_run(path: Path) -> tuple[Card, Genotype]:
    run = validated(_Run, load_json(path / "run.json"), path / "run.json")
    if run.kind != "retrain":
        raise InputError(f"{path}: {run.kind} keeps no weights. `dementia-nas retrain GENOTYPE` trains a model.")
    genotype = read_genotype(path / "genotype.json")
    seeded = genotype.provenance.model_copy(update={"seed": run.settings.get("seed", genotype.provenance.seed)})
    genotype = genotype.model_copy(update={"provenance": seeded})
    file = path / inputs.FILE
    prepared = validated(Inputs, load_json(file), file) if file.exists() else _unrecorded(path, run, genotype)
    revisions = {
        part: run.settings[key] for part in genotype.architecture.encoders if (key := f"{part} model") in run.settings
    }
    return Card(format=1, corpus=run.corpus, synthetic=run.synthetic, revisions=revisions, inputs=prepared), genotype


def _unrecorded(path: Path, run: _Run, genotype: Genotype) -> Inputs:
    """Version 0.1 did not record how the recordings were prepared, so this asks its corpus."""
    settings = Settings().changed({k: v for k, v in run.settings.items() if k.startswith("data.")}, path / "run.json")
    data, options = genotype.provenance.data, settings.data
    try:
        corpus = load_corpus(Path(data) if data else None, options, audio=False, text=False, labels=False)
        same = {r.id for r in corpus.recordings} >= set(load_json(path / "splits.json")["train"])
    except InputError:
        same = False
    if same:
        return inputs.inputs_of(corpus.recordings, corpus.audio, options)
    return inputs.inputs_of((), None if options.audio == "participant" else options.audio, options)
