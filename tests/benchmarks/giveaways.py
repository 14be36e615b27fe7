"""How often the guard on the user's columns refuses a simulated column, by the number of training speakers.

Run it as ``python -m tests.benchmarks.giveaways [DRAWS]``. Honest columns should be let through, and copies refused.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from experiments.corpus.leaks.giveaways import judge_columns
from experiments.corpus.listing import Listing
from experiments.corpus.recording import Recording

SPEAKERS = (30, 40, 60, 100, 200, 500)
RANDOM = np.random.default_rng(0)


def measure(auc):
    """Return a draw of a normal measure whose AUC in the population is ``auc``."""
    return lambda labels, _: 2**0.5 * ndtri(auc) * labels + RANDOM.standard_normal(len(labels))


def answer(accuracy):
    """Return a draw of a yes or no that agrees with the label with the probability ``accuracy``."""
    return lambda labels, _: labels ^ (RANDOM.random(len(labels)) > accuracy)


def correlate(r):
    """Return a draw of a measure whose correlation with the score is ``r``."""
    return lambda _, scores: r * scores + (1 - r * r) ** 0.5 * RANDOM.standard_normal(len(scores))


def mmse(labels, _):
    """Draw an MMSE of 29 ± 1.2 for controls and 18 ± 5.5 for patients."""
    return RANDOM.normal(29 - 11 * labels, 1.2 + 4.3 * labels).clip(0, 30).round()


CASES = {  # the column's name, the task, the share of label 1, and its draw from the labels and the scores
    "honest: AUC 0.80": ("x", "binary", 0.5, measure(0.8)),
    "honest: AUC 0.90": ("x", "binary", 0.5, measure(0.9)),
    "honest: AUC 0.95": ("x", "binary", 0.5, measure(0.95)),
    "honest: AUC 0.95, 9:1": ("x", "binary", 0.1, measure(0.95)),
    "honest: yes or no, 80% right": ("x", "binary", 0.5, answer(0.8)),
    "honest: yes or no, 85% right": ("x", "binary", 0.5, answer(0.85)),
    "honest: yes or no, 80% right, 9:1": ("x", "binary", 0.1, answer(0.8)),
    "honest: MMSE": ("mmse", "binary", 0.5, mmse),
    "honest: a count": ("x", "binary", 0.5, lambda labels, _: RANDOM.normal(120 - 30 * labels, 40).round()),
    "honest: r 0.90": ("x", "mmse", 0.5, correlate(0.9)),
    "honest: r 0.95": ("x", "mmse", 0.5, correlate(0.95)),
    "copy: the label": ("x", "binary", 0.5, answer(1)),
    "copy: the label, 2% wrong": ("x", "binary", 0.5, answer(0.98)),
    "copy: the label with noise of SD 0.15": ("x", "binary", 0.5, measure(0.999999)),
    "copy: what the label was cut from": ("x", "binary", 0.5, lambda labels, scores: (2 * labels - 1) * abs(scores)),
    "copy: r 0.995": ("x", "mmse", 0.5, correlate(0.995)),
}


def refused(case, speakers):
    """Draw the column of one ``case`` for a number of ``speakers``, and tell whether it is refused."""
    name, task, share, draw = case
    labels, scores = (np.arange(speakers) < share * speakers).astype(int), RANDOM.standard_normal(speakers)
    train = [Recording(f"p{n}", f"p{n}", label=labels[n], score=scores[n]) for n in range(speakers)]
    judge_columns(train, {name: draw(labels, scores).astype(float).tolist()}, task, listing := Listing(Path(), ""))
    return bool(listing.problems)


if __name__ == "__main__":
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    print(f"| refused of {draws} | {' | '.join(map(str, SPEAKERS))} |\n{'|---' * (len(SPEAKERS) + 1)}|")
    for title, case in CASES.items():
        shares = (np.mean([refused(case, speakers) for _ in range(draws)]) for speakers in SPEAKERS)
        print(f"| {title} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)
