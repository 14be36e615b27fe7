"""Fit every member afresh, once for each part of a protocol. Finished parts are not fitted again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.config.recipe import Recipe
from experiments.features.store import Features
from experiments.files import write_json
from experiments.runs.damage import read_part
from experiments.runs.paths import checkpoint_of, member_folder, part_path, weights_of
from experiments.training.checkpoint import save_tensors
from experiments.training.jobs import Advance, Jobs, complete
from experiments.training.learners import learner_of
from experiments.training.protocols import Part, combined, predictions
from experiments.training.runtime import Runtime
from search_spaces.genotype import Member


class Retrained(NamedTuple):
    """The results of a retraining.

    Attributes:
        predictions: A row for each seed and test recording.
        history: The losses of each epoch of each network.
        validation: The predictions for the rows that chose each network's epoch.
        layer_weights: [test rows of each part in turn, layers], where the first member mixes an encoder's layers.
    """

    predictions: pd.DataFrame
    history: pd.DataFrame
    validation: pd.DataFrame
    layer_weights: np.ndarray | None


@dataclass(frozen=True)
class Refit:
    """The work of fitting a recipe.

    Attributes:
        recipe: The members.
        features: The recordings that the parts' rows index.
        parts: The rows of each model.
        folder: Where each model's outputs are kept.
        keep_weights: Whether its weights are kept there too.
    """

    recipe: Recipe
    features: Features
    parts: Sequence[Part]
    folder: Path
    keep_weights: bool = False

    def __post_init__(self) -> None:
        for settings in self.recipe.members:
            self.features.expect(settings.architecture)

    def _path(self, number: int, part: Part) -> Path:
        return part_path(member_folder(self.folder, number, len(self.recipe.members)), part.seed, part.fold)

    def jobs(self) -> Jobs:
        """Return a job for each member and part, by the file that it ends by writing."""
        return {
            (path := self._path(number, part)): partial(_fit, member, self.features, part, path, self.keep_weights)
            for number, member in enumerate(settings.member for settings in self.recipe.members)
            for part in sorted(self.parts, key=lambda part: part.fold)  # so that workers teach different seeds at once
        }

    def seconds(self, runtime: Runtime) -> float:
        """Estimate the time in ``runtime`` for the parts that are not yet fitted, if none stops early."""
        total = 0.0
        for number, settings in enumerate(self.recipe.members):
            if waiting := [part for part in self.parts if not self._path(number, part).exists()]:
                learner, first = learner_of(settings.member, self.features, runtime), waiting[0]
                total += learner.seconds(first.train) * len(waiting)
                total += learner.shared_seconds(np.union1d(first.train, first.valid)) * len(
                    {one.seed for one in waiting}
                )
        return total

    def run(self, runtime: Runtime, title: str) -> Retrained:
        """Fit what is missing in ``runtime``, under a progress bar with this ``title``, and combine the members."""
        complete(jobs := self.jobs(), runtime, title)
        for path in jobs:
            checkpoint_of(path).unlink(missing_ok=True)
        shared, numbers = self.recipe.shared, range(len(self.recipe.members))
        done = [
            (part, [read_part(self._path(number, part), len(part.valid), len(part.test)) for number in numbers])
            for part in self.parts
        ]
        tested = [
            (part, combined(self.recipe, [one["test"] for one in found])) for part, found in done if len(part.test)
        ]
        validated = [
            (part._replace(seed=0, test=part.valid), combined(self.recipe, [one["valid"] for one in found]))
            for part, found in done
        ]
        history = [
            {**({"member": number + 1} if len(numbers) > 1 else {}), "seed": part.seed, "fold": part.fold, **row}
            for number in numbers
            for part, found in done
            for row in found[number]["history"]
        ]
        layers = [row for _, found in done for row in found[0]["layers"]]
        return Retrained(
            predictions(self.features.recordings, shared.task, tested, vote=shared.training.protocol == "vote"),
            pd.DataFrame(history),
            predictions(self.features.recordings, shared.task, validated),
            np.array(layers) if layers else None,
        )


def _fit(
    member: Member, features: Features, part: Part, path: Path, keep_weights: bool, runtime: Runtime, advance: Advance
) -> None:
    learner, checkpoint = learner_of(member, features, runtime), checkpoint_of(path)
    train = part.train if learner.validates else np.union1d(part.train, part.valid)
    fitted = learner.fit(train, part.valid, (part.seed, part.fold), lambda row: advance(1 / learner.epochs), checkpoint)
    if keep_weights:
        save_tensors(weights_of(path), learner.state())
    found = {"valid": learner.predict(part.valid).tolist(), "test": [], "layers": []}
    if len(part.test):
        found |= {"test": learner.predict(part.test).tolist(), "layers": learner.layer_weights(part.test)}
    write_json(path, {"history": fitted.history, **found})
    checkpoint.unlink(missing_ok=True)
