"""The command line. A command imports what it needs only when it runs, so that help and refusals come at once."""

import atexit
import errno
import gc
import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from nas.cli.options import (
    By,
    ClusterOptions,
    CorpusPath,
    Data,
    Device,
    Epochs,
    Json,
    MachineOptions,
    Modalities,
    ModelOptions,
    Moved,
    Out,
    Prevalence,
    PurposeOptions,
    Recogniser,
    Run,
    SearchOptions,
    Seed,
    Seeds,
    Set,
    SettingOptions,
    SpaceOptions,
    TaskName,
    changes_of,
    data_settings_of,
    grouped,
    pairs_of,
)
from search_spaces.errors import InputError

app = typer.Typer(
    help="Search for neural architectures that detect dementia from speech and transcripts.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they print local variables, which may be transcripts
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def plug_in(
    plugin: Annotated[
        list[Path] | None,
        Option(
            envvar="DEMENTIA_NAS_PLUGINS",
            help="A Python file that adds branches, encoders, operations or corpora. May be repeated.",
        ),
    ] = None,
) -> None:
    import runpy

    for path in plugin or []:
        if not path.is_file():
            raise InputError(f"--plugin {path}: there is no such file")
        runpy.run_path(str(path))


@app.command()
@grouped
def search(
    options: SearchOptions,
    where: ClusterOptions,
    out: Out = None,
    storage: Annotated[str | None, Option(metavar="URL", help="A PostgreSQL database that machines share.")] = None,
) -> None:
    """Search a space and export the winner's genotype. The same command again resumes."""
    plan, compute = options.plan(), where.compute()
    from nas.cli.run_results import print_search
    from nas.study.database import database_at
    from nas.workflows.search import run

    database = None if storage is None else database_at(storage)
    print_search(run(plan, options.data, out, compute, database, hand_over=out is None))


@app.command()
@grouped
def retrain(
    genotype: Annotated[Path, Argument(help="A genotype.json.")],
    settings: SettingOptions,
    purpose: PurposeOptions,
    where: ClusterOptions,
    data: Annotated[Path | None, Option(help="A manifest or a corpus folder. Without it, the search's.")] = None,
    out: Out = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    baselines: Annotated[
        str | None, Option(help="More baselines: all, or some of probe,markers,bert,timm,darts_v2,random_cells.")
    ] = None,
    baseline_model: Annotated[
        list[str] | None, Option(metavar="NAME=ID", help="The model of probe, bert or timm.")
    ] = None,
) -> None:
    """Train a genotype from fresh weights, and score it on the test speakers."""
    from experiments.config.changes import EPOCHS

    changes, compute = settings.changes({"training.seeds": seeds, EPOCHS: epochs}), where.compute()
    from experiments.evaluation.baselines import TAKE_MODELS, chosen_baselines
    from search_spaces.genotype import read_genotype
    from search_spaces.spec import unknown

    names, models = chosen_baselines(baselines), pairs_of("--baseline-model", baseline_model)
    for name in models.keys() - set(TAKE_MODELS):
        raise unknown("baseline with a model", name, sorted(TAKE_MODELS))
    found = read_genotype(genotype)
    from nas.cli.run_results import print_scores
    from nas.workflows.purpose import Purpose
    from nas.workflows.retrain import run

    folder = run(genotype, found, data, out, changes, names, models, compute, Purpose(**vars(purpose)))
    print_scores(folder, "Weights and plots" if purpose.final else "Predictions, metrics, tables, plots and weights")


@app.command()
@grouped
def evaluate(
    options: SearchOptions,
    where: ClusterOptions,
    out: Out = None,
    folds: Annotated[int | None, Option(min=2, help="Outer folds. Without it, 5.")] = None,
    repeats: Annotated[int | None, Option(min=1, help="Repeats, each with other folds. Without it, 2.")] = None,
    leave_out: Annotated[
        str | None, Option(metavar="COLUMN", help="Hold out each value of a column, such as site, in turn.")
    ] = None,
    prevalence: Prevalence = None,
    all_speakers: Annotated[
        bool, Option("--all-speakers", help="Include the test speakers, which scores them.")
    ] = False,
) -> None:
    """Score a whole search by repeated, speaker-grouped, nested cross-validation."""
    plan, compute = options.plan(), where.compute()
    from nas.cli.run_results import print_scores
    from nas.workflows.evaluate import run

    folder = run(
        plan, options.data, out, folds=folds, repeats=repeats, leave_out=leave_out, prevalence=prevalence,
        all_speakers=all_speakers, compute=compute,
    )  # fmt: skip
    print_scores(folder, "Predictions, metrics, tables and each fold's search")


@app.command()
def score(
    run: Run,
    data: Annotated[Path, Option(help="The other cohort's manifest or folder.")],
    out: Out = None,
    prevalence: Prevalence = None,
    by: By = None,
    other_people: Annotated[
        bool, Option("--other-people", help="Speakers with the names of training speakers are other people.")
    ] = False,
    recogniser: Recogniser = None,
    speech_model: Moved = None,
    text_model: Moved = None,
    set_: Set = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a frozen model on another cohort, with baselines and a report."""
    from nas import api
    from nas.cli.run_results import print_scores

    model = api.load_model(run, device=device, speech_model=speech_model, text_model=text_model)
    found = api.score(
        model, data, prevalence=prevalence, by=by or (), other_people=other_people, recogniser=recogniser,
        settings=changes_of(set_), out=out,
    )  # fmt: skip
    if as_json:
        print(json.dumps(found.metrics, indent=2))
    else:
        print_scores(found.folder, "Predictions, metrics, tables, plots and report.html", by or ())


@app.command()
@grouped
def reproduce(
    paper: Annotated[Literal["darts-bert", "hubert-mine", "tsac-att"], Argument(help="The paper.")],
    settings: SettingOptions,
    where: MachineOptions,
    table: Annotated[
        list[str] | None, Option(help="A table (3, III) or figure (fig3). May be repeated. Without it, all.")
    ] = None,
    data: Data = None,
    out: Out = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    trials: Annotated[int | None, Option(min=1, help="Trials in each row's search for cells. Without it, one.")] = None,
    seed: Seed = None,
    frozen: Annotated[bool, Option("--frozen", help="Freeze the encoders, and standardise what they give.")] = False,
    transcripts: Annotated[
        list[str] | None, Option(metavar="w2v|classic=MANIFEST", help="A recogniser's transcripts.")
    ] = None,
) -> None:
    """Run a paper's tables and figures, and print ours beside the published rows."""
    changes, compute = (
        settings.changes({"training.seeds": seeds, "search.trials": trials, "seed": seed}),
        where.compute(),
    )
    from nas.workflows.reproduction.job import make_job

    sources = {name: Path(path) for name, path in pairs_of("--transcripts", transcripts).items()}
    job = make_job(paper, table or [], changes, epochs, frozen, sources)
    from nas.workflows.reproduce import run

    folder = run(job, data, out, compute, lambda table: print(table.markdown()))
    print(f"Tables as Markdown, CSV and LaTeX, and figures: {folder}")


@app.command()
def controls(data: Data = None, task: TaskName = None, set_: Set = None, as_json: Json = False) -> None:
    """Score what should not predict the label: length, age and sex, silence, the interviewer, shuffled labels."""
    settings = data_settings_of(set_, task)
    from nas.cli.terminal import shown
    from nas.workflows.controls import run

    found = run(data, settings)
    print(f"{json.dumps(found.scores, indent=2)}\n" if as_json else shown(found.table), end="")


@app.command()
def check(
    path: CorpusPath = None,
    as_json: Json = False,
    manifest: Annotated[Path | None, Option(help="Write what was read as a manifest, to edit.")] = None,
    text_model: Annotated[str, Option(help="The model whose tokens are counted.")] = "google-bert/bert-base-uncased",
    listen: Annotated[bool, Option(help="Test each recording for speech, a second voice and oddness.")] = True,
    set_: Set = None,
) -> None:
    """Say what is read from a corpus, and list every problem in it."""
    options = data_settings_of(set_).data
    from nas.cli.check import show
    from nas.workflows.check import run

    show(run(path, options, manifest=manifest, text_model=text_model, listen=listen), as_json=as_json)


@app.command()
def diarize(
    path: Annotated[Path, Argument(help="A manifest, a corpus folder or one audio file.")],
    out: Annotated[Path | None, Option(help="The folder for the segmentations and the new manifest.")] = None,
    participant_speaks: Annotated[
        Literal["most", "least", "first", "second"] | None,
        Option(help="Whether the participant speaks most, least, first or second. Without it, most."),
    ] = None,
    channel: Annotated[str | None, Option(help="The participant's own channel: left, right or a number.")] = None,
    speakers: Annotated[int | None, Option(help="The most people in a recording. Without it, 2.")] = None,
    set_: Set = None,
) -> None:
    """Find who speaks when in interviews, on this machine, and write a new manifest that cuts the interviewer out."""
    options = data_settings_of(set_).data
    from nas.workflows.diarize import run

    found = run(path, options, out=out, participant=participant_speaks, channel=channel, speakers=speakers)
    print(*found.to_check, f"Wrote {found.manifest}", sep="\n")


@app.command()
def transcribe(
    path: CorpusPath = None,
    data: Annotated[Path | None, Option(help="The same as PATH.")] = None,
    out: Annotated[Path | None, Option(help="The folder for the transcripts and the new manifest.")] = None,
    model: Annotated[
        str, Option("--model", "--speech-model", help="A Whisper or wav2vec 2.0 CTC model.")
    ] = "openai/whisper-small",
    language: Annotated[
        str | None, Option(help="Whisper's language, such as en, or several, as en,zh. Without it, one is detected.")
    ] = None,
    set_: Set = None,
    device: Device = "auto",
) -> None:
    """Transcribe a corpus on this machine, with its pauses marked, and write a new manifest."""
    if path and data:
        raise InputError("name the corpus once: as PATH or with --data")
    options = data_settings_of(set_).data
    from nas.cli.transcribe import show
    from nas.workflows.transcribe import run

    show(run(path or data, options, out=out, model=model, language=language, device=device))


@app.command()
def features(
    out: Annotated[Path, Option(help="The new CSV file.")],
    path: CorpusPath = None,
    speech_model: Annotated[list[str] | None, Option(help="A speech encoder. May be repeated.")] = None,
    text_model: Annotated[list[str] | None, Option(help="A text encoder. May be repeated.")] = None,
    language_model: Annotated[str | None, Option(help="The model that gives coherence and surprisal, or none.")] = None,
    modalities: Modalities = None,
    set_: Set = None,
    device: Device = "auto",
) -> None:
    """Write each recording's markers and pooled layers as a row of a table, for use in other software."""
    options = data_settings_of(set_).data
    from nas.workflows.features import check_out, run, write

    check_out(out)
    write(run(path, options, speech_model or [], text_model or [], language_model, modalities, device), out)
    print(out)


@app.command()
def compare(first: Path, second: Path, as_json: Json = False) -> None:
    """The paired difference between two scored runs, with its interval and test."""
    from nas.cli.run_results import print_comparison
    from nas.workflows.compare import run

    print_comparison(run(first, second), first, second, as_json)


@app.command()
def report(
    folder: Path,
    out: Annotated[Path | None, Option(help="The HTML file.")] = None,
    by: By = None,
    prevalence: Prevalence = None,
) -> None:
    """Write a run's results as one HTML page, which names nobody."""
    from nas.workflows.report import run

    print(run(folder, out, by or (), prevalence))


@app.command()
def plot(
    path: Annotated[Path, Argument(help="A genotype or a run folder.")],
    out: Annotated[Path | None, Option(help="The folder for the pictures.")] = None,
) -> None:
    """Draw the cells, alphas, curves and study."""
    from nas.workflows.plot import run

    for file in run(path, out):
        print(file)


@app.command()
@grouped
def predict(
    run: Run,
    audio: Annotated[Path, Argument(help="An audio file, a manifest or a corpus folder.")],
    options: ModelOptions,
    by_person: Annotated[bool, Option("--by-person", help="Pool the recordings of each person's visit.")] = False,
    show_transcript: Annotated[bool, Option("--show-transcript", help="Also print the words that were read.")] = False,
    as_json: Json = False,
) -> None:
    """Apply a trained model to one recording or a corpus, averaged over its seeds."""
    model, how = options.model(run), options.reading()
    from nas.cli.model_results import print_predictions
    from nas.workflows.predict import predict

    print_predictions(
        predict(model, audio, how | {"by_person": by_person, "show_transcript": show_transcript}), as_json
    )


@app.command()
@grouped
def explain(
    run: Run,
    audio: Annotated[Path, Argument(help="An audio file.")],
    options: ModelOptions,
    out: Annotated[Path | None, Option(help="The HTML file. Without it, one here, named after the audio.")] = None,
    as_json: Json = False,
) -> None:
    """Show which words, sounds and moments gave one recording its output, as an HTML page."""
    model, how = options.model(run), options.reading()
    from nas.cli.model_results import print_explanation
    from nas.workflows.predict import explain

    print_explanation(*explain(model, audio, out, how), as_json)


@app.command()
def export(
    run: Annotated[Path, Argument(help="The folder of a retraining.")],
    out: Annotated[Path, Option(help="The new folder.")] = Path("model"),
    onnx: Annotated[bool, Option("--onnx", help="Also write a speech-only model of cells as model.onnx.")] = False,
    speech_model: Moved = None,
    text_model: Moved = None,
) -> None:
    """Write a model folder without ids, text or local paths, which predict accepts on another machine."""
    from nas.api import load_model

    print(load_model(run, speech_model=speech_model, text_model=text_model).export(out, onnx=onnx))


@app.command()
def convert(
    path: Annotated[Path, Argument(help="A genotype.json, an NNI dictionary, or Genotype(normal=[...]) as text.")],
    to: Annotated[Literal["genotype", "nni", "darts"], Option(help="The form to write.")] = "genotype",
    base: Annotated[Path | None, Option(help="The genotype to put the cells in. Without it, the default's.")] = None,
    out: Annotated[Path | None, Option(help="The file. Without it, standard output.")] = None,
) -> None:
    """Convert cells to and from the forms of NNI and of other DARTS code."""
    from nas.workflows.convert import run

    converted = run(path, to, base, out)
    if out is None:
        print(converted)


@app.command()
@grouped
def fetch(
    options: SpaceOptions,
    path: Annotated[Path | None, Argument(help="A genotype or a trained model. Without it, a search's models.")] = None,
    model: Annotated[list[str] | None, Option(help="Another model, such as a recogniser. May be repeated.")] = None,
) -> None:
    """Download the pretrained models beforehand, for nodes without internet."""
    if path and options != SpaceOptions():
        raise InputError("name either a genotype or model, or the options of a search")
    from nas.workflows.fetch import run

    for name, folder in run(path, None if path else options.plan(), model or []):
        print(f"{name}: {folder}")


def main(arguments: list[str] | None = None) -> None:
    """Run the command line with ``arguments``, or with the program's own. Bad input exits with status 2."""
    gc.set_threshold(100_000)  # importing torch makes a million lasting objects, which the default keeps rescanning
    # They are scanned once more on the way out. Triton, however, prints a long complaint unless its own are freed.
    atexit.register(lambda: "triton" in sys.modules or gc.freeze())  # type: ignore[func-returns-value]
    try:
        app(arguments, prog_name="dementia-nas")
    except (InputError, OSError) as error:
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        print(f"Error: {error}{'. Free some space; the same command resumes.' * full}", file=sys.stderr)
        sys.exit(2)
