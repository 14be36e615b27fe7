"""The search spaces, as data: each setting's dotted key, and the values that it may take."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import model_validator

from search_spaces.spec import Spec

Value = str | int | float | bool


class Range(Spec):
    """From ``low`` to ``high``, both included. Two whole numbers give whole numbers."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must not exceed high, and must be above 0 on a log scale")
        return self


Dimension = Range | tuple[Value, ...]
Space = dict[str, Dimension]

EVERY_LAYER = Range(low=1, high=10_000)  # cut to the encoder's depth when the search starts

# A setting comes after those that decide whether it applies.
SPACES: dict[str, Space] = {
    "darts_speech": {
        "speech.depth": (4, 8, 12),
        "fusion.operator": ("concat", "tucker", "mfb", "mfh", "block"),
        "fusion.width": (16, 32, 64),
        "training.rate": Range(low=1e-3, high=8e-3, log=True),
        "search.alpha_rate": Range(low=1e-2, high=5e-2, log=True),
        "training.text_rate": Range(low=5e-6, high=5e-5, log=True),
        "training.weight_decay": Range(low=1e-5, high=1e-2, log=True),
    },
    "fusion": {
        "modalities": ("both", "speech", "text"),
        "speech.pooling": ("mean", "max", "statistics", "attentive"),
        "speech.layer_mix": ("last", "single", "weighted", "tsac"),
        "speech.last_layers": Range(low=1, high=4),
        "speech.layer": EVERY_LAYER,
        "text.pooling": ("cls", "mean"),
        "fusion.operator": ("concat", "tucker", "mfb", "mfh", "block", "mutan", "at_fusion", "gmu", "cross_attention"),
        "fusion.width": (16, 32, 64),
        "fusion.mine_weight": (0.0, 0.1, 0.2, 0.25, 0.3),
        "head.width": (0, 32, 128),
        "head.dropout": (0.0, 0.2, 0.5),
        "training.rate": Range(low=1e-4, high=3e-3, log=True),
        "training.speech_rate": Range(low=5e-6, high=5e-5, log=True),
        "training.text_rate": Range(low=5e-6, high=5e-5, log=True),
        "training.weight_decay": Range(low=1e-4, high=1.0, log=True),
    },
}

SPACES["joint"] = {
    "modalities": ("both", "speech", "text"),
    "ssl_branch": ("beside", "off", "instead"),
    "ssl.pooling": ("mean", "max", "statistics"),
    "ssl.layer": EVERY_LAYER,
    **SPACES["darts_speech"],
    **{key: SPACES["fusion"][key] for key in ("fusion.operator", "fusion.mine_weight")},
}

# What a one-shot search relaxes, with the values that it cannot: they read frames, where the others read one vector.
RELAXABLE: dict[str, tuple[Value, ...]] = {
    "fusion.operator": ("sequence_attention",),
    **{f"{branch}.pooling": ("attentive",) for branch in ("speech", "ssl")},
    **{f"{branch}.layer": () for branch in ("speech", "ssl")},
}

# Pairs that are never drawn together, because they read every frame of every layer at every step, which costs about
# twelve times any other trial. They run if the space leaves no other choice.
COSTLY: list[dict[str, tuple[Value, ...]]] = [
    {"speech.pooling": ("attentive",), "speech.layer_mix": ("weighted", "tsac")},
    {"fusion.operator": ("sequence_attention",), "speech.layer_mix": ("weighted", "tsac")},
]


def affordable(key: str, choices: tuple[Value, ...], decided: Mapping[str, Any]) -> tuple[Value, ...]:
    """The ``choices`` for ``key`` that make no costly pair with what is ``decided``."""

    def costly(choice: Value) -> bool:
        point = {**decided, key: choice}
        return any(key in pair and all(point.get(name) in values for name, values in pair.items()) for pair in COSTLY)

    return tuple(choice for choice in choices if not costly(choice)) or choices


def including(dimension: Dimension, value: Any) -> Dimension:
    """``dimension``, widened if need be to hold ``value``."""
    if isinstance(dimension, Range):
        return Range(low=min(dimension.low, value), high=max(dimension.high, value), log=dimension.log)
    return dimension if value in dimension else (*dimension, value)


def nearest(dimension: Dimension, value: Any) -> Any:
    """``value`` if ``dimension`` holds it, else the range's nearer end or the first choice."""
    if isinstance(dimension, Range):
        return min(max(value, dimension.low), dimension.high)
    return value if value in dimension else dimension[0]
