"""Tells whether a text is in a language, by how much of it that language's commonest words make up."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import regex

COMMONEST = 1000
FEWEST_WORDS = 15  # With fewer, a text may have no common word by chance.
SURE = 0.7  # The share from which no other language need be tried. English speech has about 0.8.


def common_share(text: str, language: str) -> float:
    """Return the share of the words of ``text`` that are common in ``language``, or NaN if it has too few to tell."""
    words = regex.findall(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{M}]+(?:'\p{L}+)?", text.casefold())
    return np.mean([word in _commonest(language) for word in words]).item() if len(words) >= FEWEST_WORDS else np.nan


def language_of(texts: Sequence[str]) -> str | None:
    """Return the code of the language whose common words make up most of ``texts``, if they make up a third."""
    from wordfreq import available_languages

    sample = " ".join(text[:500] for text in texts[:40])
    if (english := common_share(sample, "en")) >= SURE or np.isnan(english):
        return None if np.isnan(english) else "en"
    share, language = max((common_share(sample, one), one) for one in available_languages("small"))
    return language if share > 1 / 3 else None


@cache
def _commonest(language: str) -> frozenset[str]:
    from wordfreq import top_n_list

    return frozenset(top_n_list(language, COMMONEST, "small"))
