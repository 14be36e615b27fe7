"""Removes a plain-text transcript's headers, titles and footers, which may give the diagnosis away."""

import re

from experiments.corpus.formats.plain.lines import Line
from experiments.corpus.formats.plain.tags import REMARK
from experiments.corpus.formats.plain.wording import FREE_FIELDS, PERSONAL, SPOKEN, header_terms, is_name, role

_RULE = re.compile(r"(?:[-=_*~#] ?){3,}|```\w*")
_FOOTER = re.compile(
    r"""\W*(?:
    (?:\w+\ ){0,2}(?:transcri(?:bed|pts?|ption)|subtitle[sd]|caption(?:s|ed|ing))\b.{0,60}\b(?:by|with|using)\b.{0,150}
    |(?:transcri(?:t|to|pci[óo]n|ption)|transkri\w+|sous-titres|subtítulos|untertitel)\b.{0,40}\b(?:par|por|von|mit)\b.*
    |(?:automatically\ |auto-?)?(?:generated|powered|created|exported)\ (?:by|with|using)\ (?-i:[A-Z]).{0,60}
    |(?:end|start|beginning)\ of\ (?:the\ )?(?:transcript\w*|recording|interview|audio|file|session|tape)\b[\W\d]*
    |(?:recording|transcript|audio|interview)\ (?:ends|ended|starts|begins)\W*|(?-i:END)\W*|confidential\W*
    |(?-i:[A-Z]).{0,60}\ (?:started|stopped)\ transcription
    |thank\ you\ for\ (?:using|choosing)\ (?-i:[A-Z]).{0,60}
    |(?:transcribed\ |copyright\ |©|https?://|www\.).{0,150})""",
    re.IGNORECASE | re.VERBOSE,
)
_TECHNICAL = re.compile(
    r"(?<![A-Za-z])(?:(?<![A-Z] )(?:AD|HC)(?! [A-Z]{2})|(?i:mci|mmse|moca|cdr|dx|probable ?ad|transcri(?:pt|be)\w*))"
    r"(?![A-Za-z])|https?://|www\.|©"
    r"|^(?i:diagnos\w+|(?:the )?(?:participant|interviewer|examiner|investigator)|subject"
    r"|(?:the )?patient (?:is|was|has)|(?:an? )?(?:recording of|\d+-year-old))(?: -+)? \w"
    r"|(?i:patient|participant|subject|speaker) with (?i:dementia|alzheimer|mild|probable)"
)
_ILLNESS = re.compile(r"alzheimer|dementia|diagnos|control group|healthy control|cookie theft|诊断|痴呆", re.IGNORECASE)
_DATE_OR_ID = re.compile(
    r"\b\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b|\b[A-Za-z]+[-_]?\d{2,}|\b0\d{2,}\b|\.(?:wav|mp3|m4a|mp4)\b"
)


def without_headers(lines: list[Line]) -> tuple[list[Line], set[int]]:
    """Drop those of ``lines`` that are surely not speech.

    Returns:
        The other lines, and the numbers of those among them that may continue a note or a footer.
    """
    block = _header_block(lines)
    kept: list[Line] = []
    doubtful, unfinished = set(), False
    for at, line in enumerate(lines):
        answers = bool(kept and kept[-1].speaker and not kept[-1].text and kept[-1] is lines[at - 1])
        edge = not kept or at >= len(lines) - 1
        if line.speaker is None and (_RULE.fullmatch(line.text) or _FOOTER.fullmatch(line.text)):
            unfinished = bool(kept)
        elif at < block or _is_field(line) or not answers and _is_header_line(line, edge):
            field = line.speaker or ""
            following = at + 1 < len(lines) and not lines[at + 1].gap
            noted = re.fullmatch(FREE_FIELDS, field, re.IGNORECASE) and field.lower() not in ("task", "title")
            heading = re.search("transcri|interview", field, re.IGNORECASE)
            unfinished = bool(field and not line.text and not heading or noted and following)
        else:
            if unfinished and line.speaker is None:
                doubtful.add(line.number)
            kept.append(line)
            unfinished = False
    return kept, doubtful


def first_in_doubt(lines: list[Line], doubtful: set[int], whole: list[Line]) -> Line | None:
    """Return the first line that would count as the participant's but may be a title or a note, if there is one.

    Args:
        lines: Lines without a tag of their own.
        doubtful: The numbers of the lines that may continue a note or a footer.
        whole: All the transcript's lines.
    """
    worded = [line for line in whole if line.text]
    for line in (line for line in lines if line.text):
        text = re.sub(REMARK, "", line.text).strip()
        clinical = _TECHNICAL.search(text) or _ILLNESS.search(text) and not SPOKEN.search(text)
        narrative = len(text.split()) > 30 or len(whole) == 1 and not _TECHNICAL.match(text)
        if text and line.number in doubtful or clinical and not (narrative or PERSONAL.search(text)):
            return line
        if line is whole[0] and len(worded) > 1 and _is_title(line, worded[1:]):
            return line
        if line is whole[-1] and line.gap and _is_closing_note(text, any(one.speaker for one in whole)):
            return line
    return None


def _is_closing_note(text: str, tagged: bool) -> bool:
    """Tell whether a last line that stands apart holds a date or a code, or starts as a header's field does.

    "Cookie jar" starts so too, so such a start counts only with a number or below ``tagged`` turns.
    """
    field = text[:1].isupper() and text[-1] not in ".?!" and " " in text and header_terms(text.split()[0])
    headed = field and (tagged or any(map(str.isdigit, text)))
    return bool((headed or _DATE_OR_ID.search(text)) and not SPOKEN.search(text))


def _is_field(line: Line) -> bool:
    """Tell whether a line is a header's field with its value, such as "Age: 72"."""
    if line.speaker is None or role(line.speaker) or re.match(r"speaker(?!s| ?id)", line.speaker, re.IGNORECASE):
        return False
    terms = header_terms(line.speaker)
    free = re.search(rf"\b(?:{FREE_FIELDS})$", line.speaker, re.IGNORECASE)
    return bool(terms and (free or header_terms(line.text) is not None or not SPOKEN.search(line.text)))


def _is_header_line(line: Line, edge: bool) -> bool:
    """Tell whether an untagged line is made of a header's terms alone, such as "MMSE 18" or "Diagnosis - AD"."""
    if line.speaker is not None:
        return False
    if edge and re.match(r"#+ ", line.text):
        return True
    if (terms := header_terms(line.text)) is None:
        field, *value = re.split(r"\s*=\s*|\s+-+\s+|\t+", line.text, maxsplit=1)
        kinds = header_terms(field) or []
        labelled = "clinical" in kinds or kinds and edge and field[0].isupper() and not SPOKEN.search(field)
        return bool(value and labelled and len(value[0].split()) <= 6 and not SPOKEN.search(value[0]))
    if "clinical" in terms or _DATE_OR_ID.search(line.text) and (edge or terms):
        return True
    counted = terms and re.search(r"\d", line.text) and (edge or re.match("page", line.text, re.IGNORECASE))
    listed = len({word[0] for word in line.text.lower().split()}) == 1 < len(line.text.split())  # As in a fluency task.
    return bool(counted or edge and len(terms) > 1 and not listed)


def _header_block(lines: list[Line]) -> int:
    """Count the leading lines that form a header in which roles, or unknown fields, are given names as values."""
    count, inside = 0, False
    for at, line in enumerate(lines):
        inside &= not line.gap
        numbered = line.speaker and role(line.speaker) and re.fullmatch(r"[^\s:]*\d[^\s:]*", line.text)
        identified = numbered and (_DATE_OR_ID.search(line.text) or at == 0 and _is_set_apart(lines))
        if _is_field(line) or _is_header_line(line, True) or identified:
            count, inside = at + 1, True
        elif line.speaker is None or not _is_value(line, lines[at + 1 :]):
            break
        elif inside:
            count = at + 1
    return count


def _is_set_apart(lines: list[Line]) -> bool:
    return any(line.gap for line in lines[1:4])


def _is_value(line: Line, rest: list[Line]) -> bool:
    """Tell whether a tag is followed by a name or a value, as in a header, rather than by speech."""
    text, speaker = line.text, line.speaker or ""
    if not text or not rest or text[-1] in "?!。？" or SPOKEN.search(text):
        return False
    if role(speaker):
        return header_terms(text) is not None or text[-1] != "." and is_name(text.replace(",", " "))
    return len(text.split()) <= 4 and len(speaker) > 2 and all(one.speaker != speaker for one in rest)


def _is_title(first: Line, rest: list[Line]) -> bool:
    """Tell whether a file's first line stands apart from the speech after it, as a title or a name would."""
    text, words = re.sub(REMARK, "", first.text).strip(), first.text.split()
    if not text or len(words) > 12 or text[-1] in ".?!,。？！" or PERSONAL.search(text) or first.timed:
        return False
    if _DATE_OR_ID.search(text) and not SPOKEN.search(text) or text.startswith("**"):
        return True
    if not any(
        re.search(r"\s\S+\s|[^\W\x00-\u0dff]{6}", line.text) for line in rest
    ):  # These are the words of a fluency task, one on each line.
        return False
    capitals = [word[0].isupper() for word in words if len(word) > 3]
    if (
        len(words) > 1
        and capitals
        and all(capitals)
        and not rest[0].text.isupper()
        and not SPOKEN.search(text.removeprefix("The "))
    ):
        return len(capitals) > 1 or not SPOKEN.search(text) and rest[0].gap
    alike = rest[0].text[0].isupper() and rest[0].text[-1] not in ".?!" and not SPOKEN.search(rest[0].text)
    apart = rest[0].gap or "a" not in words and (header_terms(words[0]) or header_terms(words[-1]))
    return bool(apart and not text[0].islower() and not SPOKEN.search(text) and not alike)
