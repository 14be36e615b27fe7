"""Train one architecture from fresh weights, once for each part of a protocol. Finished parts are not trained again."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.config.settings import Settings
from experiments.features.batches import Features
from experiments.files import write_json
from experiments.runs.damage import read_part
from experiments.runs.paths import checkpoint_of, part_path, weights_path
from experiments.training.checkpoint import save_tensors
from experiments.training.jobs import Advance, Jobs, complete
from experiments.training.protocols import Part, predictions
from experiments.training.runtime import Runtime
from experiments.training.trainer import Trainer, within_memory
from search_spaces.encoders.ssl import SslBranch


class Retrained(NamedTuple):
    predictions: pd.DataFrame
    history: pd.DataFrame
    validation: pd.DataFrame  # predictions for the rows that chose each model's epoch
    layer_weights: np.ndarray | None  # [test rows of each part in turn, layers], where the model mixes layers


def retrain(
    settings: Settings,
    features: Features,
    parts: Sequence[Part],
    folder: Path,
    runtime: Runtime,
    *,
    title: str,
    keep_weights: bool = False,
) -> Retrained:
    complete(retraining_jobs(settings, features, parts, folder, keep_weights), runtime, title)
    for part in parts:
        checkpoint_of(_path(folder, part)).unlink(missing_ok=True)
    done = [(part, read_part(_path(folder, part), len(part.valid), len(part.test))) for part in parts]
    outputs = [(part, np.array(result["test"])) for part, result in done]
    validation = [(part._replace(seed=0, test=part.valid), np.array(result["valid"])) for part, result in done]
    layers = [row for _, result in done for row in result["layers"]]
    return Retrained(
        predictions(features.recordings, settings.task, outputs, vote=settings.training.protocol == "vote"),
        pd.DataFrame([{"seed": p.seed, "fold": p.fold, **row} for p, result in done for row in result["history"]]),
        predictions(features.recordings, settings.task, validation),
        np.array(layers) if layers else None,
    )


def retraining_jobs(
    settings: Settings, features: Features, parts: Sequence[Part], folder: Path, keep_weights: bool = False
) -> Jobs:
    return {_path(folder, part): partial(_train, settings, features, part, folder, keep_weights) for part in parts}


def _train(
    settings: Settings,
    features: Features,
    part: Part,
    folder: Path,
    keep_weights: bool,
    runtime: Runtime,
    advance: Advance,
) -> None:
    architecture, training, path = settings.architecture, settings.training, _path(folder, part)
    data, checkpoint = features.to(runtime.device).dataset(architecture), checkpoint_of(path)
    with within_memory():
        trainer = Trainer(architecture, training, data, part.train, (part.seed, part.fold), runtime)
        fit = trainer.fit(part.valid, on_epoch=lambda row: advance(1 / training.epochs), checkpoint=checkpoint)
    if keep_weights:
        save_tensors(weights_path(folder, part.seed, part.fold), trainer.model.state_dict())
    found = {name: trainer.predict(getattr(part, name)).tolist() for name in ("valid", "test")}
    write_json(path, {"history": fit.history, **found, "layers": _layer_weights(trainer, part)})
    checkpoint.unlink(missing_ok=True)


def _layer_weights(trainer: Trainer, part: Part) -> list[list[float]]:
    branch = trainer.model.eval().requires_grad_(False).speech
    if not isinstance(branch, SslBranch) or branch.mix is None:
        return []
    return [branch.mix(branch.pooled(trainer.data.batch(row).speech)[0])[0].tolist() for row in part.test[:, None]]


def retraining_seconds(
    settings: Settings, features: Features, parts: Sequence[Part], folder: Path, runtime: Runtime
) -> float:
    """An estimate for the parts that are not yet trained, if none stops early."""
    if not (waiting := [part for part in parts if not _path(folder, part).exists()]):
        return 0
    data = features.dataset(settings.architecture)
    with within_memory():
        trainer = Trainer(settings.architecture, settings.training, data, waiting[0].train, (0,), runtime)
        return trainer.epoch_seconds() * settings.training.epochs * len(waiting)


def _path(folder: Path, part: Part) -> Path:
    return part_path(folder, part.seed, part.fold)
