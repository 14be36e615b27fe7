"""Integrated gradients on a transcript's words."""

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from search_spaces.encoders import pretrained
from search_spaces.encoders.text import OPTION, Tokens, cached_layers, pool_windows, tokenize, tokenizer_of
from search_spaces.genotype import Text

STEPS = 16, 64, 256, 1024  # tried in turn, until the attributions sum to the change
TOLERANCE = 0.02  # of the change or, where words nearly cancel, of a quarter of their total size


class Words(NamedTuple):
    words: list[str]
    attributions: list[float]
    change: float  # of the output, from the baseline to the transcript
    steps: int


class Fading:
    """A transcript as a function of each token's presence: 1 is its embedding, and 0 that of the padding token."""

    def __init__(self, spec: Text, text: str, device: torch.device) -> None:
        self.spec, self.first, self.tokenizer = spec, cached_layers(spec), tokenizer_of(spec.model)
        ids, self.lengths = tokenize(spec, text)
        self.text, self.ids = text, ids.to(device)
        ends = torch.tensor(self.lengths).cumsum(0)
        self.spoken = torch.ones(len(ids), dtype=torch.bool)  # all but each window's first and last token
        self.spoken[ends - 1] = self.spoken[ends - torch.tensor(self.lengths)] = False
        self.frozen = None
        if self.first is not None:
            self.frozen = pretrained.encoder(spec.model, OPTION).to(device).eval().requires_grad_(False)

    def _padded(self, values: Tensor) -> Tensor:
        return pad_sequence(list(values.split(self.lengths)), batch_first=True)

    def faded(self, encoder: nn.Module, presence: Tensor, run: Callable[[], Tensor]) -> Tensor:
        """``run``, with the word embeddings inside ``encoder`` faded."""
        words = pretrained.config(self.spec.model, OPTION).vocab_size
        table = next(m for m in encoder.modules() if isinstance(m, nn.Embedding) and m.num_embeddings == words)
        absent, share = table.weight[self.tokenizer.pad_token_id or 0], self._padded(presence)[..., None]
        with table.register_forward_hook(lambda _, inputs, present: absent + share * (present - absent)):
            return run()

    def cached(self, presence: Tensor, as_tokens: bool) -> Tensor | list[Tokens]:
        """What the feature cache would give the text branch."""
        frozen, first = self.frozen, self.first
        if frozen is None or first is None:
            return [Tokens(self.ids, self.lengths)]

        def run() -> Tensor:
            mask = self._padded(torch.ones_like(self.ids))
            out = frozen(self._padded(self.ids), attention_mask=mask, output_hidden_states=True)
            return out.last_hidden_state if first == frozen.config.num_hidden_layers else out.hidden_states[first]

        windows = [states[:n] for states, n in zip(self.faded(frozen, presence, run), self.lengths, strict=True)]
        return (
            [Tokens(torch.cat(windows), self.lengths)] if as_tokens else pool_windows(windows, self.spec.pooling)[None]
        )

    def by_word(self, values: Tensor) -> tuple[list[str], list[float]]:
        """Each word's pieces are summed. A word that the model's limit cuts off gets 0."""
        words = list(re.finditer(r"\S+", self.text))
        ends, sums = [word.end() for word in words], [0.0] * len(words)
        spans = self.tokenizer(self.text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        for (_, end), value in zip(spans["offset_mapping"], values.cpu()[self.spoken].tolist(), strict=False):
            sums[min(bisect_left(ends, end), len(words) - 1)] += value
        return [word[0] for word in words], sums


def integrated(fading: Fading, output: Callable[[Tensor], Tensor]) -> Words:
    """Integrating over presence gives each token the sum of its embedding's integrated gradients."""
    from captum.attr import IntegratedGradients

    whole, blank = torch.ones(1, len(fading.ids)), (~fading.spoken).float()[None]
    whole, blank = whole.to(fading.ids.device), blank.to(fading.ids.device)
    with torch.no_grad():
        change = float(output(whole[0]) - output(blank[0]))
    method = IntegratedGradients(lambda presence: output(presence[0]).reshape(1))
    for steps in STEPS:
        found = method.attribute(whole, blank, n_steps=steps, internal_batch_size=1)[0].detach()
        if abs(float(found.sum()) - change) <= TOLERANCE * max(abs(change), float(found.abs().sum()) / 4):
            break
    return Words(*fading.by_word(found), change, steps)
