"""Tells voices apart by Resemblyzer's speaker encoder, which turns 1.6 s of speech into a vector (Wan et al., 2018).

Its weights are read from its package. That package's own code is not imported, since it needs setuptools' old modules.
"""

from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from experiments.features.images import mel_filters
from experiments.features.spectra import power_blocks
from experiments.transcription.voice import FRAME
from search_spaces.errors import InputError

PACKAGE = "resemblyzer"
MODULES = PACKAGE, "onnxruntime"  # Of the diarize extra.
SHA256 = "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e"  # Of its weights.
BANDS, N_FFT, WIDTH = 40, 400, 256
WINDOW = 160  # In frames of 10 ms.
POWER = 0.7  # The mean over a window's frames of their summed bands. It is about that of speech at -26 dBFS.
BATCH = 128
FEWEST_FRAMES = 120  # Of a voice. A shorter sound that is unlike the rest may be a cough or a laugh.
SAME = 0.95  # The likeness from which two groups of windows are surely one voice.
FURTHER = 0.84  # That under which a group is divided again, in a recording of more than two people.


def can_tell_voices() -> bool:
    """Tell whether the diarize extra is installed."""
    return all(map(find_spec, MODULES))


def mel_frames(samples: np.ndarray) -> np.ndarray:
    """Return the Mel power spectrogram [frames, bands] of ``samples``, which are mono at 16 kHz."""
    return np.concatenate([power @ mel_filters(BANDS, N_FFT).T for power in power_blocks(samples, N_FFT, FRAME)])


def embedded(frames: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the unit vector of the window of ``frames`` at each of ``starts``. A window's level plays no part."""
    import torch

    (lstm, linear), found = _encoder(), []
    with torch.inference_mode():
        for first in range(0, len(starts), BATCH):
            windows = torch.from_numpy(frames[starts[first : first + BATCH, None] + np.arange(WINDOW)]).float()
            windows *= POWER / windows.sum(2, keepdim=True).mean(1, keepdim=True).clamp_min(1e-20)
            found.append(torch.nn.functional.normalize(linear(lstm(windows)[1][0][-1]).relu()))
    return torch.cat(found).numpy()


def grouped(vectors: np.ndarray, starts: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """Sort windows, with these ``vectors`` and ``starts``, into at ``most`` so many voices.

    Returns:
        The number of each window's voice, and the likeness of the first two voices.
    """
    labels, likeness = halved(vectors, starts)
    if likeness >= SAME:
        return 0 * labels, likeness
    for new in range(2, most):
        groups = [np.flatnonzero(labels == label) for label in range(new)]
        splits = [(*halved(vectors[rows], starts[rows]), rows) for rows in groups]
        half, alike, rows = min(splits, key=lambda split: split[1])
        if alike >= FURTHER:
            break
        labels[rows[half == 1]] = new
    return labels, likeness


def halved(vectors: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, float]:
    """Divide windows, with these ``vectors`` and ``starts``, into the two groups that are likeliest to be two voices.

    What is said differs from one window to the next, whereas a voice lasts. So the windows are first divided along the
    direction in which each agrees most with the next that does not overlap it.

    Returns:
        Each window's group, and the groups' likeness: the mean cosine between them, as a share of that within them.
    """
    hop = np.diff(starts).min(initial=WINDOW)
    if len(vectors) < 2 * (lag := -(-WINDOW // hop)) + 2:
        return np.zeros(len(vectors), int), 1.0
    centred = vectors - vectors.mean(0)
    lasting = centred[lag:].T @ centred[:-lag]
    labels = (centred @ np.linalg.eigh(lasting + lasting.T)[1][:, -1] > 0).astype(int)
    for _ in range(3):
        labels = closeness(vectors, labels).argmax(1)
    if np.bincount(labels, minlength=2).min() * hop < FEWEST_FRAMES:
        return 0 * labels, 1.0

    def mean(first: int, second: int) -> list[float]:
        rows, columns = (np.flatnonzero(labels == one)[:: 1 + len(labels) // 2000] for one in (first, second))
        apart = abs(starts[rows, None] - starts[columns]) >= WINDOW
        return [float((vectors[rows] @ vectors[columns].T)[apart].mean())] if apart.any() else []

    between, within = mean(0, 1), mean(0, 0) + mean(1, 1)
    return labels, between[0] / float(np.mean(within)) if between and within else 1.0


def closeness(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the cosine [windows, voices] between the ``vectors`` and the centre of each of their ``labels``."""
    sums = np.stack([vectors[labels == label].sum(0) for label in np.unique(labels)])
    return vectors @ (sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9)).T


@cache
def _encoder() -> tuple[Any, Any]:
    import torch

    spec = find_spec(PACKAGE)
    assert spec and spec.origin
    data = (path := Path(spec.origin).with_name("pretrained.pt")).read_bytes()
    if sha256(data).hexdigest() != SHA256:  # The file is a pickle that only torch's unrestricted loader reads.
        raise InputError(f"{path}: these are not the weights of Resemblyzer 0.1.4. Install the diarize extra again.")
    weights = torch.load(BytesIO(data), "cpu", weights_only=False)["model_state"]
    parts = {"lstm": torch.nn.LSTM(BANDS, WIDTH, 3, batch_first=True, device="meta")}
    network = torch.nn.ModuleDict(parts | {"linear": torch.nn.Linear(WIDTH, WIDTH, device="meta")})
    network.load_state_dict({name: weights[name] for name in network.state_dict()}, assign=True)
    return network["lstm"], network["linear"]
