"""The three papers' figures, exactly as printed. Some rows contradict themselves, so no test takes them as true."""

import csv
from dataclasses import dataclass
from importlib.resources import files

from search_spaces.spec import unknown


@dataclass(frozen=True)
class Paper:
    """A paper's title and citation, and the convention by which it averages its metrics."""

    title: str
    citation: str
    convention: str
    averaging: str = ""  # put before "precision", "recall" and "f1" to name the metric of ours that matches

    def metric(self, printed: str) -> str:
        """Return our name for the metric that the paper calls ``printed``."""
        return self.averaging + printed if printed in ("precision", "recall", "f1") else printed


@dataclass(frozen=True)
class Published:
    """One row of a paper's table: a system's printed results on one corpus."""

    paper: str
    table: str
    corpus: str
    system: str
    own: bool  # the authors' own experiment, and not a system that they quote
    values: dict[str, str]  # percentages such as "92.08 ± 1.56"; a metric that is not printed has no key


PAPERS = {
    "darts-bert": Paper(
        "Neural Architecture Search with Multimodal Fusion Methods for Diagnosing Dementia",
        "Chatzianastasis, Ilias, Askounis and Vazirgiannis",
        "Dementia is the positive class, and figures are the mean ± standard deviation of five runs.",
    ),
    "hubert-mine": Paper(
        "A Multimodal Framework for Dementia Detection via Linguistic and Acoustic Representation Learning",
        "Ilias and Askounis",
        "The impaired group is the positive class, and figures are the mean ± standard deviation of five runs.",
    ),
    "tsac-att": Paper(
        "A Two-Step Attention-Based Feature Combination Cross-Attention System for Speech-Based Dementia Detection",
        "Pan, Mirheidari, Blackburn et al., IEEE Transactions on Audio, Speech and Language Processing 33, 2025",
        "Precision, recall and F1 appear to be averaged over both classes by their sizes: the paper does not say, "
        "but its recall equals its accuracy in most rows, on unbalanced corpora too.",
        averaging="weighted_",
    ),
}


def published(paper: str, table: str) -> list[Published]:
    """Return the rows of a paper's table in their printed order.

    Args:
        paper: The paper's key, such as "darts-bert".
        table: A table's number, such as "1". For a figure, such as "fig3", the rows are the values given in the text.
    """
    if paper not in PAPERS:
        raise unknown("paper", paper, list(PAPERS))
    with files(__name__).joinpath(f"{paper}.csv").open(encoding="utf-8") as file:
        (_, _, _, _, *metrics), *lines = csv.reader(file)
    rows = [
        Published(paper, table, corpus, system, own == "yes", {m: v for m, v in zip(metrics, values, strict=True) if v})
        for name, corpus, system, own, *values in lines
        if name == table
    ]
    if not rows:
        raise unknown(f"{paper} table", table, list(dict.fromkeys(line[0] for line in lines)))
    return rows
