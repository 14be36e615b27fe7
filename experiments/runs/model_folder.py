"""A trained model's folder, from ``retrain`` or ``export``. Loads without torch."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

from experiments.config.recipe import Recipe, recipe_of
from experiments.config.settings import Settings
from experiments.corpus.loading import load_corpus
from experiments.corpus.naming import USUAL
from experiments.evaluation import thresholds
from experiments.runs import inputs, paths
from experiments.runs.damage import verify
from experiments.runs.encoders import located
from experiments.runs.facts import Facts
from experiments.runs.inputs import Inputs
from experiments.runs.paths import CARD, weights_path
from experiments.runs.record import RunRecord, read_record
from experiments.runs.recordings import read_splits
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype, read_genotype
from search_spaces.spec import Spec, load_json, validated


class Card(Spec):
    """The content of model.json, in which an exported model describes itself."""

    format: Literal[1]
    corpus: str
    synthetic: bool
    revisions: dict[str, str]  # of the pretrained encoders, by their labels in the recipe
    inputs: Inputs
    facts: Facts | None = None  # which a model of version 0.2.0 lacks
    trained: tuple[str, ...] = ()  # in an exported model, a tag of each training recording's content


@dataclass(frozen=True)
class ModelFolder:
    """A trained model on disk, whose weights have been found whole."""

    path: Path
    genotype: Genotype
    recipe: Recipe  # with the encoders as they can be loaded here
    card: Card
    weights: list[dict[tuple[int, int], Path]]  # for each member, by seed and fold

    @property
    def names(self) -> tuple[str, ...]:
        """What the training corpus called the classes, or the score."""
        return self.card.facts.outcome if self.card.facts else USUAL[self.genotype.task]

    @property
    def threshold(self) -> float | None:
        """The probability above which a binary model calls a person a case."""
        own = self.card.facts and self.card.facts.threshold
        return own.value if own else thresholds.USUAL if self.genotype.task == "binary" else None

    @property
    def digest(self) -> str:
        """A digest of the weights and the threshold, which tells this model from any other."""
        digest = hashlib.sha256(repr(self.threshold).encode())
        for path in (path for member in self.weights for path in member.values()):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:32]


def open_model(path: Path, models: Mapping[str, Sequence[str]] | None = None) -> ModelFolder:
    """Open a trained model, and check that none of its files is missing or damaged.

    Args:
        path: The folder of a retraining or of an exported model.
        models: Where encoders lie now, by their modality.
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
    recipe = located(recipe_of(genotype), path, card.revisions, models or {})
    seed, training, count = recipe.shared.seed, genotype.training, len(genotype.members)
    parts = list(
        product(range(seed, seed + training.seeds), range(1 if training.protocol == "holdout" else training.folds))
    )
    weights = [{part: weights_path(paths.member_folder(path, n, count), *part) for part in parts} for n in range(count)]
    files = [file for member in weights for file in member.values()]
    if missing := [file for file in files if not file.is_file()]:
        remedy = (
            "Export the model again" if (path / CARD).is_file() else "Run the retraining's command again to make it"
        )
        raise InputError(f"{missing[0]} is missing. {remedy}.")
    for file in files:
        verify(file)
    return ModelFolder(path, genotype, recipe, card, weights)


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
    labels = recipe_of(genotype).encoders
    revisions = {label: run.settings[key] for label in labels if (key := f"{label} model") in run.settings}
    verify(file := path / paths.FACTS)
    if not file.exists() and run.outcome:  # without it, the model would lose its threshold
        raise InputError(f"{file} is missing. Run the retraining's command again to make it.")
    facts = validated(Facts, load_json(file), file) if file.exists() else None
    about = {"corpus": run.corpus, "synthetic": run.synthetic, "revisions": revisions}
    return validated(Card, {"format": 1, **about, "inputs": prepared, "facts": facts}, path), genotype


def _check_as_trained(path: Path, run: RunRecord, genotype: Genotype) -> None:
    """Refuse a genotype that was edited after training, since the weights might load into it and predict wrongly."""
    recipe = recipe_of(genotype)
    recorded, unread = json.loads(json.dumps(recipe.record())), set(recipe.unread())
    structure = [key for key in run.settings if key.endswith(("_branch", "-weight"))]  # absent once it is edited away
    for key in dict.fromkeys([*recorded, *structure]):
        known_otherwise = key.startswith("data.") or key.endswith(".model")  # an encoder is known by its revision
        if key in run.settings and not known_otherwise and key not in unread and recorded.get(key) != run.settings[key]:
            raise InputError(
                f"{path / paths.GENOTYPE} has been edited: {key} is {recorded.get(key)}, but the weights were trained "
                f"with {run.settings[key]}. Run the retraining's command again, which restores it and keeps your "
                "version."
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
