"""The types with which a branch explains one recording: the probe that it is given, and its findings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from search_spaces.branches.sources import FeatureStore


@dataclass(frozen=True)
class Probe:
    """A trained member's response to one branch, for one recording, while the other branches stay as they are.

    Attributes:
        store: The features of that one recording, which is row 0.
        inputs: The branch's real input, as a batch of one.
        outputs: For each seed and fold, a function from an input to the output [1], which is a score or log-odds.
        modules: The branch's module in each of those models. A linear model has none. For taught cells it is the
            student, with the training rows' mean vector.
        typical: The training rows' mean input, where the input is a vector.
        attention: The weights that the fusion gives to the branch's frames or tokens, if it reads them.
        say: Prints a message for the user.
    """

    store: FeatureStore
    inputs: Any
    outputs: Sequence[Callable[[Any], Tensor]]
    modules: Sequence[Any]
    typical: Tensor
    attention: Tensor | None
    say: Callable[[str], None]

    def output(self, inputs: Any) -> Tensor:
        """Return the mean output of the models for ``inputs``."""
        return torch.stack([output(inputs) for output in self.outputs]).mean()


class Words(NamedTuple):
    """How far each word of a transcript moved the output.

    Attributes:
        words: The words in order.
        attributions: A signed amount for each word.
        change: How far the whole transcript moved the output.
        steps: The steps of integrated gradients, or 0 where each word was left out in turn.
    """

    words: list[str]
    attributions: list[float]
    change: float
    steps: int


@dataclass(frozen=True)
class Findings:
    """One branch's part of an explanation.

    Attributes:
        maps: Arrays by name. The page draws ``grad_cam`` over the spectrogram, and any other as a bar for each value.
        titles: The title of each map's panel.
        words: The attributions of a transcript's words.
        spectrogram: The log-Mel image [bands, time] that the branch read.
    """

    maps: dict[str, Tensor] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    words: Words | None = None
    spectrogram: np.ndarray | None = None
