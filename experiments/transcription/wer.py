"""Counts the word errors of an automatic transcript against a manual one."""

import re

from rapidfuzz.distance import Levenshtein


def words(text: str) -> list[str]:
    """Split ``text`` into words without case, punctuation or pause marks. A Chinese or Japanese character is a word."""
    spaced = re.sub(r"([\u3040-\u9fff])", r" \1 ", text.casefold().replace("'", ""))
    return re.sub(r"[!-/:-@\[-`{-~\u2000-\u206f\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f]", " ", spaced).split()


def word_errors(reference: str, hypothesis: str) -> tuple[int, int]:
    """Return the numerator and the denominator of the word error rate.

    Args:
        reference: The manual transcript.
        hypothesis: The automatic transcript.

    Returns:
        The fewest substitutions, deletions and insertions between the two, and the number of words in the reference.
    """
    said = words(reference)
    return Levenshtein.distance(said, words(hypothesis)), len(said)
