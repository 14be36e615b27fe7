"""What the language markers know of English words, and whether a transcript is in English at all."""

from collections.abc import Sequence
from functools import cache
from math import log

import regex

COMMONEST = 100  # The words of English that are too common to be content words.
FAMILIAR = 2.5  # On the Zipf scale.
LEAST_FAMILIAR = 0.6  # The share of an English vocabulary's letters that lie in familiar words.
PLAINLY_ENGLISH = 1 / 3  # No other language reaches this share of English function words.
FEWEST_COMMON = 6  # Different ones, since "no" or "a" may be said over and over in Spanish too.
UNLISTED = 1e-7  # The frequency of a word that a language's short list lacks.

FILLER = regex.compile(r"u+h+m*|u+m+|e+r+m*|e+h+m*|a+h+m*|h+m+|mm+")
# fmt: off
PRONOUNS = frozenset({
    "i", "me", "my", "mine", "myself", "you", "your", "yours", "yourself", "yourselves", "he", "him", "his", "himself",
    "she", "her", "hers", "herself", "it", "its", "itself", "we", "us", "our", "ours", "ourselves", "they", "them",
    "their", "theirs", "themselves",
})
VAGUE = frozenset({
    "thing", "things", "thingy", "thingamajig", "stuff", "something", "anything", "someone", "somebody", "somewhere",
    "someplace", "whatever", "whatnot", "whatchamacallit", "whatsit",
})
RIVALS = (  # The other languages in Latin script that wordfreq knows.
    "ca", "cs", "da", "de", "es", "fi", "fil", "fr", "hu", "id", "is", "it", "lt", "lv", "ms", "nb", "nl", "pl", "pt",
    "ro", "sh", "sk", "sl", "sv", "tr", "vi",
)
# fmt: on


def is_english(words: Sequence[str]) -> bool:
    """Return whether ``words``, which are in lower case, are English.

    They must be mostly familiar in English. So are the simplest words of French or Spanish, so unless English function
    words abound, the vocabulary must also be likelier in English than in any other language.
    """
    from wordfreq import get_frequency_dict

    vocabulary = {word for word in words if not word[0].isdigit()}
    familiar = [word for word in vocabulary if regex.match(r"\p{Latin}", word) and zipf(word) >= FAMILIAR]
    if sum(map(len, familiar)) <= LEAST_FAMILIAR * sum(map(len, vocabulary)):
        return False
    common = _function_words()
    if (
        sum(word in common for word in words) > PLAINLY_ENGLISH * len(words)
        and len(vocabulary & common) >= FEWEST_COMMON
    ):
        return True

    def likelihood(language: str) -> float:
        frequencies = get_frequency_dict(language, "small")
        return sum(log(frequencies.get(word, UNLISTED)) for word in vocabulary)

    return likelihood("en") >= max(map(likelihood, RIVALS))


def zipf(word: str) -> float:
    """Return the base-10 logarithm of how often ``word`` occurs in a billion English words, or 0 if it is unknown."""
    from wordfreq import zipf_frequency

    return zipf_frequency(word, "en")


@cache
def _function_words() -> frozenset[str]:
    from wordfreq import top_n_list

    return PRONOUNS.union(top_n_list("en", COMMONEST))


def stem(word: str) -> str:
    """Return ``word`` without its contracted ending, so that "she's" counts as "she"."""
    return {"can't": "can", "won't": "will"}.get(word, word).removesuffix("n't").partition("'")[0]


def is_content(word: str) -> bool:
    """Return whether the English ``word`` carries meaning. A lone letter is taken for a fragment of a word."""
    return len(word) > 1 and not word[0].isdigit() and stem(word) not in _function_words() and zipf(word) > 0
