"""Finds when each token was spoken, from where Whisper's decoder looked in the audio. The method is OpenAI's."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

FRAME_SECONDS = 0.02  # The step between the encoder's states.
SMOOTHING = 7  # The width of the median filter, in frames.


def token_ends(attention: Tensor) -> list[float]:
    """Return the second at which each token ends, given the ``attention`` [heads, tokens, frames] that it paid."""
    spread = attention.std(1, correction=0, keepdim=True).clamp(min=1e-30)
    scores = (attention - attention.mean(1, keepdim=True)) / spread
    if scores.shape[2] > SMOOTHING // 2:
        scores = F.pad(scores, (SMOOTHING // 2,) * 2, "reflect").unfold(2, SMOOTHING, 1).median(3).values
    return [frame * FRAME_SECONDS for frame in _first_frames(-scores.mean(0).cpu().double().numpy())]


def _first_frames(cost: np.ndarray) -> list[int]:
    """Return the frame at which the cheapest path through ``cost`` enters each row. This is dynamic time warping."""
    above, entries = np.r_[0, np.full(cost.shape[1], np.inf)], []
    frames = np.arange(cost.shape[1])
    for row in cost:
        # A path enters the row at some frame, from above or diagonally, and then pays for each frame that it stays.
        total = row.cumsum()
        entering = np.minimum(above[:-1], above[1:]) - (total - row)
        least = np.minimum.accumulate(entering)
        entries.append((np.maximum.accumulate(frames * (entering == least)), above[:-1] < above[1:]))
        above = np.r_[np.inf, least + total]
    firsts, frame = [], frames[-1]
    for entry, diagonal in reversed(entries):
        firsts.append(int(entry[frame]))
        frame = entry[frame] - diagonal[entry[frame]]
    return firsts[::-1]
