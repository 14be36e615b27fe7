"""Find the user's columns that give away what is predicted, or that identify people. Only training rows are judged.

In a small corpus an honest predictor can separate the classes by chance. So a column that is no exact copy is refused
only if it does significantly better than a very strong honest predictor would, and otherwise gets a warning. The unit
is the speaker, since one person's recordings are not independent.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from experiments.corpus.columns.cells import pooled
from experiments.corpus.listing import Listing, some
from experiments.corpus.recording import Recording
from experiments.corpus.splits import target
from search_spaces.branches.columns import Value

LEVEL = 0.002  # of each test against the honest predictor
# For each kind of column, the most balanced error that a near copy has, and that of a very strong honest predictor.
ERRORS = {"categories": (0.05, 0.2), "measure": (0.05, 0.15), "cognitive test": (0, 0.09)}
NEAR_R, HONEST_R = 0.98, 0.93  # the same, as correlations with the score
HONEST_D = 2.5  # the distance between the classes' means, in standard deviations, at an AUC of 0.96
MOST_CODES = 6  # the most values that a recoded label has, as in HC, SCD, MCI, AD, DLB and FTD
COGNITIVE_TEST = re.compile(
    r"mmse|moca|adas|minimental|^score$|(?<![a-z])(ace|acer|cdr|tics|slums|rudas|3ms)(?![a-z])", re.IGNORECASE
)

Verdict = Literal["copy", "doubt"] | None


def judge_columns(train: Sequence[Recording], table: Mapping[str, list[Value]], task: str, listing: Listing) -> None:
    """Add a problem to a listing for each column that a model must not read, and a warning for each doubtful one.

    Args:
        train: The training recordings.
        table: By the column's name, its value for each of them.
        task: What is predicted.
        listing: Collects the problems and warnings.
    """
    answer, before = "the score" if task == "mmse" else "the label", len(listing.problems)
    targets, doubts = np.array([target(one, task) for one in train], float), []
    for name, values in table.items():
        tested = bool(COGNITIVE_TEST.search(name))
        found = verdict(train, values, targets, task, tested)
        if found == "copy":
            fault = f"gives {answer} away: it alone tells {answer} of nearly every training speaker"
        elif _is_serial(train, values):
            fault = "numbers the recordings or the speakers as an id does, which may follow the label"
        elif verdict(train, [str(value is None) for value in values], targets, task) == "copy":
            fault = f"gives {answer} away by which of its cells are empty"
        elif task == "mmse" and _is_label(train, values):
            fault = "is the label under another name"
        else:
            doubts += [name] * (found == "doubt")
            continue
        listing.problems.append(f"the column {name} {fault}. A model must not read it, so leave it out.")
    if len(listing.problems) == before and _adds_up(train, table, targets, task):
        listing.problems.append(
            f"the columns {some(table)} together give {answer} away, as the parts of a total do. Leave some out."
        )
    if doubts:
        listing.warnings.append(
            f"By itself, {some(doubts)} tells {answer} of nearly every training speaker. Among so few, an honest "
            f"measure can do that by chance. Leave it out if it was derived from {answer}."
        )
    if task != "mmse" and (tests := [name for name in table if COGNITIVE_TEST.search(name)]):
        listing.warnings.append(
            f"A cognitive test, such as {some(tests)}, is often part of how the diagnosis was made. The results then "
            "overstate what the model can detect, and do not show what speech adds. Report them without it too."
        )


def verdict(
    train: Sequence[Recording], values: Sequence[Value], targets: np.ndarray, task: str, tested: bool = False
) -> Verdict:
    """Return whether one column is a copy of the targets, may be one, or is not.

    Args:
        train: The training recordings.
        values: The column's value for each. Those that are None are passed over.
        targets: The class or the score of each.
        task: What is predicted.
        tested: Whether the column is a cognitive test.
    """
    rows = [row for row, value in enumerate(values) if value is not None]
    kept, filled, targets = [train[row] for row in rows], [values[row] for row in rows], targets[rows]
    distinct, counts = len(set(filled)), Counter(one.speaker for one in kept)
    if distinct < 2 or len(set(targets)) < 2 or len(counts) < min(10, len({one.speaker for one in train})):
        return None
    weights = np.array([1 / counts[one.speaker] for one in kept])
    numbers = None if isinstance(filled[0], str) else np.array(filled, float)
    groups = None
    if numbers is None or distinct <= MOST_CODES:
        named = filled if distinct <= MOST_CODES < len(counts) // 2 else pooled(kept, filled)
        groups = np.unique(list(map(str, named)), return_inverse=True)[1]
    if task == "mmse":
        return _of_score(numbers, groups, targets, weights)
    kind = "categories" if groups is not None else "cognitive test" if tested else "measure"
    found = {_of_class(numbers, groups, targets == one, weights, kind) for one in np.unique(targets)}
    return "copy" if "copy" in found else "doubt" if "doubt" in found else None


def _of_class(
    numbers: np.ndarray | None, groups: np.ndarray | None, inside: np.ndarray, weights: np.ndarray, kind: str
) -> Verdict:
    """Judge how well a threshold on ``numbers``, or a choice of ``groups``, tells who is ``inside`` a class."""
    from scipy.special import betainc

    sizes = weights[inside].sum(), weights[~inside].sum()
    shares = weights * inside / sizes[0], weights * ~inside / sizes[1]
    people, errors = 4 / (1 / sizes[0] + 1 / sizes[1]), []  # as many in equal classes would tell as much
    if groups is not None:
        errors.append(np.minimum(*(np.bincount(groups, share) for share in shares)).sum() / 2)
        if errors[0] == 0 and groups.max() < MOST_CODES and min(sizes) > 2.5:
            return "copy"
    if numbers is not None:
        places = np.unique(numbers, return_inverse=True)[1]
        errors.append(max(1 - np.abs(np.bincount(places, shares[0] - shares[1]).cumsum()).max(), 0) / 2)
    near, honest = ERRORS[kind]
    if (error := round(min(errors), 9)) > near:
        return None
    chance = betainc(people * (1 - error), people * error + 1, 1 - honest)  # the binomial distribution's tail
    tries = 10 if groups is None and error else 1  # the best of all thresholds flatters a measure
    if chance * tries < LEVEL or (
        groups is None and numbers is not None and _lie_apart(numbers, inside, weights, people)
    ):
        return "copy"
    return "doubt"


def _lie_apart(numbers: np.ndarray, inside: np.ndarray, weights: np.ndarray, people: float) -> bool:
    """Tell whether two classes lie too far apart for an honest measure, as they do in a label with noise added."""
    from scipy.special import nctdtrit

    means = np.array([np.average(numbers[side], weights=weights[side]) for side in (~inside, inside)])
    freedom, scale = max(weights.sum() - 2, 1), math.sqrt(people) / 2
    deviation = math.sqrt(weights @ (numbers - means[inside.astype(int)]) ** 2 / freedom)
    return bool(np.ptp(means) * scale > deviation * nctdtrit(freedom, HONEST_D * scale, 1 - LEVEL))


def _of_score(
    numbers: np.ndarray | None, groups: np.ndarray | None, scores: np.ndarray, weights: np.ndarray
) -> Verdict:
    """Judge how well ``numbers``, their ranks or the means of ``groups`` correlate with ``scores``."""
    from scipy.stats import rankdata

    if numbers is not None:
        pairs = [(numbers, scores), (rankdata(numbers), rankdata(scores))]
        return _by_correlation(max(_explained(x[:, None], y, weights) for x, y in pairs), weights.sum() - 1)
    assert groups is not None
    indicators = np.eye(groups.max() + 1)[groups]
    return _by_correlation(_explained(indicators, scores, weights), weights.sum() - groups.max())


def _explained(matrix: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    """Return the multiple correlation of ``targets`` with the columns of ``matrix``, adjusted for their number."""
    x, y = ((one - np.average(one, 0, weights)) * np.sqrt(weights)[:, None] for one in (matrix, targets[:, None]))
    x /= np.linalg.norm(x, axis=0).clip(1e-300)
    slopes, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-9)
    left = ((y - x @ slopes) ** 2).sum() / (y**2).sum() * (weights.sum() - 1) / max(weights.sum() - 1 - rank, 1e-9)
    return math.sqrt(max(1 - left, 0))


def _by_correlation(correlation: float, freedom: float) -> Verdict:
    """Compare a correlation with an honest predictor's by Fisher's transformation."""
    from scipy.special import ndtri

    if correlation < NEAR_R or freedom < 3:
        return None
    excess = math.atanh(min(correlation, 1 - 1e-12)) - math.atanh(HONEST_R)
    return "copy" if excess * math.sqrt(freedom - 2) > ndtri(1 - LEVEL) else "doubt"


def _adds_up(train: Sequence[Recording], table: Mapping[str, list[Value]], targets: np.ndarray, task: str) -> bool:
    """Tell whether a weighted sum of the columns copies the targets, as a test's items or a one-hot diagnosis do."""
    counts, blocks = Counter(one.speaker for one in train), []
    for values in table.values():
        if any(isinstance(value, str) for value in values):
            groups = np.unique(list(map(str, pooled(train, values))), return_inverse=True)[1]
            blocks += list(np.eye(groups.max() + 1)[groups].T[1:])
        elif not np.isnan(numbers := np.array(values, float)).all():
            blocks.append(np.nan_to_num(numbers, nan=np.nanmean(numbers)))
    if len(table) < 2 or not 1 < len(blocks) <= len(counts) / 2:
        return False
    weights = np.array([1 / counts[one.speaker] for one in train])
    answers = [targets] if task == "mmse" else [(targets == one).astype(float) for one in np.unique(targets)]
    best = max(_explained(np.stack(blocks, 1), answer, weights) for answer in answers)
    return _by_correlation(best, len(counts) - len(blocks)) == "copy"


def _is_label(train: Sequence[Recording], values: Sequence[Value]) -> bool:
    """Tell whether a column is the label in another coding, among the recordings that have a label."""
    known = [None if one.label is None else value for one, value in zip(train, values, strict=True)]
    labels = np.array([one.label or 0 for one in train], float)
    return len(set(known) - {None}) <= MOST_CODES and verdict(train, known, labels, "binary") == "copy"


def _is_serial(train: Sequence[Recording], values: Sequence[Value]) -> bool:
    """Tell whether a column's numbers are the ids' own, rise with them, or are too evenly spread to be a measure."""
    filled = [(one, value) for one, value in zip(train, values, strict=True) if isinstance(value, float)]
    if not all(value.is_integer() for _, value in filled):
        return False
    for unit in ("id", "speaker"):
        pairs = list(dict.fromkeys((getattr(one, unit), value) for one, value in filled))
        numbers = np.array([value for _, value in pairs])
        if not len(pairs) == len(dict(pairs)) == len(set(numbers)) >= 10:
            continue
        digits = [[float(run) for run in re.findall(r"\d+", name)] for name, _ in pairs]
        by_name = numbers[sorted(range(len(pairs)), key=lambda row: (digits[row], pairs[row][0]))]
        all_differ = np.log1p(-np.arange(len(numbers)) / (np.ptp(numbers) + 1)).sum()  # the birthday problem
        if all_differ < math.log(1e-4) or abs(np.sign(np.diff(by_name)).sum()) == len(pairs) - 1:
            return True
        if all(number in own for number, own in zip(numbers, digits, strict=True)):
            return True
    return False
