"""Runs a BERT-like text encoder: its tokenizer, the windows of a long transcript, and its tuned layers."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from search_spaces.branches.text import TextBranch
from search_spaces.devices import limit_checkpointing, recomputed
from search_spaces.encoders import pretrained

OPTION = "--text-model"
BERT_LAYOUT = ("bert", "roberta", "xlm-roberta", "camembert")  # whose layers PackedBert can run
CHECKPOINT_TOKENS = 2048  # in a batch, above which activations are recomputed and not kept


class Tokens(NamedTuple):
    """A transcript's windows, laid end to end.

    Attributes:
        values: The token ids [tokens], or the frozen layers' states [tokens, width].
        lengths: The number of tokens in each window.
    """

    values: Tensor
    lengths: list[int]


@cache
def tokenizer_of(model: str) -> Any:
    """Return the tokenizer of the text encoder named ``model``."""
    tokenizer = pretrained.load("AutoTokenizer", model, OPTION)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise pretrained.failure(model, OPTION, "its tokenizer has no vocabulary")
    return tokenizer


def tokenize(branch: TextBranch, text: str) -> Tokens:
    """Return the token ids of ``text``, in windows that the encoder of ``branch`` can read."""
    config, tokenizer = pretrained.config(branch.model, OPTION), tokenizer_of(branch.model)
    # RoBERTa's kind has 514 positions for 512 tokens, and some tokenizers state no limit.
    positions = getattr(config, "max_position_embeddings", branch.max_tokens)
    limit = min(branch.max_tokens, tokenizer.model_max_length, positions - positions % 4)
    first, last = tokenizer("")["input_ids"]
    ids = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    if branch.overflow == "truncate":
        ids = ids[: limit - 2]
    # Equal windows, since a last one of a few tokens would count as much as a full one.
    count = max(1, -(-len(ids) // (limit - 2)))
    windows = [[first, *ids[n * len(ids) // count : (n + 1) * len(ids) // count], last] for n in range(count)]
    return Tokens(torch.tensor([token for window in windows for token in window]), list(map(len, windows)))


def cached_layers(branch: TextBranch) -> int | None:
    """Return the layer whose cached states ``branch`` is given, or None if it is given token ids."""
    config = pretrained.config(branch.model, OPTION)
    if not hasattr(config, "num_hidden_layers") or config.is_encoder_decoder or hasattr(config, "conv_kernel"):
        raise pretrained.failure(branch.model, OPTION, f"it is a {config.model_type} model, not a BERT-like one")
    frozen = pretrained.frozen_layers(branch.tuned_layers, config.num_hidden_layers, "text.tuned_layers")
    return frozen if branch.tuned_layers == 0 or config.model_type in BERT_LAYOUT else None


def pool_windows(windows: Sequence[Tensor], pooling: str) -> Tensor:
    """Pool the states [tokens, width] of each of the ``windows`` by ``pooling``, and average the results."""
    return torch.stack([states[0] if pooling == "cls" else states.mean(0) for states in windows]).mean(0)


class PackedBert(nn.Module):
    """Runs some of a BERT model's layers on windows that are laid end to end, so that no padding is computed.

    Args:
        model: The pretrained model.
        first: The number of layers that the input has passed through already, or None if the input is token ids.
        last: The number of the last layer to run, counted from 1. Without it, all the remaining layers run.
    """

    def __init__(self, model: Any, first: int | None, last: int | None = None) -> None:
        super().__init__()
        self.embeddings = model.embeddings if first is None else None
        self.layers, self.heads = model.encoder.layer[first:last], model.config.num_attention_heads

    def _layer(self, x: Tensor, layer: Any, lengths: list[int], only_cls: bool) -> Tensor:
        attention = layer.attention.self
        asking = torch.stack([window[0] for window in x.split(lengths)]) if only_cls else x

        def heads(states: Tensor, sizes: list[int] | int) -> list[Tensor]:
            return [window.unflatten(1, (self.heads, -1)).transpose(0, 1)[None] for window in states.split(sizes)]

        queries = heads(attention.query(asking), 1 if only_cls else lengths)
        keys, values = heads(attention.key(x), lengths), heads(attention.value(x), lengths)
        dropout = attention.dropout.p if self.training else 0.0
        read = [
            F.scaled_dot_product_attention(q, k, v, dropout_p=dropout)[0].transpose(0, 1).flatten(1)
            for q, k, v in zip(queries, keys, values, strict=True)
        ]
        x = layer.attention.output(torch.cat(read), asking)
        return layer.output(layer.intermediate(x), x)

    def forward(self, x: Tensor, lengths: list[int], only_cls: bool) -> Sequence[Tensor]:
        """Return the states [tokens, width] of each window.

        Args:
            x: The windows' inputs, end to end.
            lengths: The number of tokens in each window.
            only_cls: Whether only each window's first token will be read, so that the others may be left out.
        """
        if self.embeddings is not None:
            padded = self.embeddings(pad_sequence(list(x.split(lengths)), batch_first=True))
            x = torch.cat([states[:length] for states, length in zip(padded, lengths, strict=True)])
        for layer in self.layers:
            arguments = x, layer, lengths, only_cls and layer is self.layers[-1]
            long = len(x) > CHECKPOINT_TOKENS and torch.is_grad_enabled()
            x = recomputed(self._layer, *arguments) if long else self._layer(*arguments)
        return x.split(1 if only_cls else lengths)


class PaddedEncoder(nn.Module):
    """Runs a ``model`` of another layout whole, on padded windows. Only the layers that ``branch`` tunes learn."""

    def __init__(self, model: Any, branch: TextBranch) -> None:
        super().__init__()
        self.model = model
        if branch.tuned_layers and isinstance(branch.tuned_layers, int):
            depth = model.config.num_hidden_layers
            stack = next((m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == depth), None)
            if stack is None:
                raise pretrained.failure(branch.model, OPTION, "its layers cannot be tuned apart; tune all or none")
            model.requires_grad_(False)
            stack[depth - branch.tuned_layers :].requires_grad_(True)
        if branch.tuned_layers and model.supports_gradient_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})

    def forward(self, x: Tensor, lengths: list[int], only_cls: bool) -> Sequence[Tensor]:
        """Return the states [tokens, width] of each window.

        Args:
            x: The windows' inputs, end to end.
            lengths: The number of tokens in each window.
            only_cls: Whether only each window's first token will be read, so that the others may be left out.
        """
        ids, mask = (pad_sequence(list(t.split(lengths)), batch_first=True) for t in (x, torch.ones_like(x)))
        limit_checkpointing(self.model, x)
        padded = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
        return [states[:length] for states, length in zip(padded, lengths, strict=True)]


def tuned_stack(branch: TextBranch) -> nn.Module:
    """Return the layers of the encoder that ``branch`` fine-tunes."""
    model = pretrained.encoder(branch.model, OPTION)
    packs = model.config.model_type in BERT_LAYOUT
    return PackedBert(model, cached_layers(branch)) if packs else PaddedEncoder(model, branch)


def frozen_stack(branch: TextBranch) -> nn.Module | None:
    """Return the part of the encoder whose states are cached for ``branch``, or None if it is given token ids."""
    if (last := cached_layers(branch)) is None:
        return None
    model = pretrained.encoder(branch.model, OPTION)
    packs = model.config.model_type in BERT_LAYOUT
    return (PackedBert(model, None, last) if packs else PaddedEncoder(model, branch)).eval().requires_grad_(False)
