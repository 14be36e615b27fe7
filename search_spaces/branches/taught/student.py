"""The student: cells that turn a spectrogram into frames, and those frames into one vector."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from search_spaces.branches.taught import TaughtBranch
from search_spaces.darts.network import Network

MARGIN = 4  # frames on either side of a window, which its deltas read
DYNAMIC_RANGE = 80.0  # in dB below a recording's loudest value. All that is quieter counts as silence.
UNIT = 20.0  # in dB
BATCH_FRAMES = 8192  # that pass through the cells together in prediction


def levelled(decibels: Tensor) -> Tensor:
    """Return a whole recording's log-Mel ``decibels`` [frames, bands] without its gain, in half precision."""
    floored = torch.maximum(decibels, decibels.max() - DYNAMIC_RANGE)
    return ((floored - floored.mean(1).mean()) / UNIT).half()


def window_frames(starts: Tensor, window: int, length: Tensor | int) -> Tensor:
    """Return the numbers of the ``window`` frames from each of ``starts``, and of its margins, modulo ``length``."""
    return (starts[:, None] + torch.arange(-MARGIN, window + MARGIN, device=starts.device) + MARGIN * length) % length


def _filters() -> Tensor:
    """Return the filters [3, 1, 1, frames] that give the spectrogram itself, its delta and its delta-delta."""
    lags = torch.arange(-MARGIN, MARGIN + 1.0)
    return F.normalize(torch.stack([(lags == 0).float(), lags, lags**2 - (lags**2).mean()]), dim=1)[:, None, None]


class Student(nn.Module):
    """The cells of ``branch``, or their supernet, which may have ``partial`` channels, if they are yet to be chosen."""

    filters: Tensor

    def __init__(self, branch: TaughtBranch, partial: bool = False) -> None:
        super().__init__()
        self.network = Network(branch.cells, branch.channels, branch.depth, partial, branch.stride)
        self.window = branch.window
        self.register_buffer("filters", _filters(), persistent=False)

    def forward(self, windows: Tensor) -> Tensor:
        """Return the frames [batch, time, width] for ``windows`` [batch, window + 2 * MARGIN, bands]."""
        planes = F.conv2d(windows.float().transpose(1, 2)[:, None], self.filters)
        return self.network.forward_features(planes).permute(0, 3, 2, 1).flatten(2)

    def windows(self, spectrogram: Tensor) -> Tensor:
        """Cut a ``spectrogram`` [frames, bands] into windows. The last is filled up from the beginning."""
        length = spectrogram.shape[0]
        starts = torch.arange(0, length, self.window, device=spectrogram.device)
        return spectrogram[window_frames(starts, self.window, length)]

    def frames(self, spectrogram: Tensor) -> Tensor:
        """Return the frames [time, width] of a whole recording's ``spectrogram``."""
        return torch.cat([self(some) for some in self.windows(spectrogram).split(BATCH_FRAMES // self.window)]).flatten(
            0, 1
        )

    def vectors(self, spectrograms: Sequence[Tensor]) -> Tensor:
        """Return a vector [recordings, 2 * width] for each of the whole ``spectrograms``."""
        return torch.cat([pooled(self.frames(one).float()) for one in spectrograms])


def pooled(frames: Tensor) -> Tensor:
    """Return the mean and the deviation over time of a recording's ``frames``, as [1, 2 * width]."""
    mean = frames.mean(0)
    return torch.cat([mean, ((frames - mean) ** 2).mean(0).clamp_min(1e-12).sqrt()])[None]
