"""Shows by Grad-CAM which bands and moments of the spectrogram raised or lowered a model's output."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from search_spaces.branches.findings import Findings, Probe
from search_spaces.branches.image import Image
from search_spaces.branches.image.module import ImageModule
from search_spaces.branches.image.source import Windows, window_starts

STRIDE = 32  # pixels of the image for each place in the last feature maps


def explain_image(image: Image, probe: Probe) -> Findings:
    """Return the signed Grad-CAM map of the last feature maps, averaged over the models of ``probe``.

    Where ``image`` cuts the recording into windows, the map is averaged over those that overlap.
    """
    spectrogram = probe.store.images(image)[0][0]
    pictures = probe.inputs.images if image.window else probe.inputs
    models = zip(probe.modules, probe.outputs, strict=True)
    fine = torch.stack([_grad_cam(module, output, pictures, bool(image.window)) for module, output in models]).mean(0)
    maps = {"grad_cam": _laid_out(fine, spectrogram.shape[1]) if image.window else fine[0]}
    if probe.attention is not None:  # the fusion attends to places in the maps, so sum over the bands
        maps["time"] = probe.attention.view(len(pictures), pictures.shape[2] // STRIDE, -1).sum(1).flatten()
    return Findings(maps, spectrogram=spectrogram)


def _grad_cam(module: ImageModule, output: Callable[[Any], Tensor], pictures: Tensor, windowed: bool) -> Tensor:
    from captum.attr import LayerGradCam

    def forward(pictures: Tensor) -> Tensor:
        return output(Windows(pictures, [len(pictures)]) if windowed else pictures)

    coarse = LayerGradCam(forward, module.maps).attribute(pictures.clone().requires_grad_())
    return F.interpolate(coarse.detach(), pictures.shape[2:], mode="bilinear")[:, 0]


def _laid_out(windows: Tensor, frames: int) -> Tensor:
    _, bands, length = windows.shape
    total, count = windows.new_zeros(bands, frames), windows.new_zeros(frames)
    for start, window in zip(window_starts(frames, length), windows, strict=True):
        total[:, start : start + length] += window
        count[start : start + length] += 1
    return total / count
