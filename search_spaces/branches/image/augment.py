"""Data augmentation: random changes to log-Mel images that leave the speaker's class as it is."""

import torch
from torch import Tensor

MASKS = 2  # runs of bands, and as many of frames
WARP = 0.12  # the most that the bands are stretched or squeezed, as by another vocal tract
COLOUR_DB = 4  # the deviation of the gain and of the tilt, as from another microphone


def augmented(images: Tensor, mask_share: float) -> Tensor:
    """Shift each image circularly in time, warp and colour its bands, and mask it as SpecAugment does.

    Args:
        images: A batch of images, [batch, 3, bands, time].
        mask_share: The largest share of the bands or of the frames that one mask covers.
    """
    size, results = images.shape[2], []
    bands = torch.arange(size, device=images.device)
    for image in images:
        (turn, warp), (gain, tilt) = torch.rand(2).tolist(), (COLOUR_DB * torch.randn(2)).tolist()
        warped = (bands * (1 + WARP * (2 * warp - 1))).round().long().clamp_max(size - 1)
        image = image.index_select(1, warped).roll(int(turn * image.shape[2]), 2)
        fill = image.mean((1, 2), keepdim=True)
        for mask, (share, place) in enumerate(torch.rand(2 * MASKS, 2).tolist()):
            extent = image.shape[axis := 1 + mask % 2]
            length = int(share * mask_share * extent)
            image.narrow(axis, int(place * (extent - length)), length).copy_(fill)
        image[0] += gain + tilt * (2 * bands[:, None] / size - 1)  # a constant colour leaves the deltas as they are
        results.append(image)
    return torch.stack(results)
