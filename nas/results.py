"""What the Python interface returns: runs that are read from their folders."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.runs import paths
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype, read_genotype
from search_spaces.spec import load_json

if TYPE_CHECKING:
    import pandas as pd

    from experiments.runs.search_files import EnsembleFiles


@dataclass(frozen=True)
class Search:
    """A finished search, read from its ``folder``. Its tables, apart from ``trials``, are those of the auto space."""

    folder: Path

    @property
    def genotype(self) -> Genotype:
        """The model that the search chose."""
        return read_genotype(self.folder / paths.GENOTYPE)

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial: its state, validation loss, seconds and settings. The auto space may have run none."""
        import pandas as pd

        from experiments.runs.search_files import OUTCOME_COLUMNS

        if not (path := self.folder / paths.TRIALS_TABLE).exists() and (self.folder / paths.LEADERBOARD).exists():
            return pd.DataFrame(columns=OUTCOME_COLUMNS)
        return pd.read_csv(path)

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row for each candidate of the auto space, with its scores and weight. The best, on top, are optimistic."""
        return self._ensemble().leaderboard

    @property
    def layers(self) -> pd.DataFrame:
        """The scores of each encoder by pooling and layer. The layer is text, since it may be "all"."""
        return self._ensemble().layers

    @property
    def families(self) -> pd.DataFrame:
        """A row for each family, with its weight, its scores alone, and the ensemble's with and without it."""
        return self._ensemble().families

    @property
    def markers(self) -> pd.DataFrame:
        """Each marker's effect size among the training speakers, with a 95% interval that is not corrected."""
        return self._ensemble().markers

    @property
    def dropped(self) -> list[str]:
        """The encoders that were tried and that no member reads."""
        return self._ensemble().dropped

    @property
    def found_signal(self) -> bool:
        """Whether the ensemble's held-out loss is clearly below that of a model that knows nothing."""
        return self._ensemble().found_signal

    @property
    def summary(self) -> str:
        """What mattered, as the command prints it."""
        from nas.reporting.mattered import summary

        return summary(self._ensemble())

    def _ensemble(self) -> EnsembleFiles:
        from experiments.runs.saved import open_run
        from experiments.runs.search_files import read_ensemble

        if not (found := read_ensemble(open_run(self.folder))):
            raise InputError(f"{self.folder}: only a finished search of the auto space says what mattered; see trials")
        return found


@dataclass(frozen=True)
class Scored:
    """A finished evaluation or scoring, read from its folder."""

    folder: Path

    @property
    def metrics(self) -> dict[str, Any]:
        """The scores of the model, the baselines and the controls, as metrics.json holds them."""
        return dict(load_json(self.folder / paths.METRICS))

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each test recording and seed."""
        from experiments.evaluation.predictions import read_predictions

        return read_predictions(self.folder / paths.PREDICTIONS)

    @property
    def verdict(self) -> list[str]:
        """The sentences that say how well the model did, and what it beat."""
        return list(self.metrics["verdict"])


class Retraining(Scored):
    """A finished retraining. A final one has a verdict, but no scores or predictions."""
