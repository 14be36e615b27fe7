"""Whisper's encoder and decoder, computed straight from a Transformers checkpoint.

Transformers' own model takes seconds to import, runs in float32, and encodes a chunk again for each question about it.
The tests hold this one to its results.
"""

import json
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from experiments.transcription.linear import FrameLinear, Linear, TokenLinear, float_linear
from search_spaces.encoders import hub, pretrained

BLOCK = 500  # The frames that go through a feed-forward layer together, so that they stay in the CPU's cache.


class Checkpoint:
    """The weights of a Whisper model, which are handed out in float32.

    Args:
        name: The model's name on the hub, or its folder.
        option: The command-line option that names the model, for error messages.
        device: Where the weights are put.
        int8: Whether linear layers are rounded to 8 bits.
    """

    def __init__(self, name: str, option: str, device: torch.device, int8: bool) -> None:
        self.name, self.option, self.device, self.int8 = name, option, device, int8
        folder = pretrained.locate(name, option)
        try:
            self.tensors = {key.removeprefix("model."): tensor for key, tensor in _read(folder).items()}
        except Exception as error:  # The readers raise many unrelated kinds for a damaged file.
            raise pretrained.failure(name, option, error) from None

    def __getitem__(self, key: str) -> Tensor:
        """Return the tensor that is named ``key``."""
        if key not in self.tensors:
            raise pretrained.failure(self.name, self.option, f"the checkpoint lacks weights, such as {key}")
        if not self.tensors[key].is_floating_point():
            raise pretrained.failure(self.name, self.option, "its weights are quantised. Name the original model")
        return self.tensors[key].to(self.device, torch.float32)

    def pair(self, layer: str) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias of ``layer``. Whisper's keys and its output have no bias, and get zeros."""
        weight = self[f"{layer}.weight"]
        unbiased = layer.endswith(("k_proj", "proj_out", "embed_tokens"))
        return weight, weight.new_zeros(len(weight)) if unbiased else self[f"{layer}.bias"]

    def linear(self, kind: type[FrameLinear | TokenLinear], *layers: str) -> Linear:
        """Return one linear layer that joins the outputs of ``layers``. In 8 bits, it is of the given ``kind``."""
        pairs = [self.pair(layer) for layer in layers]
        weight, bias = pairs[0] if len(pairs) == 1 else map(torch.cat, zip(*pairs, strict=True))
        return (kind if self.int8 else float_linear)(weight, bias)


def _read(folder: Path) -> dict[str, Tensor]:
    """Map the weights in ``folder`` into memory, whether they are in one file or in shards."""
    name = next((name for name in hub.WEIGHTS if hub.has_weights(folder, name)), None)
    if name is None:
        raise FileNotFoundError("some of its weights files are missing")
    files = {name}
    if not (folder / name).is_file():
        files = set(json.loads((folder / f"{name}.index.json").read_bytes())["weight_map"].values())
    tensors: dict[str, Tensor] = {}
    for path in (folder / file for file in files):
        tensors |= load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    return tensors


def _norm(x: Tensor, pair: tuple[Tensor, Tensor]) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], *pair)


class _Layer:
    """The self-attention and feed-forward weights that a layer of the encoder or the decoder has."""

    def __init__(self, weights: Checkpoint, name: str, kind: type[FrameLinear | TokenLinear]) -> None:
        self.attention_norm = weights.pair(f"{name}.self_attn_layer_norm")
        self.qkv = weights.linear(kind, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        self.attention_out = weights.linear(kind, f"{name}.self_attn.out_proj")
        self.final_norm = weights.pair(f"{name}.final_layer_norm")
        self.fc1, self.fc2 = weights.linear(kind, f"{name}.fc1"), weights.linear(kind, f"{name}.fc2")

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.fc2(F.gelu(self.fc1(_norm(x, self.final_norm))))


class _DecoderLayer(_Layer):
    """A layer that also attends to the audio."""

    def __init__(self, weights: Checkpoint, name: str) -> None:
        super().__init__(weights, name, TokenLinear)
        self.audio_norm = weights.pair(f"{name}.encoder_attn_layer_norm")
        self.audio_query = weights.linear(TokenLinear, f"{name}.encoder_attn.q_proj")
        self.audio_kv = weights.linear(FrameLinear, f"{name}.encoder_attn.k_proj", f"{name}.encoder_attn.v_proj")
        self.audio_out = weights.linear(TokenLinear, f"{name}.encoder_attn.out_proj")


class Encoder:
    """Whisper's encoder.

    Args:
        weights: The model's checkpoint.
        depth: The number of layers.
        heads: The number of attention heads in each.
    """

    def __init__(self, weights: Checkpoint, depth: int, heads: int) -> None:
        self.conv1, self.conv2 = weights.pair("encoder.conv1"), weights.pair("encoder.conv2")
        self.positions, self.norm = weights["encoder.embed_positions.weight"], weights.pair("encoder.layer_norm")
        self.layers, self.heads = [_Layer(weights, f"encoder.layers.{n}", FrameLinear) for n in range(depth)], heads

    def __call__(self, mel: Tensor) -> Tensor:
        """Return the states [1500, width] of ``mel``, which is the spectrogram [bands, 3000] of 30 s."""
        x = F.gelu(F.conv1d(mel.to(self.positions.device), *self.conv1, padding=1))
        x = F.gelu(F.conv1d(x, *self.conv2, stride=2, padding=1)).T.contiguous() + self.positions
        for layer in self.layers:
            qkv = layer.qkv(_norm(x, layer.attention_norm)).view(1, len(x), 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            x += layer.attention_out(F.scaled_dot_product_attention(*qkv)[0].transpose(0, 1).flatten(1))
            for block in x.split(BLOCK):
                block += layer.feed_forward(block)
        return _norm(x, self.norm)


class Context(NamedTuple):
    """The keys and values that the decoder attends to while it writes one chunk, with an item for each layer."""

    audio: list[Tensor]  # Each is [2, heads, head width, frames], the order in which a CPU reads them fastest.
    text: Tensor  # [layers, 2, heads, positions, head width]. Each step fills in its own position.


class Decoder:
    """Whisper's decoder, which reads one token at a time.

    Args:
        weights: The model's checkpoint.
        depth: The number of layers.
        heads: The number of attention heads in each.
    """

    def __init__(self, weights: Checkpoint, depth: int, heads: int) -> None:
        self.embeddings = weights["decoder.embed_tokens.weight"]
        self.positions, self.norm = weights["decoder.embed_positions.weight"], weights.pair("decoder.layer_norm")
        self.layers, self.heads = [_DecoderLayer(weights, f"decoder.layers.{n}") for n in range(depth)], heads
        tied = "proj_out.weight" not in weights.tensors
        self.output = weights.linear(TokenLinear, "decoder.embed_tokens" if tied else "proj_out")

    def context(self, states: Tensor) -> Context:
        """Prepare to write the chunk for which the encoder gave ``states``."""
        audio = [layer.audio_kv(states).T.contiguous().view(2, self.heads, -1, len(states)) for layer in self.layers]
        return Context(audio, states.new_empty(len(audio), 2, self.heads, len(self.positions), audio[0].shape[2]))

    def step(self, context: Context, token: int, position: int) -> tuple[Tensor, list[Tensor]]:
        """Read one token, after all those before it have been read.

        Args:
            context: The chunk's keys and values, to which the token's own are added.
            token: The token's id.
            position: The number of tokens before it.

        Returns:
            The state from which ``output`` gives the next token's logits, and each layer's attention to the audio, as
            [heads, 1, frames].
        """
        x, attention = self.embeddings[token] + self.positions[position], []
        scale = context.text.shape[-1] ** -0.5
        for layer, audio, text in zip(self.layers, *context, strict=True):
            qkv = layer.qkv(_norm(x, layer.attention_norm)).view(3, self.heads, 1, -1)
            text[:, :, position : position + 1] = qkv[1:]
            past = text[:, None, :, : position + 1]
            x += layer.attention_out(F.scaled_dot_product_attention(qkv[:1], past[0], past[1]).flatten())
            query = layer.audio_query(_norm(x, layer.audio_norm)).view(self.heads, 1, -1)
            attention.append(torch.bmm(query * scale, audio[0]).softmax(-1))
            x += layer.audio_out(torch.bmm(attention[-1], audio[1].mT).flatten())
            x += layer.feed_forward(x)
        return _norm(x, self.norm), attention
