"""Word error rate."""

import re

import numpy as np


def words(text: str) -> list[str]:
    """Without case, punctuation and pause marks. Each Chinese or Japanese character counts as a word."""
    spaced = re.sub(r"([\u3040-\u9fff])", r" \1 ", text.casefold().replace("'", ""))
    return re.sub(r"[!-/:-@\[-`{-~\u2000-\u206f\u3000-\u303f]", " ", spaced).split()


def word_errors(reference: str, hypothesis: str) -> tuple[int, int]:
    """The fewest substitutions, deletions and insertions between the two, and the reference's number of words."""
    said, heard = words(reference), np.array(words(hypothesis), str)
    row = steps = np.arange(len(heard) + 1)
    for count, word in enumerate(said, 1):
        row = np.r_[count, np.minimum(row[1:] + 1, row[:-1] + (heard != word))]
        row = np.minimum.accumulate(row - steps) + steps  # insertions
    return int(row[-1]), len(said)
