"""The Python interface. ``settings`` are the keys of ``--set``, and bad input raises ``InputError``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from experiments.config.changes import EPOCHS, SPEECH_MODEL, TEACHER, UNLABELLED, data_changes
from experiments.config.data import DataOptions
from experiments.config.recipe import recipe_of
from experiments.config.settings import Settings
from experiments.console import say
from experiments.corpus import loading as corpora
from experiments.corpus.layouts import LAYOUTS
from experiments.corpus.layouts.layout import Layout
from experiments.corpus.recording import Row
from experiments.runs import paths
from experiments.runs.inputs import RECOGNISER
from experiments.runs.model_folder import open_model
from nas.compute.resources import Compute
from nas.results import Retraining, Scored, Search
from nas.study.database import database_at
from nas.study.plan import Plan
from nas.study.planning import make_plan
from nas.workflows.given import Corpus, Data, Place, located, optional_path, path_of
from nas.workflows.purpose import Purpose
from nas.workflows.trained import TrainedModel
from search_spaces.branches.base import Branch
from search_spaces.branches.vector import VectorBranch
from search_spaces.encoders.families import SpeechFamily
from search_spaces.errors import InputError
from search_spaces.genotype import read_genotype
from search_spaces.plugins import add_branch, add_cell_operation, add_fusion_operator, add_speech_family
from search_spaces.rules import setting

if TYPE_CHECKING:
    import pandas as pd

    from nas.workflows.diarize import Diarization
    from nas.workflows.transcribe import Transcription

__all__ = [
    "Branch", "Corpus", "InputError", "Layout", "Retraining", "Row", "Scored", "Search", "SpeechFamily", "TrainedModel",
    "VectorBranch", "add_branch", "add_cell_operation", "add_corpus", "add_fusion_operator", "add_speech_family",
    "compare", "controls", "diarize", "evaluate", "features", "load_corpus", "load_model", "report", "retrain", "score",
    "search", "setting", "transcribe",
]  # fmt: skip

Run = Search | Scored | Place
Space = Literal["auto", "darts_speech", "fusion", "joint"]


def load_corpus(path: Data | None = None, settings: Mapping[str, Any] | None = None) -> Corpus:
    """Read the manifest, folder or DataFrame ``path``, or else the synthetic demo, by these ``data.*`` ``settings``."""
    place, changes = located(path, settings)
    found = corpora.load_corpus(place, _options(changes), audio=False, text=False, labels=False)
    return Corpus(place, changes, found.recordings, found.notes)


def diarize(
    data: Data,
    *,
    participant_speaks: Literal["most", "least", "first", "second"] | None = None,
    channel: str | int | None = None,
    speakers: int | None = None,
    settings: Mapping[str, Any] | None = None,
    out: Place | None = None,
) -> Diarization:
    """Find who speaks when in interviews and write a new manifest, as ``dementia-nas diarize`` does.

    Args:
        data: A corpus, its path or a DataFrame, or one audio file.
        participant_speaks: How the participant is told from the others. By default, they speak most.
        channel: The participant's own channel, as "left", "right" or a number from 1.
        speakers: The most people in a recording, which is 2 by default.
        settings: The ``data.*`` settings by which the corpus is read.
        out: The folder for the segmentations and the manifest. Without it, one under runs/.
    """
    from experiments.corpus.sources import DEMO
    from nas.workflows.diarize import run

    path, changes = located(data, settings)
    how: dict[str, Any] = {"participant": participant_speaks, "speakers": speakers, "out": optional_path(out)}
    return run(path or DEMO, _options(changes), channel=None if channel is None else str(channel), **how)


def transcribe(
    data: Data | None = None,
    *,
    model: Place = RECOGNISER,
    language: str | None = None,
    settings: Mapping[str, Any] | None = None,
    out: Place | None = None,
    device: str = "auto",
) -> Transcription:
    """Transcribe a corpus on this machine and write a new manifest, as ``dementia-nas transcribe`` does.

    Args:
        data: A corpus, its path or a DataFrame. Without it, the synthetic demo.
        model: A Whisper or CTC model, by its name or its folder.
        language: The language that Whisper writes, or several joined by commas. Without it, one is detected.
        settings: The ``data.*`` settings by which the corpus is read.
        out: The folder for the transcripts and the manifest. Without it, one under runs/.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    from nas.workflows.transcribe import run

    path, changes = located(data, settings)
    found = run(path, _options(changes), out=optional_path(out), model=str(model), language=language, device=device)
    for problem in found.problems:
        say(corpora.WARNING + problem)
    return found


def search(
    data: Data | None = None,
    space: Space | None = None,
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
        data: A corpus, its path or a DataFrame. Without it, the synthetic demo.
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

    path, plan = _planned(
        data, space, speech_models, text_models, teacher, unlabelled, minutes, trials, epochs, preset, config, columns,
        settings,
    )  # fmt: skip
    compute, database = Compute(device, workers=workers), database_at(storage) if storage else None
    return Search(run(plan, path, optional_path(out), compute, database, hand_over=False).folder)


def evaluate(
    data: Data | None = None,
    space: Space | None = None,
    *,
    folds: int | None = None,
    repeats: int | None = None,
    leave_out: str | None = None,
    all_speakers: bool = False,
    prevalence: float | None = None,
    out: Place | None = None,
    device: str = "auto",
    workers: int | None = None,
    **options: Any,
) -> Scored:
    """Score a whole search by nested cross-validation, as ``dementia-nas evaluate`` does.

    Args:
        data: A corpus, its path or a DataFrame. Without it, the synthetic demo.
        space: The search space, as for ``search``.
        folds: The number of outer folds, which is 5 by default.
        repeats: How many times the speakers are dealt into folds, which is twice by default.
        leave_out: A column, such as the site, whose values are held out in turn in place of folds.
        all_speakers: Whether the test speakers take part, which counts as a scoring of the test set.
        prevalence: The share of cases at which predictive values are given.
        out: The run folder. Without it, one under runs/.
        device: auto, cpu, cuda, cuda:N or mps.
        workers: The processes that share the work.
        **options: The arguments of ``search`` that describe the search, from ``speech_models`` to ``settings``.
    """
    from nas.workflows.evaluate import run

    if (folds is not None and folds < 2) or (repeats is not None and repeats < 1):
        raise InputError("evaluate needs 2 folds or more, and 1 repeat or more")
    path, plan = _planned(data, space, **options)
    how: dict[str, Any] = {"folds": folds, "repeats": repeats, "leave_out": leave_out, "prevalence": prevalence}
    compute = Compute(device, workers=workers)
    return Scored(run(plan, path, optional_path(out), all_speakers=all_speakers, compute=compute, **how))


def retrain(
    genotype: Search | Place,
    data: Data | None = None,
    *,
    seeds: int | None = None,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    baselines: Sequence[str] = (),
    final: bool = False,
    sensitivity: float | None = None,
    specificity: float | None = None,
    prevalence: float | None = None,
    learning_curve: bool = False,
    estimate: Run | None = None,
    out: Place | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> Retraining:
    """Train a genotype from fresh weights and score it, as ``dementia-nas retrain`` does.

    Args:
        genotype: A search, or the path of a genotype.
        data: A corpus, its path or a DataFrame. Without it, the search's.
        seeds: How many times to train from fresh weights.
        epochs: The most epochs that one model trains for.
        settings: Settings to change, by the keys of ``--set``.
        baselines: The baselines to run beside the cheap ones.
        final: Whether the test speakers train too, for the model that will be used.
        sensitivity: The sensitivity for which the threshold is set, such as 0.9.
        specificity: Or else the specificity.
        prevalence: The share of cases at which predictive values are given.
        learning_curve: Whether the model is also cross-validated on shares of the training speakers.
        estimate: The evaluation that a final model's card quotes, if it is not found by itself.
        out: The run folder. Without it, one under runs/.
        device: auto, cpu, cuda, cuda:N or mps.
        workers: The processes that share the work.
    """
    from experiments.corpus.sources import DEMO
    from experiments.evaluation.baselines import chosen_baselines
    from nas.workflows.retrain import run

    file = genotype.folder / paths.GENOTYPE if isinstance(genotype, Search) else path_of(genotype)
    found, (path, changes) = (
        read_genotype(file),
        _data(data, settings, {"training.seeds": seeds, EPOCHS: epochs}),
    )
    if isinstance(data, Corpus) and path is None and found.provenance.data:
        path = DEMO
    known = recipe_of(found).shared.flat() if str(path and path.resolve()) == found.provenance.data else {}
    changes = {key: value for key, value in changes.items() if not key.startswith("data.") or known.get(key) != value}
    names, compute = chosen_baselines(",".join(baselines)), Compute(device, workers=workers)
    purpose = Purpose(
        final, sensitivity, specificity, prevalence, learning_curve, _folder(estimate) if estimate else None
    )
    return Retraining(run(file, found, path, optional_path(out), changes, names, {}, compute, purpose))


def score(
    model: TrainedModel | Retraining | Place,
    data: Data,
    *,
    prevalence: float | None = None,
    by: str | Sequence[str] = (),
    other_people: bool = False,
    recogniser: str | None = None,
    settings: Mapping[str, Any] | None = None,
    out: Place | None = None,
    device: str | None = None,
) -> Scored:
    """Score a frozen model on another cohort and write its report, as ``dementia-nas score`` does.

    Args:
        model: A trained model, a retraining, or the folder of one or of an exported model.
        data: The cohort: a corpus, its path or a DataFrame.
        prevalence: The share of cases at which predictive values are given.
        by: The columns by which the report gives results.
        other_people: Whether speakers who have the names of training speakers are other people.
        recogniser: The speech recogniser for recordings that have no transcript.
        settings: The ``data.*`` settings by which the cohort is read.
        out: The run folder. Without it, one under runs/.
        device: auto, cpu, cuda, cuda:N or mps. Without it, the model's.
    """
    from experiments.corpus.sources import DEMO
    from nas.workflows.score import run

    loaded, (path, changes) = model if isinstance(model, TrainedModel) else load_model(model), located(data, settings)
    how: dict[str, Any] = {"prevalence": prevalence, "by": _names(by), "other_people": other_people}
    how |= {"recogniser": recogniser, "device": device or loaded.device}
    return Scored(run(loaded.folder, path or DEMO, optional_path(out), changes, **how))


def compare(first: Run, second: Run) -> pd.DataFrame:
    """Return a row for each metric of two scored runs: ``first``, ``second``, their difference, its interval and p."""
    import pandas as pd

    from nas.workflows.compare import run

    return pd.DataFrame(run(_folder(first), _folder(second)).metrics).T.astype(float).rename_axis("metric")


def controls(data: Data | None = None, *, settings: Mapping[str, Any] | None = None) -> dict[str, dict[str, Any]]:
    """Return the metrics of each control on ``data``, by its name. The ``settings`` are ``task`` and ``data.*``."""
    from nas.workflows.controls import run

    path, changes = located(data, settings)
    return run(path, Settings().changed(data_changes(changes, "task"), "options")).scores


def report(
    run: Run, out: Place | None = None, *, by: str | Sequence[str] = (), prevalence: float | None = None
) -> Path:
    """Write a run as one HTML page, as ``dementia-nas report`` does, and return the page's path.

    Args:
        run: A search, retraining, evaluation or scoring, or its folder.
        out: An .html file, or a folder for report.html. Without it, the page goes into the run folder.
        by: The columns by which results are given, beside sex and age.
        prevalence: The share of cases at which predictive values are given, if not the run's own.
    """
    from nas.workflows.report import run as write

    return write(_folder(run), optional_path(out), _names(by), prevalence)


def features(
    data: Data | None = None,
    *,
    speech_models: Place | Sequence[Place] = (),
    text_models: Place | Sequence[Place] = (),
    language_model: Place | None = None,
    modalities: str | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Return each recording's id, markers and pooled layers as a row, as ``dementia-nas features`` writes them.

    Args:
        data: A corpus, its path or a DataFrame. Without it, the synthetic demo.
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
    return run(path, _options(changes), speech, text, language, modalities, device)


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
    return TrainedModel(open_model(_folder(run), moved), device)


def add_corpus(layout: Layout) -> None:
    """Make the folders that ``layout`` describes readable wherever a path is taken."""
    LAYOUTS[:] = [*(known for known in LAYOUTS if known.name != layout.name), layout]


def _folder(run: Run) -> Path:
    return run.folder if isinstance(run, Search | Scored) else path_of(run)


def _options(changes: Mapping[str, Any]) -> DataOptions:
    return Settings().changed(data_changes(changes)).data


def _names(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _data(
    data: Data | None, settings: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> tuple[Path | None, dict[str, Any]]:
    return located(data, {**(settings or {}), **{k: v for k, v in options.items() if v is not None}})


def _planned(
    data: Data | None,
    space: Space | None,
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
) -> tuple[Path | None, Plan]:
    options: dict[str, Any] = {SPEECH_MODEL: speech_models, "text.model": text_models, "columns.names": columns}
    options |= {TEACHER: teacher, UNLABELLED: unlabelled}
    path, changes = _data(data, settings, {"search.trials": trials} | {k: v or None for k, v in options.items()})
    return path, make_plan(space, preset, path is None, changes, optional_path(config), epochs, minutes, path)
