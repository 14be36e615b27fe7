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
from experiments.config.recipe import recipe_of
from experiments.corpus.layouts import LAYOUTS
from experiments.files import write_json, write_text
from experiments.limits.aggregates import read_limits
from experiments.runs import paths
from experiments.runs.model_card import model_card
from experiments.runs.model_folder import ModelFolder
from experiments.runs.paths import CARD, ENCODERS
from experiments.runs.reference import read_reference
from experiments.runs.revisions import revision
from experiments.runs.saved import open_run
from experiments.runs.search_files import read_ensemble
from experiments.runs.trained_on import read_trained_on, tag
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError
from search_spaces.provenance import Provenance
from search_spaces.spec import load_json

WITHHELD = "the training corpus"  # in place of its path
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
        *(folder / name for name in (CARD, paths.GENOTYPE, paths.REFERENCE, paths.LIMITS)),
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
    if (model.path / paths.LIMITS).exists():
        write_json(folder / paths.LIMITS, read_limits(model.path).model_dump(), public=True)
    inputs, run = model.card.inputs, open_run(model.path)
    # A participant's code may be a name, and a manifest's corpus is named after a local folder.
    local = inputs.recogniser and Path(inputs.recogniser).expanduser().is_dir()
    inputs = inputs.model_copy(update={"participant": None, "recogniser": None if local else inputs.recogniser})
    public = model.card.synthetic or model.card.corpus in (layout.name for layout in LAYOUTS)
    public |= bool(model.card.facts and model.card.facts.name)
    known = read_trained_on(model.path)
    trained = tuple(sorted(map(tag, known.digests))) if known else ()
    corpus = model.card.corpus if public else "a corpus of the trainer's own"
    card = model.card.model_copy(
        update={"corpus": corpus, "revisions": revisions, "inputs": inputs, "trained": trained}
    )
    write_json(folder / CARD, card.model_dump(), public=True)
    readme = model_card(genotype, card, run.results, reference)
    if (ensemble := read_ensemble(run)) and not ensemble.found_signal:
        readme += "\nThe search that chose this model found nothing: shuffled labels often score as well as it did.\n"
    write_text(folder / "README.md", readme, public=True)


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
