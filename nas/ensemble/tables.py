"""What mattered in an `auto` search, as tables. Every figure comes from the training speakers alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from experiments.training.calibration import Outcomes, log_probabilities
from nas.ensemble.combination import Entries
from nas.ensemble.pool import Candidate


def scores(outputs: np.ndarray, outcomes: Outcomes) -> dict[str, float]:
    """Return how well an ensemble's held-out ``outputs`` predict ``outcomes``, and how well knowing nothing does.

    Beside the metrics are the number of ``speakers``, and the ``chance_loss`` of a model that knows only the classes'
    shares or the mean score.
    """
    chance = outcomes.loss(np.broadcast_to(outcomes.prior, outputs.shape))
    return _metrics(outputs, outcomes) | {"speakers": int(outcomes.speakers.max()) + 1, "chance_loss": chance}


def _metrics(outputs: np.ndarray, outcomes: Outcomes) -> dict[str, float]:
    """Return the loss of ``outputs`` against ``outcomes``, with the RMSE or the mean of each class's AUC."""
    found, weights = {"loss": outcomes.loss(outputs)}, outcomes.weights
    if outcomes.scored:
        return found | {"rmse": float(np.average((outputs[:, 0] - outcomes.targets) ** 2, 0, weights) ** 0.5)}
    chances, classes = log_probabilities(outputs), range(1, 2) if outcomes.task == "binary" else range(3)
    aucs = [roc_auc_score(outcomes.targets == n, chances[:, n], sample_weight=weights) for n in classes]
    return found | {"auc": float(np.mean(aucs))}


def leaderboard(candidates: Sequence[Candidate], entries: Entries, weights: np.ndarray) -> pd.DataFrame:
    """Return a row for each of the ``candidates`` in ``entries``, with its scores and ``weights``, the best first."""
    rows: list[dict[str, Any]] = [
        {"candidate": one.name, "family": one.family, "layer": one.layer, "pooling": one.pooling}
        | _metrics(outputs, entries.outcomes)
        | {"weight": float(weight)}
        for one, outputs, weight in zip(candidates, entries.outputs, weights, strict=True)
    ]
    return pd.DataFrame(sorted(rows, key=lambda row: row["loss"]), dtype=object)


def families(entries: Entries, weights: np.ndarray) -> pd.DataFrame:
    """Return a row for each family in ``entries``, with its total of the ``weights`` and three sets of scores.

    They are those of the family alone, and of the ensemble with and without it. The ensemble's weights are chosen
    without the speakers who are scored.
    """
    rows, kept = [], entries.kept
    for family in dict.fromkeys(entries.families.tolist()):
        others = [other for other in kept if other != family]
        row = {"family": family, "weight": weights[entries.families == family].sum()}
        for name, among in {"alone": [family], "with": [*others, family], "without": others}.items():
            outputs = entries.calibrated(among)[1] if among else entries.outputs[0] * 0 + entries.outcomes.prior
            row |= {f"{metric}_{name}": value for metric, value in _metrics(outputs, entries.outcomes).items()}
        rows.append(row)
    return pd.DataFrame(rows)
