"""Batches: for each branch of a model, the output of whatever is frozen before it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from experiments.corpus.recording import Recording
from experiments.corpus.splits import target
from experiments.features import speech_features, text_features
from experiments.features.augment import augmented
from experiments.features.images import images, window_starts
from experiments.features.vocabulary import check_vocabulary
from search_spaces.encoders import pretrained
from search_spaces.encoders.image import Windows
from search_spaces.encoders.ssl import Groups, layer_plan
from search_spaces.encoders.text import OPTION, Tokens, cached_layers, pool_windows, tokenize
from search_spaces.genotype import Architecture, Image, SslSpeech, Text, Training
from search_spaces.model import Model
from search_spaces.supernet.relaxed import pooled_parts

FRAME_BYTES = 3 * 2**30  # of float32 frames kept in memory; the rest are read from the cache at each use


class Batch(NamedTuple):
    speech: Any
    text: Any
    targets: Tensor
    ssl: Any = None

    @property
    def inputs(self) -> tuple[Any, Any, Any]:
        return self.speech, self.text, self.ssl


class Source(NamedTuple):
    """One branch's inputs, as a tensor or a function of the row, and what its standardisation is fitted to."""

    inputs: Tensor | Callable[[int], Any]
    summary: Tensor | None
    window: int = 0  # the frames in each of the windows that the inputs, whole spectrograms, are cut into


class Dataset(NamedTuple):
    recordings: Sequence[Recording]
    speech: Source | None
    text: Source | None
    targets: Tensor
    ssl: Source | None = None

    def batch(self, rows: np.ndarray, training: Training | None = None) -> Batch:
        """With ``training``, a batch to learn from: its windows are drawn at random, and its images augmented."""
        index = torch.from_numpy(rows).to(self.targets.device)

        def take(source: Source | None) -> Any:
            if source is None:
                return None
            inputs = source.inputs
            return inputs.index_select(0, index) if isinstance(inputs, Tensor) else [inputs(row) for row in rows]

        def varied(images: Tensor) -> Tensor:
            return augmented(images, training.mask_share) if training and training.augment else images

        speech = take(self.speech)
        if self.speech and self.speech.window:
            cut = [_windows(planes, self.speech.window, training) for planes in speech]
            speech = Windows(varied(torch.cat(cut)), list(map(len, cut)))
        elif isinstance(speech, Tensor) and speech.dim() == 4:
            speech = varied(speech)
        return Batch(speech, take(self.text), self.targets[index], take(self.ssl))

    def calibrate(self, model: Model, rows: np.ndarray) -> None:
        """Fit all that is fitted and not trained, to ``rows`` alone."""
        for branch, source in ((model.speech, self.speech), (model.ssl, self.ssl), (model.text, self.text)):
            if branch and source and source.summary is not None:
                branch.calibrate(source.summary[rows])
        if model.score:
            model.score.fit(self.targets[rows])


class Features:
    """Makes datasets of ``recordings``, and keeps on the device what one architecture can reuse from another."""

    def __init__(self, recordings: Sequence[Recording], device: torch.device) -> None:
        self.recordings = recordings
        self._start(device)

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, (self.recordings, torch.device("cpu"))  # a worker reads the cache for itself

    def to(self, device: torch.device) -> "Features":
        if device != self.device:
            self._start(device)
        return self

    def _start(self, device: torch.device) -> None:
        self.device = device
        self._kept: dict[Any, Any] = {}
        self._frames_key: Any = None
        self._room = FRAME_BYTES
        self._frames: dict[int, list[Tensor]] = {}

    def dataset(self, architecture: Architecture) -> Dataset:
        speech, text, sequences = architecture.speech, architecture.text, architecture.reads_sequences
        # A row without a label is only ever predicted, so the 0 that stands in for it is never read.
        values = [target(recording, architecture.task) or 0 for recording in self.recordings]
        targets = torch.tensor(values, dtype=torch.float32 if architecture.task == "mmse" else torch.int64)
        written = self._text(text, sequences) if text else None
        heard = None
        if speech:
            heard = self._ssl(speech, sequences) if isinstance(speech, SslSpeech) else self._images(speech.image)
        beside = self._ssl(architecture.ssl, False) if architecture.ssl else None
        return Dataset(self.recordings, heard, written, targets.to(self.device), beside)

    def _keep(self, key: Any, make: Callable[[], Tensor]) -> Tensor:
        if key not in self._kept:
            self._kept[key] = make().to(self.device)
        return self._kept[key]

    def _images(self, spec: Image) -> Source:
        if spec.window:
            if spec not in self._kept:
                self._kept[spec] = self._on_device(map(torch.from_numpy, images(self.recordings, spec)))
            whole = self._kept[spec]
            summary = self._keep((spec, "summary"), lambda: torch.cat([_moments(planes[None]) for planes in whole]))
            return Source(whole.__getitem__, summary, spec.window)
        planes = self._keep(spec, lambda: torch.from_numpy(np.stack(images(self.recordings, spec))))
        return Source(planes, self._keep((spec, "summary"), lambda: _moments(planes)))

    def pooled(self, spec: SslSpeech) -> Tensor:
        """The frozen encoder's pooled groups of layers, [rows, groups, width]."""

        def read(group: tuple[int, ...]) -> Tensor:
            speech_features.fill(self.recordings, spec, self.device)
            return torch.stack([speech_features.pooled(recording, spec, group) for recording in self.recordings])

        key = spec.model, spec.chunk_seconds
        groups = [self._keep((key, group), lambda g=group: read(g)) for group in layer_plan(spec).groups]  # type: ignore[misc]
        return torch.stack(groups, 1)[:, :, pooled_parts(spec)].flatten(2)

    def _ssl(self, spec: SslSpeech, sequences: bool) -> Source:
        summary, given = self.pooled(spec) if spec.standardize else None, layer_plan(spec).given
        if given is None:
            return Source(lambda row: self._on_device(speech_features.chunks_of(self.recordings[row], spec)), summary)
        if not (spec.tuned_layers or sequences or spec.pooling == "attentive"):
            return Source(self.pooled(spec) if summary is None else summary, summary)
        speech_features.fill(self.recordings, spec, self.device)
        return Source(lambda row: self._chunks(row, spec, given), summary)

    def _on_device(self, tensors: Any) -> list[Tensor]:
        return [tensor.to(self.device) for tensor in tensors]

    def _chunks(self, row: int, spec: SslSpeech, groups: Groups) -> list[Tensor]:
        key = spec.model, spec.chunk_seconds, groups
        if key != self._frames_key:
            self._frames_key, self._frames, self._room = key, {}, FRAME_BYTES
        if row in self._frames:
            return self._frames[row]
        chunks = self._on_device(speech_features.frames(self.recordings[row], spec, groups))
        if (size := sum(chunk.nbytes for chunk in chunks)) <= self._room:
            self._frames[row], self._room = chunks, self._room - size
        return chunks

    def _text(self, spec: Text, sequences: bool) -> Source:
        check_vocabulary(self.recordings, spec.model)
        texts, first = [recording.text or "" for recording in self.recordings], cached_layers(spec)

        def pool() -> Tensor:
            top = pretrained.config(spec.model, OPTION).num_hidden_layers
            found = map(text_features.read, text_features.states(texts, spec, top, self.device))
            return torch.stack([pool_windows(states.split(lengths), spec.pooling) for states, lengths in found])

        key = spec.model, spec.max_tokens, spec.overflow, spec.pooling
        summary = self._keep(key, pool) if spec.standardize else None
        if not (spec.tuned_layers or sequences):
            return Source(self._keep(key, pool), summary)
        if first is None:
            tokens = [tokenize(spec, text) for text in texts]
        else:
            found = map(text_features.read, text_features.states(texts, spec, first, self.device))
            tokens = [Tokens(states.clone(), lengths) for states, lengths in found]  # a map holds its file open
        tokens = [Tokens(values.to(self.device), lengths) for values, lengths in tokens]
        return Source(tokens.__getitem__, summary)


def _windows(planes: Tensor, window: int, training: Training | None) -> Tensor:
    frames = planes.shape[2]
    starts = torch.randint(frames - window + 1, (training.crops,)) if training else window_starts(frames, window)
    return torch.stack([planes[..., start : start + window] for start in starts])


def _moments(planes: Tensor) -> Tensor:
    variance, mean = torch.var_mean(planes, (2, 3), correction=0)
    return torch.stack([mean, variance + mean * mean], 1)
