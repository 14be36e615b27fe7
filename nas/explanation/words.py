"""Integrated gradients on a transcript's words."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from search_spaces.encoders import pretrained
from search_spaces.encoders.text import OPTION, Tokens, cached_layers, pool_windows, tokenize, tokenizer_of
from search_spaces.genotype import Text

STEPS = 16, 64, 256, 1024  # tried in turn, until the attributions sum to the change
TOLERANCE = 0.02  # of the change, or of 1 if the change is smaller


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
        self.ids = ids.to(device)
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
        table = max((m for m in encoder.modules() if isinstance(m, nn.Embedding) and self._is_words(m)), key=_size)
        absent, share = table.weight[self.tokenizer.pad_token_id or 0], self._padded(presence)[..., None]
        with table.register_forward_hook(lambda _, inputs, present: absent + share * (present - absent)):
            return run()

    def _is_words(self, table: nn.Embedding) -> bool:
        return table.num_embeddings == pretrained.config(self.spec.model, OPTION).vocab_size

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
        """The pieces of a word are joined, and their values summed."""
        ids, words, sums, before = self.ids.cpu()[self.spoken].tolist(), list[str](), list[float](), ""
        for n, value in enumerate(values.cpu()[self.spoken].tolist()):
            before, both = (
                self.tokenizer.decode(ids[max(n - 4, 0) : end], clean_up_tokenization_spaces=False)
                for end in (n, n + 1)
            )
            piece = both[len(before.rstrip("\ufffd")) :].rstrip("\ufffd")
            if not words or piece.startswith(" "):
                words.append("")
                sums.append(0.0)
            words[-1], sums[-1] = words[-1] + piece.strip(), sums[-1] + value
        return words, sums


def _size(table: nn.Embedding) -> int:
    return table.weight.numel()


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
        if abs(float(found.sum()) - change) <= TOLERANCE * max(abs(change), 1):
            break
    return Words(*fading.by_word(found), change, steps)
