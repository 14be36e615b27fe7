"""The language markers of transcripts. Those of the language model are computed once and then read from the cache."""

from collections.abc import Sequence

import numpy as np
import torch

from experiments.console import progress, say
from experiments.features import cache
from experiments.features.markers.language_model import OPTION, LanguageModel
from experiments.features.markers.words import FEWEST, Transcript, parse, word_markers
from search_spaces.branches.markers.catalogue import names
from search_spaces.encoders import pretrained

VERSION = 1  # Of the cached numbers.


def language_markers(texts: Sequence[str], model: str | None, device: torch.device) -> np.ndarray:
    """Return the language markers as float32 [rows, markers], with NaN where one is undefined.

    Args:
        texts: The participant's words in each recording.
        model: The language model, or None to leave out the markers that need it.
        device: The device that runs the model.
    """
    transcripts = list(map(parse, texts))
    rows = list(map(word_markers, transcripts))
    measured = [row for row, one in enumerate(transcripts) if len(one.words) >= FEWEST]
    english = [row for row in measured if transcripts[row].english]
    if other := len(measured) - len(english):
        say(f"{other} of {len(texts)} transcripts do not look English, so their English-only markers are undefined.")
    if model and english:
        for row, found in zip(english, _modelled([transcripts[row] for row in english], model, device), strict=True):
            rows[row]["coherence"], rows[row]["surprisal"] = found
    columns = names("language", with_model=model is not None)
    return np.array([[row.get(name, np.nan) for name in columns] for row in rows], np.float32)


def _modelled(transcripts: list[Transcript], name: str, device: torch.device) -> list[np.ndarray]:
    paths = [cache.entry("language", VERSION, pretrained.revision(name, OPTION), one.sentences) for one in transcripts]
    if missing := {path: one.sentences for path, one in zip(paths, transcripts, strict=True) if not cache.has(path)}:
        model = LanguageModel(name, device)
        with progress("Language markers", len(missing)) as advance:
            for path, sentences in missing.items():
                cache.save(path, np.array([model.coherence(sentences), model.surprisal(sentences)]))
                advance(1)
    return [np.load(path) for path in paths]
