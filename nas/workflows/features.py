"""The workflow of ``dementia-nas features``, which gives each recording's markers and pooled layers as a row."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from experiments.config.changes import whole_path
from experiments.config.data import DataOptions
from experiments.console import say
from experiments.corpus.formats.spreadsheet import csv_text
from experiments.corpus.loading import check_needs, examine
from experiments.corpus.sources import list_corpus
from experiments.files import atomic
from experiments.runs.revisions import revision
from search_spaces.branches.base import MODALITIES, without_folders
from search_spaces.branches.markers import LanguageBranch, MarkersBranch
from search_spaces.branches.ssl import SslBranch
from search_spaces.branches.text import TextBranch
from search_spaces.encoders.families import family_of
from search_spaces.errors import InputError
from search_spaces.spec import unknown

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from experiments.features.store import Features


def run(
    path: Path | None,
    options: DataOptions,
    speech_models: Sequence[str],
    text_models: Sequence[str],
    language_model: str | None,
    modalities: str | None,
    device: str,
) -> pd.DataFrame:
    """Return a row for each recording: its id, its markers, and each named model's pooled layers.

    No label is needed. A marker is NaN where it is undefined, or where the row lacks the file that it is measured in.

    Args:
        path: A manifest or a corpus folder, or None for the demo.
        options: How the corpus is read.
        speech_models: The speech encoders, each of whose states is pooled by its mean and its deviation over time.
        text_models: The text encoders, each of whose states is pooled by its mean over the tokens.
        language_model: The model of the language markers, "none" for no model, or None for the default.
        modalities: "speech", "text" or "both", which every row must then have. None takes what the rows have.
        device: The device that runs the models.
    """
    models = {"speech": _by_name(speech_models), "text": _by_name(text_models)}
    if modalities and modalities not in (*MODALITIES, "both"):
        raise unknown("modalities", modalities, [*MODALITIES, "both"])
    for modality, named in (*models.items(), ("language", language_model)):
        if named and modalities == ("text" if modality == "speech" else "speech"):
            raise InputError(f"--{modality}-model has no effect, because --modalities is {modalities}")
    if idle := options.changed("test_fraction", "split_seed"):
        raise InputError(f"data.{idle[0]} does not apply to features, which makes no split")
    listing = list_corpus(path, options, people=False)
    needed = {modality for modality in MODALITIES if models[modality] or modalities in (modality, "both")}
    has = {"speech": [bool(row.audio) for row in listing.rows], "text": [bool(row.transcript) for row in listing.rows]}
    read = needed | {modality for modality in MODALITIES if any(has[modality]) and not modalities}
    if language_model and "text" not in read:
        listing.problems.append(f"{listing.source}: --language-model has no effect, because there are no transcripts")
    check_needs(listing, "speech" in needed, "text" in needed)
    corpus = examine(listing, options, audio="speech" in read, text="text" in read, labels=False, every=False)
    listing.refuse()
    for note in corpus.notes:
        say(note)
    for modality, named in models.items():  # so that a model that cannot be had fails before any is run
        for model in named.values():
            revision(modality, model)
    language = LanguageBranch(model=whole_path(language_model)) if language_model else LanguageBranch()

    import pandas as pd

    from experiments.features.store import Features
    from experiments.training.runtime import choose_runtime

    store, tables = Features(corpus.recordings, choose_runtime(device).device), []
    markers = [_markers(store, one) for one in (language, MarkersBranch()) if one.modality in read][::-1]
    states = {name: range(family_of(model).depth + 1) for name, model in models["speech"].items()}
    for name, model in models["text"].items():
        layers = store.text_layers(TextBranch(model=model, pooling="mean"))
        tables.append(_table(name, ["mean"], layers[:, :, None].cpu().numpy()))
    for place, (name, model) in enumerate(models["speech"].items()):
        layers = store.speech_statistics(SslBranch(model=model), [(state,) for state in states[name]])
        tables.insert(place, _table(name, ["mean", "std"], layers[:, :, :2].cpu().numpy()))
    return pd.concat([pd.DataFrame({"id": [one.id for one in corpus.recordings]}), *markers, *tables], axis=1)


def _markers(store: Features, branch: MarkersBranch | LanguageBranch) -> pd.DataFrame:
    """Return the markers of the rows that have the branch's file, by their numbers in the store."""
    import numpy as np
    import pandas as pd

    from experiments.features.store import Features

    rows = [n for n, one in enumerate(store.recordings) if (one.audio if branch.modality == "speech" else one.text)]
    source = branch.featurise(Features([store.recordings[row] for row in rows], store.device), sequences=False)
    return pd.DataFrame(source.take(np.arange(len(rows)), None).cpu().numpy(), rows, branch.columns)


def _by_name(models: Sequence[str]) -> dict[str, str]:
    """Return the models by the names of their columns, which give away no local path."""
    found: dict[str, str] = {}
    for model in map(whole_path, models):
        if found.setdefault(name := without_folders(model), model) != model:
            raise InputError(
                f"{found[name]} and {model} would both have columns called {name}. Write a table for each."
            )
    return found


def _table(name: str, statistics: list[str], values: np.ndarray) -> pd.DataFrame:
    import pandas as pd

    rows, states, _, width = values.shape
    columns = [f"{name}/layer{n}/{kind}/{unit}" for n in range(states) for kind in statistics for unit in range(width)]
    return pd.DataFrame(values.reshape(rows, -1), columns=columns)


def check_out(out: Path) -> None:
    """Refuse an ``out`` that is not a new CSV file."""
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out {out}: the table is written as CSV, so its name must end in .csv")
    if os.path.lexists(out):
        raise InputError(f"{out} exists, and would be overwritten. Name a new file with --out.")


def write(table: pd.DataFrame, out: Path) -> None:
    """Write ``table`` into the new file ``out``, which only the user can read.

    Nine digits keep every float32 exact, and NaN is an empty cell.
    """
    check_out(out)
    numbers = ",".join(["%.9g"] * (table.shape[1] - 1))
    with atomic(out) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write(csv_text([table.columns]))
        for id, row in zip(table["id"], table.iloc[:, 1:].to_numpy(), strict=True):
            cells = (numbers % tuple(row.tolist())).replace("nan", "")
            file.write(f"{csv_text([[id]])[:-1]},{cells}\n")
