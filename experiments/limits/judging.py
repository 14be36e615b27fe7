"""Holds recordings to some limits, and words what is wrong with each."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from experiments.corpus.listing import some
from experiments.corpus.recording import Recording, heard_seconds
from experiments.corpus.visits import heading_among
from experiments.limits.aggregates import Bounds, Limits, read_limits
from experiments.limits.describing import distances, embeddings, limits_of, spectra
from experiments.limits.hearing import LEAST_SECONDS, Heard, hear
from experiments.limits.wording import common_share
from experiments.runs.facts import LANGUAGE
from experiments.runs.model_folder import ModelFolder
from search_spaces.errors import InputError

if TYPE_CHECKING:
    from experiments.features.store import Features

LENGTH, BANDWIDTH, COMMON = 2.0, 1.5, 2.0  # The factors by which each may lie beyond the training set's percentile.
NO_SPEECH = f"There is no speech, or less than {LEAST_SECONDS:g} s of it"
SECOND_VOICE = "There is a second voice, which `dementia-nas diarize` can cut out"

Doubts = dict[str, list[str]]  # The sentences that apply to each recording, by its id.


def refuse_speechless(model: ModelFolder, recordings: Sequence[Recording]) -> None:
    """Stop at ``recordings`` without speech, if the ``model`` listens and was trained on speech."""
    sounds = hear(recordings) if read_limits(model.path).speech else []
    if mute := [one.id for one, heard in zip(recordings, sounds, strict=False) if not heard.is_speech]:
        advice = " Leave them out with --set data.exclude=ID." * (len(recordings) > 1)
        raise InputError(f"{some(mute)}: {NO_SPEECH.lower()}, so the model's answer would mean nothing.{advice}")


def doubts_of(model: ModelFolder, features: Features, foreign: Mapping[str, str]) -> Doubts:
    """Return how each recording of ``features`` differs from those that the ``model`` was trained on.

    ``foreign`` holds the language of each in which a speech recogniser heard another than the model's.
    """
    limits, recordings = read_limits(model.path), features.recordings
    heard = hear(recordings) if "speech" in model.recipe.modalities else []
    vectors = embeddings(model.recipe, features) if limits.clouds else {}
    found = doubts_against(limits, recordings, heard, vectors, "the training recordings")
    for name, language in foreign.items():
        found[name].append(f"The speech is in another language ({language}), which the recogniser has translated")
    stated = {name.casefold() for name in model.card.facts.languages} if model.card.facts else set()
    if stated and not model.card.inputs.language and (heading := heading_among(recordings, LANGUAGE)):
        for one in (one for one in recordings if one.columns.get(heading, "").casefold() not in {"", *stated}):
            found[one.id].append("The manifest names another language than that of the training recordings")
    return found


def in_corpus(recordings: Sequence[Recording]) -> tuple[list[str], list[str]]:
    """Return notes, and warnings that name those ``recordings`` which are unlike the rest or hold a second voice."""
    hears = all(one.seconds for one in recordings)
    heard = hear(recordings) if hears else []
    limits = limits_of(recordings, heard, spectra(heard), True)
    if limits.speech is False and len(recordings) > 1:
        return [f"{NO_SPEECH}, in most of the recordings."], []
    unheard = hears and math.isnan(heard[0].likeness)
    limits = limits.model_copy(update={"speech": hears, "one_voice": True})
    notes = ["Second voices were not listened for. That needs the diarize extra."] * unheard
    return notes, sentences(doubts_against(limits, recordings, heard, {}, "most of the corpus"))


def sentences(doubts: Doubts) -> list[str]:
    """Return a sentence for each kind of the ``doubts``, which names the recordings that it applies to."""
    names = defaultdict(list)
    for name, own in doubts.items():
        for doubt in own:
            names[doubt].append(name)
    return [f"{doubt}: {some(found)}." for doubt, found in names.items()]


def doubts_against(
    limits: Limits,
    recordings: Sequence[Recording],
    heard: Sequence[Heard],
    vectors: Mapping[str, np.ndarray],
    rest: str,
) -> Doubts:
    """Return how each recording breaks some limits.

    Args:
        limits: The limits.
        recordings: The recordings.
        heard: The measures of each one's sound, or of none if that plays no part.
        vectors: Their embeddings, by name.
        rest: What the sentences call the recordings that gave the limits.
    """
    found: Doubts = {one.id: [] for one in recordings}
    for one, sound in zip(recordings, heard, strict=False):
        found[one.id] += _of_sound(limits, heard_seconds(one), sound, rest)
    for one in recordings:
        if limits.language and one.text and COMMON * common_share(one.text, limits.language) < limits.common:
            found[one.id].append(f"The words seem to be in another language than {rest} ({limits.language})")
    vectors = {**vectors, **spectra(heard)}
    for name, cloud in limits.clouds.items():
        far = distances(vectors[name], np.array(cloud.mean), np.array(cloud.deviation)) > cloud.farthest
        for row in np.flatnonzero(far).tolist():
            found[recordings[row].id].append(f"The embedding of the {name} is far from those of {rest}")
    return found


def _of_sound(limits: Limits, seconds: float, heard: Heard, rest: str) -> Iterator[str]:
    if not heard.is_speech and limits.speech is not False:
        yield NO_SPEECH
    if heard.two_voices and limits.one_voice:
        yield SECOND_VOICE
    for name, value, bounds, factor, unit in (
        ("length", seconds, limits.seconds, LENGTH, "s"),
        ("bandwidth", heard.bandwidth, limits.bandwidth, BANDWIDTH, "Hz"),
    ):
        if bounds and (side := _side(value, bounds, factor)):
            yield f"The {name} is far {side} that of {rest}, which is from {bounds[0]:g} to {bounds[1]:g} {unit}"


def _side(value: float, bounds: Bounds, factor: float) -> str | None:
    return "under" if value < bounds[0] / factor else "over" if value > bounds[1] * factor else None
