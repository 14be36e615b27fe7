"""The name and place of every file in a run folder or an exported model.

An outer fold of ``evaluate``, a system of ``reproduce`` and a trained baseline each have a folder that is laid out like
a run's own, so the functions here take any of them.
"""

import re
from pathlib import Path

from experiments import checksums
from experiments.files import LOCKS

RUNS = Path("runs")  # where a run goes without --out

RECORD = "run.json"
SPLITS = "splits.json"
RECORDINGS = "recordings.json"
GENOTYPE = "genotype.json"
JOURNAL = "study.journal"
TRIALS_TABLE = "trials.csv"
LEADERBOARD = "leaderboard.csv"  # these three are written by the auto space
FAMILIES = "families.csv"
EFFECTS = "markers.csv"
STUDENTS = "students.csv"  # every pair of cells that a search taught
PREDICTIONS = "predictions.csv"
PEOPLE = "people.csv"  # an answer for each visit, where recordings are pooled
REFERENCES = "references.csv"  # the predictions of the baselines and controls
CURVE = "learning_curve.csv"
CLINICAL = "clinical"  # the stem of the table of predictive values, calibration and net benefit
METRICS = "metrics.json"
COMPARISON = "comparison.json"
HISTORY = "history.csv"  # in a retraining's folder, and in a trial's
INPUTS = "inputs.json"
FACTS = "facts.json"  # what a model card says of the training
TRAINED = "trained.json"  # who was trained on
REFERENCE = "reference.json"  # in a retraining's folder, and in an exported model
LIMITS = "limits.json"  # what new recordings are held to, in the same two places
WINNERS = "winners.csv"
WINNER = "winner.json"  # in an outer fold's folder
LAYERS = "layers.json"  # in the folder of a system whose folds each chose a layer
REPORT = "report.html"
LOCK = ".lock"

DERIVED_HISTORY = "derived.csv"  # these four are in a trial's folder
CELLS = "cells.json"
ALPHAS = "alphas.npy"
OUTPUTS = "outputs.json"

TRIALS = "trials"
CHECKPOINTS = "checkpoints"  # in a trial's folder
CANDIDATES = "candidates"  # the out-of-fold outputs of the auto space's candidates
LABELS = "labels"  # the study that follows that of taught cells, and chooses the rest of the model
TAUGHT = "taught"  # the study of the auto space's taught cells
PARTS = "parts"
WEIGHTS = "weights"
MEMBERS = "members"  # the parts and weights of each member, where there are several
FOLDS = "folds"
BASELINES = "baselines"
INNER = "inner"  # the cross-validation inside a retraining's training speakers
SYSTEMS = "systems"
SEARCH = "search"  # a retraining's copy of its search's history
SLURM = "slurm"  # the logs of jobs, which may outlive the command that submitted them

CARD = "model.json"  # these three are in an exported model
ONNX = "model.onnx"
ENCODERS = "encoders"  # copies of the encoders that were local folders

SUBFOLDERS = {
    "search": (TRIALS, CANDIDATES, LABELS, TAUGHT),
    "retrain": (PARTS, WEIGHTS, MEMBERS, BASELINES, SEARCH, INNER),
    "evaluate": (FOLDS, BASELINES),
    "score": (),
    "reproduce": (SYSTEMS,),
}
_SEARCH_FIGURES = (
    r"architecture|(member\d+_)?(normal|reduce)_cell|study|importance|cells|alphas|choices|curves"
    "|leaderboard|layers|families|markers|students"
)
_TEST_FIGURES = "roc|calibration|confusion|probabilities|net_benefit|scatter"
_SCORES = PREDICTIONS, PEOPLE, REFERENCES, METRICS, COMPARISON
_TABLE = r"\.(md|csv|tex)"
_FIGURE = r"\.(png|svg)"
_FILES = {  # for each kind of run, the names of its files and a pattern for its tables and figures
    "search": (
        (GENOTYPE, JOURNAL, TRIALS_TABLE, LEADERBOARD, FAMILIES, EFFECTS, STUDENTS),
        f"({_SEARCH_FIGURES}|derived){_FIGURE}",
    ),
    "retrain": (
        (GENOTYPE, *_SCORES, HISTORY, INPUTS, REFERENCE, LIMITS, FACTS, TRAINED, CURVE),
        f"(comparison|{CLINICAL}){_TABLE}|({_SEARCH_FIGURES}|{_TEST_FIGURES}|learning_curve){_FIGURE}",
    ),
    "evaluate": ((*_SCORES, WINNERS), f"(comparison|{CLINICAL}){_TABLE}|(winners|{_TEST_FIGURES}){_FIGURE}"),
    "score": (
        (GENOTYPE, *_SCORES, FACTS),
        f"(comparison|{CLINICAL}){_TABLE}|({_SEARCH_FIGURES}|{_TEST_FIGURES}){_FIGURE}",
    ),
    "reproduce": ((), rf"(table|fig)\d+{_TABLE}|fig\d+{_FIGURE}"),
}


def is_output(name: str, kind: str) -> bool:
    """Return whether a run of this ``kind`` writes a file or a folder called ``name`` at the top of its folder."""
    files, pattern = _FILES[kind]
    return name in (RECORD, SPLITS, RECORDINGS, *files, *SUBFOLDERS[kind]) or bool(re.fullmatch(pattern, name))


def is_housekeeping(name: str) -> bool:
    """Return whether ``name`` is that of a run folder's locks, checksums or copies of replaced files."""
    return name in (LOCK, LOCKS, checksums.FILE, checksums.LOCK) or bool(re.match("replaced-[0-9a-f]{8}-", name))


def stored_files(run: Path, kind: str) -> list[Path]:
    """Return the files that a run of this ``kind`` has in the subfolders of its folder ``run``, without the locks."""
    return [
        path
        for name in SUBFOLDERS[kind]
        for path in sorted((run / name).rglob("[!.]*"))
        if path.is_file() and path.parent.name != LOCKS and not is_housekeeping(path.name)
    ]


def trial_folder(search: Path, number: int) -> Path:
    """Return the folder of trial ``number`` of the search whose folder is ``search``."""
    return search / TRIALS / f"{number:04}"


def trial_checkpoints(search: Path, number: int) -> Path:
    """Return the folder in ``search`` that holds the unfinished work of trial ``number``."""
    return trial_folder(search, number) / CHECKPOINTS


def candidates_path(search: Path, number: int) -> Path:
    """Return the file in ``search`` that holds the out-of-fold outputs of the candidates of one batch ``number``."""
    return search / CANDIDATES / f"{number:03}.json"


def stage_paths(search: Path, number: int, stage: str) -> tuple[Path, Path]:
    """Return the result and the checkpoint of a ``stage`` of trial ``number`` in the folder ``search``."""
    folder = trial_checkpoints(search, number)
    return folder / f"{stage}.json", folder / f"{stage}.safetensors"


def rerun_path(search: Path, number: int, rerun: int) -> Path:
    """Return the file in ``search`` that holds what trial ``number`` chose in a ``rerun`` with another seed."""
    return trial_folder(search, number) / f"rerun{rerun}.json"


def member_folder(folder: Path, number: int, members: int) -> Path:
    """Return where the parts and weights of member ``number`` lie in ``folder``, a model of so many ``members``."""
    return folder if members == 1 else folder / MEMBERS / str(number + 1)


def part_path(folder: Path, seed: int, fold: int) -> Path:
    """Return the file in ``folder`` that holds the history and outputs of the model of one ``seed`` and ``fold``."""
    return folder / PARTS / f"{_part_name(seed, fold)}.json"


def weights_path(folder: Path, seed: int, fold: int) -> Path:
    """Return the file in ``folder`` that holds the weights of the model of one ``seed`` and ``fold``."""
    return weights_of(part_path(folder, seed, fold))


def weights_of(part: Path) -> Path:
    """Return the weights of the model whose outputs are in the file ``part``."""
    return part.parent.with_name(WEIGHTS) / f"{part.stem}.safetensors"


def checkpoint_of(result: Path) -> Path:
    """Return the checkpoint of the training that ends by writing ``result``, which is a part or a rerun."""
    return result.with_suffix(".checkpoint")


def fold_folder(run: Path, seed: int, fold: int) -> Path:
    """Return the folder in the evaluation ``run`` of one outer ``fold`` of the repeat with this ``seed``."""
    return run / FOLDS / _part_name(seed, fold)


def baseline_folder(run: Path, name: str, digest: str) -> Path:
    """Return the folder in ``run`` of the trained baseline ``name``, whose architecture has this ``digest``."""
    return run / BASELINES / f"{name}-{digest[:8]}"


def system_folder(run: Path, digest: str) -> Path:
    """Return the folder in the reproduction ``run`` of the system whose settings and data have this ``digest``."""
    return run / SYSTEMS / digest[:12]


def exhibit_stem(run: Path, number: str) -> Path:
    """Return the path, without a suffix, of a paper's table or figure ``number`` in the reproduction ``run``."""
    return run / (number if number.startswith("fig") else f"table{number}")


def _part_name(seed: int, fold: int) -> str:
    return f"seed{seed}-fold{fold}"


def made_from(kind: str, corpus: str) -> Path:
    """Return the folder, without --out, of what is made of the ``corpus`` of this name. ``kind`` says what that is."""
    return RUNS / re.sub(r"[^\w-]+", "-", f"{kind}-{corpus}")
