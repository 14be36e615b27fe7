"""Find the columns and the parts of names whose values repeat the way people do.

People are many and have a few recordings each, which mostly agree in class, sex and age. Sites and tasks are few and
large, and a value such as years of education is shared by recordings that agree no more than any two do.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import fmean, pstdev

from experiments.corpus.cohort import LABEL
from experiments.corpus.formats.tables import key
from experiments.corpus.formats.values import SEXES, SPLITS
from experiments.corpus.recording import Row
from experiments.corpus.speakers.clues import Clues, classes, grouped
from experiments.corpus.speakers.columns import PERSON_WORDS, column_term, filled_down
from experiments.corpus.speakers.names import DATE, OCCASIONS, PLACES, chosen, cut, is_occasion, parts, words

MANY = 10  # so many values are not sites or tasks, however many recordings each has
SEVERAL = 6  # the same for identifiers such as p01; no corpus of fewer people can be trained on
YEARS_APART = 5  # one person's recordings lie closer than this on average
MOST_PARTS = 8
MOST_VISITS = 6  # that a number's last digits are taken to count, where a serial number's run through all ten
MOST_SHAPES = 5  # the orders of letters and digits that names have when people, not a program, chose them
SHORT_DATE = re.compile(r"\d\d(0[1-9]|1[0-2])[0-3]\d")  # as recorders name their files
LONGEST_NAME = 40
# Words in a heading that promise an identifier, and words that promise something that people share.
IDENTIFIERS = {"id", "no", "nr", "code", "name", "surname", "initials", "pseudonym", "who", "case", "ref", "key"}
IDENTIFIERS |= {"number", "num", "identifier", "sid", "rid", "uid", *PERSON_WORDS}
SHARED = {"education", "educ", "edu", "years", "yrs", "school", "language", "accent", "country", "city", "region"}
SHARED |= {"ethnicity", "race", "occupation", "task", "prompt", "stimulus", "date", "year", "duration", "length"}
SHARED |= {"seconds", "count", "words", "score", "total", "moca", "mmse", "cdr", "ace", "adas", "gds", "apoe", "age"}
SHARED |= {"severity", "stage", "subtype", "diagnosis", "notes", "note", "comment", "comments", "text", "device"}
SHARED |= {"recall", "fluency", "naming", "memory", "ravlt", "bnt", "tmt", "faq", "npi", "iq", "height", "weight"}
# A code or a name under such a heading is that of someone or something other than the participant.
NOT_PEOPLE = {"microphone", "device", "interviewer", "examiner", "rater", "clinician", "transcriber", "assessor", "icd"}
SHARED |= NOT_PEOPLE | PLACES
CATEGORIES = {word for word in (*LABEL, *SEXES, *SPLITS) if not word.isdigit()}


@dataclass(frozen=True)
class Suspect:
    """A way to group the recordings that may be by person."""

    setting: str  # the data.speaker that groups them so
    groups: list[list[int]]  # the rows of each supposed person


def suspects(clues: Clues, headings: Sequence[str], taken: Sequence[object]) -> list[Suspect]:
    """Return the groupings that look like people and join recordings that are held apart, the likeliest first.

    Args:
        clues: The names and cells of the recordings.
        headings: The columns that are not read.
        taken: The person that each recording is taken for so far.
    """
    in_names = [one for source in clues.names for one in _in_names(clues, source)]
    in_names.sort(key=lambda one: (not _alike(one.groups, clues.rows, 0.5), -_repeats(one.groups)))
    fused = [one for source in clues.names for one in _in_digits(clues, source)]
    return _joining([*_in_columns(clues, headings), *in_names, *fused], taken)


def with_occasions(clues: Clues) -> list[Suspect]:
    """Return the groupings that join speakers in ``clues`` whose names differ only in a task or visit."""
    whole = clues.names["speaker"]
    spelt = list(map(words, whole))
    if not any(word in OCCASIONS for name in spelt for word in name):
        return []

    def only_occasions(one: Suspect) -> bool:
        span = one.setting.partition(":")[2]
        differing = (_differing([whole[index] for index in group], span) for group in one.groups)
        return all(word in OCCASIONS for found in differing for word, _ in found)

    return _joining(sorted(filter(only_occasions, _in_names(clues, "speaker")), key=lambda one: len(one.groups)), spelt)


def holds_topics(clues: Clues, heading: str) -> bool:
    """Say whether the person column of ``clues`` with this ``heading`` may hold the subject of the talk instead."""
    cells = clues.columns[heading]
    if key(heading) not in ("subject", "subjects") or not _repeats(groups := grouped(cells)):
        return False
    worded = all(is_occasion(cell) or not re.search(r"(?<!topic)\d", key(cell)) for cell in cells)
    return worded and not _like_people(groups, clues.rows, identifier=True)


def _joining(found: Sequence[Suspect], taken: Sequence[object]) -> list[Suspect]:
    """Return, once each, those groupings in ``found`` that join rows which are ``taken`` for different people."""
    distinct: dict[str, Suspect] = {}
    for one in found:
        if any(len({taken[index] for index in group}) > 1 for group in one.groups):
            distinct.setdefault(str(one.groups), one)
    return list(distinct.values())


def _in_columns(clues: Clues, headings: Sequence[str]) -> Iterator[Suspect]:
    for heading in headings:
        cells = [cell for cell in clues.columns[heading] if cell]
        said = set(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)))
        named, shared = bool(said & IDENTIFIERS) and not {"number", "of"} <= said, bool(said & SHARED)
        measured = any(re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*", cell) or len(cell) > LONGEST_NAME for cell in cells)
        dated = any(map(DATE.match, cells)) and not said & {"dob", "born"}
        if (shared or measured or dated) and not named or said & NOT_PEOPLE and not said & PERSON_WORDS:
            continue
        coded = all(re.fullmatch(r"[^\W\d]+[- ]?\d[\w-]*", cell) for cell in cells)
        groups = grouped(clues.columns[heading])
        full = named or len(cells) > 0.8 * len(clues.rows)  # what only patients have agrees with the class of itself
        if full and _like_people(groups, clues.rows, (named or coded) and not shared, lenient=named):
            yield Suspect(column_term(heading), groups)
        elif len(groups) == len(cells) and clues.columns[heading][0]:  # merged cells, saved as CSV
            groups = grouped(filled_down(clues.columns[heading]))
            if _like_people(groups, clues.rows, identifier=False) and 2 * _repeats(groups) >= len(groups):
                yield Suspect(column_term(heading, "filled"), groups)


def _in_names(clues: Clues, source: str) -> Iterator[Suspect]:
    whole = clues.names[source]
    shapes = {tuple(part[0].isdigit() for part in parts(name)) for name in whole}
    if len(shapes) > MOST_SHAPES and all(re.fullmatch(r"[^\W_]+|[\da-f-]{36}", name) for name in whole):
        yield from _in_span(clues, source, "", False)  # random codes share parts by chance
        return
    most = min(max(len(parts(name)) for name in whole), MOST_PARTS)
    spans = [f"{a}-{b}" if a < b else str(a) for a in range(1, most + 1) for b in range(a, most + 1)]
    own = classes(clues.rows)
    restarts = any(len({own[index] for index in group}) > 1 for group in grouped(whole))
    for span in ("", *spans, *(f"last{count}" for count in range(1, min(most, 4)))):
        yield from _in_span(clues, source, span, restarts)


def _in_digits(clues: Clues, source: str) -> Iterator[Suspect]:
    """Find numbers whose last digits count a person's visits, as in 1011, 1012 and 1021."""
    for digits in (1, 2):
        heads, tails = zip(*(cut(name, digits) for name in clues.names[source]), strict=True)
        if not all(heads) or len({words(head)[-1] for head in heads}) < SEVERAL:
            return
        if digits == 1:
            starts = {"0", "1"} <= set(tails) or {"1", "2"} <= set(tails)
            counted = starts and fmean(int(tail) > MOST_VISITS for tail in tails) <= 0.05
        else:  # which may be months, such as 00, 06 and 12
            counted = len(set(tails)) <= MOST_VISITS
        if counted and _like_people(groups := grouped(heads), clues.rows, identifier=True, lenient=True):
            yield Suspect(f"{source}:cut{digits}", groups)


def _in_span(clues: Clues, source: str, span: str, restarts: bool) -> Iterator[Suspect]:
    """Judge the parts ``span`` of the names in ``source``. With ``restarts``, some whole names lie in two classes."""
    term, whole = f"{source}:{span}" if span else source, clues.names[source]
    pieces = clues.term(term)
    groups = grouped(pieces)
    if not _many_and_small(groups) or 2 * sum(_names_no_one(pieces[group[0]]) for group in groups) > len(groups):
        return
    repeated = [group for group in groups if len(group) > 1]
    values = [pieces[group[0]] for group in repeated]
    differing = [_differing([whole[index] for index in group], span) for group in repeated]

    def differ_by(known: set[str]) -> bool:
        return 2 * sum(any(word in known for word, _ in one) for one in differing) > len(differing)

    if chosen(span).start:  # the end of a name is often a serial number, which leeds_01 and york_01 share
        code = all(re.fullmatch(r"[^\W\d_]+\d+", value) for value in values)
        code &= not any(is_occasion(value) or words(value)[0] in {*SHARED, *SEXES} for value in values)
        word = all(value.isalpha() and len(value) > 2 for value in values)
        usual = 2 * len(repeated) > len(groups)
        only_occasions = all(word in OCCASIONS for one in differing for word, _ in one)
        by_occasion = differ_by(OCCASIONS) and (code or usual or only_occasions)
        if not (by_occasion or ((code or word) and not differ_by(CATEGORIES | PLACES))):
            return
    numbered = all(any(map(str.isdigit, value)) for value in values)
    # p01_cookie and p01_recall, 002-0 and 002-1, or ann and ann_2 leave little doubt, whatever their labels.
    counted = all(one and all(not word and len(number) == 1 for word, number in one) for one in differing)
    extended = bool(span) and all(any(pieces[index] == whole[index] for index in group) for group in repeated)
    evident = differ_by(OCCASIONS) or (counted and (numbered or extended))
    if restarts and span and not _alike(groups, clues.rows, 0.5):  # each class numbers its people from the start
        within = grouped(clues.people(f"class,{term}"))
        if _many_and_small(within) and (evident or numbered) and len(groups) >= max(map(len, within)):
            yield Suspect(f"class,{term}", within)
    if evident and len(groups) >= max(map(len, groups)):
        yield Suspect(term, groups)
    elif not all(SHORT_DATE.fullmatch(pieces[group[0]]) for group in groups):
        serial = restarts and not span and any(words(value)[-1] == "1" for value in values)
        lenient = all(words(value)[-1].isdigit() for value in values)
        dated = all(one and all(DATE.fullmatch(number or word) for word, number in one) for one in differing)
        if _like_people(groups, clues.rows, (numbered or dated) and not serial, lenient):
            yield Suspect(term, groups)


def _names_no_one(name: str) -> bool:
    """Say whether ``name`` is a date, or is made of words for classes, tasks and places, such as AD_site2."""
    said = words(name)
    own = [
        word
        for before, word in pairwise(("", *said))
        if not (before in PLACES and (word.isdigit() or len(word) == 1)) and word not in CATEGORIES | PLACES | OCCASIONS
    ]
    return not own or bool(DATE.search(name))


def _differing(names: list[str], span: str) -> set[tuple[str, str]]:
    """Return what differs among ``names`` outside ``span``: words, and numbers with the word that they follow."""
    rests = []
    for name in names:
        rest = [part[0].casefold() for part in parts(name)]
        inside = range(len(rest))[chosen(span)]
        rest[inside.start : inside.stop] = [""]
        pairs = pairwise(("", *rest))
        rests.append(
            {
                ("" if before.isdigit() or len(word) > 2 else before, word) if word.isdigit() else (word, "")
                for before, word in pairs
            }
        )
    return set.union(*rests) - set.intersection(*rests)


def _repeats(groups: list[list[int]]) -> int:
    return sum(len(group) - 1 for group in groups)


def _many_and_small(groups: list[list[int]], many: int = SEVERAL) -> bool:
    sizes = [len(group) for group in groups]
    return len(sizes) > 1 and 1 < max(sizes) <= max(sum(sizes) / 3, 2) and len(sizes) >= min(max(sizes), many)


def _like_people(groups: list[list[int]], rows: Sequence[Row], identifier: bool, lenient: bool = False) -> bool:
    """Judge a grouping. One repeat of an ``identifier`` counts, while other values must repeat as a rule.

    With ``lenient``, a few repeats may cross classes, since those who come back may be those who have declined.
    """
    if not _many_and_small(groups, SEVERAL if identifier else MANY):
        return False
    repeated = [group for group in groups if len(group) > 1]
    if identifier:
        return _alike(groups, rows, None if lenient and 4 * len(repeated) <= len(groups) else 0.5)
    usual = 2 * sum(map(len, repeated)) >= len(rows)
    adjacent = all(group[-1] - group[0] == len(group) - 1 for group in repeated)
    return len(repeated) >= (3 if usual else 2) and (usual or adjacent) and _alike(groups, rows, 0.25)


def _alike(groups: list[list[int]], rows: Sequence[Row], share: float | None) -> bool:
    """Say whether recordings in a group agree. They may differ in class a ``share`` as often as any two, or at will."""
    pairs = [pair for group in groups for pair in combinations(group[:MANY] + group[MANY:][-MANY:], 2)]
    own = classes(rows)
    for traits, allowed in ((own, share), ([row.sex for row in rows], 0.25)):
        counts = Counter(trait for trait in traits if trait is not None)
        chance = 1 - sum((count / counts.total()) ** 2 for count in counts.values())
        differ = [traits[a] != traits[b] for a, b in pairs if traits[a] is not None and traits[b] is not None]
        if allowed is not None and differ and fmean(differ) > allowed * chance:
            return False
    scores = [None if any(own) or share is None else row.score for row in rows]
    spread = pstdev([score for score in scores if score is not None] or [0])
    for numbers, allowed in (([row.age for row in rows], YEARS_APART), (scores, 0.6 * spread)):
        gaps = [abs(x - y) for a, b in pairs if (x := numbers[a]) is not None and (y := numbers[b]) is not None]
        if gaps and fmean(gaps) > allowed:
            return False
    return True
