"""Counts the multiply-adds of a student's convolutions for one second of speech."""

import numpy as np

from search_spaces.branches.taught import BAND_STRIDE, BANDS, TaughtBranch
from search_spaces.darts.derivation import as_weights
from search_spaces.darts.layout import CONVOLUTIONS
from search_spaces.darts.operations import ADDED
from search_spaces.darts.topology import EDGES, NODES, OPERATIONS, reductions

FRAMES = 100  # of the spectrogram in a second
MILLION = 1e6


def _weights(operation: str, channels: int, stride: int) -> int:
    """Return how many weights ``operation`` multiplies for each pixel of its output."""
    if operation in CONVOLUTIONS:
        size, _, units = CONVOLUTIONS[operation]
        return units * channels * (size * size + channels)
    if operation in ADDED:
        return sum(weight.numel() for weight in ADDED[operation](channels, stride).parameters() if weight.dim() > 1)
    return channels * channels if operation == "skip_connect" and stride == 2 else 0


def costs(branch: TaughtBranch) -> tuple[float, np.ndarray]:
    """Return, in millions, what ``branch`` costs whatever its cells, and what each [cell, edge, operation] adds."""
    channels, pixels = branch.channels, BANDS / BAND_STRIDE * FRAMES / branch.stride
    fixed = 9 * (channels // 2) * (3 * BANDS / 2 * FRAMES / 2 + channels * pixels)  # the stem's two convolutions
    inputs, table = (channels, channels), np.zeros((2, len(EDGES), len(OPERATIONS)))
    for index in range(branch.depth):
        reduces = index in reductions(branch.depth)
        channels *= 2 if reduces else 1
        fixed += pixels * sum(inputs) * channels
        pixels /= 4 if reduces else 1
        for edge, (source, _) in enumerate(EDGES):
            stride = 2 if reduces and source < 2 else 1
            table[int(reduces), edge] += [pixels * _weights(name, channels, stride) for name in OPERATIONS]
        inputs = inputs[1], NODES * channels
    return fixed / MILLION, table / MILLION


def multiply_adds(branch: TaughtBranch) -> float:
    """Return the millions of multiply-adds with which the chosen cells of ``branch`` hear a second of speech."""
    assert branch.cells is not None
    fixed, table = costs(branch)
    return fixed + float((table * as_weights(branch.cells)).sum())
