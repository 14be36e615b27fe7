"""The text branch: a BERT-like encoder, pooled by [CLS] or token mean and averaged over windows."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from fusion.operators import Stream
from search_spaces.devices import limit_checkpointing, recomputed
from search_spaces.encoders import pretrained
from search_spaces.encoders.branch import Branch, Standardize
from search_spaces.genotype import Text

OPTION = "--text-model"
BERT_LAYOUT = ("bert", "roberta", "xlm-roberta", "camembert")  # whose layers PackedBert can run
CHECKPOINT_TOKENS = 2048  # in a batch, above which activations are recomputed and not kept


class Tokens(NamedTuple):
    """A transcript's windows, end to end: token ids [tokens], or the frozen layers' states [tokens, width]."""

    values: Tensor
    lengths: list[int]


@cache
def tokenizer_of(model: str) -> Any:
    tokenizer = pretrained.load("AutoTokenizer", model, OPTION)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise pretrained.failure(model, OPTION, "its tokenizer has no vocabulary")
    return tokenizer


def tokenize(spec: Text, text: str) -> Tokens:
    config, tokenizer = pretrained.config(spec.model, OPTION), tokenizer_of(spec.model)
    # RoBERTa's kind has 514 positions for 512 tokens, and some tokenizers state no limit.
    positions = getattr(config, "max_position_embeddings", spec.max_tokens)
    limit = min(spec.max_tokens, tokenizer.model_max_length, positions - positions % 4)
    first, last = tokenizer("")["input_ids"]
    ids = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    if spec.overflow == "truncate":
        ids = ids[: limit - 2]
    # Equal windows, since a last one of a few tokens would count as much as a full one.
    count = max(1, -(-len(ids) // (limit - 2)))
    windows = [[first, *ids[n * len(ids) // count : (n + 1) * len(ids) // count], last] for n in range(count)]
    return Tokens(torch.tensor([token for window in windows for token in window]), list(map(len, windows)))


def cached_layers(spec: Text) -> int | None:
    """The layer whose states the branch is given, or None if it is given token ids."""
    config = pretrained.config(spec.model, OPTION)
    if not hasattr(config, "num_hidden_layers") or config.is_encoder_decoder or hasattr(config, "conv_kernel"):
        raise pretrained.failure(spec.model, OPTION, f"it is a {config.model_type} model, not a BERT-like one")
    frozen = pretrained.frozen_layers(spec.tuned_layers, config.num_hidden_layers, "text.tuned_layers")
    return frozen if spec.tuned_layers == 0 or config.model_type in BERT_LAYOUT else None


def pool_windows(windows: Sequence[Tensor], pooling: str) -> Tensor:
    return torch.stack([states[0] if pooling == "cls" else states.mean(0) for states in windows]).mean(0)


class PackedBert(nn.Module):
    """Runs BERT's layers from ``first`` on windows laid end to end, so that no padding is computed."""

    def __init__(self, model: Any, first: int | None) -> None:
        super().__init__()
        self.embeddings = model.embeddings if first is None else None
        self.layers, self.heads = model.encoder.layer[first:], model.config.num_attention_heads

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
        if self.embeddings is not None:
            padded = self.embeddings(pad_sequence(list(x.split(lengths)), batch_first=True))
            x = torch.cat([states[:length] for states, length in zip(padded, lengths, strict=True)])
        for layer in self.layers:
            arguments = x, layer, lengths, only_cls and layer is self.layers[-1]
            long = len(x) > CHECKPOINT_TOKENS and torch.is_grad_enabled()
            x = recomputed(self._layer, *arguments) if long else self._layer(*arguments)
        return x.split(1 if only_cls else lengths)


class PaddedEncoder(nn.Module):
    """Any other encoder, run whole on windows padded to the batch's longest."""

    def __init__(self, model: Any, spec: Text) -> None:
        super().__init__()
        self.model = model
        if isinstance(spec.tuned_layers, int):
            depth = model.config.num_hidden_layers
            stack = next((m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == depth), None)
            if stack is None:
                raise pretrained.failure(spec.model, OPTION, "its layers cannot be tuned apart; tune all or none")
            model.requires_grad_(False)
            stack[depth - spec.tuned_layers :].requires_grad_(True)
        if model.supports_gradient_checkpointing:
            model.gradient_checkpointing_enable({"use_reentrant": False})

    def forward(self, x: Tensor, lengths: list[int], only_cls: bool) -> Sequence[Tensor]:
        ids, mask = (pad_sequence(list(t.split(lengths)), batch_first=True) for t in (x, torch.ones_like(x)))
        limit_checkpointing(self.model, x)
        padded = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
        return [states[:length] for states, length in zip(padded, lengths, strict=True)]


class TextBranch(Branch):
    """Takes ``Tokens`` for each transcript or, if nothing before pooling is trained, the summary [batch, width]."""

    def __init__(self, spec: Text, sequences: bool) -> None:
        first, config = cached_layers(spec), pretrained.config(spec.model, OPTION)
        super().__init__(config.hidden_size, config.hidden_size, spec.projection)
        self.spec, self.sequences, self.standardize = spec, sequences, Standardize(config.hidden_size)
        self.encoder = None
        if spec.tuned_layers:
            model = pretrained.encoder(spec.model, OPTION)
            self.encoder = PackedBert(model, first) if config.model_type in BERT_LAYOUT else PaddedEncoder(model, spec)

    def calibrate(self, summary: Tensor) -> None:
        self.standardize.fit(summary)
        if self.spec.projection:
            # At unit length. Otherwise hundreds of inputs fit the labels in one epoch, before the cells learn anything.
            self.standardize.deviation *= summary.shape[1] ** 0.5

    def forward(self, inputs: Tensor | Sequence[Tokens]) -> Stream:
        if isinstance(inputs, Tensor):
            return Stream(self.project(self.standardize(inputs)))
        values, lengths = torch.cat([t.values for t in inputs]), [n for t in inputs for n in t.lengths]
        only_cls = self.spec.pooling == "cls" and not self.sequences
        windows = iter(self.encoder(values, lengths, only_cls) if self.encoder else values.split(lengths))
        transcripts = [[next(windows) for _ in tokens.lengths] for tokens in inputs]
        pooled = torch.stack([pool_windows(transcript, self.spec.pooling) for transcript in transcripts])
        sequences = [torch.cat(transcript) for transcript in transcripts] if self.sequences else ()
        return Stream(self.project(self.standardize(pooled)), sequences)
