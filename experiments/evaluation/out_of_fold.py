"""Cross-validation of a recipe inside the training speakers, which sets thresholds and draws learning curves."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.config.recipe import Recipe
from experiments.corpus.splits import check_learnable, folds, hold_out
from experiments.evaluation.intervals import score
from experiments.evaluation.paired import paired
from experiments.evaluation.tables import HEADINGS, MAIN, difference_cell
from experiments.evaluation.thresholds import FOLDS
from experiments.evaluation.verdicts import ERRORS
from experiments.features.store import Features
from experiments.runs import paths
from experiments.training.protocols import Part, parts_of
from experiments.training.retraining import Refit
from experiments.training.runtime import Runtime
from search_spaces.errors import InputError

SHARES = 0.25, 0.5, 0.75, 1  # of each fold's training speakers, in a learning curve
CLOSED_FORM_REPEATS = 3  # of a learning curve, where no network is trained


@dataclass(frozen=True)
class OutOfFold:
    """Fits a recipe as its retraining does, once without each fold of the training speakers.

    Attributes:
        recipe: The model.
        features: The recordings, which begin with those for training.
        training: How many of them are for training.
        run: The retraining's folder, which keeps the finished fits.
    """

    recipe: Recipe
    features: Features
    training: int
    run: Path

    def folder(self, share: float = 1) -> Path:
        """Return the folder of the fits to this ``share`` of the speakers."""
        return self.run / paths.INNER / f"{100 * share:.0f}"

    def parts(self, share: float = 1, repeats: int = 1) -> list[Part]:
        """Return the parts that train on this ``share`` of the other folds' speakers, dealt ``repeats`` times."""
        settings, recordings, found = self.recipe.shared, self.features.recordings, list[Part]()
        for seed in range(settings.seed, settings.seed + repeats):
            own = list[Part]()
            for rest, held in folds(recordings, np.arange(self.training), settings.task, FOLDS, seed):
                if share < 1:  # one seed shuffles alike, so each share holds the smaller ones
                    rest = hold_out(recordings, rest, settings.task, share, seed)[1]
                check_learnable([recordings[row] for row in rest], settings.task, "a fold of the training speakers")
                own += parts_of(recordings, rest, held, settings.task, settings.training, seed)
            found += [part._replace(fold=number) for number, part in enumerate(own)]
        return found

    def predictions(self, runtime: Runtime, share: float = 1, repeats: int = 1) -> pd.DataFrame:
        """Predict each training row in ``runtime``, from the ``parts`` for this ``share`` and ``repeats``."""
        work = Refit(self.recipe, self.features, self.parts(share, repeats), self.folder(share))
        return work.run(runtime, "Cross-validating in the training speakers").predictions

    def learning_curve(self, runtime: Runtime) -> tuple[pd.DataFrame, str]:
        """Return the main metric by the number of training speakers, and a sentence on it. Fits run in ``runtime``."""
        task, recordings, found = self.recipe.shared.task, self.features.recordings, {}
        repeats = 1 if any(member.learner == "gradient" for member in self.recipe.members) else CLOSED_FORM_REPEATS
        for share in SHARES:
            try:
                parts = self.parts(share, repeats)
            except InputError:  # too few speakers to learn from
                continue
            sizes = [len({recordings[row].speaker for row in (*part.train, *part.valid)}) for part in parts]
            found[round(np.mean(sizes))] = self.predictions(runtime, share, repeats)
        metric, most = MAIN[task], max(found)
        entries = {size: score(frame, task)[metric] for size, frame in found.items()}
        table = pd.DataFrame(entries).T[["mean", "low", "high"]].rename_axis("speakers").reset_index()
        half = min(found, key=lambda size: abs(size - most / 2))
        gain = paired(found[most], found[half], task, [metric])[metric]
        end, better = (gain["high"], -1) if metric in ERRORS else (gain["low"], 1)
        lesson = "so more speakers are likely to help" if better * (end or 0) > 0 else "which is no clear gain"
        change = f"changed the cross-validated {HEADINGS[metric]} by {difference_cell(metric, gain)}"
        return table.assign(metric=metric), f"Training on {most} speakers in place of {half} {change}, {lesson}."
