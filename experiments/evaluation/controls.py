"""Controls: linear models that do not use the participant's speech.

A model that does not beat a control may owe its score to the same confound, such as age or background noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import Recording
from experiments.evaluation.simple_models import linear_model
from experiments.features import cache
from experiments.features.spectra import decibels, power_blocks
from experiments.parallel import over_files
from experiments.training.protocols import Part

TITLES = {
    "duration": "recording length",
    "age_sex": "age and sex",
    "non_speech": "non-speech audio",
    "interviewer": "the interviewer",
    "shuffled": "shuffled labels",
}
VERSION = 1  # of the cached numbers
SHUFFLES = 20
BANDS = 32
QUIET_DB = 6  # frames this close to the recording's noise floor, its 5th percentile, are not speech


def _store_spectra(recording: Recording, path: Path) -> None:
    """Cache each band's mean and deviation in dB, over all frames and over the quiet ones, as [2, 2 BANDS]."""
    blocks = power_blocks(waveform(recording), 512, 256)
    power = np.concatenate([block[:, 1:].reshape(len(block), BANDS, -1).mean(2) for block in blocks])
    bands, level = decibels(power), decibels(power.sum(1))
    quiet = bands[level <= min(np.percentile(level, 5) + QUIET_DB, np.percentile(level, 30))]
    cache.save(path, np.array([[*frames.mean(0), *frames.std(0)] for frames in (bands, quiet)]))


def _spectra(recordings: Sequence[Recording]) -> np.ndarray:
    paths = [cache.entry("spectra", VERSION, r.digest, r.keep) for r in recordings]
    jobs = [(recording, path) for recording, path in zip(recordings, paths, strict=True) if not cache.has(path)]
    over_files("Controls", _store_spectra, jobs, [recording.audio for recording, _ in jobs if recording.audio])
    return np.array([np.load(path) for path in paths])


def _interviewer_sound(recordings: Sequence[Recording]) -> np.ndarray:
    """Return the interviewer's seconds, turns and spectrum. What is unknown is NaN, to be imputed later."""
    numbers = np.full((len(recordings), 2 + 2 * BANDS), np.nan)
    for row, recording in zip(numbers, recordings, strict=True):
        if recording.interviewer is not None:
            row[:2] = sum(end - start for start, end in recording.interviewer), len(recording.interviewer)
    if heard := [n for n, recording in enumerate(recordings) if recording.interviewer and recording.seconds]:
        numbers[heard, 2:] = _spectra([replace(recordings[n], keep=recordings[n].interviewer) for n in heard])[:, 0]
    return numbers


def controls(
    recordings: Sequence[Recording], task: str, parts: Sequence[Part]
) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """Fit every control that the corpus allows.

    Args:
        recordings: The training and test recordings.
        task: "binary", "three-class" or "mmse".
        parts: The splits of ``recordings`` that the model was trained and tested on.

    Returns:
        The predictions of each control that was fitted, and the reason for each that was not.
    """
    found, absent = {}, {}
    spectra = _spectra(recordings) if all(r.seconds for r in recordings) else None
    if spectra is None:
        absent["duration"] = absent["non_speech"] = "not every recording has audio"
    else:
        found["duration"] = linear_model(recordings, task, parts, numbers=[[r.seconds] for r in recordings])
        found["non_speech"] = linear_model(recordings, task, parts, numbers=spectra[:, 1])
    if any(r.age is not None or r.sex for r in recordings):
        numbers = [[r.age, r.sex and r.sex == "f"] for r in recordings]
        found["age_sex"] = linear_model(recordings, task, parts, numbers=numbers)
    else:
        absent["age_sex"] = "the corpus gives neither"
    if any(r.interviewer or r.interviewer_text for r in recordings):
        sound = _interviewer_sound(recordings) if any(r.interviewer for r in recordings) else None
        words = [r.interviewer_text or "" for r in recordings]
        found["interviewer"] = linear_model(recordings, task, parts, numbers=sound, texts=words)
    else:
        absent["interviewer"] = "no interviewer is marked"

    # One pass over the test rows for each shuffle, which stands as a seed.
    once = {part.test.tobytes(): part for part in parts if part.seed == parts[0].seed}
    found["shuffled"] = linear_model(
        recordings, task, [part._replace(seed=n) for n in range(SHUFFLES) for part in once.values()],
        numbers=None if spectra is None else spectra[:, 0],
        texts=[r.text or "" for r in recordings] if spectra is None else None,
        relabel=lambda part, rows: np.random.default_rng(part.seed).permutation(rows),
    )  # fmt: skip
    return {name: found[name] for name in TITLES if name in found}, absent
