"""A baseline that chooses one of several ridge models inside the training speakers, as the probe does its layer."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from experiments.features.store import Features
from experiments.training.calibration import Outcomes
from experiments.training.closed_form import RidgeLearner
from experiments.training.learner import Learner
from experiments.training.protocols import Part, predictions
from experiments.training.runtime import Runtime
from search_spaces.genotype import Member


def best_ridge(members: Sequence[Member], features: Features, parts: Sequence[Part], runtime: Runtime) -> pd.DataFrame:
    """Predict each part's test rows with the member whose leave-speaker-out loss is least on its other rows.

    Args:
        members: The ridge models to choose from.
        features: The recordings that the parts' rows index.
        parts: The rows of each model. Parts with the same rows share one choice.
        runtime: The device of any encoder.
    """
    task, learners = members[0].architecture.task, [RidgeLearner(member, features, runtime) for member in members]
    chosen, outputs = dict[bytes, Learner](), []
    for part in parts:
        if (key := (rows := np.union1d(part.train, part.valid)).tobytes()) not in chosen:
            outcomes = Outcomes.of(features.recordings, rows, task)
            chosen[key] = min(learners, key=lambda learner: outcomes.loss(learner.solve(rows))).snapshot()
        outputs.append((part, chosen[key].predict(part.test)))
    return predictions(features.recordings, task, outputs)
