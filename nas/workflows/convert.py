"""``dementia-nas convert``: cells to and from the forms of NNI and of other DARTS code."""

import json
from pathlib import Path

from experiments.config.presets import PRESETS
from experiments.config.settings import settings_of
from experiments.console import say
from experiments.corpus.formats.reading import read_text
from experiments.files import write_text
from nas.oneshot.interchange import from_text, to_nni, to_text
from search_spaces.errors import InputError
from search_spaces.genotype import FORMAT, Cells, Genotype, read_genotype
from search_spaces.provenance import Provenance

MOST_BYTES = 10**7


def _genotype(cells: Cells, base: Path | None) -> Genotype:
    around = read_genotype(base) if base else None
    if around and not around.architecture.cells:
        raise InputError(f"{base}: this genotype has no cells to replace")
    settings = (settings_of(around) if around else PRESETS["darts-practical"].settings).changed(
        {"speech.cells": cells.model_dump()}
    )
    # The base's other settings were still chosen on its recordings, which must stay out of any test set.
    kept = around.provenance.model_dump(include={"data", "data_options", "searched", "seed"}) if around else {}
    return Genotype(
        format=FORMAT, architecture=settings.architecture, training=settings.training, provenance=Provenance(**kept)
    )


def run(path: Path, to: str, base: Path | None, out: Path | None) -> None:
    if base and to != "genotype":
        raise InputError("--base goes with --to genotype")
    if out and out.exists():
        raise InputError(f"{out} exists, and would be overwritten")
    text = read_text(path, MOST_BYTES)
    if '"architecture"' not in text:
        cells = from_text(text, path)
    elif to == "genotype" and not base:
        raise InputError(f"{path} is a genotype already. Choose --to nni or --to darts.")
    elif (found := read_genotype(path).architecture.cells) is None:
        raise InputError(f"{path}: this genotype has no cells")
    else:
        cells = found
    if to == "darts":
        result = to_text(cells)
    else:
        result = json.dumps(to_nni(cells) if to == "nni" else _genotype(cells, base).model_dump(mode="json"), indent=2)
    if out:
        write_text(out, f"{result}\n")
        say(f"Wrote {out}")
    else:
        print(result)
