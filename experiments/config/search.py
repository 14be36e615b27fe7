"""The settings of a search, and what each strategy supports. Loads without torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator

from search_spaces.branches.choosing import KIND, searches_cells
from search_spaces.darts.topology import NODES
from search_spaces.learners import Rate
from search_spaces.rules import Condition, Values, none_of, one_of, setting
from search_spaces.spec import Spec


@dataclass(frozen=True)
class Strategy:
    """What one way of making a supernet's choices supports.

    Attributes:
        supernet: Whose supernet it trains: "ours", "nni", or None if it only draws at random.
        learns: Whether it learns which options are good, and so can leave a warm-up to the weights.
        alpha_rate: Whether that learning has a rate that can be set.
        partial: Whether its operations read only a part of the channels, which needs cells.
    """

    supernet: Literal["ours", "nni"] | None
    learns: bool = True
    alpha_rate: bool = True
    partial: bool = False


STRATEGIES = {
    "darts": Strategy("ours"),
    "darts2": Strategy("ours"),
    "pc-darts": Strategy("ours", partial=True),
    "gdas": Strategy("ours"),
    "drnas": Strategy("ours"),
    "random": Strategy("ours", learns=False, alpha_rate=False),
    "draw": Strategy(None, learns=False, alpha_rate=False),
    "nni-darts": Strategy("nni"),
    "nni-gumbel": Strategy("nni"),
    "nni-enas": Strategy("nni", alpha_rate=False),
}


def _known(name: str) -> str:
    if name not in STRATEGIES:
        raise ValueError(f"must be one of {', '.join(map(repr, STRATEGIES))}")
    return name


def _strategy_that(supports: Callable[[Strategy], object]) -> Condition:
    return one_of(".strategy", *(name for name, strategy in STRATEGIES.items() if supports(strategy)))


def _no_supernet(values: Values, _: str) -> str | None:
    if searches_cells(values):
        return None
    if not values["search.one_shot"]:
        return "no cells are searched"
    return f"modalities is {values['modalities']}" if values["modalities"] in ("text", "columns") else None


def _ranked_by_supernet(values: Values, _: str) -> str | None:
    ours = STRATEGIES[values["search.strategy"]].supernet == "ours" and values[KIND] != "taught"
    return "search.rank is supernet" if ours and values["search.rank"] == "supernet" else None


_CELLS = Condition("cells are searched", lambda values, _: None if searches_cells(values) else "no cells are searched")
_TAUGHT, _UNTAUGHT = one_of(KIND, "taught"), none_of(KIND, "taught")
_FOLDED = Condition(
    "no cells are searched on the labels",
    lambda values, _: (
        "cells are ranked on one validation split" if searches_cells(values) and values[KIND] != "taught" else None
    ),
)
_SUPERNET = Condition("there is a supernet", _no_supernet)
_TRAINED = _SUPERNET, _strategy_that(lambda strategy: strategy.supernet)
_OURS = _SUPERNET, _strategy_that(lambda strategy: strategy.supernet == "ours")
_ALPHAS = _SUPERNET, _strategy_that(lambda strategy: strategy.supernet == "ours" and strategy.learns)


class SearchSettings(Spec):
    """The outer study, and the supernet inside each of its trials."""

    trials: int = setting(
        1, "The trials in the study. The first has the preset's values.", search="never", ge=1, le=100_000
    )
    sampler: Literal["tpe", "random", "grid"] = setting("tpe", "How the trials' settings are drawn.", search="never")
    prune: bool = setting(True, "Whether a trial stops once it is worse than the median.", search="never")
    folds: int = setting(5, "The folds that rank a trial.", _FOLDED, search="never", ge=2, le=100)
    one_shot: bool = setting(
        False, "Whether a supernet also chooses the fusion operator, the pooling and the layer.", search="never"
    )
    rank: Literal["supernet", "derived"] = setting(
        "supernet",
        "Whose validation loss ranks a trial: the supernet's, or that of the network derived from it.",
        _CELLS, _UNTAUGHT, *_OURS, search="never",
    )  # fmt: skip
    rank_epochs: int = setting(
        20,
        "The epochs of that derived network, or of each pair of cells on a shortlist.",
        _CELLS, Condition("a derived network ranks the trial", _ranked_by_supernet), search="never", ge=1, le=10_000,
    )  # fmt: skip
    shortlist: int = setting(
        4,
        "How many pairs of cells a trial teaches briefly, to keep the best.",
        _CELLS,
        _TAUGHT,
        search="never",
        ge=1,
        le=1000,
    )
    most_multiply_adds: float = setting(
        0,
        "The cap on taught cells, in millions of multiply-adds for a second of speech. At 0 there is none.",
        _CELLS, _TAUGHT, search="never", ge=0,
    )  # fmt: skip
    label_trials: int = setting(
        12,
        "The trials that then choose the rest of the model by cross-validation, if anything is left to choose.",
        _CELLS, _TAUGHT, search="never", ge=1, le=100_000,
    )  # fmt: skip
    reruns: int = setting(
        1,
        "How often the winner's supernet is trained again with another seed, to see whether they agree.",
        *_TRAINED, search="never", ge=0, le=100,
    )  # fmt: skip
    epochs: int = setting(40, "The epochs of the supernet.", *_TRAINED, ge=1, le=10_000)
    strategy: Annotated[str, AfterValidator(_known)] = setting(
        "darts",
        f"How the supernet's choices are made: {', '.join(f'`{name}`' for name in STRATEGIES)}.",
        _SUPERNET,
        decides=True,
    )
    settle: float = setting(
        0.5,
        "The share of the supernet's epochs after the warm-up that are too early to be the best.",
        _UNTAUGHT,
        *_OURS,
        ge=0,
        lt=1,
    )
    alpha_rate: Rate = setting(
        1e-2, "The learning rate of the alphas.", _SUPERNET, _strategy_that(lambda strategy: strategy.alpha_rate)
    )
    alpha_decay: float = setting(1e-3, "The weight decay of the alphas.", *_ALPHAS, ge=0, le=100)
    warmup: float = setting(
        0,
        "The share of the epochs in which only the weights learn.",
        _SUPERNET, _strategy_that(lambda strategy: strategy.learns), ge=0, lt=1,
    )  # fmt: skip
    beta_decay: float = setting(
        0, "The weight of Beta-decay, a penalty that keeps the operations' weights close.", *_ALPHAS, ge=0, le=1000
    )
    most_skips: int = setting(
        2 * NODES,
        "The most skip connections in a cell.",
        _CELLS, _strategy_that(lambda strategy: strategy.supernet != "nni"), ge=0, le=2 * NODES,
    )  # fmt: skip
    selection: Literal["magnitude", "perturbation"] = setting(
        "magnitude", "Whether options are kept by their weight, or by how much their removal raises the loss.", *_OURS
    )
    clear_lead: float = setting(
        1.1,
        "How many times the next weight a fusion operator, pooling or layer must have for the supernet to choose it.",
        one_of(".one_shot", True), *_ALPHAS, search="never", ge=1,
    )  # fmt: skip
    redraw: bool = setting(
        False, "Whether each epoch divides the speakers between the weights and the alphas anew.", _UNTAUGHT, *_OURS
    )

    @property
    def supports(self) -> Strategy:
        """What the strategy supports."""
        return STRATEGIES[self.strategy]

    @property
    def warmup_epochs(self) -> int:
        """The epochs in which only the weights learn. The alphas always get one at least."""
        return min(math.ceil(self.warmup * self.epochs), self.epochs - 1)
