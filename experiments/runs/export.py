"""A model folder that can leave the machine: no participant's id or words, and no local path."""

import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from experiments.checksums import FILE, LOCK, Checksums
from experiments.config.recipe import Recipe, recipe_of
from experiments.corpus.layouts import LAYOUTS
from experiments.evaluation.tables import HEADINGS, Table, cell
from experiments.files import write_json, write_text
from experiments.runs import paths
from experiments.runs.model_folder import Card, ModelFolder
from experiments.runs.paths import CARD, ENCODERS
from experiments.runs.reference import Reference, read_reference
from experiments.runs.revisions import revision
from experiments.runs.saved import Results, open_run
from experiments.runs.search_files import read_ensemble
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError
from search_spaces.families import families_of, how_combined, reads_by_family
from search_spaces.genotype import Genotype
from search_spaces.provenance import Provenance
from search_spaces.spec import load_json

NOTICE = "This is research software. Its output is not a diagnosis."
WITHHELD = "the training corpus"  # in place of its path
AUDIO = {"marked": "the participant alone, where there were time marks", "whole": "whole recordings", None: "unknown"}
TASKS = {
    "binary": "the probability of label 1, the cases",
    "three-class": "the probabilities of HC, MCI and dementia",
    "mmse": "the score, as the corpus gave it (MMSE)",
}
ONNX_NOTE = f"""
`{paths.ONNX}` is the same model for onnxruntime. Its input `waveform` is [1, samples] of mono audio at 16 kHz, from -1
to 1, with any interviewer already cut out. Its `output` is [1, classes] of probabilities, or [1, 1] for a score.
"""


def export(model: ModelFolder, out: Path, onnx: Callable[[ModelFolder], bytes] | None = None) -> None:
    """Write the retrained ``model`` into the new folder ``out``, with the file that ``onnx`` makes of it, if given."""
    if (model.path / CARD).exists():
        raise InputError(f"{model.path} is an exported model already")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists, and would be overwritten. Name a new folder with --out.")
    open_run(model.path).verify()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as scratch:
        _write(model, whole := Path(scratch, "model"))
        if onnx:
            (whole / paths.ONNX).write_bytes(onnx(model))
            with (whole / "README.md").open("a") as readme:
                readme.write(ONNX_NOTE)
        _seal(whole)
        whole.replace(out)


def _seal(folder: Path) -> None:
    """Add checksums, by which ``predict`` can tell on another machine that the model has arrived whole."""
    (folder / FILE).touch()  # which gives it the usual permissions
    files = [
        *(folder / name for name in (CARD, paths.GENOTYPE, paths.REFERENCE)),
        *folder.glob(f"**/{paths.WEIGHTS}/*"),
    ]
    Checksums.read(folder).track([paths.WEIGHTS, paths.MEMBERS], files)
    (folder / LOCK).unlink(missing_ok=True)


def _write(model: ModelFolder, folder: Path) -> None:
    origin, revisions, inside = model.genotype.provenance, dict(model.card.revisions), _copy_encoders(model, folder)
    for label, copy in inside.items():
        revisions[label] = revision(model.recipe.encoders[label].branch.role(), str(folder / copy))
    recipe = recipe_of(model.genotype).with_models(inside)
    shareable = ({name: one.as_exported() for name, one in member.branches.items()} for member in recipe.members)
    members = (one.model_copy(update={"branches": own}) for one, own in zip(recipe.members, shareable, strict=True))
    recipe = replace(recipe, members=tuple(members))
    provenance = Provenance(
        data=None if model.card.synthetic else WITHHELD,
        data_options={key: value for key, value in origin.data_options.items() if key == "audio"},
        **origin.model_dump(include={"space", "preset", "seed", "versions"}),
    )
    genotype = recipe.genotype(provenance)
    write_json(folder / paths.GENOTYPE, genotype.model_dump(mode="json"), public=True)
    for path in (path for member in model.weights for path in member.values()):
        (target := folder / path.relative_to(model.path)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    if reference := read_reference(model.path):
        write_json(folder / paths.REFERENCE, reference.model_dump(), public=True)
    inputs, run = model.card.inputs, open_run(model.path)
    # A participant's code may be a name, and a manifest's corpus is named after a local folder.
    local = inputs.recogniser and Path(inputs.recogniser).expanduser().is_dir()
    inputs = inputs.model_copy(update={"participant": None, "recogniser": None if local else inputs.recogniser})
    public = model.card.synthetic or model.card.corpus in (layout.name for layout in LAYOUTS)
    corpus = model.card.corpus if public else "a corpus of the trainer's own"
    card = model.card.model_copy(update={"corpus": corpus, "revisions": revisions, "inputs": inputs})
    write_json(folder / CARD, card.model_dump(), public=True)
    readme = _readme(genotype, card, run.results, reference)
    if (ensemble := read_ensemble(run)) and not ensemble.found_signal:
        readme += "\nThe search that chose this model found nothing: shuffled labels often score as well as it did.\n"
    write_text(folder / "README.md", readme, public=True)


def _readme(genotype: Genotype, card: Card, results: Results, reference: Reference | None) -> str:
    """Return the model card as Markdown."""
    training, recipe, inputs = genotype.training, recipe_of(genotype), card.inputs
    if reads_by_family(genotype):
        parts = _families(genotype, recipe, card.revisions)
    else:
        parts = "\n".join(f"- {part}" for part in _parts(recipe, card.revisions))
    reads, folds = "text" in recipe.modalities, 1 if training.protocol == "holdout" else training.folds
    seeds = f", as the mean over {training.seeds} seeds" * (training.seeds > 1)
    models = training.seeds * folds * len(genotype.members)
    rows = [[HEADINGS.get(name, name), cell(name, entry.model_dump())] for name, entry in results.test.items()]
    note = "Mean ± standard deviation over seeds, and the 95% interval over speakers."
    kind = "Synthetic" if card.synthetic else "Measured"
    scores = Table(f"{kind} results on {results.speakers} test speakers", ["Metric", "Result"], rows, [note])
    lines = [
        "# A dementia-nas model",
        NOTICE
        + " It has not been validated for any clinical use, and may fail on other tasks, languages or microphones.",
        f"It was trained on {'the ' * card.synthetic}{card.corpus}, and predicts {TASKS[genotype.task]}{seeds} "
        f"({training.protocol} protocol, {models} model{'s' * (models > 1)}).",
        "    dementia-nas predict THIS_FOLDER AUDIO"
        + " --transcript FILE" * reads
        + " --columns-from MANIFEST" * ("columns" in recipe.modalities),
        parts,
        f"Training audio: {AUDIO[inputs.audio]}." + f" Training transcripts: {inputs.transcripts}." * reads,
        scores.markdown().strip() if rows else "No test recording had a label, so the model was not scored.",
        "This folder holds no ids, text or recordings. Weights can still carry traces of the speakers that they were "
        "trained on, so check the corpus's agreement before sharing it.",
    ]
    if any("tfidf" in member.architecture.sections for member in recipe.members):
        lines.append(
            "It holds hashes of the training transcripts' words, which can confirm that a guessed word was said."
        )
    if reference and reference.ranges:
        group = "training speakers" if genotype.task == "mmse" else "training controls"
        lines.append(f"`{paths.REFERENCE}` holds three percentiles of each marker among the {group}, for `explain`.")
    return "\n\n".join(lines) + "\n"


def _families(genotype: Genotype, recipe: Recipe, revisions: dict[str, str]) -> str:
    """Return the part of the model card that lists an ensemble's members by family, and each encoder once."""
    lines = [f"{how_combined(genotype)} By family, they are:", ""]
    for family in families_of(genotype):
        several, heading = len(family.lines) > 1, f"- {family.name}, {family.weight:.0%} of the weight:"
        lines += [heading, *(f"  - {line}" for line in family.lines)] if several else [f"{heading} {family.lines[0]}"]
    encoders = dict.fromkeys(
        f"- {one.branch.role()}: `{one.model}`, revision `{revisions.get(label)}`"
        for label, one in recipe.encoders.items()
    )
    return "\n".join([*lines, *["", "They read these pretrained models:", ""] * bool(encoders), *encoders])


def _parts(recipe: Recipe, revisions: dict[str, str]) -> list[str]:
    """Return a line of the model card for each branch and fusion of each member."""
    lines = []
    for number, (settings, share) in enumerate(zip(recipe.members, recipe.shares, strict=True)):
        architecture = settings.architecture
        parts = [
            f"{section}: `{branch.encoder}`, revision `{revisions.get(recipe.label(number, section))}`"
            if branch.encoder
            else f"{section}: {', '.join(branch.describe())}"
            for section, branch in architecture.sections.items()
        ]
        parts += [f"fusion: {architecture.fusion.operator}"] if architecture.fusion else []
        parts += ["learner: linear"] * (settings.learner == "linear")
        lines += [f"member {number + 1}, weight {share:.2f}: {'; '.join(parts)}"] if len(recipe.members) > 1 else parts
    return lines


def _copy_encoders(model: ModelFolder, folder: Path) -> dict[str, str]:
    """Copy each local encoder of ``model`` into ``folder`` once, and return the copies' places by the encoders' labels.

    A folder's own name may be private. So a lone member's copy is named by its label, and an ensemble's by its type.
    """
    copies, places = dict[Path, str](), {}
    for label, one in model.recipe.encoders.items():
        if not (source := Path(one.model).resolve()).is_dir():
            continue
        if source not in copies:
            name = label if len(model.genotype.members) == 1 else load_json(source / "config.json")["model_type"]
            names = (f"{ENCODERS}/{name}{f'-{n}' * (n > 1)}" for n in count(1))
            copies[source] = next(place for place in names if place not in copies.values())
            _copy_encoder(source, folder / copies[source])
        places[label] = copies[source]
    return places


def _copy_encoder(source: Path, target: Path) -> None:
    """Copy only what loading needs, since the folder may hold training data or logs too."""

    def unnamed(pairs: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in pairs.items() if not (isinstance(v, str) and k.endswith(("name_or_path", "_file")))}

    target.mkdir(parents=True)
    for file in pretrained.model_files(source):
        if file.name.endswith("config.json"):
            write_json(target / file.name, json.loads(file.read_bytes(), object_hook=unnamed), public=True)
        else:
            shutil.copyfile(file, target / file.name)
