"""The options that commands share, alone and in groups."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from search_spaces.errors import InputError

if TYPE_CHECKING:
    from experiments.config.settings import Settings
    from nas.compute.resources import Compute
    from nas.study.plan import Plan
    from nas.workflows.trained import TrainedModel


class GpuExtra(StrEnum):
    """The speed-ups for CUDA that are off until they are asked for."""

    batched = "batched"
    fused = "fused"
    bf16 = "bf16"


Data = Annotated[Path | None, Option(help="A manifest or a corpus folder. Without it, the synthetic demo.")]
Out = Annotated[Path | None, Option(help="The run folder. Without it, one under runs/.")]
Space = Annotated[
    str | None, Option(help="auto, darts_speech, fusion or joint. Without it, auto for --data, else darts_speech.")
]
Preset = Annotated[str | None, Option(help="A paper's recipe: darts-bert, hubert-mine or tsac-att.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings, with the search space under [space].")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Fix one setting. May be repeated.")]
Trials = Annotated[int | None, Option(min=1, help="Trials in the study. The first is the preset's own values.")]
Epochs = Annotated[int | None, Option(min=1, help="The most epochs that one model trains for.")]
Seed = Annotated[int | None, Option(min=0, help="Seeds the splits, the weights and the sampler.")]
Seeds = Annotated[int | None, Option(min=1, help="How many times to train from fresh weights.")]
Modalities = Annotated[Literal["speech", "text", "both", "columns"] | None, Option(help="What the model reads.")]
Column = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A column of the manifest for the model to read too, or a pattern. May be repeated."),
]
ColumnValue = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="The value of a column that the model reads. May be repeated.")
]
ColumnsFrom = Annotated[Path | None, Option(help="A manifest whose row for the recording holds those columns.")]
TaskName = Annotated[Literal["binary", "three-class", "mmse"] | None, Option(help="What is predicted.")]
Strategy = Annotated[
    str | None,
    Option(help="darts, darts2, pc-darts, gdas, drnas, random, draw, nni-darts, nni-gumbel or nni-enas."),
]
OneShot = Annotated[bool | None, Option(help="Let the supernet choose the fusion operator, pooling and layer.")]
Sampler = Annotated[Literal["tpe", "random", "grid"] | None, Option(help="How trials are drawn.")]
SpeechModel = Annotated[
    str | None, Option(help="The speech encoder (HuBERT, wav2vec 2.0, WavLM or Whisper): a name or a folder.")
]
TextModel = Annotated[str | None, Option(help="A BERT-like model: a name or a folder.")]
SpeechModels = Annotated[
    list[str] | None,
    Option(help="A speech encoder (HuBERT, wav2vec 2.0, WavLM or Whisper): a name or a folder. auto takes several."),
]
TextModels = Annotated[list[str] | None, Option(help="A BERT-like model: a name or a folder. auto takes several.")]
Teacher = Annotated[
    str | None,
    Option(metavar="ID|none", help="A speech encoder that teaches the cells, such as openai/whisper-base, or none."),
]
Unlabelled = Annotated[Path | None, Option(help="A manifest or a folder of more recordings to teach the cells on.")]
Minutes = Annotated[float | None, Option(min=0, help="How long auto may train networks. Without it, it trains none.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Extras = Annotated[list[GpuExtra] | None, Option(help="A CUDA speed-up that is off by default. May be repeated.")]
Workers = Annotated[int | None, Option(min=1, max=1024, help="Processes, or Slurm jobs, that share the work.")]
Slurm = Annotated[bool, Option("--slurm", help="Submit the workers as Slurm jobs, and wait for them.")]
SlurmOptions = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="An option of sbatch. May be repeated.")]
Run = Annotated[Path, Argument(help="The folder of a retraining, or one that export wrote.")]
Transcript = Annotated[Path | None, Option(help="The recording's transcript, in any format that is read.")]
Segmentation = Annotated[Path | None, Option(help="A table of who speaks when in the recording.")]
Recogniser = Annotated[
    str | None, Option(help="What transcribes missing text. Without it, the training's, or openai/whisper-small.")
]
Moved = Annotated[list[str] | None, Option(help="Where an encoder of the run lies now, if it moved. May be repeated.")]
Prevalence = Annotated[float | None, Option(help="The share of cases, such as 0.2, for the predictive values.")]
By = Annotated[list[str] | None, Option(metavar="COLUMN", help="Give results by this column too. May be repeated.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
CorpusPath = Annotated[Path | None, Argument(help="A manifest or a corpus folder. Without it, the synthetic demo.")]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let ``command`` take groups of options: each parameter that is a dataclass stands for its fields' options."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation for name, parameter in own.items() if is_dataclass(parameter.annotation)
    }

    @wraps(command)
    def call(**options: Any) -> None:
        built = {name: group(**{f.name: options.pop(f.name) for f in fields(group)}) for name, group in groups.items()}
        command(**options, **built)

    spread = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (inspect.signature(groups[name]).parameters.values() if name in groups else [own[name]])
    ]
    call.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return call


def changes_of(pairs: list[str] | None, options: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the settings in the ``pairs`` of ``--set``, with those ``options`` that were given, by their keys."""
    from experiments.config.changes import parse_changes

    return parse_changes(pairs) | {key: value for key, value in (options or {}).items() if value is not None}


def data_settings_of(pairs: list[str] | None, task: str | None = None) -> Settings:
    """Return the settings of a command that only reads a corpus, from the ``pairs`` of ``--set`` and any ``task``."""
    from experiments.config.changes import data_changes
    from experiments.config.settings import Settings

    return Settings().changed(data_changes(changes_of(pairs, {"task": task}), *["task"] * bool(task)), "options")


def pairs_of(option: str, words: list[str] | None) -> dict[str, str]:
    """Return the NAME=VALUE ``words`` that were given to ``option``."""
    if bad := [word for word in words or [] if "=" not in word]:
        raise InputError(f"{option} needs NAME=VALUE, and got '{bad[0]}'")
    return dict(word.split("=", 1) for word in words or [])


@dataclass(frozen=True)
class SettingOptions:
    """The options that name the encoders, and that fix any other setting."""

    speech_model: SpeechModel = None
    text_model: TextModel = None
    set_: Set = None

    def changes(self, options: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return the settings that these options fix, with those of the other ``options`` that were given."""
        from experiments.config.changes import SPEECH_MODEL

        return changes_of(
            self.set_,
            {SPEECH_MODEL: self.speech_model or None, "text.model": self.text_model or None, **(options or {})},
        )


@dataclass(frozen=True)
class SpaceOptions(SettingOptions):
    """The options that decide which models a search reads."""

    speech_model: SpeechModels = None  # type: ignore[assignment]
    text_model: TextModels = None  # type: ignore[assignment]
    teacher: Teacher = None
    space: Space = None
    data: Data = None
    modalities: Modalities = None
    preset: Preset = None
    config: Config = None

    def plan(self) -> Plan:
        """Return the plan that these options describe."""
        return self._plan({}, None)

    def _plan(self, options: Mapping[str, Any], epochs: int | None, minutes: float | None = None) -> Plan:
        from experiments.config.changes import TEACHER
        from nas.study.planning import make_plan

        changes = self.changes({"modalities": self.modalities, TEACHER: self.teacher, **options})
        return make_plan(self.space, self.preset, self.data is None, changes, self.config, epochs, minutes, self.data)


@dataclass(frozen=True)
class SearchOptions(SpaceOptions):
    """The options that describe a whole search."""

    trials: Trials = None
    minutes: Minutes = None
    epochs: Epochs = None
    seed: Seed = None
    task: TaskName = None
    strategy: Strategy = None
    one_shot: OneShot = None
    sampler: Sampler = None
    column: Column = None
    unlabelled: Unlabelled = None

    def plan(self) -> Plan:
        """Return the plan that these options describe."""
        from experiments.config.changes import UNLABELLED

        search = {f"search.{name}": getattr(self, name) for name in ("trials", "strategy", "one_shot", "sampler")}
        return self._plan(
            {
                "seed": self.seed,
                "task": self.task,
                "columns.names": self.column or None,
                UNLABELLED: self.unlabelled,
                **search,
            },
            self.epochs,
            self.minutes,
        )


@dataclass(frozen=True)
class MachineOptions:
    """The options that say where on this machine a command trains."""

    device: Device = "auto"
    gpu_extra: Extras = None
    workers: Workers = None

    def compute(self) -> Compute:
        """Return the device and the workers."""
        from nas.compute.resources import Compute

        return Compute(self.device, frozenset(map(str, self.gpu_extra or ())), self.workers)


@dataclass(frozen=True)
class ClusterOptions(MachineOptions):
    """Those options, and the ones that send the work to Slurm."""

    slurm: Slurm = False
    slurm_option: SlurmOptions = None

    def compute(self) -> Compute:
        """Return the device and the workers, which may be Slurm jobs."""
        sbatch = {key.lstrip("-"): value for key, value in pairs_of("--slurm-option", self.slurm_option).items()}
        return replace(super().compute(), slurm=self.slurm, slurm_options=sbatch)


@dataclass(frozen=True)
class PurposeOptions:
    """The options that say what a retraining is for."""

    final: Annotated[bool, Option("--final", help="Train on the test speakers too, for the model to be used.")] = False
    sensitivity: Annotated[float | None, Option(help="Set the threshold for this sensitivity, such as 0.9.")] = None
    specificity: Annotated[float | None, Option(help="Set the threshold for this specificity.")] = None
    prevalence: Prevalence = None
    learning_curve: Annotated[bool, Option("--learning-curve", help="Show whether more speakers would help.")] = False
    estimate: Annotated[Path | None, Option(help="The run of evaluate that a final model's card quotes.")] = None


@dataclass(frozen=True)
class ModelOptions:
    """The options that say how a trained model is loaded, and how its recordings are read."""

    transcript: Transcript = None
    segmentation: Segmentation = None
    recogniser: Recogniser = None
    column: ColumnValue = None
    columns_from: ColumnsFrom = None
    speech_model: Moved = None
    text_model: Moved = None
    set_: Set = None
    device: Device = "auto"

    def model(self, run: Path) -> TrainedModel:
        """Load the model in the folder ``run``."""
        from nas.api import load_model

        return load_model(run, device=self.device, speech_model=self.speech_model, text_model=self.text_model)

    def reading(self) -> dict[str, Any]:
        """Return the arguments of ``predict`` and ``explain`` that say how a recording is read."""
        if self.column and self.columns_from:
            raise InputError("give the columns either with --column or with --columns-from")
        columns = self.columns_from or pairs_of("--column", self.column)
        files = {"transcript": self.transcript, "segmentation": self.segmentation, "columns": columns}
        return files | {"recogniser": self.recogniser, "settings": changes_of(self.set_)}
