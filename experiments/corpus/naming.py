"""What tables, figures and model cards call the classes or the score: the corpus's own words, where it has any."""

from collections import Counter
from collections.abc import Sequence

from experiments.corpus.recording import DIAGNOSES, Recording
from experiments.corpus.splits import FEWEST_SPEAKERS, target

USUAL = {"binary": ("control", "case"), "three-class": DIAGNOSES, "mmse": ("score",)}
MOST_NAMES = 3  # that are joined to name one class


def outcome_names(recordings: Sequence[Recording], task: str) -> tuple[str, ...]:
    """Return the name of each class of the ``task`` among ``recordings``, or else that of the score."""
    if task == "mmse":
        return (next((one.score_name for one in recordings if one.score_name), USUAL[task][0]),)
    names = tuple(
        _name([one for one in recordings if target(one, task) == value]) or usual
        for value, usual in enumerate(USUAL[task])
    )
    return names if len({name.casefold() for name in names}) == len(names) else USUAL[task]


def _name(recordings: Sequence[Recording]) -> str | None:
    """Join the names in one class. One that only a person or two have is left unsaid, since it could point to them."""
    spelt = {(one.class_name or "").casefold(): one.class_name for one in reversed(recordings)}
    counts = Counter(name for _, name in {(one.speaker, (one.class_name or "").casefold()) for one in recordings})
    common = sorted(name for name, count in counts.items() if name and (count >= FEWEST_SPEAKERS or len(counts) == 1))
    if not 0 < len(common) <= MOST_NAMES:
        return None
    return " or ".join([*(str(spelt[name]) for name in common), *["other"] * (len(common) < len(counts))])


def subject(names: Sequence[str]) -> str:
    """Return what a model with these outcome ``names`` predicts, as a caption says it."""
    return f"{names[1]} against {names[0]}" if len(names) == 2 else ", ".join(names)
