"""A model folder that can leave the machine: no participant's id or words, and no local path."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from experiments.checksums import FILE, LOCK, Checksums
from experiments.config.recipe import Recipe, recipe_of
from experiments.corpus.layouts import LAYOUTS
from experiments.evaluation.tables import HEADINGS, Table, cell
from experiments.files import write_json, write_text
from experiments.runs import paths
from experiments.runs.model_folder import ModelFolder
from experiments.runs.paths import CARD, ENCODERS
from experiments.runs.revisions import revision
from experiments.runs.saved import open_run
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError
from search_spaces.provenance import Provenance

NOTICE = "This is research software. Its output is not a diagnosis."
WITHHELD = "the training corpus"  # in place of its path
AUDIO = {"marked": "the participant alone, where there were time marks", "whole": "whole recordings", None: "unknown"}
TASKS = {
    "binary": "the probability of label 1, the cases",
    "three-class": "the probabilities of HC, MCI and dementia",
    "mmse": "the score, as the corpus gave it (MMSE)",
}


def export(model: ModelFolder, out: Path) -> None:
    """Write the retrained ``model`` into the new folder ``out``, with the user's usual permissions."""
    if (model.path / CARD).exists():
        raise InputError(f"{model.path} is an exported model already")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists, and would be overwritten. Name a new folder with --out.")
    open_run(model.path).verify()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as scratch:
        _write(model, whole := Path(scratch, "model"))
        _seal(whole)
        whole.replace(out)


def _seal(folder: Path) -> None:
    """Add checksums, by which ``predict`` can tell on another machine that the model has arrived whole."""
    (folder / FILE).touch()  # which gives it the usual permissions
    files = [folder / CARD, folder / paths.GENOTYPE, *folder.glob(f"**/{paths.WEIGHTS}/*")]
    Checksums.read(folder).track([paths.WEIGHTS, paths.MEMBERS], files)
    (folder / LOCK).unlink(missing_ok=True)


def _write(model: ModelFolder, folder: Path) -> None:
    origin, revisions, inside = model.genotype.provenance, dict(model.card.revisions), dict[str, str]()
    for label, one in model.recipe.encoders.items():
        if Path(one.model).is_dir():
            _copy_encoder(Path(one.model), copy := folder / ENCODERS / label)
            revisions[label], inside[label] = revision(one.branch.role(), str(copy)), f"{ENCODERS}/{label}"
    recipe = recipe_of(model.genotype).with_models(inside)
    provenance = Provenance(
        data=None if model.card.synthetic else WITHHELD,
        data_options={key: value for key, value in origin.data_options.items() if key == "audio"},
        **origin.model_dump(include={"space", "preset", "seed", "versions"}),
    )
    genotype = recipe.genotype(provenance)
    write_json(folder / paths.GENOTYPE, genotype.model_dump(mode="json"), public=True)
    for path in (path for member in model.weights for path in member.values()):
        (copy := folder / path.relative_to(model.path)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    inputs, run = model.card.inputs, open_run(model.path)
    # A participant's code may be a name, and a manifest's corpus is named after a local folder.
    local = inputs.recogniser and Path(inputs.recogniser).expanduser().is_dir()
    inputs = inputs.model_copy(update={"participant": None, "recogniser": None if local else inputs.recogniser})
    public = model.card.synthetic or model.card.corpus in (layout.name for layout in LAYOUTS)
    corpus = model.card.corpus if public else "a corpus of the trainer's own"
    card = model.card.model_copy(update={"corpus": corpus, "revisions": revisions, "inputs": inputs})
    write_json(folder / CARD, card.model_dump(), public=True)

    training, results = genotype.training, run.results
    parts, reads = _parts(recipe, revisions), "text" in recipe.modalities
    rows = [[HEADINGS.get(name, name), cell(name, entry.model_dump())] for name, entry in results.test.items()]
    note = "Mean ± standard deviation over seeds, and the 95% interval over speakers."
    kind = "Synthetic" if card.synthetic else "Measured"
    scores = Table(f"{kind} results on {results.speakers} test speakers", ["Metric", "Result"], rows, [note])
    lines = [
        "# A dementia-nas model",
        NOTICE
        + " It has not been validated for any clinical use, and may fail on other tasks, languages or microphones.",
        f"It was trained on {'the ' * card.synthetic}{corpus}, and predicts {TASKS[genotype.task]}, as the mean "
        f"over {training.seeds} seeds ({training.protocol} protocol, {sum(map(len, model.weights))} models).",
        "    dementia-nas predict THIS_FOLDER AUDIO"
        + " --transcript FILE" * reads
        + " --columns-from MANIFEST" * ("columns" in recipe.modalities),
        "\n".join(f"- {part}" for part in parts),
        f"Training audio: {AUDIO[inputs.audio]}." + f" Training transcripts: {inputs.transcripts}." * reads,
        scores.markdown().strip() if rows else "No test recording had a label, so the model was not scored.",
        "This folder holds no ids, text or recordings. Weights can still carry traces of the speakers that they were "
        "trained on, so check the corpus's agreement before sharing it.",
    ]
    if any("tfidf" in member.architecture.sections for member in recipe.members):
        lines.append(
            "It holds hashes of the training transcripts' words, which can confirm that a guessed word was said."
        )
    write_text(folder / "README.md", "\n\n".join(lines) + "\n", public=True)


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
