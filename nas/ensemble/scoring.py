"""Out-of-fold outputs for every candidate of a pool, on the same speakers."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from experiments.features.store import Features
from experiments.files import write_json
from experiments.runs import paths
from experiments.training.closed_form import RidgeLearner
from experiments.training.jobs import Advance, complete
from experiments.training.learners import learner_of
from experiments.training.runtime import Runtime
from experiments.training.teaching.learner import TaughtLearner
from nas.ensemble.pool import Candidate
from search_spaces.spec import load_json


def left_out(
    candidates: Sequence[Candidate],
    features: Features,
    rows: np.ndarray,
    seed: int,
    folder: Path,
    runtime: Runtime,
    title: str,
) -> np.ndarray:
    """Return the leave-speaker-out logits, or scores, [candidates, rows, outputs] of ridge candidates.

    Args:
        candidates: The candidates, in the order of their families.
        features: The recordings.
        rows: The rows that the search may see.
        seed: The seed of any taught cells.
        folder: The search's folder, which keeps the outputs of each finished batch.
        runtime: The device and the workers. An encoder has a batch for each pooling, so workers share its encoding.
        title: The title of the progress bar.
    """
    batches = [list(batch) for _, batch in groupby(candidates, lambda one: (one.family, one.pooling))]
    jobs = {
        (path := paths.candidates_path(folder, number)): partial(_score, batch, features, rows, seed, path)
        for number, batch in enumerate(batches)
    }
    complete(jobs, runtime, title)
    return np.concatenate([load_json(path)["outputs"] for path in jobs])


def _score(
    batch: list[Candidate],
    features: Features,
    rows: np.ndarray,
    seed: int,
    path: Path,
    runtime: Runtime,
    advance: Advance,
) -> None:
    outputs = []
    for candidate in batch:
        learner = learner_of(candidate.member, features, runtime)
        ridge = learner.teach(rows, seed) if isinstance(learner, TaughtLearner) else learner
        assert isinstance(ridge, RidgeLearner)
        outputs.append(ridge.solve(rows).round(6).tolist())
        advance(1 / len(batch))
    write_json(path, {"outputs": outputs})


def of_trial(folder: Path, number: int, scored: bool) -> np.ndarray:
    """Return the out-of-fold logits of trial ``number`` of the search in ``folder``, or its scores if ``scored``."""
    outputs = np.array(load_json(paths.trial_folder(folder, number) / paths.OUTPUTS))
    return outputs if scored else np.log(outputs.clip(1e-30))
