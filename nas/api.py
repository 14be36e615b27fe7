"""The Python interface. ``settings`` are the keys of ``--set``, and bad input raises ``InputError``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from experiments.config.changes import EPOCHS, SPEECH_MODEL, TEACHER, UNLABELLED, data_changes
from experiments.config.recipe import recipe_of
from experiments.config.settings import Settings
from experiments.corpus import loading as corpora
from experiments.corpus.layouts import LAYOUTS
from experiments.corpus.layouts.layout import Layout
from experiments.corpus.recording import Recording, Row
from experiments.runs import paths
from experiments.runs.model_folder import open_model
from nas.compute.resources import Compute
from nas.study.database import database_at
from nas.study.planning import make_plan
from nas.workflows.trained import Place, TrainedModel
from search_spaces.branches.base import Branch
from search_spaces.branches.vector import VectorBranch
from search_spaces.encoders.families import SpeechFamily
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype, read_genotype
from search_spaces.plugins import add_branch, add_cell_operation, add_fusion_operator, add_speech_family
from search_spaces.rules import setting
from search_spaces.spec import load_json

if TYPE_CHECKING:
    import pandas as pd

    from experiments.runs.search_files import EnsembleFiles

__all__ = [
    "Branch", "Corpus", "InputError", "Layout", "Retraining", "Row", "Search", "SpeechFamily", "TrainedModel",
    "VectorBranch", "add_branch", "add_cell_operation", "add_corpus", "add_fusion_operator", "add_speech_family",
    "features", "load_corpus", "load_model", "retrain", "search", "setting",
]  # fmt: skip


@dataclass(frozen=True)
class Corpus:
    """A corpus that has been read, with the settings that it was read by. Its notes end with any warnings."""

    path: Path | None  # None is the synthetic demo
    settings: Mapping[str, Any]
    recordings: tuple[Recording, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Corpus({self.path or 'synthetic demo'}, {len(self.recordings)} recordings)"

    def table(self) -> "pd.DataFrame":
        """Return a row for each recording, without its text."""
        import pandas as pd

        columns = "id", "speaker", "label", "split", "score", "age", "sex", "seconds", "audio", "transcript"
        return pd.DataFrame([{name: getattr(one, name) for name in columns} for one in self.recordings])


@dataclass(frozen=True)
class Search:
    """A finished search, read from its ``folder``. Its tables, apart from ``trials``, are those of the auto space."""

    folder: Path

    @property
    def genotype(self) -> Genotype:
        """The model that the search chose."""
        return read_genotype(self.folder / paths.GENOTYPE)

    @property
    def trials(self) -> "pd.DataFrame":
        """A row for each trial: its state, validation loss, seconds and settings. The auto space may have run none."""
        import pandas as pd

        from experiments.runs.search_files import OUTCOME_COLUMNS

        if not (path := self.folder / paths.TRIALS_TABLE).exists() and (self.folder / paths.LEADERBOARD).exists():
            return pd.DataFrame(columns=OUTCOME_COLUMNS)
        return pd.read_csv(path)

    @property
    def leaderboard(self) -> "pd.DataFrame":
        """A row for each candidate of the auto space, with its scores and weight. The best, on top, are optimistic."""
        return self._ensemble().leaderboard

    @property
    def layers(self) -> "pd.DataFrame":
        """The scores of each encoder by pooling and layer. The layer is text, since it may be "all"."""
        return self._ensemble().layers

    @property
    def families(self) -> "pd.DataFrame":
        """A row for each family, with its weight, its scores alone, and the ensemble's with and without it."""
        return self._ensemble().families

    @property
    def markers(self) -> "pd.DataFrame":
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

    def _ensemble(self) -> "EnsembleFiles":
        from experiments.runs.saved import open_run
        from experiments.runs.search_files import read_ensemble

        if not (found := read_ensemble(open_run(self.folder))):
            raise InputError(f"{self.folder}: only a finished search of the auto space says what mattered; see trials")
        return found


@dataclass(frozen=True)
class Retraining:
    """A finished retraining, read from its folder."""

    folder: Path

    @property
    def metrics(self) -> dict[str, Any]:
        """The scores of the model, the baselines and the controls, as metrics.json holds them."""
        return dict(load_json(self.folder / paths.METRICS))

    @property
    def predictions(self) -> "pd.DataFrame":
        """A row for each test recording and seed."""
        from experiments.evaluation.predictions import read_predictions

        return read_predictions(self.folder / paths.PREDICTIONS)


def load_corpus(path: Place | None = None, settings: Mapping[str, Any] | None = None) -> Corpus:
    """Read the manifest or corpus folder at ``path``, or else the synthetic demo, by these ``data.*`` ``settings``."""
    changes, place = data_changes(settings or {}), _path(path)
    found = corpora.load_corpus(place, Settings().changed(changes).data, audio=False, text=False, labels=False)
    return Corpus(place, changes, found.recordings, found.notes)


def search(
    data: Corpus | Place | None = None,
    space: Literal["auto", "darts_speech", "fusion", "joint"] | None = None,
    *,
    speech_models: Place | Sequence[Place] = (),
    text_models: Place | Sequence[Place] = (),
    teacher: Place | None = None,
    unlabelled: Place | None = None,
    minutes: float | None = None,
    trials: int | None = None,
    epochs: int | None = None,
    preset: str | None = None,
    config: Place | None = None,
    columns: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    out: Place | None = None,
    device: str = "auto",
    workers: int | None = None,
    storage: str | None = None,
) -> Search:
    """Search for a model, as ``dementia-nas search`` does. The same call again resumes.

    Args:
        data: A corpus or its path. Without it, the synthetic demo.
        space: The search space. Without it, the preset's, or else auto for a corpus and darts_speech for the demo.
        speech_models: The speech encoder, by its name or its folder. The auto space takes several.
        text_models: The same for text encoders.
        teacher: The speech encoder that teaches the cells, or "none" for cells that learn from the labels alone.
        unlabelled: A manifest or a folder of more recordings to teach on.
        minutes: How long the auto space may train networks. Without it, it trains none.
        trials: The trials in the study.
        epochs: The most epochs that one model trains for.
        preset: A paper's recipe to start from.
        config: A TOML file of settings and dimensions.
        columns: The columns of the manifest that the model reads too, by their names or by patterns.
        settings: Settings to fix, by the keys of ``--set``.
        out: The run folder. Without it, one under runs/.
        device: auto, cpu, cuda, cuda:N or mps.
        workers: The processes that share the work.
        storage: The URL of a PostgreSQL database that several machines share.
    """
    from nas.workflows.search import run

    options: dict[str, Any] = {SPEECH_MODEL: speech_models, "text.model": text_models, "columns.names": columns}
    options |= {TEACHER: teacher, UNLABELLED: unlabelled}
    path, changes = _data(data, settings, {"search.trials": trials} | {k: v or None for k, v in options.items()})
    plan, database = (
        make_plan(space, preset, path is None, changes, _path(config), epochs, minutes, path),
        storage and database_at(storage),
    )
    compute = Compute(device, workers=workers)
    return Search(run(plan, path, _path(out), compute, database or None, hand_over=False).folder)


def retrain(
    genotype: Search | Place,
    data: Corpus | Place | None = None,
    *,
    seeds: int | None = None,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    baselines: Sequence[str] = (),
    out: Place | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> Retraining:
    """Train a genotype from fresh weights and score it, as ``dementia-nas retrain`` does.

    Args:
        genotype: A search, or the path of a genotype.
        data: A corpus or its path. Without it, the search's.
        seeds: How many times to train from fresh weights.
        epochs: The most epochs that one model trains for.
        settings: Settings to change, by the keys of ``--set``.
        baselines: The baselines to run beside the cheap ones.
        out: The run folder. Without it, one under runs/.
        device: auto, cpu, cuda, cuda:N or mps.
        workers: The processes that share the work.
    """
    from experiments.corpus.sources import DEMO
    from experiments.evaluation.baselines import chosen_baselines
    from nas.workflows.retrain import run

    file = genotype.folder / paths.GENOTYPE if isinstance(genotype, Search) else Path(genotype).expanduser()
    found, (path, changes) = (
        read_genotype(file),
        _data(data, settings, {"training.seeds": seeds, EPOCHS: epochs}),
    )
    if isinstance(data, Corpus) and path is None and found.provenance.data:
        path = DEMO
    known = recipe_of(found).shared.flat() if str(path and path.resolve()) == found.provenance.data else {}
    changes = {key: value for key, value in changes.items() if not key.startswith("data.") or known.get(key) != value}
    names, compute = chosen_baselines(",".join(baselines)), Compute(device, workers=workers)
    return Retraining(run(file, found, path, _path(out), changes, names, {}, compute).folder)


def features(
    data: Corpus | Place | None = None,
    *,
    speech_models: Place | Sequence[Place] = (),
    text_models: Place | Sequence[Place] = (),
    language_model: Place | None = None,
    modalities: str | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> "pd.DataFrame":
    """Return each recording's id, markers and pooled layers as a row, as ``dementia-nas features`` writes them.

    Args:
        data: A corpus or its path. Without it, the synthetic demo.
        speech_models: One or more speech encoders, each by its name or its folder.
        text_models: The same for text encoders.
        language_model: The model that gives coherence and surprisal, or "none" to leave those markers out.
        modalities: "speech", "text" or "both". By default, the markers of whatever the corpus has are given.
        settings: The ``data.*`` settings by which the corpus is read.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    from nas.workflows.features import run

    path, changes = _data(data, settings, {})
    speech, text = ([str(m)] if isinstance(m, str | Path) else list(map(str, m)) for m in (speech_models, text_models))
    language = str(language_model) if language_model else None
    return run(path, Settings().changed(data_changes(changes)).data, speech, text, language, modalities, device)


def load_model(
    run: Retraining | Place,
    *,
    device: str = "auto",
    speech_model: Place | Sequence[Place] | None = None,
    text_model: Place | Sequence[Place] | None = None,
) -> TrainedModel:
    """Load a trained model.

    Args:
        run: A retraining, or the folder of one or of an exported model.
        device: auto, cpu, cuda, cuda:N or mps.
        speech_model: Where the model's speech encoder lies now, if its folder has moved. A list names several.
        text_model: The same for its text encoder.
    """
    given = {"speech": speech_model, "text": text_model}
    moved = {role: [str(m)] if isinstance(m, str | Path) else list(map(str, m)) for role, m in given.items() if m}
    folder = run.folder if isinstance(run, Retraining) else Path(run).expanduser()
    return TrainedModel(open_model(folder, moved), device)


def add_corpus(layout: Layout) -> None:
    """Make the folders that ``layout`` describes readable wherever a path is taken."""
    LAYOUTS[:] = [*(known for known in LAYOUTS if known.name != layout.name), layout]


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place).expanduser()


def _data(
    data: Corpus | Place | None, settings: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> tuple[Path | None, dict[str, Any]]:
    path, own = (data.path, data.settings) if isinstance(data, Corpus) else (_path(data), {})
    return path, {**own, **(settings or {}), **{k: v for k, v in options.items() if v is not None}}
