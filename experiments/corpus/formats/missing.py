"""Find the numbers, such as -999 and 99, that stand for a missing age, score or other measure."""

import re
from collections.abc import Sequence

from experiments.corpus.formats.tables import key
from experiments.corpus.listing import some

OLDEST = 120
BEST_MMSE = 30
CODE = re.compile(r"-\d+|9|555+|([6-9])\1+(\.\1+)?|9+[5-8]|-9+\.9+")  # the shapes that such codes have

Cells = Sequence[tuple[str, float | None]]  # the file and line of each cell in a column, and its number


def coded_ages(cells: Cells) -> list[str]:
    """Return a problem for each number among ``cells`` that is no age. 99 is one only beside others in the nineties."""
    ages = [age for _, age in cells if age is not None]
    problems = _problems(cells, "age", {age for age in ages if not 0 < age <= OLDEST}, "is not an age in years")
    if ages.count(99) > sum(90 <= age <= OLDEST and age != 99 for age in ages):
        problems += _problems(cells, "age", {99})
    return problems


def coded_scores(cells: Cells, heading: str) -> list[str]:
    """Return a problem for each number among ``cells`` that is no score.

    Where the ``heading`` names the MMSE, a score lies between 0 and 30. Any other scale is unknown, so a number is
    refused only if it has the shape of a code and lies far from the other scores.
    """
    scores = {score for _, score in cells if score is not None}
    if "mmse" in key(heading):
        outside = {score for score in scores if not 0 <= score <= BEST_MMSE}
        reason = f"is outside the MMSE's 0 to {BEST_MMSE} (a column on another scale is headed score)"
        return _problems(cells, heading, outside, reason)
    shaped = {score for score in scores if CODE.fullmatch(f"{score:.10g}")}
    if len(small := {score for score in shaped if -7 < score < 0}) > 2:  # a change in a score runs through zero
        shaped -= small
    return _problems(cells, heading, {score for score in shaped if _far(score, scores - shaped)})


def coded_measures(cells: Cells, heading: str) -> list[str]:
    """Return a problem for each number among ``cells`` that stands for a missing value in the column ``heading``.

    The column may hold any measure. So a number is refused only if it has the shape of a code and lies far from the
    others, and small ones, which may be counts or signs, only as -1 or -9 among many values that are not negative.
    """
    found = {number for _, number in cells if number is not None}
    shaped = {number for number in found if re.fullmatch(r"-1|-9|-?(([789])\2+|9+[5-8])(\.9+)?", f"{number:.10g}")}
    if len(others := found - shaped) < 5:
        return _problems(cells, heading, {n for n in shaped if n <= -99 or (n >= 99 and others and _far(n, others))})
    whole = all(number.is_integer() for number in others)
    return _problems(cells, heading, {n for n in shaped if _far(n, others) and (whole or n != -1 or min(others) > 1)})


def _far(score: float, others: set[float]) -> bool:
    if not others:
        return not 0 < score < 99
    if score < 0:
        return min(others) >= 0 or score < min(3 * min(others), -6)
    return score > 2 * max(others) or (50 < score < 100 and max(others) <= 50)


def _problems(cells: Cells, what: str, codes: set[float], reason: str | None = None) -> list[str]:
    problems = []
    for code in sorted(codes):
        first, *others = [where for where, value in cells if value == code]
        also = f" It is also in {some((where.rpartition(', ')[2] for where in others), 5)}." if others else ""
        true = "" if reason else f" If the value is true, write it as {code + 0.01:g}."
        problems.append(
            f"{first}: the {what} {code:.10g} {reason or 'looks like a code for a missing value'}. "
            f"Leave a missing value blank.{true}{also}"
        )
    return problems
