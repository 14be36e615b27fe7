"""The branch that counts a transcript's words and pairs of words, for a linear model. Loads without torch."""

import hashlib
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from search_spaces.branches.base import Branch, Modality

if TYPE_CHECKING:
    from search_spaces.branches.findings import Findings, Probe
    from search_spaces.branches.sources import FeatureStore, Source

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


def terms_of(text: str) -> list[int]:
    """Return a number for each word and pause mark of ``text``, and for each pair of neighbours.

    The numbers are hashes, so that a saved model holds no words. A start mark gives even an empty text one term.
    """
    words = ["^", *_WORD.findall(text.lower())]
    return [_hashed(term) for term in words + [f"{a} {b}" for a, b in zip(words, words[1:], strict=False)]]


@lru_cache(2**16)
def _hashed(term: str) -> int:
    return int.from_bytes(hashlib.blake2b(term.encode(), digest_size=7).digest())


class TfidfBranch(Branch):
    """The words and pairs of words of a transcript, weighted by TF-IDF. Only the linear learner can read it."""

    name: ClassVar[str] = "tfidf"
    modality: ClassVar[Modality] = "text"

    @property
    def fixed(self) -> Literal["terms"]:
        """Terms, whose weights the learner fits to the training rows."""
        return "terms"

    @property
    def has_module(self) -> bool:
        """False, since the number of terms depends on the training rows."""
        return False

    def featurise(self, store: FeatureStore, sequences: bool) -> Source[Any]:
        """Return the terms of each transcript in ``store``. It has no ``sequences``."""
        from search_spaces.branches.sources import Listed

        return Listed(store.keep(self.name, lambda: list(map(terms_of, store.texts))).__getitem__, None)

    def explain(self, probe: Probe) -> Findings:
        """Return how far the output of ``probe`` falls when each word is left out."""
        from search_spaces.branches.findings import Findings, Words

        words = probe.store.texts[0].split()
        texts = [words, [], *(words[:n] + words[n + 1 :] for n in range(len(words)))]
        batch = [terms_of(" ".join(text)) for text in texts]
        whole, empty, *without = (sum(output(batch) for output in probe.outputs) / len(probe.outputs)).tolist()  # type: ignore[union-attr]
        return Findings(words=Words(words, [whole - rest for rest in without], whole - empty, 0))

    def describe(self) -> list[str]:
        """Return what is counted."""
        return ["TF-IDF of words and pairs"]
