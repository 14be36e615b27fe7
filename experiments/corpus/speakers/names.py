"""Take people's names and file names apart, and know the words in them that name no person."""

import re

from experiments.corpus.formats.reading import folded

DATE = re.compile(r"(?:19|20)\d\d[-_./]?[01]\d[-_./]?[0-3]\d(?!\d)|\d\d?[-_./]\d\d?[-_./](?:19|20)\d\d(?!\d)")

# Folders that sort files by kind, and say nothing about who speaks.
KINDS = {"audio", "audios", "recordings", "media", "text", "texts", "transcript", "transcripts", "transcription"}
KINDS |= {
    "transcriptions",
    "cha",
    "chat",
    "txt",
    "wavs",
    "data",
    "video",
    "videos",
    "wav",
    "flac",
    "m4a",
    "ogg",
    "opus",
}
KINDS |= {"mp3", "aac", "aiff", "aif", "wma", "webm", "mp4", "mov", "mkv", "avi", "srt", "vtt", "docx", "textgrid"}
# Words that tell one person's recordings apart: tasks, visits and takes.
OCCASIONS = {"cookie", "theft", "cookietheft", "picture", "description", "fluency", "animals", "semantic", "phonemic"}
OCCASIONS |= {"recall", "story", "cinderella", "sentence", "sentences", "reading", "naming", "interview", "vowel"}
OCCASIONS |= {"conversation", "spontaneous", "ctd", "pft", "sft", "task", "visit", "session", "ses", "v", "t", "wave"}
OCCASIONS |= {"baseline", "followup", "follow", "up", "retest", "pre", "post", "year", "month", "week", "day", "time"}
OCCASIONS |= {"timepoint", "take", "part", "trial", "run", "chunk", "segment", "seg", "repeat", "copy"}
# Words for what many people share.
PLACES = {"site", "centre", "center", "clinic", "hospital", "ward", "cohort", "batch", "group", "room", "fold"}

_LETTER = r"[^\d\s_.,/#()\[\]\u2010-\u2015-]"
_TASK = "|".join(sorted(word for word in OCCASIONS if len(word) > 5 or word == "visit"))  # too long to occur by chance
PART = re.compile(rf"{DATE.pattern}|\d+|{_LETTER}+?(?=(?i:{_TASK}))|{_LETTER}+")  # SmithCookie has two parts


def parts(name: str) -> list[re.Match[str]]:
    """Return the parts of ``name``, which are its runs of letters, its runs of digits and its dates."""
    return list(PART.finditer(name))


def words(name: str) -> tuple[str, ...]:
    """Return the parts of ``name`` without letter case and leading zeros, so that P 01, p1 and p_001 are equal."""
    found = PART.findall(folded(re.sub(r"^(\d+)[.,]0+$", r"\1", name)))
    return tuple(word.lstrip("0") or "0" if word.isdigit() else word for word in found)


def chosen(span: str) -> slice:
    """Return the parts that a ``span`` of data.speaker stands for. It is empty or has the form 2, 1-3 or last2."""
    if span.startswith("last"):
        return slice(-int(span.removeprefix("last")), None)
    first, _, last = span.partition("-")
    return slice(int(first) - 1, int(last or first)) if span else slice(None)


def cut(name: str, digits: int) -> tuple[str, str]:
    """Split ``name`` before the final ``digits`` of its last number. Both are blank if that number is too short."""
    found = re.fullmatch(rf"(.*\d)(\d{{{digits}}})\D*", name)
    return (found[1], found[2]) if found else ("", "")


def piece(name: str, span: str) -> str:
    """Return the stretch of ``name`` that holds the parts in ``span``, which is blank if it has no such parts.

    A ``span`` such as cut1 stands for all that comes before so many final digits of the name's last number.
    """
    if not span:
        return name
    if span.startswith("cut"):
        return cut(name, int(span.removeprefix("cut")))[0]
    found = parts(name)[chosen(span)]
    return name[found[0].start() : found[-1].end()] if found else ""


def is_occasion(name: str) -> bool:
    """Say whether ``name`` is that of a task or a visit, such as Cookie Theft or visit 2."""
    letters = [word for word in words(name) if not word.isdigit()]
    return bool(letters) and letters[0] in OCCASIONS and all(word in OCCASIONS or len(word) == 1 for word in letters)
