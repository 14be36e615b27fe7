"""Find a sample rate, codec or channel count that follows the label.

Each leaves a trace in the sound, and usually marks a different device or site. A model can learn that trace in place
of anything about the speaker, and a test set from the same corpus will not reveal it.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from experiments.corpus.recording import DIAGNOSES, Recording

PROPERTIES = {"rate": ("sample rate", "{} Hz"), "codec": ("codec", "{}"), "channels": ("channel count", "{}-channel")}
CLASS_LEVEL = 0.05  # the most that the chance of a false warning about the classes may be
SCORE_LEVEL = 0.01  # the same for the scores, which mostly repeat the classes


def confounds(recordings: Sequence[Recording]) -> list[str]:
    """Return a warning for each property of the audio files of ``recordings`` that follows the label or the score.

    The unit is the person, since one person's recordings are not independent. People with a value are compared with
    the others by Fisher's exact test for classes and the Mann-Whitney test for scores, with Bonferroni's correction.
    """
    people = defaultdict(list)
    for one in recordings:
        if one.encoding:
            people[one.speaker].append(one)
    rows = list(people.values())
    traits: dict[tuple[str, str], np.ndarray] = {}
    for key, (name, form) in PROPERTIES.items():
        values = [{getattr(one.encoding, key) for one in row} for row in rows]
        masks = {value: np.array([value in own for own in values]) for value in sorted(set().union(*values))}
        traits |= {(name, form.format(value)): mask for value, mask in masks.items() if not mask.all()}
    if not traits:
        return []
    found = _by_score(traits, rows) | _by_class(traits, rows)
    return [
        f"The {name} follows the {finding}. A model can learn how the files were recorded in place of how people "
        "speak, and converting the files does not remove the trace."
        for name, finding in found.items()
    ]


def _by_class(traits: dict[tuple[str, str], np.ndarray], people: list[list[Recording]]) -> dict[str, str]:
    from scipy.stats import fisher_exact

    labels = np.array([max((one.label for one in row if one.label is not None), default=-1) for row in people])
    diagnoses = np.array(
        [max(DIAGNOSES.index(one.diagnosis) if one.diagnosis else -1 for one in row) for row in people]
    )
    contrasts = [("label 1", labels == 1, "label 0", labels == 0)]
    if (diagnoses == 1).any() and (diagnoses == 2).any():
        contrasts.append((DIAGNOSES[2], diagnoses == 2, DIAGNOSES[1], diagnoses == 1))
    results = []
    for (name, value), has in traits.items():
        for first, these, second, those in contrasts:
            table = [[int((group & has).sum()), int((group & ~has).sum())] for group in (these, those)]
            finding = (
                f"label: {table[0][0]} of {these.sum()} people with {first} have {value} audio, "
                f"against {table[1][0]} of {those.sum()} with {second}"
            )
            results.append((fisher_exact(table).pvalue, name, finding))
    return _significant(results, CLASS_LEVEL / (_distinct(traits) * len(contrasts)))


def _by_score(traits: dict[tuple[str, str], np.ndarray], people: list[list[Recording]]) -> dict[str, str]:
    from scipy.stats import mannwhitneyu

    scores = np.array([fmean([one.score for one in row if one.score is not None] or [np.nan]) for row in people])
    results = []
    for (name, value), has in traits.items():
        these, those = (scores[group & ~np.isnan(scores)] for group in (has, ~has))
        if len(these) and len(those):
            finding = (
                f"score: its mean is {these.mean():.1f} for the {len(these)} people with {value} audio, "
                f"and {those.mean():.1f} for the other {len(those)}"
            )
            results.append((mannwhitneyu(these, those).pvalue, name, finding))
    return _significant(results, SCORE_LEVEL / _distinct(traits))


def _distinct(traits: dict[tuple[str, str], np.ndarray]) -> int:
    """Count the different ways in which the traits divide the people. Traits that go together are one test."""
    return len({(mask ^ mask[0]).tobytes() for mask in traits.values()})


def _significant(results: list[tuple[float, str, str]], level: float) -> dict[str, str]:
    """Keep the strongest finding for each property, among those whose p-value is under ``level``."""
    passing = sorted((result for result in results if result[0] < level), reverse=True)
    return {name: finding for _, name, finding in passing}
