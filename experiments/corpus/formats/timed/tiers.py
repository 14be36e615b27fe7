"""Reads Praat's TextGrids and ELAN's files, in which timed text lies on named tiers."""

import re
from bisect import bisect_right
from collections import defaultdict
from pathlib import Path

from experiments.corpus.formats.marks import Turn, complement, length, named_keys
from experiments.corpus.formats.plain.lines import Line
from experiments.corpus.formats.plain.turns import PLAIN
from experiments.corpus.formats.plain.wording import role
from experiments.corpus.formats.tables import key
from experiments.corpus.formats.timed.cues import numbered_turns
from search_spaces.errors import InputError

Tiers = dict[str, list[tuple[float, float, str]]]  # Each tier's intervals, as a start, an end and text.

# In the order of preference, for a speaker who has several.
TEXT = ("utterance", "utt", "sentence", "transcript", "transcription", "text", "tx", "speech", "default", "word", "")
NOTES = re.compile(
    r"%.*|(?:phone|phoneme|syllable|comment|note|noise|event|gesture|gaze|translation|gloss|pos|ref|task|pause|silence)s?",
    re.IGNORECASE,
)
SILENCES = ("sil", "sp", "silent", "#", "<p:>", "<eps>")


def read_textgrid(path: Path, code: str | None) -> list[Turn]:
    """Read the TextGrid at ``path``. ``code`` is the name of the participant's tier, if that is no known role."""
    from praatio import textgrid

    try:
        grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False, reportingMode="silence")
    except Exception:  # It raises many kinds, and their messages may quote the speech.
        raise InputError(
            f"{path}: this is not a TextGrid in a text format, with a different name for each tier"
        ) from None
    return _turns({one.name: list(one.entries) for one in grid.tiers if one.tierType == "IntervalTier"}, path, code)


def read_elan(path: Path, code: str | None) -> list[Turn]:
    """Read the ELAN file at ``path``. ``code`` is the participant's name or tier, if that is no known role."""
    from pympi.Elan import Eaf

    tiers: Tiers = {}
    try:
        document = Eaf(str(path), suppress_version_warning=True)
        for name in document.get_tier_names():
            about = document.get_parameters_for_tier(name)
            parent, person = about.get("PARENT_REF"), about.get("PARTICIPANT")
            (who, kind), rows = _parts(name), document.get_annotation_data_for_tier(name)
            if not parent or (_parts(parent)[1] == "ref" and kind in TEXT):  # Other dependent tiers are notes.
                title = f"{person} - {kind}" if person and not (role(who) or key(who) in named_keys(code)) else name
                tiers[name if title in tiers else title] = [(row[0] / 1000, row[1] / 1000, row[2]) for row in rows]
    except Exception:  # It raises the bare kind.
        raise InputError(f"{path}: this is not an ELAN file in which every annotation has its times") from None
    return _turns(tiers, path, code)


def _parts(name: str) -> tuple[str, str]:
    """Return whose a tier is and what it holds, from a name such as "Anna", "words", "Anna - words" or "tx@Anna"."""
    pieces = re.split(r"\s*@\s*|\s+-\s*|[-_ ](?=[a-z]+$)", name.strip())
    for piece in pieces:
        if (kind := key(piece).removesuffix("s")) in TEXT[:-1] or NOTES.fullmatch(kind := piece.lower()):
            return " ".join(other for other in pieces if other is not piece), kind
    return name.strip(" -"), ""


def _turns(tiers: Tiers, path: Path, code: str | None) -> list[Turn]:
    choices = defaultdict(list)
    for name, intervals in tiers.items():
        (who, kind), spoken = _parts(name), [one for one in intervals if one[2].strip() not in ("", *SILENCES)]
        if spoken and kind in TEXT:
            choices[who].append((TEXT.index(kind), sorted(spoken)))
    speech = {who: min(found)[1] for who, found in choices.items()}
    if "" in speech and (naming := next((who for who in speech if key(who) in ("speaker", "speakers")), None)):
        speech = _by_naming_tier(speech[""], speech[naming], path)
    if len(speech) == 1 and not (role(only := next(iter(speech))) or key(only) in named_keys(code)):
        speech = {"": speech[only]}  # Its text may still have tags.
    elif "" in speech:
        raise InputError(f"{path}: one tier of text is named after no speaker. Rename it, or call it 'notes'.")
    rows = sorted((start, end, who, text) for who, intervals in speech.items() for start, end, text in intervals)
    lines = [
        Line(number, " ".join(text.translate(PLAIN).split()), False, speaker=who or None, span=(start, end))
        for number, (start, end, who, text) in enumerate(rows, 1)
    ]
    if not code and len(speech) > 1 and not all(map(role, speech)):
        raise InputError(
            f"{path}: cannot tell which tier is the participant's. Choose from {', '.join(sorted(speech))} with "
            "--set data.participant=TIER."
        )
    turns = numbered_turns(lines, path, code, "interval")
    _refuse_notes(speech, turns, path)
    return turns


def _by_naming_tier(texts: list[tuple[float, float, str]], names: list[tuple[float, float, str]], path: Path) -> Tiers:
    """Divide the ``texts`` among the speakers that another tier ``names`` at their middles."""
    found, starts = defaultdict(list), [start for start, _, _ in names]
    for start, end, text in texts:
        if (at := bisect_right(starts, middle := (start + end) / 2) - 1) < 0 or names[at][1] < middle:
            raise InputError(f"{path}: the speaker tier names nobody at {middle:.1f} s, where there is text")
        found[names[at][2].strip()].append((start, end, text))
    return found


def _refuse_notes(speech: Tiers, turns: list[Turn], path: Path) -> None:
    """Refuse a tier that would be cut out as someone else's speech, though it mostly lies over the participant's."""
    own = {span for turn in turns if turn.participant for span in turn.spans}
    last = max((end for intervals in speech.values() for _, end, _ in intervals), default=0)
    free = complement(own, last)
    others = {turn.speaker for turn in turns if not turn.participant}
    for who in (who for who in speech if who in others and not role(who)):
        spans = tuple((start, end) for start, end, _ in speech[who])
        shared = length(complement([*free, *complement(spans, last)], last))
        if 2 * shared > min(length(spans), last - length(free)):
            raise InputError(
                f"{path}: the tier {who} lies over the participant's. If it is no speaker, call it 'notes'."
            )
