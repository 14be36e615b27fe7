"""What a student learns from: windows of the spectrogram, each with the teacher's frames as its targets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from experiments.corpus.recording import SAMPLE_RATE
from experiments.features.batches import Batch
from experiments.features.store import Features
from search_spaces.branches.sources import Input, Source
from search_spaces.branches.taught import HOP, LONGEST_WINDOW, TaughtBranch
from search_spaces.branches.taught.student import window_frames
from search_spaces.learners import Gradient

PERIOD = 8  # frames of the spectrogram to each target, which so covers 80 ms
WIDTH = 256  # of a target
FITTED_TARGETS = 20_000  # to which the principal components are fitted


class Speech(NamedTuple):
    """Some recordings laid end to end.

    Attributes:
        spectrogram: Their log-Mel frames [frames, bands].
        targets: The teacher's frames [frames / PERIOD, WIDTH].
        lengths: The number of targets of each recording.
    """

    spectrogram: Tensor
    targets: Tensor
    lengths: np.ndarray


def speech_of(features: Features, branch: TaughtBranch, train: np.ndarray, others: np.ndarray) -> Speech:
    """Return the rows ``train`` of ``features``, then the unlabelled recordings, and then the rows ``others``.

    A target is two states of the teacher of ``branch``, normalised and averaged over 80 ms. It is then reduced to its
    first principal components, which are fitted without the ``others`` and scaled to a mean variance of 1.
    """
    key, latest = (
        (branch.teacher, branch.unlabelled, *train, None, *others),
        features.keep("speech", dict[object, Speech]),
    )
    if key not in latest:  # only one is kept, since a nested evaluation would gather one for each fold
        latest.clear()
        latest[key] = _speech(features, branch, train, others)
    return latest[key]


def _speech(features: Features, branch: TaughtBranch, train: np.ndarray, others: np.ndarray) -> Speech:
    fitted = len(heard := features.heard(branch, train))
    places = heard + [(features, row) for row in others]
    spectrograms, states = zip(*(_aligned(store, row, branch) for store, row in places), strict=True)
    step = max(sum(map(len, states[:fitted])) // FITTED_TARGETS, 1)
    sample = torch.cat([one[::step] for one in states[:fitted]]).cpu().float()
    mean = sample.mean(0)
    variances, axes = torch.linalg.eigh(((sample - mean).T @ (sample - mean)).double() / len(sample))
    axes = axes[:, -WIDTH:] * axes[:, -WIDTH:].sum(0).sign()  # so that no library's choice of sign matters
    axes = F.pad(axes * (WIDTH / variances[-WIDTH:].sum().clamp_min(1e-12)).sqrt(), (0, WIDTH - axes.shape[1]))
    mean, axes = mean.to(features.device), axes.float().to(features.device)
    targets = torch.cat([((one - mean) @ axes).half() for one in states])
    return Speech(torch.cat(spectrograms), targets, np.array([len(one) for one in states]))


def _aligned(store: Features, row: int, branch: TaughtBranch) -> tuple[Tensor, Tensor]:
    """Return the spectrogram of one recording, cut to whole targets, and the teacher's states for each of those."""
    spectrogram, (encoder, groups) = store.spectrograms()[row], branch.lesson()
    count, each = max(len(spectrogram) // PERIOD, 1), round(encoder.chunk_seconds * SAMPLE_RATE / HOP / PERIOD)
    chunks = list(store.speech_cache(encoder, groups).frames(row, groups))
    counts = [each] * (len(chunks) - 1) + [count - each * (len(chunks) - 1)]
    normal = (F.layer_norm(chunk, chunk.shape[2:]).mT.flatten(0, 1) for chunk in chunks)
    states = torch.cat([F.adaptive_avg_pool1d(chunk, size) for chunk, size in zip(normal, counts, strict=True)], 1)
    return spectrogram[torch.arange(count * PERIOD) % len(spectrogram)], states.T.half().contiguous().to(store.device)


class Lessons:
    """The windows of some ``speech``, of ``window`` frames each, as a trainer's data. Each row is one window.

    Windows come in spans of the longest length that they may have, so that students with windows of any length can
    be scored on the same frames.
    """

    def __init__(self, speech: Speech, window: int) -> None:
        self.speech, self.window, self.in_span = speech, window, LONGEST_WINDOW // window
        counts = -(-speech.lengths * PERIOD // LONGEST_WINDOW) * self.in_span
        self.sources: dict[str, Source[Input]] = {}  # as a Dataset has. Inputs and targets are drawn together here.
        self.owners = np.repeat(np.arange(len(counts)), counts)  # the recording of each window
        starts = np.concatenate([np.arange(count) for count in counts]) * (window // PERIOD)
        offsets = np.cumsum(speech.lengths) - speech.lengths
        self._places = torch.from_numpy(np.stack([offsets[self.owners], speech.lengths[self.owners], starts], 1))

    def rows_of(self, recordings: Sequence[int] | np.ndarray, spans: int | None = None) -> np.ndarray:
        """Return the windows of these ``recordings`` of the speech, or those of so many evenly spread ``spans``."""
        rows = np.flatnonzero(np.isin(self.owners, recordings)).reshape(-1, self.in_span)
        return rows[np.unique(np.linspace(0, len(rows) - 1, spans or len(rows)).round().astype(int))].flatten()

    def batch(self, rows: np.ndarray, training: Gradient | None = None) -> Batch:
        """Return the windows ``rows`` and their targets. In ``training``, each is shifted by up to its length."""
        offsets, lengths, starts = self._places[rows].T
        count = self.window // PERIOD
        starts = starts + torch.randint(count, starts.shape) if training else starts
        frames = PERIOD * offsets[:, None] + window_frames(PERIOD * starts, self.window, PERIOD * lengths[:, None])
        targets = offsets[:, None] + (starts[:, None] + torch.arange(count)) % lengths[:, None]
        return Batch(
            {TaughtBranch.name: self.speech.spectrogram[frames]}, self.speech.targets[targets].flatten(1).float()
        )

    def calibrate(self, model: object, rows: np.ndarray) -> None:
        """Leave ``model`` as it is whatever the ``rows``, since each spectrogram is levelled by itself."""
