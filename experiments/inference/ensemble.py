"""A retraining's models, used together."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from experiments.corpus.recording import Recording
from experiments.evaluation.predictions import OUTPUT_COLUMNS
from experiments.features.batches import Features
from experiments.runs.model_folder import ModelFolder
from experiments.training.checkpoint import load_tensors
from experiments.training.protocols import Part, predictions
from experiments.training.runtime import Runtime
from experiments.training.trainer import logits_of
from search_spaces.errors import InputError
from search_spaces.model import Model, build_model


def members(folder: ModelFolder, runtime: Runtime) -> Iterator[Model]:
    """One model, holding each seed's and fold's weights in turn."""
    model = build_model(folder.settings.architecture).to(runtime.device).eval().requires_grad_(False)
    for path in folder.weights.values():
        try:
            model.load_state_dict(load_tensors(path)[0])
        except RuntimeError:
            raise InputError(f"{path}: these weights are not of the model that genotype.json describes") from None
        yield model


def predict(folder: ModelFolder, recordings: Sequence[Recording], runtime: Runtime) -> pd.DataFrame:
    """A row for each recording: its id, and the mean over seeds of what ``predictions.csv`` would hold."""
    settings, rows = folder.settings, np.arange(len(recordings))
    data, outputs = Features(recordings, runtime.device).dataset(settings.architecture), []
    for (seed, fold), model in zip(folder.weights, members(folder, runtime), strict=True):
        output = model.predict(logits_of(model, data, rows, settings.training.batch_size, runtime))
        outputs.append((Part(seed, fold, rows[:0], rows[:0], rows), output.cpu().numpy()))
    by_seed = predictions(recordings, settings.task, outputs, vote=settings.training.protocol == "vote")
    return by_seed.groupby("id", sort=False)[list(OUTPUT_COLUMNS[settings.task])].mean().reset_index()
