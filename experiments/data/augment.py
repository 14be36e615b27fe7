"""Random changes to log-Mel images that leave the speaker's class as it is."""

import torch
from torch import Tensor

MASK_SHARE = 0.15  # the most of the bands, and of the time, that one mask covers


def augmented(images: Tensor) -> Tensor:
    """Rotate each image [3, bands, time] in time, and mask a run of bands and one of frames, as SpecAugment does."""
    size, results = images.shape[-1], []
    for image, (turn, *runs) in zip(images, torch.rand(len(images), 5).tolist(), strict=True):
        image, fill = image.roll(int(turn * size), 2), image.mean((1, 2), keepdim=True)
        for axis, share, place in ((1, *runs[:2]), (2, *runs[2:])):
            length = int(share * MASK_SHARE * size)
            image.narrow(axis, int(place * (size - length)), length).copy_(fill)
        results.append(image)
    return torch.stack(results)
