"""Finds the tags that say who speaks in a plain-text transcript.

A name before a colon is a tag unless it reads as speech. The other styles, such as ``[Anna] hello`` and ``Q. hello``,
could each be speech on one line, so they count only where the file as a whole shows that it uses them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from experiments.corpus.formats.plain.lines import STAMP, Line, is_certain
from experiments.corpus.formats.plain.wording import EVENTS, SPOKEN, header_terms, is_name, is_unmistakable, role
from experiments.corpus.formats.tables import key

REMARK = (
    r"\([^()]{0,2000}\)|\[[^\[\]]{0,2000}\]|\{[^{}]{0,2000}\}|（[^（）]{0,2000}）|【[^【】]{0,2000}】|<[^<>\s]{1,40}>"
)
WRAPPED = 40  # A line of this many characters may have been broken by an editor in the middle of a sentence.
LONGEST_NAME = 4  # More words than this before a colon are speech, unless they recur or are written as a name.

_WORD = r"""(?![-_#])[^\s:：,;!?()\[\]<>{}*|="。，？！【】（）]{1,40}?"""
_NAME = rf"(?P<name>{_WORD}(?:,? #?{_WORD}){{0,6}}?)"
_START = rf'^[-*_#>•"\s]{{0,12}}(?:(?:{STAMP}|\d+[.)]?)[-|\s]+)?[*_]{{0,2}}'
_TIME = rf"(?P<time>[-,|@\s]{{0,9}}[\[(]?{STAMP}[\])]?)"
_BRACKETED = rf"[\[(<【（]\s*(?:{STAMP}[-\s]+)?{_NAME}(?:[-,\s]+{STAMP})?:?\s*[\])>】）]"
_COLON = rf"[*_]*(?:\s*(?:{REMARK}))?{_TIME}?[*_]*\s*(?:：|:(?!//)(?!(?<=\d:)\d))[*_]*"
COLON_STYLES = [re.compile(_START + name + _COLON) for name in (_BRACKETED, _NAME)]
OTHER_STYLES = {
    "timed": re.compile(rf"{_START}{_NAME}[*_]*(?: (?:{REMARK}))??(?=[-,|@\s\[(]){_TIME}[*_]*(?:\s*-+\s|\s|$)"),
    "bracketed": re.compile(rf"{_START}{_BRACKETED}{_TIME}?"),
    "alone": re.compile(rf"{_START}{_NAME}[*_]*$"),
    "marked": re.compile(rf"{_START}{_NAME}[*_]*(?P<mark>\s+-+(?=\s|$)|-+\s|[.,]\s|\s*[>;)=|]|\s*\t|\s\s+|\*\*\s)"),
    "spaced": re.compile(rf"{_START}(?P<name>{_WORD}(?: \d\d?)?)\s"),
}
_LETTERS = r"[\w\u0300-\u036f\u0900-\u0eff]{1,30}"  # Vowel signs are not word characters to ``re``.
_INLINE = re.compile(rf"{REMARK}|(?<!\w)(?P<name>(?:{_LETTERS}\.? )?{_LETTERS})[ \t]*(?:(?<!\d):|:(?!\d)|：)")
_ALWAYS_INLINE = ("Pat", "Oth", "PAR", "INV", "Participant", "Interviewer", "Investigator", "Examiner")

Candidates = dict[int, re.Match[str]]  # The possible tags of one style, by the index of their line.


def find_tags(lines: list[Line], named: Collection[str]) -> None:
    """Move the tag that starts each line from its ``text`` to its ``speaker``.

    Args:
        lines: The transcript's lines, which are changed in place.
        named: The keys of the tags that ``data.participant`` gives.
    """
    found = [next(filter(None, (style.match(line.text) for style in COLON_STYLES)), None) for line in lines]
    counts = Counter(key(match["name"]) for match in found if match)
    tagged = any(_is_known(match["name"], named) for match in found if match)
    quoted = {match for match in found if match and _quotes_full_name(match["name"])}
    for at, (line, match) in enumerate(zip(lines, found, strict=True)):
        if match and line.speaker is None:
            wrapped = at > 0 and not line.gap and _runs_on(lines[at - 1].text)
            certain = key(match["name"]) in named or len(quoted) > 1 and match in quoted
            if certain or _is_tag(match, counts[key(match["name"])] > 1, wrapped, tagged):
                _take(line, match)
    for style, pattern in OTHER_STYLES.items():
        groups = defaultdict[str, Candidates](dict)
        matches = {at: pattern.match(line.text) for at, line in enumerate(lines) if line.speaker is None}
        headed = style == "timed" and _heads_turns([match for match in matches.values() if match], lines)
        for at, match in matches.items():
            if match and (_may_be_tag(match["name"], named) or headed and match.end() == len(match.string)):
                groups[match.groupdict().get("mark", "").strip()][at] = match
        for group in groups.values():
            for at, match in _confirmed(style, group, lines, named).items():
                _take(lines[at], match)


def split_at_inner_tags(lines: list[Line], named: Collection[str]) -> list[Line]:
    """Return the lines, split wherever a tag and a colon start a new turn in the middle of one.

    Args:
        lines: The transcript's lines, whose leading tags have been found.
        named: The keys of the tags that ``data.participant`` gives.
    """
    tags = {line.speaker for line in lines if line.speaker}
    result = []
    for line in lines:
        text, start = line.text, 0
        for match in _INLINE.finditer(text):
            words = (match["name"] or "").split()
            for name in dict.fromkeys((" ".join(words), *words[-1:])) if words else ():
                begin = match.end("name") - len(name)
                if _starts_turn(name, text[max(start, begin - 12) : begin], tags, named):
                    result.append(replace(line, text=text[start:begin]))
                    line, start = replace(line, speaker=name, gap=False), match.end()
                    break
        result.append(replace(line, text=text[start:]))
    return result


def _take(line: Line, match: re.Match[str]) -> None:
    line.speaker, line.text = match["name"].strip("_. ").removesuffix(" said"), line.text[match.end() :].strip()


def _quotes_full_name(name: str) -> bool:
    """Tell whether a line starts as in ``Anna Berg said:``, which heads each turn in some exports."""
    who = name.removesuffix(" said")
    return who != name and " " in who and is_name(who)


def _runs_on(text: str) -> bool:
    return len(text) >= WRAPPED and text[-1] not in ".?!"


def _is_tag(match: re.Match[str], repeated: bool, wrapped: bool, tagged: bool) -> bool:
    """Tell whether what stands before a line's first colon is a tag or a header's field, rather than speech.

    Args:
        match: The start of the line, up to the colon.
        repeated: Whether another line starts in the same way.
        wrapped: Whether the line may continue a sentence that an editor broke.
        tagged: Whether the file has tags that are certain, which makes one more likelier.
    """
    name, rest = re.sub(r"(?i) no\.?$", "", match["name"]), match.string[match.end() :]  # As in "Hospital no:".
    if wrapped and name.islower() and not repeated:
        return bool(role(name) == "participant" or is_unmistakable(name))
    speaker = name.removeprefix("the ").removesuffix(" said")
    if role(name) or is_unmistakable(speaker) or re.fullmatch(r"[A-Z]\d*|Me|You", name):
        return True
    if name.islower() and rest[:1].isalpha() and match[0].endswith(":") and not repeated:
        return False  # A colon within a word marks a drawn-out sound.
    if re.fullmatch(r"[a-z]\d*", name) or header_terms(name):
        return True
    if SPOKEN.search(name) and not any(role(word) for word in name.split()[1:2] if word.istitle()):
        return False
    if len(name.split()) > LONGEST_NAME:
        return repeated and name[0].isupper() or is_name(name)
    likely = repeated or tagged and not wrapped or " " not in name
    return is_name(name.title() if likely else name) or any(map(role, name.split()))


def _heads_turns(matches: list[re.Match[str]], lines: list[Line]) -> bool:
    """Tell whether the same words and a time stand above several turns, which shows them to be a name of any shape."""
    names = Counter(match["name"] for match in matches if match.end() == len(match.string))
    alternate = 2 * sum(bool(re.search(rf"{STAMP}\W*$", line.text)) for line in lines) <= len(lines)
    return alternate and any(count > 1 and not SPOKEN.search(name) for name, count in names.items())


def _may_be_tag(name: str, named: Collection[str]) -> bool:
    if _is_known(name, named):
        return True
    return is_name(name) and name[0].isalpha() and name[-1] != "." and not (EVENTS.search(name) or header_terms(name))


def _confirmed(style: str, group: Candidates, lines: list[Line], named: Collection[str]) -> Candidates:
    """Return those of one style's candidates that are tags, judging by how the whole file uses the style."""
    roles = {name for match in group.values() if _is_known(name := match["name"], named)}
    sure = any(is_unmistakable(name) or len(name) > 1 and not role(name) for name in roles)
    if style == "timed":
        return _confirmed_before_times(group, lines, roles)
    if style == "spaced":
        return _confirmed_before_spaces(group, lines, roles)
    if style == "alone":
        return _confirmed_headings(group, lines, roles, sure)
    counts, mark = (
        Counter(match["name"] for match in group.values()),
        next(iter(group.values())).groupdict().get("mark"),
    )
    elsewhere = {line.speaker for line in lines if line.speaker and role(line.speaker)}
    paired = _both_sides(roles) and not elsewhere
    if "," in (mark or ""):  # People are addressed so: "Doctor, I forget."
        return group if (paired or sure) and len(group) == len(lines) > 1 else {}
    letters = sum(bool(re.fullmatch(r"[A-Z]\d*", name)) for name in counts) > 1
    regular = (letters or _recur(counts)) and 2 * len(group) >= len(lines) and not elsewhere
    if sure or paired or regular or len(counts) == 2 and len(group) == len(lines):
        return group
    slips = roles if style == "bracketed" else set() if "." in (mark or "") else elsewhere
    return {at: match for at, match in group.items() if match["name"] in slips}


def _confirmed_before_times(group: Candidates, lines: list[Line], roles: set[str]) -> Candidates:
    """Confirm tags such as ``Anna 0:03``, unless they are short utterances that, like the rest, end in their time."""
    group = {at: match for at, match in group.items() if role(match["name"]) or not _ends_like_the_next(at, lines)}
    return group if any(match["name"] in roles or is_certain(match["time"]) for match in group.values()) else {}


def _confirmed_before_spaces(group: Candidates, lines: list[Line], roles: set[str]) -> Candidates:
    """Confirm tags that only a space parts from the speech: roles on both sides, numbered speakers, or capitals."""
    names = {name for name in roles if not name.islower() and len(name) > 1 and name[-1].isalnum()}
    if sum(is_unmistakable(name) and name[-1].isdigit() for name in names) < 2:
        if not _both_sides(names):
            names = {
                match["name"] for match in group.values() if match["name"].isupper() and not match.string.isupper()
            }
            names = {name for name in names if not SPOKEN.search(name.title()) or len(name) == 1}
        used = [at for at, match in group.items() if match["name"] in names]
        if len(names) < 2 or not names - {"I", "A"} or 3 * len(used) < 2 * len(lines):
            return {}
    return {at: match for at, match in group.items() if match["name"] in names}


def _confirmed_headings(group: Candidates, lines: list[Line], roles: set[str], sure: bool) -> Candidates:
    """Confirm tags on lines of their own, which the words of a fluency task resemble."""
    headings = {at: match for at, match in group.items() if at + 1 < len(lines) and lines[at + 1].speaker is None}
    apart = [at for at in headings if at + 1 not in group]
    counts = Counter(group[at]["name"] for at in apart)
    timed = {at for at in apart if lines[at].timed and not lines[at + 1].timed}
    regular = len(apart) == len(group) and 4 * len(group) >= len(lines) and min(group) < 3
    paragraphs = len(counts) > 1 and all((lines[at].gap or not at) and not lines[at + 1].gap for at in apart)
    sentences = any(len(lines[at + 1].text.split()) > 2 for at in apart)
    paired = _both_sides({name for name in roles if not name.islower()})
    if not (sure or len(timed) > 1 or sentences and (paired or regular and (_recur(counts) or paragraphs))):
        return {}
    return {
        at: match
        for at, match in headings.items()
        if regular or at in timed or match["name"] in roles or counts[match["name"]] > 1
    }


def _is_known(name: str, named: Collection[str]) -> bool:
    return bool(key(name) in named or role(name) or is_unmistakable(name))


def _both_sides(names: set[str]) -> bool:
    return {role(name) for name in names} >= {"participant", "other"}


def _recur(counts: Counter[str]) -> bool:
    return len(counts) > 1 and max(counts.values()) > 1


def _ends_like_the_next(at: int, lines: list[Line]) -> bool:
    """Tell whether a line and the next both end in a time, as where every utterance is followed by its own."""
    return all(re.search(rf"{STAMP}\W*$", line.text) for line in lines[at : at + 2])


def _starts_turn(name: str, before: str, tags: set[str], named: Collection[str]) -> bool:
    """Tell whether a name and a colon in the middle of a line are a tag, given the text just before them."""
    if name in _ALWAYS_INLINE:
        return True
    if name.isdigit():
        return False
    if (
        "." in name
        and name not in tags
        or re.search(r"\b(?:the|an?|my|his|her|our|your|el|la|le|der|die)\s+$", before, re.IGNORECASE)
    ):
        return False
    sentence_start = bool(re.search(r"[.?!。？！)\]]\s*$|\t\s*$|\s\s$", before))
    if name in tags or is_unmistakable(name) or key(name) in named and len(name) > 1:
        return True
    if role(name):
        return sentence_start and not name.islower() or any(tag.islower() == name.islower() for tag in tags)
    strangers = any(role(tag) is None for tag in tags)
    return strangers and is_name(name) and (sentence_start or len(name) == 1)
