"""Modules that run a speech encoder on one chunk, and return its states.

For the wav2vec 2.0 family, the layers are called here and not through the model. That keeps out what would make a state
depend on chance or on batch mates: LayerDrop, SpecAugment and padding.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

from search_spaces.encoders import pretrained
from search_spaces.encoders.families import OPTION, SpeechFamily, Wav2Vec2Family
from search_spaces.encoders.precision import Lowered, lower_layers, output

BLOCK_FRAMES = 64  # that pass through the convolutions together, so that their activations stay in the cache


class Stack(nn.Module):
    """Some layers of a speech encoder. Called on one chunk, it returns a list of states [frames, width]."""

    def batch(self, chunks: Sequence[Tensor]) -> list[Tensor]:
        """Return the states [chunks, frames, width] of ``chunks`` of samples, which all have the same length."""
        return [torch.stack(states) for states in zip(*map(self, chunks), strict=True)]

    def lower(self, speech: Tensor) -> None:
        """Compute in bfloat16 from now on, wherever a trial on the samples ``speech`` shows that to be safe."""


class LayeredStack(Stack):
    """A stack that embeds each chunk of samples alone, and passes a batch of them through its ``layers`` together."""

    layers: nn.ModuleList

    def embedded(self, samples: Tensor) -> Tensor:
        """Return state 0 [frames, width] of one chunk of ``samples``."""
        raise NotImplementedError

    def above(self, x: Tensor) -> list[Tensor]:
        """Return the first state ``x`` [chunks, frames, width], and every later one."""
        raise NotImplementedError

    def batch(self, chunks: Sequence[Tensor]) -> list[Tensor]:
        """Return the states [chunks, frames, width] of ``chunks`` of samples, which all have the same length."""
        return self.above(torch.stack([self.embedded(chunk) for chunk in chunks]))

    def lower(self, speech: Tensor) -> None:
        """Compute each layer in bfloat16 from now on, unless it needs float32 on the samples ``speech``."""
        lower_layers(self, self.layers, speech)

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return every state from the first on, for ``x``, which is samples [n] or that state [frames, width]."""
        return [state[0] for state in self.above((self.embedded(x) if x.dim() == 1 else x)[None])]


class WholeStack(Stack):
    """A whole model of any ``family``, from the samples to state ``last``, or to the top if that is None."""

    def __init__(self, family: SpeechFamily, last: int | None) -> None:
        super().__init__()
        self.family, self.last, self.network = family, last, pretrained.encoder(family.model, OPTION)

    def train(self, mode: bool = True) -> WholeStack:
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


class SpeechStack(LayeredStack):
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
        self.dtype = torch.float32  # of the convolutions after the first, which reads samples and needs every digit
        if first is None:
            self.normalizes = pretrained.normalizes(family.model, OPTION)
            self.convolutions, self.projection = model.feature_extractor.conv_layers, model.feature_projection
            self.position = encoder.pos_conv_embed
            self.bottom_norm = nn.Sequential(nn.Identity() if stable else encoder.layer_norm, encoder.dropout)

    def lower(self, speech: Tensor) -> None:
        """Compute the convolutions and each layer in bfloat16 from now on, except where ``speech`` needs float32."""
        super().lower(speech)
        convolution = self.position.conv
        if parametrize.is_parametrized(convolution):
            parametrize.remove_parametrizations(convolution, "weight")
        self.dtype, self.position = torch.bfloat16, Lowered(self.position)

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
        kernels[1:] = [(w.to(self.dtype), b if b is None else b.to(self.dtype)) for w, b in kernels[1:]]
        frames, blocks = (len(samples) - size) // hop + 1, []
        step = BLOCK_FRAMES if samples.is_cpu else frames
        for start in range(0, frames, step):
            x = samples[start * hop : (start + step - 1) * hop + size, None]
            for layer, (weight, bias) in zip(self.convolutions, kernels, strict=True):
                x = _convolve(x, weight, bias, layer.conv.stride[0])
                x = layer.layer_norm(x.float()) if self.config.feat_extract_norm == "layer" else x
                x = layer.activation(x.to(self.dtype))
            blocks.append(x)
        return torch.cat(blocks).float()

    def embedded(self, samples: Tensor) -> Tensor:
        """Return state 0 [frames, width] of one chunk of ``samples``."""
        x = output(self.projection(self._features(samples)[None]))
        return self.bottom_norm(x + self.position(x))[0]

    def above(self, x: Tensor) -> list[Tensor]:
        """Return the first state ``x`` [chunks, frames, width], and every later one."""
        states, frames = [x], x.shape[1]
        bias = self.positions and self.positions.compute_bias(frames, frames).repeat(len(x), 1, 1)
        for layer in self.layers:
            states.append(output(layer(states[-1]) if bias is None else layer(states[-1], position_bias=bias)))
        states[-1] = self.top_norm(states[-1])
        return states
