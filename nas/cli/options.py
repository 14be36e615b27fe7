"""The options that commands share, and what they stand for."""

from enum import StrEnum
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
    batched = "batched"
    fused = "fused"
    bf16 = "bf16"


Data = Annotated[Path | None, Option(help="A manifest or a corpus folder. Without it, the synthetic demo.")]
Out = Annotated[Path | None, Option(help="The run folder. Without it, one under runs/.")]
Space = Annotated[str | None, Option(help="darts_speech, fusion or joint. Without it, the preset's, or darts_speech.")]
Preset = Annotated[str | None, Option(help="A paper's recipe: darts-bert, hubert-mine or tsac-att.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings, with the search space under [space].")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Fix one setting. May be repeated.")]
Trials = Annotated[int | None, Option(min=1, help="Trials in the study. The first is the preset's own values.")]
Epochs = Annotated[int | None, Option(min=1, help="The most epochs that one model trains for.")]
Seed = Annotated[int | None, Option(min=0, help="Seeds the splits, the weights and the sampler.")]
Seeds = Annotated[int | None, Option(min=1, help="How many times to train from fresh weights.")]
Modalities = Annotated[Literal["speech", "text", "both"] | None, Option(help="What the model reads.")]
TaskName = Annotated[Literal["binary", "three-class", "mmse"] | None, Option(help="What is predicted.")]
Strategy = Annotated[
    str | None,
    Option(help="darts, darts2, pc-darts, gdas, drnas, random, draw, nni-darts, nni-gumbel or nni-enas."),
]
OneShot = Annotated[bool | None, Option(help="Let the supernet choose the fusion operator, pooling and layer.")]
Sampler = Annotated[Literal["tpe", "random", "grid"] | None, Option(help="How trials are drawn.")]
SpeechModel = Annotated[str | None, Option(help="A HuBERT, wav2vec 2.0, XLS-R or WavLM model: a name or a folder.")]
TextModel = Annotated[str | None, Option(help="A BERT-like model: a name or a folder.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Extras = Annotated[list[GpuExtra] | None, Option(help="A CUDA speed-up that is off by default. May be repeated.")]
Workers = Annotated[int | None, Option(min=1, max=1024, help="Processes, or Slurm jobs, that share the work.")]
Slurm = Annotated[bool, Option("--slurm", help="Submit the workers as Slurm jobs, and wait for them.")]
SlurmOptions = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="An option of sbatch. May be repeated.")]
Run = Annotated[Path, Argument(help="The folder of a retraining, or one that export wrote.")]
Transcript = Annotated[Path | None, Option(help="The recording's .cha or .txt file.")]
Segmentation = Annotated[Path | None, Option(help="A table of who speaks when in the recording.")]
Recogniser = Annotated[
    str | None, Option(help="What transcribes missing text. Without it, the training's, or openai/whisper-small.")
]
Moved = Annotated[str | None, Option(help="The folder where the run's own encoder lies now, if it has moved.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
CorpusPath = Annotated[Path | None, Argument(help="A manifest or a corpus folder. Without it, the synthetic demo.")]

# The options that are short for a setting.
KEYS = {
    "trials": "search.trials",
    "strategy": "search.strategy",
    "one_shot": "search.one_shot",
    "sampler": "search.sampler",
    "seeds": "training.seeds",
    "speech_model": "speech.model",
    "text_model": "text.model",
    **{name: name for name in ("seed", "modalities", "task")},
}


def changes_of(options: dict[str, Any]) -> dict[str, Any]:
    from experiments.config.settings import parse_changes, with_whole_paths

    changes = {key: options[name] for name, key in KEYS.items() if options.get(name) is not None}
    return with_whole_paths(parse_changes(options["set_"]) | changes)


def plan_of(options: dict[str, Any]) -> "Plan":
    from nas.study.plan import make_plan

    demo = options["data"] is None
    return make_plan(
        options["space"], options["preset"], demo, changes_of(options), options["config"], options["epochs"]
    )


def data_settings_of(options: dict[str, Any]) -> "Settings":
    from experiments.config.settings import Settings, data_changes

    return Settings().changed(data_changes(changes_of(options), *options.keys() & {"task"}), "options")


def pairs_of(option: str, words: list[str] | None) -> dict[str, str]:
    if bad := [word for word in words or [] if "=" not in word]:
        raise InputError(f"{option} needs NAME=VALUE, and got '{bad[0]}'")
    return dict(word.split("=", 1) for word in words or [])


def compute_of(options: dict[str, Any]) -> "Compute":
    from nas.compute.resources import Compute

    extras, sbatch = frozenset(map(str, options["gpu_extra"] or ())), options.get("slurm_option")
    sbatch = {key.lstrip("-"): value for key, value in pairs_of("--slurm-option", sbatch).items()}
    return Compute(options["device"], extras, options["workers"], options.get("slurm", False), sbatch)


def model_of(options: dict[str, Any]) -> tuple["TrainedModel", dict[str, Any]]:
    """The model that ``predict`` or ``explain`` names, and how its recordings are to be read."""
    from experiments.config.settings import parse_changes
    from nas.api import load_model

    model = load_model(options["run"], **{name: options[name] for name in ("device", "speech_model", "text_model")})
    how = {name: options[name] for name in ("transcript", "segmentation", "recogniser")}
    return model, how | {"settings": parse_changes(options["set_"])}
