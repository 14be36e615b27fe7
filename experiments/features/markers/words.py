"""Splits a transcript into sentences and words, and counts the language markers that need no model."""

import unicodedata
from typing import NamedTuple

import numpy as np
import regex

from experiments.corpus.formats.pauses import MARKS
from experiments.features.markers.english import FILLER, PRONOUNS, VAGUE, is_content, is_english, stem, zipf

FEWEST = 10  # Words. Fewer give no share or rate.
WINDOW = 25  # Words, for lexical diversity.
LONGEST_REPEAT = 4  # Words.

# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Myanmar}\p{Khmer}"
_LETTERS = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+"
_WORD = rf"[{_UNSPACED}]\p{{M}}*|{_LETTERS}(?:(?:['-]|(?<=\d)[.,:](?=\d)){_LETTERS})*"
_TITLE = r"\b(?:mrs?|ms|dr)\."
_TOKEN = regex.compile(
    rf"(?V1)(?P<word>{_TITLE}|{_WORD})|(?P<pause>\.{{3,}}|(?<!\S)--?(?!\S))|(?P<stop>\p{{Sentence_Terminal}})"
)


class Transcript(NamedTuple):
    """A transcript as the markers read it.

    Attributes:
        sentences: The words of each sentence in lower case. Those of an English transcript hold no fillers.
        pauses: Its pause marks.
        fillers: How many fillers an English transcript has.
        english: Whether it is in English.
    """

    sentences: list[list[str]]
    pauses: list[str]
    fillers: int
    english: bool

    @property
    def words(self) -> list[str]:
        """The words of all sentences, in order."""
        return [word for sentence in self.sentences for word in sentence]


def parse(text: str) -> Transcript:
    """Split ``text``. Where it has no punctuation, as from a CTC recogniser, pauses from 0.5 s end its sentences."""
    plain = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    tokens = [(found.lastgroup, found[0]) for found in _TOKEN.finditer(plain)]
    punctuated = any(kind == "stop" for kind, _ in tokens[:-1])
    english = is_english([token for kind, token in tokens if kind == "word" and not FILLER.fullmatch(token)])
    sentences: list[list[str]] = [[]]
    pauses, fillers = [], 0
    for kind, token in tokens:
        if kind == "pause":
            pauses.append(token[:3])
        if kind == "word" and english and FILLER.fullmatch(token):
            fillers += 1
        elif kind == "word":
            sentences[-1].append(token.removesuffix("."))
        elif kind == "stop" or not (punctuated or token == MARKS[0]):
            sentences.append([])
    return Transcript([sentence for sentence in sentences if sentence], pauses, fillers, english)


def word_markers(transcript: Transcript) -> dict[str, float]:
    """Return those markers of ``transcript`` that need no model and are defined, by name."""
    words = transcript.words
    if len(words) < FEWEST:
        return {}
    counts = {"repetition_rate": _repetitions(words)}
    for length, mark in zip(("short", "medium", "long"), MARKS, strict=True):
        counts[f"{length}_pause_marks"] = transcript.pauses.count(mark)
    found = {"word_length": np.mean([len(word.replace("'", "")) for word in words])}
    if len(words) >= WINDOW:
        different = [len(set(words[n : n + WINDOW])) for n in range(len(words) - WINDOW + 1)]
        found["lexical_diversity"] = 100 * np.mean(different) / WINDOW
    if len(transcript.sentences) > 1:  # The length of the only sentence would be that of the transcript.
        found["sentence_length"] = np.mean([len(sentence) for sentence in transcript.sentences])
    if transcript.english:
        stems, content = list(map(stem, words)), list(filter(is_content, words))
        counts |= {"filler_rate": transcript.fillers, "content_share": len(content)}
        counts["pronoun_share"], counts["vague_share"] = (sum(s in kind for s in stems) for kind in (PRONOUNS, VAGUE))
        if content:
            found["word_frequency"] = np.mean(list(map(zipf, content)))
    return {name: float(value) for name, value in found.items()} | {k: 100 * n / len(words) for k, n in counts.items()}


def _repetitions(words: list[str]) -> int:
    """Count each time that a word or a phrase is followed by itself."""
    count = place = 0
    while place < len(words):
        sizes = range(1, LONGEST_REPEAT + 1)
        size = next((n for n in sizes if words[place : place + n] == words[place + n : place + 2 * n]), 0)
        count, place = count + bool(size), place + max(size, 1)
    return count
