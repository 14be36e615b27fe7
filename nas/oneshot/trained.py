"""The result of training a supernet, whether by one of our strategies or by NNI's."""

from typing import NamedTuple

import numpy as np

from experiments.training.learner import Epoch
from search_spaces.darts.topology import Cells


class Trained(NamedTuple):
    """What a one-shot search found. The dictionaries are keyed by the setting that each choice decides.

    Attributes:
        weights: A score for each option of each choice. The highest scores define the architecture.
        traces: Each choice's weights at the start and after each epoch.
        history: The losses of each epoch.
        best_epoch: The epoch whose supernet gave the scores, counted from 1.
        cells: The cells that NNI exported. A node of theirs may read one state twice, which scores cannot express.
    """

    weights: dict[str, np.ndarray]
    traces: dict[str, np.ndarray]
    history: list[Epoch]
    best_epoch: int
    cells: Cells | None = None
