"""A trained model of cells as one torch module from a waveform to its output, in operations that ONNX has.

Prediction computes its spectrograms with SciPy, librosa and Pillow, which cannot be exported. These modules give the
same numbers, and tests hold them to that.
"""

from collections.abc import Sequence

import torch
from scipy.signal import savgol_coeffs
from torch import Tensor, nn
from torch.nn import functional as F

from experiments.features.images import DELTA_FRAMES, mel_filters
from experiments.training.gradient import GradientLearner
from experiments.training.learner import Learner
from experiments.training.linear import LinearLearner
from experiments.training.teaching.learner import TaughtLearner
from fusion.operators import Stream
from search_spaces.branches import taught
from search_spaces.branches.image import CellsBranch, Image
from search_spaces.branches.taught.student import Student, levelled, pooled
from search_spaces.model import Model


class LogMel(nn.Module):
    """Maps samples to a spectrogram [``bands``, frames] in dB, with frames of ``n_fft`` samples every ``hop``."""

    def __init__(self, bands: int, n_fft: int, hop: int) -> None:
        super().__init__()
        angles = torch.outer(torch.arange(n_fft // 2 + 1.0), torch.arange(n_fft + 0.0)).double() * 2 * torch.pi / n_fft
        self.basis = (torch.cat([angles.cos(), angles.sin()]) * torch.hann_window(n_fft)).float()[:, None]
        self.filters, self.hop = torch.from_numpy(mel_filters(bands, n_fft)).repeat(1, 2), hop

    def forward(self, samples: Tensor) -> Tensor:
        """Return the spectrogram of ``samples``."""
        parts = F.conv1d(samples[None, None], self.basis, stride=self.hop, padding=self.basis.shape[2] // 2)[0]
        return 10 * (self.filters @ parts**2).clamp_min(1e-10).log10()


def _count(like: Tensor, axis: int) -> Tensor:
    """Return the length of an ``axis`` of ``like`` as a tensor, so that a trace does not fix it."""
    return torch.as_tensor(like.shape[axis]) if not torch.jit.is_tracing() else like.size(axis)  # type: ignore[return-value]


def _resizing(length: Tensor, size: int) -> Tensor:
    """Return the weights [``length``, ``size``] of Pillow's antialiased bilinear resizing."""
    scale = length.float() / size
    apart = torch.arange(length)[:, None] + 0.5 - (torch.arange(size) + 0.5) * scale  # type: ignore[call-overload]
    weights = (1 - apart.abs() / scale.clamp_min(1)).clamp_min(0)
    return weights / weights.sum(0)


class Pictures(nn.Module):
    """Maps samples to the one image, or to the windows, [pictures, 3, height, width] that ``image`` describes."""

    def __init__(self, image: Image) -> None:
        super().__init__()
        self.image, self.log_mel = image, LogMel(image.bands, image.n_fft, image.hop)
        deltas = [savgol_coeffs(DELTA_FRAMES, order, order, use="dot").tolist() for order in (1, 2)]
        self.deltas, self.rows = torch.tensor(deltas), _resizing(torch.tensor(image.bands), image.size).T

    def forward(self, samples: Tensor) -> Tensor:
        """Return the pictures of ``samples``."""
        mel, reach, window = self.rows @ self.log_mel(samples), DELTA_FRAMES // 2, self.image.window
        frames = _count(mel, 1)
        edge = reach * (frames >= DELTA_FRAMES).long()  # a delta near an end is that of the nearest whole window
        centres = torch.minimum(torch.maximum(torch.arange(frames), edge), frames - 1 - edge)  # type: ignore[call-overload]
        around = torch.minimum((centres[:, None] + torch.arange(-reach, reach + 1)).clamp_min(0), frames - 1)
        planes = torch.cat([mel[None], (mel[:, around] @ self.deltas.T).permute(2, 0, 1)])
        if not window:
            return (planes @ _resizing(frames, self.image.size))[None]
        count = (frames + window - 1) // window
        step = (frames - window).clamp_min(0).double() / (count - 1).clamp_min(1)
        starts = (torch.arange(count) * step).round().long()  # type: ignore[call-overload]
        return planes[:, :, (starts[:, None] + torch.arange(window)) % frames].permute(2, 0, 1, 3)


class _Head(nn.Module):
    """Maps the vector of taught cells to the output of the ``learner`` that reads it."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.model = learner.model if isinstance(learner, GradientLearner) else None
        if isinstance(learner, LinearLearner):
            arrays = learner.fitted.mean, learner.fitted.slopes, learner.fitted.intercepts
            self.mean, self.slopes, self.intercepts = (torch.tensor(array).float() for array in arrays)

    def forward(self, vector: Tensor) -> Tensor:
        if self.model is not None:
            return self.model.predict(self.model({taught.TaughtBranch.name: vector}).logits)
        outputs = (vector - self.mean) @ self.slopes + self.intercepts
        return outputs if len(self.intercepts) == 1 else outputs.softmax(1)


class WaveformModel(nn.Module):
    """The mean output of the ``learners``, which are one member at each seed and fold and read only cells."""

    def __init__(self, learners: Sequence[Learner]) -> None:
        super().__init__()
        self.students, self.heads, self.networks = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        self.places: list[int] = []  # of each head's student
        (branch,) = learners[0].member.architecture.branches.values()
        labelled = isinstance(branch, CellsBranch)
        self.front = Pictures(branch.image) if labelled else LogMel(taught.BANDS, taught.N_FFT, taught.HOP)  # type: ignore[attr-defined]
        for learner in learners:
            if isinstance(learner, TaughtLearner):
                self.places.append(self._place(learner.student))
                self.heads.append(_Head(learner.inner))
            elif isinstance(learner, GradientLearner):
                self.networks.append(learner.model)

    def _place(self, student: Student) -> int:
        """Return the number of ``student``, which is stored once though the folds of a seed each hold it."""
        for place, other in enumerate(self.students):
            if all(map(torch.equal, student.parameters(), other.parameters(), strict=True)):
                return place
        return len(self.students.append(student)) - 1

    def forward(self, waveform: Tensor) -> Tensor:
        """Return the class probabilities, or the score, [1, outputs] of a ``waveform`` [1, samples] at 16 kHz."""
        heard = self.front(waveform[0])
        outputs = [_from_pictures(network, heard) for network in self.networks]  # type: ignore[arg-type]
        if self.places:
            spectrogram = levelled(heard.T).float()
            vectors = [pooled(one(one.windows(spectrogram)).flatten(0, 1)) for one in self.students]  # type: ignore[operator]
            outputs = [head(vectors[place]) for head, place in zip(self.heads, self.places, strict=True)]
        return torch.stack(outputs).mean(0)


def _from_pictures(model: Model, pictures: Tensor) -> Tensor:
    module = model.branches[CellsBranch.name]
    maps = module.network.forward_features(module.standardize(pictures))  # type: ignore[union-attr, operator]
    return model.predict(model.decide({CellsBranch.name: Stream(module.project(maps.mean((0, 2, 3))[None]))}))
