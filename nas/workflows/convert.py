"""``dementia-nas convert``: cells to and from the forms of NNI and of other DARTS code."""

import json
from pathlib import Path

from experiments.config.presets import PRESETS
from experiments.config.recipe import Recipe, recipe_of
from experiments.console import say
from experiments.corpus.formats.reading import read_text
from experiments.files import write_text
from nas.oneshot.interchange import from_text, to_nni, to_text
from search_spaces.darts.topology import Cells
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype, read_genotype
from search_spaces.provenance import CORPUS_FIELDS, Provenance

MOST_BYTES = 10**7


def _cells_of(genotype: Genotype, path: object) -> Cells:
    found = [cells for member in genotype.members if (cells := member.architecture.cells)]
    if len(found) != 1:
        raise InputError(f"{path}: this genotype has {'several members with cells' if found else 'no cells'}")
    return found[0]


def _genotype(cells: Cells, origin: Provenance, base: Path | None) -> Genotype:
    around = read_genotype(base) if base else None
    if around:
        _cells_of(around, base)
    recipe = recipe_of(around) if around else Recipe((PRESETS["darts-practical"].settings,))
    recipe = recipe.changed({"speech.cells": cells.model_dump()})
    # The cells and the base's other settings were each chosen on recordings that must stay out of any test set.
    theirs = around.provenance if around else Provenance()
    kept = (theirs if theirs.searched or not origin.searched else origin).model_dump(include=set(CORPUS_FIELDS))
    kept |= {"seed": theirs.seed, "searched": sorted({*theirs.searched, *origin.searched})}
    return recipe.genotype(Provenance(**kept))


def run(path: Path, to: str, base: Path | None, out: Path | None) -> str:
    """Read cells in one form and return them in another.

    Args:
        path: A genotype, an NNI dictionary or the text of a DARTS ``Genotype``.
        to: The form to write: ``genotype``, ``nni`` or ``darts``.
        base: The genotype to put the cells in, or None for the default one.
        out: A new file to write them to.
    """
    if base and to != "genotype":
        raise InputError("--base goes with --to genotype")
    if out and out.exists():
        raise InputError(f"{out} exists, and would be overwritten")
    text, origin = read_text(path, MOST_BYTES), Provenance()
    if '"architecture"' not in text:
        cells = from_text(text, path)
    elif to == "genotype" and not base:
        raise InputError(f"{path} is a genotype already. Choose --to nni or --to darts.")
    else:
        cells, origin = _cells_of(found := read_genotype(path), path), found.provenance
    if to == "darts":
        result = to_text(cells)
    elif to == "nni":
        result = json.dumps(to_nni(cells), indent=2)
    else:
        result = json.dumps(_genotype(cells, origin, base).model_dump(mode="json"), indent=2)
    if out:
        write_text(out, f"{result}\n", public=True)
        say(f"Wrote {out}")
    return result
