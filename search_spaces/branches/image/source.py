"""Batches of log-Mel images, or of windows cut from them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from search_spaces.branches.image import Image
from search_spaces.branches.image.augment import augmented
from search_spaces.branches.sources import FeatureStore, Source, Stacked
from search_spaces.learners import Gradient


class Windows(NamedTuple):
    """The windows [windows, 3, bands, frames] of each recording in turn, and how many each recording has."""

    images: Tensor
    counts: list[int]

    def averaged(self, rows: Tensor) -> Tensor:
        """Average ``rows``, one for each window, into one for each recording."""
        return torch.stack([part.mean(0) for part in rows.split(self.counts)])


class Squeezed(Stacked):
    """One image for each recording."""

    def take(self, rows: np.ndarray, training: Gradient | None) -> Tensor:
        """Return the images of ``rows``, augmented if ``training`` asks for that."""
        return _varied(super().take(rows, training), training)


class Windowed(Source[Windows]):
    """The ``whole`` spectrograms, which are cut into windows of ``window`` frames, with their ``summary``."""

    alone = True

    def __init__(self, whole: list[Tensor], window: int, summary: Tensor) -> None:
        self.whole, self.window, self.summary = whole, window, summary

    def take(self, rows: np.ndarray, training: Gradient | None) -> Windows:
        """Return windows that cover each of ``rows`` or, in ``training``, a few that are drawn at random."""
        cut = []
        for planes in (self.whole[row] for row in rows):
            frames, window = planes.shape[2], self.window
            starts = (
                torch.randint(frames - window + 1, (training.crops,)) if training else window_starts(frames, window)
            )
            cut.append(torch.stack([planes[..., start : start + window] for start in starts]))
        return Windows(_varied(torch.cat(cut), training), list(map(len, cut)))


def image_source(store: FeatureStore, image: Image) -> Source[Any]:
    """Return the images of the recordings in ``store``, as ``image`` describes them."""

    def make() -> Source[Any]:
        if image.window:
            whole = [torch.from_numpy(planes).to(store.device) for planes in store.images(image)]
            return Windowed(whole, image.window, torch.cat([_moments(planes[None]) for planes in whole]))
        planes = torch.from_numpy(np.stack(store.images(image))).to(store.device)
        return Squeezed(planes, _moments(planes))

    return store.keep(image, make)


def window_starts(frames: int, window: int) -> list[int]:
    """Return the first frames of the fewest evenly spaced windows of length ``window`` that cover all ``frames``."""
    return np.linspace(0, frames - window, -(-frames // window)).round().astype(int).tolist()


def _varied(images: Tensor, training: Gradient | None) -> Tensor:
    return augmented(images, training.mask_share) if training and training.augment else images


def _moments(planes: Tensor) -> Tensor:
    variance, mean = torch.var_mean(planes, (2, 3), correction=0)
    return torch.stack([mean, variance + mean * mean], 1)
