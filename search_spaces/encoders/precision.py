"""Runs the layers of a frozen encoder in bfloat16, a 16-bit number format that some processors multiply much faster.

Only matrix products are rounded. The sums that pass from layer to layer, and the norms, stay in float32.
"""

import copy
from typing import Any, Literal

import torch
from torch import Tensor, nn

Precision = Literal["float32", "bfloat16"]

MOST_ERROR = 0.02  # of a layer's output, against its spread over the frames. Rounding alone gives under 0.01.
WINDOW, LAG = 1024, 4  # samples in a spectrum, and how many spectra later a sound is compared with itself: 0.26 s
ALIKE, MOST_STEADY = 0.9, 0.15  # the cosine of a held sound's spectra; and a share of pairs that speech seldom reaches


def is_steady(samples: Tensor) -> bool:
    """Return whether much of a chunk of ``samples`` is a held sound, such as a sustained vowel.

    Such a chunk needs float32. Its frames differ so little that wav2vec 2.0 magnifies their rounding tenfold or more.
    """
    if len(samples) < WINDOW * (LAG + 1):
        return False
    spectra = torch.fft.rfft(samples.unfold(0, WINDOW, WINDOW) * torch.hann_window(WINDOW)).abs()
    return bool((torch.cosine_similarity(spectra[LAG:], spectra[:-LAG]) > ALIKE).float().mean() > MOST_STEADY)


def fastest(device: torch.device) -> Precision:
    """Return "bfloat16" if ``device`` has instructions for it, without which it is far slower, or else "float32"."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()
    return "bfloat16" if native else "float32"


class Lowered(nn.Module):
    """A copy of the frozen ``module`` whose matrix products are in bfloat16. ``offset`` is added to its output."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.offset: Tensor | float = 0.0
        self.module = copy.deepcopy(module)
        for part in self.module.modules():
            if isinstance(part, nn.Linear):
                part.bfloat16()

    def forward(self, x: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        """Return the module's output for ``x`` and its other ``arguments`` and ``keywords``, in float32."""
        with torch.autocast(x.device.type, torch.bfloat16):
            return output(self.module(x, *arguments, **keywords)).float().add_(self.offset)


def output(returned: Any) -> Tensor:
    """Return the states among what a Transformers layer ``returned``, which may be a tuple."""
    return returned[0] if isinstance(returned, tuple) else returned


@torch.no_grad()
def lower_layers(stack: nn.Module, layers: nn.ModuleList, speech: Tensor) -> None:
    """Replace each of the ``layers`` of ``stack`` by its bfloat16 copy, unless that changes its output too much.

    Each is tried on the samples ``speech``. The top layer of wav2vec2-base-960h fails, because its attention scores run
    into the thousands, where bfloat16 cannot tell neighbours apart.
    """
    calls: list[tuple[Any, Any, Tensor]] = []
    hooks = [
        layer.register_forward_hook(lambda _, a, k, out: calls.append((a, k, output(out))), with_kwargs=True)
        for layer in layers
    ]
    stack(speech)
    for n, (hook, (arguments, keywords, exact)) in enumerate(zip(hooks, calls, strict=True)):
        hook.remove()
        lowered = Lowered(layers[n])
        # Rounded weights shift every frame alike, which pooling does not average away, so that shift is taken back.
        shifted = output(copy.deepcopy(lowered.module).float()(*arguments, **keywords))
        lowered.offset = (exact - shifted).flatten(0, -2).mean(0)
        if (lowered(*arguments, **keywords) - exact).norm() <= MOST_ERROR * (exact - exact.mean(-2, True)).norm():
            layers[n] = lowered
