"""A retraining's models, used together: every member at every seed and fold."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from experiments.evaluation.outcomes import decisions
from experiments.evaluation.predictions import OUTPUT_COLUMNS
from experiments.features.store import Features
from experiments.runs.model_folder import ModelFolder
from experiments.training.checkpoint import load_tensors
from experiments.training.learner import Learner
from experiments.training.learners import learner_of
from experiments.training.protocols import Part, combined, predictions
from experiments.training.runtime import Runtime
from search_spaces.errors import InputError


def fitted(folder: ModelFolder, number: int, features: Features, runtime: Runtime) -> Iterator[Learner]:
    """Yield one learner again and again, holding the weights of each seed and fold in turn.

    Args:
        folder: The trained model.
        number: Which of its members is meant, counted from 0.
        features: The recordings that it will be applied to.
        runtime: Where it runs.
    """
    learner = learner_of(folder.recipe.members[number].member, features, runtime)
    for path in folder.weights[number].values():
        try:
            learner.restore(load_tensors(path)[0])
        except RuntimeError:
            raise InputError(f"{path}: these weights are not of the model that genotype.json describes") from None
        yield learner


def predict(folder: ModelFolder, features: Features, runtime: Runtime) -> pd.DataFrame:
    """Apply the model in ``folder`` to the recordings of ``features`` in ``runtime``.

    The result has a row for each recording: its id, and the mean over seeds of what predictions.csv would hold.
    """
    outputs = OUTPUT_COLUMNS[folder.genotype.task]
    return by_seed(folder, features, runtime).groupby("id", sort=False)[outputs].mean().reset_index()


def decided(folder: ModelFolder, features: Features, runtime: Runtime, by_person: bool) -> pd.DataFrame:
    """Return the model's answers, with the class that it decides on and a binary model's threshold.

    Args:
        folder: The trained model.
        features: The recordings.
        runtime: Where it runs.
        by_person: Whether a row is a person's visit, and not one recording.
    """
    task, recordings, found = folder.genotype.task, features.recordings, predict(folder, features, runtime)
    if by_person:
        people = {"speaker": [one.speaker for one in recordings], "id": [one.visit or one.id for one in recordings]}
        groups = found.assign(**people).groupby(["id", "speaker"], sort=False)
        found = groups.mean().assign(recordings=groups.size()).reset_index()
    if task == "mmse":
        return found
    at = {} if folder.threshold is None else {"threshold": folder.threshold}
    chosen = decisions(found.assign(**at), task)
    return found.assign(decision=chosen, class_name=np.array(folder.names)[chosen], **at)


def by_seed(folder: ModelFolder, features: Features, runtime: Runtime) -> pd.DataFrame:
    """Apply the model in ``folder`` to ``features`` in ``runtime``, and return what predictions.csv would hold."""
    shared, rows = folder.recipe.shared, np.arange(len(features.recordings))
    for settings in folder.recipe.members:
        features.expect(settings.architecture.as_trained())
    by_member = [
        [learner.predict(rows) for learner in fitted(folder, number, features, runtime)]
        for number in range(len(folder.weights))
    ]
    parts = [Part(seed, fold, rows[:0], rows[:0], rows) for seed, fold in folder.weights[0]]
    outputs = list(zip(parts, combined(folder.recipe, by_member), strict=True))
    return predictions(features.recordings, shared.task, outputs, vote=shared.training.protocol == "vote")
