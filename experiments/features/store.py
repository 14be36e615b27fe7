"""The features of a set of recordings: read from the cache, and kept in memory from one model to the next."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import Recording
from experiments.corpus.splits import target
from experiments.features import speech_features, text_features
from experiments.features.batches import Dataset
from experiments.features.images import images, spectrograms
from experiments.features.markers.language import language_markers
from experiments.features.markers.speech import speech_markers
from experiments.features.speech_features import SpeechCache
from experiments.features.vocabulary import check_vocabulary
from search_spaces.architecture import Architecture
from search_spaces.branches.columns import Value
from search_spaces.branches.image import Image
from search_spaces.branches.ssl import SslBranch
from search_spaces.branches.taught import TaughtBranch
from search_spaces.branches.taught.student import levelled
from search_spaces.branches.text import TextBranch
from search_spaces.encoders.text import Tokens, tokenize

FRAME_BYTES = 3 * 2**30  # of float32 frames kept in memory; the rest are read from the cache at each use


def _encoder(branch: SslBranch) -> Hashable:
    return branch.model, branch.chunk_seconds, branch.precision


class Features:
    """The ``FeatureStore`` that branches compute their inputs from, for ``recordings`` on ``device``.

    The ``unlabelled`` recordings, by the path that a branch names, serve only to teach cells.
    """

    def __init__(
        self,
        recordings: Sequence[Recording],
        device: torch.device,
        unlabelled: Mapping[str, Sequence[Recording]] | None = None,
    ) -> None:
        self.recordings = recordings
        self._unlabelled = {path: Features(more, device) for path, more in (unlabelled or {}).items()}
        self._expected: dict[Hashable, set[int]] = defaultdict(set)
        self._start(device)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker reads the cache for itself.
        return (
            Features,
            (self.recordings, torch.device("cpu")),
            {"_expected": self._expected, "_unlabelled": self._unlabelled},
        )

    def to(self, device: torch.device) -> Features:
        """Return this store, which from now on puts its features on ``device``."""
        if device != self.device:
            self._start(device)
        return self

    def _start(self, device: torch.device) -> None:
        self.device = device
        self._kept: dict[Hashable, Any] = {}
        self._frames_key: Hashable = None
        self._room = FRAME_BYTES
        self._frames: dict[int, list[Tensor]] = {}

    def dataset(self, architecture: Architecture) -> Dataset:
        """Return the inputs of every branch of ``architecture``, and the targets of its task."""
        # A row without a label is only ever predicted, so the 0 that stands in for it is never read.
        values = [target(recording, architecture.task) or 0 for recording in self.recordings]
        targets = torch.tensor(values, dtype=torch.float32 if architecture.task == "mmse" else torch.int64)
        # Text comes first, since it is quick and its faults should not wait for the speech encoder.
        branches, sequences = reversed(architecture.branches.items()), architecture.reads_sequences
        sources = {name: branch.featurise(self, sequences) for name, branch in branches}
        return Dataset(self.recordings, dict(reversed(sources.items())), targets.to(self.device))

    def heard(self, branch: TaughtBranch, rows: np.ndarray) -> list[tuple[Features, int]]:
        """Return the store and the row of each recording that ``branch`` is taught on: ``rows``, and its unlabelled."""
        more = [self._unlabelled[branch.unlabelled].to(self.device)] if branch.unlabelled else []
        return [(self, row) for row in rows] + [(one, row) for one in more for row in range(len(one.recordings))]

    @property
    def texts(self) -> list[str]:
        """The participant's words in each recording."""
        return [recording.text or "" for recording in self.recordings]

    def waveform(self, row: int) -> np.ndarray:
        """Return the 16 kHz samples that a model hears of the recording in ``row``."""
        return waveform(self.recordings[row])

    def name(self, row: int) -> str:
        """Return the id of the recording in ``row``."""
        return self.recordings[row].id

    def column(self, name: str) -> list[Value]:
        """Return each recording's number or category in the user's column ``name``, or None where it has none."""
        return [recording.values[name] for recording in self.recordings]

    def keep[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what ``make`` returns, which is computed once for each ``key`` and then kept in memory."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def images(self, image: Image) -> list[np.ndarray]:
        """Return each recording's log-Mel image, as ``image`` describes it."""
        return images(self.recordings, image)

    def spectrograms(self) -> list[Tensor]:
        """Return each recording's log-Mel spectrogram [frames, bands], as taught cells hear it."""

        def read() -> list[Tensor]:
            return [
                levelled(torch.from_numpy(one.T)).contiguous().to(self.device) for one in spectrograms(self.recordings)
            ]

        return self.keep("spectrograms", read)

    def speech_chunks(self, row: int, branch: SslBranch) -> list[Tensor]:
        """Return the samples of the recording in ``row``, in the chunks that ``branch`` encodes."""
        return [chunk.to(self.device) for chunk in speech_features.chunks_of(self.recordings[row], branch)]

    def expect(self, architecture: Architecture) -> None:
        """Note that ``architecture`` will be read, so that an encoder that runs for another model serves it too."""
        for branch in architecture.branches.values():
            branch.announce(self, architecture.reads_sequences)

    def expect_frames(self, branch: SslBranch, states: set[int]) -> None:
        """Note that a model will read the frames of these ``states`` of the encoder of ``branch``."""
        self._expected[_encoder(branch)] |= states

    def _speech(self, branch: SslBranch, states: Collection[int] = ()) -> SpeechCache:
        """Return the cache of the encoder of ``branch``, filled with the statistics and the frames of ``states``."""
        speech = self.keep(key := _encoder(branch), lambda: SpeechCache(self.recordings, branch, self.device))
        self.keep((key, "filled", frozenset(states)), lambda: speech.fill(states, self._expected[key]))
        return speech

    def speech_cache(self, branch: SslBranch, groups: Sequence[tuple[int, ...]]) -> SpeechCache:
        """Return the cache of the encoder of ``branch``, filled with the frames of the states in ``groups``."""
        return self._speech(branch, {state for group in groups for state in group})

    def speech_statistics(self, branch: SslBranch, groups: Sequence[tuple[int, ...]]) -> Tensor:
        """Return the mean, deviation and maximum [rows, groups, 3, width] of the sums of ``branch``'s ``groups``."""
        cached = self._speech(branch).groups

        def read(together: Sequence[tuple[int, ...]]) -> Tensor:
            rows = (self.speech_chunk_statistics(row, branch, together) for row in range(len(self.recordings)))
            return self.keep((_encoder(branch), *together), lambda: torch.stack([chunks.mean(0) for chunks in rows]))

        return read(cached)[:, list(map(cached.index, groups))] if set(groups) <= set(cached) else read(groups)

    def speech_chunk_statistics(self, row: int, branch: SslBranch, groups: Sequence[tuple[int, ...]]) -> Tensor:
        """Return the ``speech_statistics`` of ``branch``'s ``groups`` for each chunk of the recording in ``row``."""
        states = {state for group in groups if group not in self._speech(branch).groups for state in group}
        return self._speech(branch, states).chunk_statistics(row, groups).to(self.device)

    def speech_frames(self, branch: SslBranch, groups: Sequence[tuple[int, ...]]) -> Callable[[int], list[Tensor]]:
        """Return a function from a row to its chunks [groups, frames, width], summing ``branch``'s ``groups``."""
        speech = self.speech_cache(branch, groups)
        key = _encoder(branch), tuple(groups)

        def read(row: int) -> list[Tensor]:
            if key != self._frames_key:
                self._frames_key, self._frames, self._room = key, {}, FRAME_BYTES
            if row in self._frames:
                return self._frames[row]
            chunks = [chunk.to(self.device) for chunk in speech.frames(row, groups)]
            if (size := sum(chunk.nbytes for chunk in chunks)) <= self._room:
                self._frames[row], self._room = chunks, self._room - size
            return chunks

        return read

    def speech_markers(self) -> Tensor:
        """Return all the speech markers [rows, markers], with NaN where one is undefined."""
        return self.keep("markers", lambda: torch.from_numpy(speech_markers(self.recordings)).to(self.device))

    def language_markers(self, model: str | None) -> Tensor:
        """Return the language markers [rows, markers], without those of a language model if ``model`` is None."""
        values = self.keep(("language", model), lambda: language_markers(self.texts, model, self.device))
        return torch.from_numpy(values).to(self.device)

    def _check_vocabulary(self, model: str) -> None:
        self.keep(("vocabulary", model), lambda: check_vocabulary(self.recordings, model))

    def text_tokens(self, branch: TextBranch) -> list[Tokens]:
        """Return each transcript's token ids under the tokenizer of ``branch``."""
        self._check_vocabulary(branch.model)
        return [tokenize(branch, text) for text in self.texts]

    def text_states(self, branch: TextBranch, layer: int) -> Iterator[Tokens]:
        """Yield each transcript's token states after ``layer`` layers of the encoder of ``branch``."""
        self._check_vocabulary(branch.model)
        return map(text_features.read, text_features.states(self.texts, branch, layer, self.device))

    def text_layers(self, branch: TextBranch) -> Tensor:
        """Return every state of the encoder of ``branch``, pooled as that says, as [rows, states, width]."""
        self._check_vocabulary(branch.model)
        key = "text layers", branch.model, branch.max_tokens, branch.overflow
        pooled = self.keep(key, lambda: text_features.layers(self.texts, branch, self.device).to(self.device))
        return pooled[:, text_features.POOLINGS.index(branch.pooling)]
