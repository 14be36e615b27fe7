"""Checks that a text model can read the script in which the transcripts are written. Loads without torch."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from experiments.corpus.listing import some
from experiments.corpus.recording import Recording
from search_spaces.errors import InputError

MULTILINGUAL = "FacebookAI/xlm-roberta-base"
MOST_UNREAD = 0.1  # The share of a transcript's letters that may be unreadable, as a foreign name or two would be.
MOST_LOST = 0.15  # The share of a script's letters that a tokenizer may drop or turn into its unknown token.
MOST_BYTES = 1 / 3  # The share of a script's tokens that may be less than a whole character.
MOST_TOKENS = 0.95  # Tokens for each letter. Above this, a tokenizer spells words out and knows none of them.
MOST_TOKENS_WIDE = 1.5  # The same for Chinese, Japanese and Korean, where a character is a whole syllable.
FEWEST_LETTERS = 20  # With fewer, a good tokenizer may spell out a rare word too.


def check_vocabulary(recordings: Sequence[Recording], model: str) -> None:
    """Refuse a text model whose tokenizer cannot read the transcripts.

    A tokenizer cannot read a script if it turns it into unknown tokens, strips its vowel signs, or breaks it into
    single letters or bytes. Transcripts in plain ASCII are not examined, and the tokenizer is not loaded for them.

    Args:
        recordings: The recordings whose ``text`` the model will be given.
        model: The text model's name on the hub, or its folder.

    Raises:
        InputError: If the model cannot read even one of the transcripts. The message names the recordings.
    """
    unread = {
        one.id: scripts
        for one in recordings
        if one.text and not one.text.isascii() and (scripts := _unread_scripts(one.text, model))
    }
    if unread:
        names = sorted({"Chinese" if name == "CJK" else name.title() for found in unread.values() for name in found})
        better = "" if model.partition("@")[0].endswith("xlm-roberta-base") else f", such as {MULTILINGUAL}"
        raise InputError(
            f"the text model '{model}' cannot read {len(unread)} of {len(recordings)} transcripts ({some(unread)}): "
            f"it turns their {', '.join(names)} script into unknown tokens or fragments. Train with a multilingual "
            f"model or one made for the language{better}, and name it with --text-model."
        )


@lru_cache(maxsize=4096)  # Every trial of a search asks about the same transcripts.
def _unread_scripts(text: str, model: str) -> tuple[str, ...]:
    """Return the scripts in a text that the model cannot read, or none if they make up little of the text."""
    from search_spaces.encoders.text import tokenizer_of

    words = defaultdict(list)
    for script, letters in groupby(text, _script):
        if script and not (word := "".join(letters)).isascii():
            words[script].append(word)
    unread = [script for script in words if not _reads(tokenizer_of(model), " ".join(words[script]))]
    share = sum(len(word) for script in unread for word in words[script]) / max(_letters(text), 1)
    return tuple(unread) if share > MOST_UNREAD else ()


def _reads(tokenizer: Any, words: str) -> bool:
    """Tell whether words of one script survive tokenization, in pieces larger than a letter."""
    ids, letters = tokenizer(words, add_special_tokens=False, verbose=False)["input_ids"], _letters(words)
    kept = _letters(tokenizer.decode(ids, skip_special_tokens=True))
    if kept < (1 - MOST_LOST) * letters:
        return False
    if sum("\ufffd" in tokenizer.decode([token]) for token in ids) > MOST_BYTES * len(ids):
        return False
    by_character = len(tokenizer.tokenize("water")) >= len("water")  # Such a model spells out every language.
    if by_character or letters < FEWEST_LETTERS or _script(words[0]) == "LATIN":
        return True
    wide = unicodedata.east_asian_width(words[0]) == "W"
    marks_of_spaces = tokenizer.convert_ids_to_tokens(ids).count("▁")
    return len(ids) - marks_of_spaces <= (MOST_TOKENS_WIDE if wide else MOST_TOKENS) * kept


def _script(character: str) -> str:
    """Return the script of a letter or a vowel sign, such as THAI, and an empty string for any other character."""
    if unicodedata.category(character)[0] not in "LM":
        return ""
    name = unicodedata.name(character, "CJK").replace("-", " ").split()[0]
    return "LATIN" if name in ("COMBINING", "MODIFIER") else name


def _letters(text: str) -> int:
    return sum(bool(_script(character)) for character in unicodedata.normalize("NFC", text))
