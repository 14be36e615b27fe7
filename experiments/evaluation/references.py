"""The predictions of all that a model is set beside: its baselines, and then the controls."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from experiments.evaluation.baselines import Baselines
from experiments.evaluation.controls import controls
from experiments.evaluation.out_of_fold import OutOfFold
from experiments.evaluation.thresholds import Aim, threshold_for
from experiments.features.store import Features
from experiments.training.protocols import Part
from experiments.training.runtime import Runtime


def references(
    rivals: Baselines,
    names: Sequence[str],
    features: Features,
    parts: Sequence[Part],
    folder: Path,
    runtime: Runtime,
    aim: Aim | None = None,
) -> dict[str, pd.DataFrame]:
    """Fit some baselines and every control, and return the predictions of each by its key.

    Args:
        rivals: The model's baselines.
        names: Those to run.
        features: The recordings that the parts' rows index.
        parts: The rows of each model.
        folder: The run's folder, in which a network's finished parts are kept.
        runtime: Where they are fitted.
        aim: What the model's threshold was set for. Each reference then gets its own in the same way, from the
            training rows, which must come first and be the same in every part.
    """
    found = {name: rivals.run(name, features, parts, folder, runtime) for name in names}
    found |= controls(features.recordings, rivals.recipe.shared.task, parts)[0]
    if aim is None:
        return found
    inner = OutOfFold(rivals.recipe, features, len(parts[0].train) + len(parts[0].valid), folder)
    unseen = references(rivals, names, features, inner.parts(), inner.folder(), runtime)
    return {name: frame.assign(threshold=threshold_for(unseen[name], aim)) for name, frame in found.items()}
