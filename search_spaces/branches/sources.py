"""How a branch's inputs are made and cut into batches."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from search_spaces.branches.columns import Value
    from search_spaces.branches.image import Image
    from search_spaces.branches.ssl import SslBranch
    from search_spaces.branches.text import TextBranch
    from search_spaces.encoders.text import Tokens
    from search_spaces.learners import Gradient

# What a branch receives for a batch: a tensor, or nested sequences of tensors and of their lengths.
type Input = Tensor | Sequence[Input | int]


class FeatureStore(Protocol):
    """The recordings, as a featuriser sees them: by row number, and without their labels.

    Attributes:
        device: Where the inputs belong.
    """

    device: torch.device

    @property
    def texts(self) -> list[str]:
        """The participant's words in each recording."""

    def waveform(self, row: int) -> np.ndarray:
        """Return the 16 kHz samples that a model hears of the recording in ``row``."""

    def name(self, row: int) -> str:
        """Return the id of the recording in ``row``, for an error message."""

    def column(self, name: str) -> list[Value]:
        """Return each recording's number or category in the user's column ``name``, or None where it has none."""

    def keep[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what ``make`` returns, which is computed once for each ``key`` and then kept in memory."""

    def images(self, image: Image) -> list[np.ndarray]:
        """Return each recording's log-Mel image, as ``image`` describes it."""

    def spectrograms(self) -> list[Tensor]:
        """Return each recording's log-Mel spectrogram [frames, bands], as taught cells hear it."""

    def speech_chunks(self, row: int, branch: SslBranch) -> list[Tensor]:
        """Return the samples of the recording in ``row``, in the chunks that ``branch`` encodes."""

    def expect_frames(self, branch: SslBranch, states: set[int]) -> None:
        """Note that a model will read the frames of these ``states`` of the encoder of ``branch``."""

    def speech_statistics(self, branch: SslBranch, groups: Sequence[tuple[int, ...]]) -> Tensor:
        """Return the mean, deviation and maximum [rows, groups, 3, width] of the sums of ``branch``'s ``groups``."""

    def speech_chunk_statistics(self, row: int, branch: SslBranch, groups: Sequence[tuple[int, ...]]) -> Tensor:
        """Return the ``speech_statistics`` of ``branch``'s ``groups`` for each chunk of the recording in ``row``."""

    def speech_frames(self, branch: SslBranch, groups: Sequence[tuple[int, ...]]) -> Callable[[int], list[Tensor]]:
        """Return a function from a row to its chunks [groups, frames, width], summing ``branch``'s ``groups``."""

    def speech_markers(self) -> Tensor:
        """Return all the speech markers [rows, markers], with NaN where one is undefined."""

    def language_markers(self, model: str | None) -> Tensor:
        """Return the language markers [rows, markers], without those of a language model if ``model`` is None."""

    def text_layers(self, branch: TextBranch) -> Tensor:
        """Return every state of the encoder of ``branch``, pooled as that says, as [rows, states, width]."""

    def text_tokens(self, branch: TextBranch) -> list[Tokens]:
        """Return each transcript's token ids under the tokenizer of ``branch``."""

    def text_states(self, branch: TextBranch, layer: int) -> Iterator[Tokens]:
        """Yield each transcript's token states after ``layer`` layers of the encoder of ``branch``."""


class Source[I: Input]:
    """One branch's inputs for every recording.

    Attributes:
        summary: A row for each recording, from whose training rows the branch's standardisation is fitted.
        alone: Whether one recording already fills a batch, so that recordings are predicted one at a time.
    """

    summary: Tensor | None = None
    alone = False

    def take(self, rows: np.ndarray, training: Gradient | None) -> I:
        """Return the input for ``rows``. With ``training`` it is for learning from, and may vary at random."""
        raise NotImplementedError


class Stacked(Source[Tensor]):
    """Inputs of one shape, held as the tensor ``values`` [rows, ...], with their ``summary``."""

    def __init__(self, values: Tensor, summary: Tensor | None) -> None:
        self.values, self.summary = values, summary

    def take(self, rows: np.ndarray, training: Gradient | None) -> Tensor:
        """Return the values of ``rows``, which are the same with and without ``training``."""
        return self.values.index_select(0, torch.from_numpy(rows).to(self.values.device))


class Listed[I: Input](Source[Sequence[I]]):
    """Inputs whose lengths differ, which ``read`` returns for one row at a time, with their ``summary``."""

    def __init__(self, read: Callable[[int], I], summary: Tensor | None) -> None:
        self.read, self.summary = read, summary

    def take(self, rows: np.ndarray, training: Gradient | None) -> Sequence[I]:
        """Return a list with an entry for each of ``rows``, which is the same with and without ``training``."""
        return [self.read(row) for row in rows]
