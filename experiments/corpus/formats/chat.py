"""Reads TalkBank's CHAT transcripts as the words were spoken, without headers or transcribers' codes."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import pylangacq

from experiments.corpus.formats.marks import MOST, Turn
from experiments.corpus.formats.pauses import MARKS, pause_mark
from search_spaces.errors import InputError

BULLET = re.compile(r"[\x15•][^\x15•]*[\x15•]|(?<!\S)\d+_\d+(?!\S)")  # editors show, replace or drop the delimiter
TOKEN = re.compile(r"\[[^\[\]]*\]|(?<!\S)\+\S*|[<>\[\]]|\([\d:]*\.[\d.]*\)|[^\s<>\[\]]+")
UNSPOKEN = re.compile(r"&[=*{}]|0(?!\d)|(xxx?|yyy?|www)(?!\w)")  # events, others' words, omissions, the unclear
MOST_REPEATS = 100
MOST_WORDS = 100_000  # in an utterance, once repeats are written out


@dataclass(frozen=True)
class Person:
    """What the participant's ``@ID`` line says. It is for the manifest, never for a model."""

    group: str
    score: str
    age: str
    sex: str


def is_chat(text: str) -> bool:
    """Tell whether ``text`` has a CHAT header or a CHAT utterance, whatever its file is called."""
    return bool(re.search(r"^[ \t]*(@(UTF8|Begin|ID:|Participants:)|\*[A-Z]\w*:\s)", text, re.MULTILINE))


def read_person(text: str, path: Path, code: str | None) -> Person:
    """Read the participant's group, score, age and sex from a CHAT file's headers.

    Args:
        text: The file's text.
        path: The file, for error messages.
        code: The participant's code. With None, it is PAR, or the one speaker who has the participant's role.
    """
    chat = _parsed(text, path)
    code = _participant(chat, path, code)
    for one in chat.participants():
        if one.code.upper() == code:
            return Person(one.group or "", one.education or "", str(one.age.years) if one.age else "", one.sex or "")
    return Person("", "", "", "")


def read_turns(text: str, path: Path, code: str | None) -> list[Turn]:
    """Read each utterance of a CHAT file as a turn, with its time marks.

    Args:
        text: The file's text.
        path: The file, for error messages.
        code: The participant's code, or several joined by commas if it differs between files. With None, it is PAR,
            or the one speaker who has the participant's role.
    """
    chat = _parsed(text, path)
    lines = [line for line, tier in _tiers(text).items() if tier.startswith("*")]
    utterances = [utterance for utterance in chat.utterances() if utterance.participant]
    if not lines:
        raise InputError(f"{path}: the CHAT file has no utterances")
    if len(utterances) != len(lines):
        raise InputError(f"{path}: only {len(utterances)} of the {len(lines)} lines that start with * can be read")
    code = _participant(chat, path, code)
    turns = []
    for line, utterance in zip(lines, utterances, strict=True):
        tier, where = utterance.annotated or "", f"{path}, line {line}"
        times = re.findall(r"(\d+)_(\d+)-?[\x15•]?$", "\n".join(BULLET.findall(tier)), re.MULTILINE)
        spans = tuple((float(start) / 1000, float(end) / 1000) for start, end in times)
        turns.append(Turn(str(utterance.participant).upper() == code, where, spans, _spoken(tier, where)))
    return turns


def _tiers(text: str) -> dict[int, str]:
    """Return each header and tier in one piece, by its first line, however an editor has wrapped or indented it."""
    tiers: dict[int, list[str]] = {}
    parts: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if re.match(r"[@*%]|\s+(@[A-Z]|[*%]\w+:\s)", line):
            parts = tiers[number] = [re.sub(r"^([@*%][^:]*):\s*", "\\1:\t", line.strip())]
        elif line.strip():
            parts.append(line.strip())
    return {number: " ".join(parts) for number, parts in tiers.items()}


def _parsed(text: str, path: Path) -> pylangacq.CHAT:
    if not is_chat(text):
        raise InputError(f"{path}: this is not a CHAT file: it has no @Begin and no line that starts like *PAR:")
    source = "\n".join(tier for tier in _tiers(text).values() if not tier.startswith("%")) + "\n"
    try:
        return pylangacq.CHAT.from_strs([source], parallel=False, strict=False, mor_tier=None, gra_tier=None)
    except ValueError:  # its message quotes the transcript
        raise InputError(f"{path}: the file is not valid CHAT") from None


def _participant(chat: pylangacq.CHAT, path: Path, code: str | None) -> str:
    code = None if code == MOST else code
    roles = {one.code.upper(): one.role.casefold() for one in chat.participants()}
    codes = {*roles, *(utterance.participant.upper() for utterance in chat.utterances() if utterance.participant)}
    by_role = [one for one, role in roles.items() if role in ("participant", "patient", "subject")]
    wanted = codes & {name.strip().upper() for name in (code or "PAR").split(",")}
    if len(wanted) > 1:
        raise InputError(f"{path}: data.participant names more than one of the speakers in this file")
    if wanted:
        return wanted.pop()
    if code is None and len(by_role) == 1:
        return by_role[0]
    cause = f"no speaker is called {code}" if code else "cannot tell who the participant is"
    raise InputError(f"{path}: {cause}. Choose from {', '.join(sorted(codes))} with --set data.participant=CODE.")


def _spoken(tier: str, where: str) -> str:
    words: list[str] = []
    groups: list[int] = []  # where each open <group> starts in words
    scope = 0  # where the word or group starts that a [code] refers to
    for token in TOKEN.findall(BULLET.sub(" ", tier)):
        if token in ("[", "]"):
            raise InputError(f"{where}: a square bracket has no partner")
        if token == "<":
            groups.append(len(words))
        elif token == ">":
            scope = groups.pop() if groups else scope
        elif repeats := re.fullmatch(r"\[x\s*(\d+)\s*\]", token):
            if float(repeats[1]) > MOST_REPEATS or len(words) > MOST_WORDS:
                raise InputError(f"{where}: more than {MOST_REPEATS} repeats")
            words += words[scope:] * (int(repeats[1]) - 1)
        elif not token.startswith("["):
            scope = len(words)
            words += _word(token).split()
    return " ".join(words) if any(word not in ".?!," for word in words) else ""


def _word(token: str) -> str:
    if token in ("(.)", "(..)", "(...)"):
        return MARKS[len(token) - 3]
    if timed := re.fullmatch(r"\((?:(\d+):)?(\d+\.\d*)\)", token):
        return pause_mark(60 * float(timed[1] or 0) + float(timed[2]))
    ending = token[-1] if token[-1] in ".?!," else ""
    if token.startswith("+"):  # trailing off, interruptions and links between utterances
        return ending.strip(",")
    if UNSPOKEN.match(token):
        return ending
    word = re.sub(r"^&[-+~]?|[@$].*|[⌈⌉⌊⌋]\d?|[ΫἩ](?=[a-z])|(?<=[a-z])[ΫἩ]|[ˈˌː]", "", token)
    word = re.sub(r"[_+↫]", " ", word).replace("’", "'")
    word = "".join(letter for letter in word if letter in "' -" or unicodedata.category(letter)[0] in "LMN")
    return f"{word.strip(' -')} {ending}"
