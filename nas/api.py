"""The Python interface. ``settings`` are the keys of ``--set``, and bad input raises ``InputError``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from experiments.config.settings import Settings, data_changes, settings_of, with_whole_paths
from experiments.corpus import loading as corpora
from experiments.corpus.layouts import LAYOUTS
from experiments.corpus.layouts.layout import Layout
from experiments.corpus.recording import Recording, Row
from experiments.runs.model_folder import open_model
from nas.compute.resources import Compute
from nas.study.database import database_at
from nas.study.plan import make_plan
from nas.workflows.trained import Place, TrainedModel
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype, read_genotype
from search_spaces.plugins import add_cell_operation, add_fusion_operator
from search_spaces.spec import load_json

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "Corpus", "InputError", "Layout", "Retraining", "Row", "Search", "TrainedModel", "add_cell_operation",
    "add_corpus", "add_fusion_operator", "load_corpus", "load_model", "retrain", "search",
]  # fmt: skip


@dataclass(frozen=True)
class Corpus:
    path: Path | None  # None is the synthetic demo
    settings: Mapping[str, Any]
    recordings: tuple[Recording, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Corpus({self.path or 'synthetic demo'}, {len(self.recordings)} recordings)"

    def table(self) -> "pd.DataFrame":
        """A row for each recording, without its text."""
        import pandas as pd

        columns = "id", "speaker", "label", "split", "score", "age", "sex", "seconds", "audio", "transcript"
        return pd.DataFrame([{name: getattr(one, name) for name in columns} for one in self.recordings])


@dataclass(frozen=True)
class Search:
    folder: Path

    @property
    def genotype(self) -> Genotype:
        return read_genotype(self.folder / "genotype.json")

    @property
    def trials(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.read_csv(self.folder / "trials.csv")


@dataclass(frozen=True)
class Retraining:
    folder: Path

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(load_json(self.folder / "metrics.json"))

    @property
    def predictions(self) -> "pd.DataFrame":
        from experiments.evaluation.predictions import read_predictions

        return read_predictions(self.folder / "predictions.csv")


def load_corpus(path: Place | None = None, settings: Mapping[str, Any] | None = None) -> Corpus:
    """Read a manifest or a corpus folder or, without a path, the synthetic demo."""
    changes, place = data_changes(settings or {}), _path(path)
    found = corpora.load_corpus(place, Settings().changed(changes).data, audio=False, text=False, labels=False)
    return Corpus(place, changes, found.recordings, found.notes)


def search(
    data: Corpus | Place | None = None,
    space: Literal["darts_speech", "fusion", "joint"] | None = None,
    *,
    trials: int | None = None,
    epochs: int | None = None,
    preset: str | None = None,
    config: Place | None = None,
    settings: Mapping[str, Any] | None = None,
    out: Place | None = None,
    device: str = "auto",
    workers: int | None = None,
    storage: str | None = None,
) -> Search:
    """As ``dementia-nas search``. The same call again resumes."""
    from nas.workflows.search import run

    path, changes = _data(data, settings, {"search.trials": trials})
    plan, database = (
        make_plan(space, preset, path is None, changes, _path(config), epochs),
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
    """As ``dementia-nas retrain``. Without ``data``, on the search's."""
    from experiments.corpus.sources import DEMO
    from experiments.evaluation.baselines import chosen_baselines
    from nas.workflows.retrain import run

    file = genotype.folder / "genotype.json" if isinstance(genotype, Search) else Path(genotype).expanduser()
    found, (path, changes) = (
        read_genotype(file),
        _data(data, settings, {"training.seeds": seeds, "training.epochs": epochs}),
    )
    if isinstance(data, Corpus) and path is None and found.provenance.data:
        path = DEMO
    known = settings_of(found).flat() if str(path and path.resolve()) == found.provenance.data else {}
    changes = {key: value for key, value in changes.items() if not key.startswith("data.") or known.get(key) != value}
    names, compute = chosen_baselines(",".join(baselines)), Compute(device, workers=workers)
    return Retraining(run(file, found, path, _path(out), changes, names, {}, compute).folder)


def load_model(
    run: Retraining | Place, *, device: str = "auto", speech_model: Place | None = None, text_model: Place | None = None
) -> TrainedModel:
    """From a retraining's folder or an exported one. The last two say where a local encoder lies now."""
    moved = {f"{part}.model": str(name) for part, name in (("speech", speech_model), ("text", text_model)) if name}
    folder = run.folder if isinstance(run, Retraining) else Path(run).expanduser()
    return TrainedModel(open_model(folder, with_whole_paths(moved)), device)


def add_corpus(layout: Layout) -> None:
    """Make a corpus's folder readable wherever a path is taken."""
    LAYOUTS[:] = [*(known for known in LAYOUTS if known.name != layout.name), layout]


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place).expanduser()


def _data(
    data: Corpus | Place | None, settings: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> tuple[Path | None, dict[str, Any]]:
    path, own = (data.path, data.settings) if isinstance(data, Corpus) else (_path(data), {})
    return path, with_whole_paths({**own, **(settings or {}), **{k: v for k, v in options.items() if v is not None}})
