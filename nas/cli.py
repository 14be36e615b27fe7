"""The command line. A command imports what it needs only when it runs, so that help and refusals come at once."""

import gc
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from search_spaces.errors import InputError

if TYPE_CHECKING:
    from experiments.settings import Settings
    from nas.plan import Plan

app = typer.Typer(
    help="Search for neural architectures that detect dementia from speech and transcripts.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they print local variables, which may be transcripts
    context_settings={"help_option_names": ["-h", "--help"]},
)


class GpuExtra(StrEnum):
    batched = "batched"
    fused = "fused"
    bf16 = "bf16"


Data = Annotated[Path | None, Option(help="A manifest or a corpus folder. Without it, the synthetic demo.")]
Out = Annotated[Path | None, Option(help="The run folder. Without it, one under runs/.")]
Space = Annotated[str | None, Option(help="darts_speech or fusion. Without it, the preset's, or darts_speech.")]
Preset = Annotated[str | None, Option(help="A paper's recipe: darts-bert, hubert-mine or tsac-att.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings, with the search space under [space].")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Fix one setting. May be repeated.")]
Trials = Annotated[int | None, Option(min=1, help="Trials in the study. The first is the preset's own values.")]
Epochs = Annotated[int | None, Option(min=1, help="The most epochs that one model trains for.")]
Seed = Annotated[int | None, Option(min=0, help="Seeds the splits, the weights and the sampler.")]
Seeds = Annotated[int | None, Option(min=1, help="How many times to train from fresh weights.")]
Modalities = Annotated[Literal["speech", "text", "both"] | None, Option(help="What the model reads.")]
Task = Annotated[Literal["binary", "three-class", "mmse"] | None, Option(help="What is predicted.")]
Strategy = Annotated[Literal["darts", "darts2"] | None, Option(help="First-order or second-order alpha updates.")]
Sampler = Annotated[Literal["tpe", "random", "grid"] | None, Option(help="How trials are drawn.")]
SpeechModel = Annotated[str | None, Option(help="A HuBERT, wav2vec 2.0, XLS-R or WavLM model: a name or a folder.")]
TextModel = Annotated[str | None, Option(help="A BERT-like model: a name or a folder.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Extras = Annotated[list[GpuExtra] | None, Option(help="A CUDA speed-up that is off by default. May be repeated.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Corpus = Annotated[Path | None, Argument(help="A manifest or a corpus folder. Without it, the synthetic demo.")]

# The options that are short for a setting.
KEYS = {
    "trials": "search.trials",
    "strategy": "search.strategy",
    "sampler": "search.sampler",
    "seeds": "training.seeds",
    "speech_model": "speech.model",
    "text_model": "text.model",
    **{name: name for name in ("seed", "modalities", "task")},
}


def _changes(options: dict[str, Any]) -> dict[str, Any]:
    from experiments.settings import parse_changes

    changes = parse_changes(options["set_"]) | {
        k: options[name] for name, k in KEYS.items() if options.get(name) is not None
    }
    for key in ("speech.model", "text.model"):  # a genotype may be retrained from another folder
        if key in changes and (folder := Path(changes[key]).expanduser()).is_dir():
            changes[key] = str(folder.resolve())
    return changes


def _plan(options: dict[str, Any]) -> "Plan":
    from nas.plan import make_plan

    demo = options["data"] is None
    return make_plan(options["space"], options["preset"], demo, _changes(options), options["config"], options["epochs"])


def _data_settings(options: dict[str, Any]) -> "Settings":
    from experiments.settings import Settings

    changes = _changes(options)
    if other := [key for key in changes if not key.startswith("data.") and not (key == "task" and "task" in options)]:
        raise InputError(f"this command takes only data.* settings, and {other[0]} is not one")
    return Settings().changed(changes, "options")


def _pairs(option: str, words: list[str] | None) -> dict[str, str]:
    if bad := [word for word in words or [] if "=" not in word]:
        raise InputError(f"{option} needs NAME=VALUE, and got '{bad[0]}'")
    return dict(word.split("=", 1) for word in words or [])


@app.command()
def search(
    space: Space = None,
    data: Data = None,
    out: Out = None,
    trials: Trials = None,
    epochs: Epochs = None,
    seed: Seed = None,
    modalities: Modalities = None,
    task: Task = None,
    strategy: Strategy = None,
    sampler: Sampler = None,
    speech_model: SpeechModel = None,
    text_model: TextModel = None,
    preset: Preset = None,
    config: Config = None,
    set_: Set = None,
    device: Device = "auto",
    gpu_extra: Extras = None,
) -> None:
    """Search a space and export the winner's genotype. The same command again resumes."""
    plan = _plan(locals())
    from nas.commands.search import run

    run(plan, data, out, device, frozenset(gpu_extra or ()))


@app.command()
def retrain(
    genotype: Annotated[Path, Argument(help="A genotype.json.")],
    data: Annotated[Path | None, Option(help="A manifest or a corpus folder. Without it, the search's.")] = None,
    out: Out = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    speech_model: SpeechModel = None,
    text_model: TextModel = None,
    set_: Set = None,
    baselines: Annotated[
        str | None, Option(help="More baselines: all, or some of probe,bert,timm,darts_v2,random_cells.")
    ] = None,
    baseline_model: Annotated[
        list[str] | None, Option(metavar="NAME=ID", help="The model of probe, bert or timm.")
    ] = None,
    device: Device = "auto",
    gpu_extra: Extras = None,
) -> None:
    """Train a genotype from fresh weights, and score it on the test speakers."""
    changes = _changes(locals()) | ({"training.epochs": epochs} if epochs else {})
    from experiments.evaluation.baselines import chosen_baselines
    from search_spaces.genotype import read_genotype, unknown

    names, models = chosen_baselines(baselines), _pairs("--baseline-model", baseline_model)
    for name in models.keys() - (takers := {"probe", "bert", "timm"}):
        raise unknown("baseline with a model", name, sorted(takers))
    found = read_genotype(genotype)
    from nas.commands.retrain import run

    run(genotype, found, data, out, changes, names, models, device, frozenset(gpu_extra or ()))


@app.command()
def evaluate(
    space: Space = None,
    data: Data = None,
    out: Out = None,
    folds: Annotated[int, Option(min=2, help="Outer folds.")] = 5,
    repeats: Annotated[int, Option(min=1, help="Repeats, each with other folds.")] = 2,
    all_speakers: Annotated[bool, Option("--all-speakers", help="Include the corpus's own test speakers.")] = False,
    trials: Trials = None,
    epochs: Epochs = None,
    seed: Seed = None,
    modalities: Modalities = None,
    task: Task = None,
    strategy: Strategy = None,
    sampler: Sampler = None,
    speech_model: SpeechModel = None,
    text_model: TextModel = None,
    preset: Preset = None,
    config: Config = None,
    set_: Set = None,
    device: Device = "auto",
    gpu_extra: Extras = None,
) -> None:
    """Score a whole search by repeated, speaker-grouped, nested cross-validation."""
    plan = _plan(locals())
    from nas.commands.evaluate import run

    extras = frozenset(gpu_extra or ())
    run(plan, data, out, folds=folds, repeats=repeats, all_speakers=all_speakers, device=device, extras=extras)


@app.command()
def reproduce(
    paper: Annotated[Literal["darts-bert", "hubert-mine", "tsac-att"], Argument(help="The paper.")],
    table: Annotated[
        list[str] | None, Option(help="A table (3, III) or figure (fig3). May be repeated. Without it, all.")
    ] = None,
    data: Data = None,
    out: Out = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    trials: Annotated[int | None, Option(min=1, help="Trials in each row's search for cells. Without it, one.")] = None,
    seed: Seed = None,
    speech_model: SpeechModel = None,
    text_model: TextModel = None,
    frozen: Annotated[bool, Option("--frozen", help="Freeze the encoders, and standardise what they give.")] = False,
    transcripts: Annotated[
        list[str] | None, Option(metavar="w2v|classic=MANIFEST", help="A recogniser's transcripts.")
    ] = None,
    set_: Set = None,
    device: Device = "auto",
    gpu_extra: Extras = None,
) -> None:
    """Run a paper's tables and figures, and print ours beside the published rows."""
    changes = _changes(locals())
    from nas.reproduction.job import make_job

    sources = {name: Path(path) for name, path in _pairs("--transcripts", transcripts).items()}
    job = make_job(paper, table or [], changes, epochs, frozen, sources)
    from nas.commands.reproduce import run

    run(job, data, out, device, frozenset(gpu_extra or ()))


@app.command()
def controls(data: Data = None, task: Task = None, set_: Set = None, as_json: Json = False) -> None:
    """Score what should not predict the label: length, age and sex, silence, the interviewer, shuffled labels."""
    settings = _data_settings(locals())
    from nas.commands.controls import run

    run(data, settings, as_json=as_json)


@app.command()
def check(
    path: Corpus = None,
    as_json: Json = False,
    manifest: Annotated[Path | None, Option(help="Write what was read as a manifest, to edit.")] = None,
    text_model: Annotated[str, Option(help="The model whose tokens are counted.")] = "google-bert/bert-base-uncased",
    set_: Set = None,
) -> None:
    """Say what is read from a corpus, and list every problem in it."""
    options = _data_settings({"set_": set_}).data
    from nas.commands.check import run

    run(path, options, as_json=as_json, manifest=manifest, text_model=text_model)


@app.command()
def transcribe(
    path: Corpus = None,
    data: Annotated[Path | None, Option(help="The same as PATH.")] = None,
    out: Annotated[Path | None, Option(help="The folder for the transcripts and the new manifest.")] = None,
    model: Annotated[
        str, Option("--model", "--speech-model", help="A Whisper or wav2vec 2.0 CTC model.")
    ] = "openai/whisper-small",
    language: Annotated[str | None, Option(help="Whisper's language, such as en. Without it, detected.")] = None,
    set_: Set = None,
    device: Device = "auto",
) -> None:
    """Transcribe a corpus on this machine, with its pauses marked, and write a new manifest."""
    if path and data:
        raise InputError("name the corpus once: as PATH or with --data")
    options = _data_settings({"set_": set_}).data
    from nas.commands.transcribe import run

    run(path or data, options, out=out, model=model, language=language, device=device)


@app.command()
def compare(first: Path, second: Path, as_json: Json = False) -> None:
    """The paired difference between two scored runs, with its interval and test."""
    from nas.commands.compare import run

    run(first, second, as_json=as_json)


@app.command()
def report(folder: Path, out: Annotated[Path | None, Option(help="The HTML file.")] = None) -> None:
    """Write a run's results as one HTML page, which holds aggregates only."""
    from nas.commands.report import run

    run(folder, out)


@app.command()
def plot(
    path: Annotated[Path, Argument(help="A genotype or a run folder.")],
    out: Annotated[Path | None, Option(help="The folder for the pictures.")] = None,
) -> None:
    """Draw the cells, alphas, curves and study."""
    from nas.commands.plot import run

    run(path, out)


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(100_000)  # importing torch makes a million lasting objects, which the default keeps rescanning
    try:
        app(arguments, prog_name="dementia-nas")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
