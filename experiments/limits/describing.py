"""Sums up some recordings as the limits that new ones are held to."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from experiments.config.recipe import Recipe
from experiments.corpus.recording import Recording, heard_seconds
from experiments.limits.aggregates import Bounds, Cloud, Limits
from experiments.limits.hearing import Heard, hear
from experiments.limits.wording import common_share, language_of
from experiments.runs.reference import FEWEST_SPEAKERS, rounded

if TYPE_CHECKING:
    from experiments.features.store import Features

SAMPLE = 48  # The training recordings whose sound is measured.
MOST_INTERVIEWS = 0.2  # The share of them that may hold a second voice, in a corpus of one voice.
FAR = 5.0  # In robust standard deviations of the logarithm of the training recordings' own distances.
SPECTRUM = "spectrum"  # The embedding of speech for a model that has no frozen speech encoder.


def embeddings(recipe: Recipe, features: Features) -> dict[str, np.ndarray]:
    """Return the vectors that the first frozen encoder of each modality in ``recipe`` gives the ``features``."""
    found = {}
    for branch in (branch for member in recipe.members for branch in member.architecture.branches.values()):
        wanted = branch.name in ("ssl", "text") and branch.fixed == "numbers" and branch.modality not in found
        if wanted and (summary := branch.featurise(features, False).summary) is not None:
            found[str(branch.modality)] = summary.flatten(1).double().cpu().numpy()
    return found


def spectra(heard: Sequence[Heard]) -> dict[str, np.ndarray]:
    """Return the summaries of the spectra of what was ``heard`` as an embedding, or nothing if nothing was."""
    return {SPECTRUM: np.stack([one.spectrum for one in heard])} if heard else {}


def of_training(recipe: Recipe, features: Features, count: int) -> Limits:
    """Return the limits of a model of this ``recipe``, which was trained on the first ``count`` of ``features``."""
    recordings, hears = features.recordings[:count], "speech" in recipe.modalities
    heard = hear(sorted(recordings, key=lambda one: one.digest)[:SAMPLE]) if hears else []
    vectors = {name: rows[:count] for name, rows in embeddings(recipe, features).items()}
    if "speech" not in vectors:
        vectors |= spectra(heard)
    return limits_of(recordings, heard, vectors, "text" in recipe.modalities)


def limits_of(
    recordings: Sequence[Recording], heard: Sequence[Heard], vectors: Mapping[str, np.ndarray], reads: bool
) -> Limits:
    """Return the aggregates of some recordings.

    Args:
        recordings: The recordings.
        heard: The measures of some of them, or of none if their sound plays no part.
        vectors: Their embeddings, by name.
        reads: Whether their text plays a part.
    """
    found: dict[str, object] = {}
    if heard:
        found = {"speech": 2 * sum(one.is_speech for one in heard) > len(heard)}
        found |= {"seconds": _bounds([heard_seconds(one) for one in recordings if one.seconds])}
        found |= {"bandwidth": _bounds([one.bandwidth for one in heard])}
        if any(one.interviewer and not one.keep for one in recordings):  # Time marks say that an interviewer was heard.
            found["one_voice"] = False
        elif found["speech"] and not np.isnan(heard[0].likeness):
            found["one_voice"] = sum(one.two_voices for one in heard) <= MOST_INTERVIEWS * len(heard)
    language = language_of(texts := [one.text for one in recordings if reads and one.text])
    if shares := [share for text in texts if language and not np.isnan(share := common_share(text, language))]:
        found |= {"language": language, "common": _bounds(shares)[0]}
    if len({one.speaker for one in recordings}) >= FEWEST_SPEAKERS:  # With fewer, a mean is close to one person's own.
        found["clouds"] = {name: _cloud(rows) for name, rows in vectors.items()}
    return Limits.model_validate(found)


def distances(vectors: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Return the root mean square of the z-scores of each of the ``vectors``, by this ``mean`` and ``deviation``."""
    floor = max(0.1 * float(np.median(deviation)), 1e-9)  # A unit that hardly varies must not decide alone.
    return np.sqrt((((vectors - mean) / np.maximum(deviation, floor)) ** 2).mean(1))


def _cloud(vectors: np.ndarray) -> Cloud:
    """Describe the ``vectors``. Each one's own distance is taken from the others, as a new recording's will be."""
    count, mean, variance = len(vectors), vectors.mean(0), vectors.var(0)
    centred = vectors - mean
    others = ((count * variance - centred**2 * count / (count - 1)) / (count - 2)).clip(0) ** 0.5
    own = np.log(distances(vectors, mean - centred / (count - 1), others).clip(1e-9))
    farthest = np.exp(np.median(own) + FAR * 1.4826 * np.median(abs(own - np.median(own))))
    return Cloud(mean=tuple(mean.tolist()), deviation=tuple(map(rounded, variance**0.5)), farthest=rounded(farthest))


def _bounds(values: Sequence[float]) -> Bounds:
    low, high = (float(f"{value:.2g}") for value in np.percentile(values, [10, 90]))
    return low, high
