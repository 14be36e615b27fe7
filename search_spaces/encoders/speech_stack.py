"""Modules that run a speech encoder on one chunk, and return its states.

For the wav2vec 2.0 family, the layers are called here and not through the model. That keeps out what would make a state
depend on chance or on batch mates: LayerDrop, SpecAugment and padding.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from search_spaces.encoders import pretrained
from search_spaces.encoders.families import OPTION, SpeechFamily, Wav2Vec2Family

BLOCK_FRAMES = 64  # that pass through the convolutions together, so that their activations stay in the cache


class WholeStack(nn.Module):
    """A whole model of any ``family``, from the samples to state ``last``, or to the top if that is None."""

    def __init__(self, family: SpeechFamily, last: int | None) -> None:
        super().__init__()
        self.family, self.last, self.network = family, last, pretrained.encoder(family.model, OPTION)

    def train(self, mode: bool = True) -> "WholeStack":
        """Keep the model in evaluation mode whatever ``mode`` is, since LayerDrop would change which states exist."""
        super().train(mode)
        self.network.eval()
        return self

    def forward(self, samples: Tensor) -> list[Tensor]:
        """Return the states of one chunk of ``samples``, which must have the shapes that the family states."""
        family, states = self.family, list(self.family.states(self.network, samples))
        stated = [(family.frames(len(samples)), family.width)] * (family.depth + 1)
        if (found := [tuple(state.shape) for state in states]) != stated:
            cause = f"its family states {len(stated)} states of shape {stated[0]}, but computes {found}"
            raise pretrained.failure(family.model, OPTION, cause)
        return states[: None if self.last is None else self.last + 1]


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """conv1d of x [time, in] with weight [kernel, in, out], as products with views of x, which need no copy."""
    frames, total = (len(x) - len(weight)) // stride + 1, bias
    for first in range(0, len(weight), stride):
        matrix = weight[first : first + stride].flatten(0, 1)
        rows = x.flatten()[first * x.shape[1] :].unfold(0, len(matrix), stride * x.shape[1])[:frames]
        total = rows @ matrix if total is None else torch.addmm(total, rows, matrix)
    assert total is not None
    return total


class SpeechStack(nn.Module):
    """The layers of a model of the wav2vec 2.0 ``family``, from state ``first`` to state ``last``.

    If ``first`` is None, it reads the samples. The top state includes the final norm of the large models, so it is
    always the model's ``last_hidden_state``.
    """

    def __init__(self, family: Wav2Vec2Family, first: int | None = None, last: int | None = None) -> None:
        super().__init__()
        self.config, self.window, model = family.config, family.window, pretrained.encoder(family.model, OPTION)
        encoder, stable = model.encoder, self.config.do_stable_layer_norm
        self.layers = encoder.layers[first:last]
        self.top_norm = encoder.layer_norm if stable and last in (None, len(encoder.layers)) else nn.Identity()
        # WavLM's first layer owns the position bias that all of them use.
        self.positions = encoder.layers[0].attention if self.config.model_type == "wavlm" else None
        if self.positions is not None and first:
            self.positions.requires_grad_(False)
        if first is None:
            self.normalizes = pretrained.normalizes(family.model, OPTION)
            self.convolutions, self.projection = model.feature_extractor.conv_layers, model.feature_projection
            self.position = encoder.pos_conv_embed
            self.bottom_norm = nn.Sequential(nn.Identity() if stable else encoder.layer_norm, encoder.dropout)

    def _features(self, samples: Tensor) -> Tensor:
        size, hop = self.window
        if self.normalizes:
            samples = (samples - samples.mean()) / (samples.var(correction=0) + 1e-7).sqrt()
        samples = F.pad(samples, (0, max(size - len(samples), 0)))
        kernels = [(layer.conv.weight.permute(2, 1, 0).contiguous(), layer.conv.bias) for layer in self.convolutions]
        if self.config.feat_extract_norm == "group":
            # The first layer's norm spans the chunk. Its statistics follow from those of the input's patches, so it
            # folds into the weights, and the 65 MB that it normalises never exist at once.
            first, weight = self.convolutions[0], kernels[0][0][:, 0].cpu().double()
            patches = samples.unfold(0, len(weight), first.conv.stride[0]).cpu().double()
            variance = (torch.cov(patches.T, correction=0) @ weight * weight).sum(0)
            scale = first.layer_norm.weight.cpu() / (variance + first.layer_norm.eps).sqrt()
            shift = first.layer_norm.bias.cpu() - patches.mean(0) @ weight * scale
            kernels[0] = (weight * scale)[:, None].float().to(samples.device), shift.float().to(samples.device)
        frames, blocks = (len(samples) - size) // hop + 1, []
        step = BLOCK_FRAMES if samples.is_cpu else frames
        for start in range(0, frames, step):
            x = samples[start * hop : (start + step - 1) * hop + size, None]
            for layer, (weight, bias) in zip(self.convolutions, kernels, strict=True):
                x = _convolve(x, weight, bias, layer.conv.stride[0])
                x = layer.activation(layer.layer_norm(x) if self.config.feat_extract_norm == "layer" else x)
            blocks.append(x)
        return torch.cat(blocks)

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return every state from the first on, for ``x``, which is samples [n] or that state [frames, width]."""
        if x.dim() == 1:
            projected = self.projection(self._features(x)[None])
            x = projected[0] if isinstance(projected, tuple) else projected
            x = self.bottom_norm(x + self.position(x))[0]
        states = [x]
        bias = self.positions and self.positions.compute_bias(len(x), len(x))
        for layer in self.layers:
            out = layer(states[-1][None]) if bias is None else layer(states[-1][None], position_bias=bias)
            states.append((out[0] if isinstance(out, tuple) else out)[0])
        states[-1] = self.top_norm(states[-1])
        return states
