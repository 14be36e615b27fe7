"""Integrated gradients on a transcript's words."""

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from search_spaces.branches.findings import Findings, Probe, Words
from search_spaces.branches.text import TextBranch
from search_spaces.encoders import pretrained
from search_spaces.encoders.text import OPTION, Tokens, cached_layers, pool_windows, tokenize, tokenizer_of

PIECES, NODES = 4, 4  # of the path at first; and the Gauss-Legendre steps in each piece
MOST_STEPS = 1024
TOLERANCE = 0.02  # of the change or, where words nearly cancel, of a tenth of their total size


def explain_words(branch: TextBranch, probe: Probe) -> Findings:
    """Return how far each word moved the output of ``probe``, through the encoder of ``branch``."""
    fading = _Fading(branch, probe.store.texts[0], probe.store.device)

    def output(presence: Tensor) -> Tensor:
        given = fading.cached(presence, as_tokens=not isinstance(probe.inputs, Tensor))
        if fading.frozen:
            return probe.output(given)
        models = zip(probe.modules, probe.outputs, strict=True)
        return torch.stack([fading.faded(module, presence, partial(run, given)) for module, run in models]).mean()

    probe.say(
        f"Integrating gradients over {len(fading.ids)} tokens. With a large encoder on a CPU, this can take minutes."
    )
    return Findings(words=_integrated(fading, output))


class _Fading:
    """A transcript as a function of each token's presence: 1 is its embedding, and 0 that of the unknown word.

    Padding is a worse absence: the encoder never learned to read it, and attributions from it are mostly noise.
    """

    def __init__(self, spec: TextBranch, text: str, device: torch.device) -> None:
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
        absent, share = table.weight[self.tokenizer.unk_token_id or 0], self._padded(presence)[..., None]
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


class _Piece(NamedTuple):
    start: float
    end: float
    attributions: Tensor
    error: float  # of their sum, against the output's change


def _integrated(fading: _Fading, output: Callable[[Tensor], Tensor]) -> Words:
    """Integrating over presence gives each token the sum of its embedding's integrated gradients.

    The output is flat along most of the path and jumps in a few places, so the piece that errs most is halved in turn.
    """
    from captum.attr import IntegratedGradients

    method = IntegratedGradients(lambda presence: output(presence[0]).reshape(1))

    def point(share: float) -> Tensor:
        return torch.where(fading.spoken, share, 1.0).to(fading.ids.device)[None]

    @cache
    @torch.no_grad()
    def level(share: float) -> float:
        return float(output(point(share)[0]))

    def piece(start: float, end: float) -> _Piece:
        found = method.attribute(point(end), point(start), n_steps=NODES, internal_batch_size=1)[0].detach()
        return _Piece(start, end, found, float(found.sum()) - (level(end) - level(start)))

    change, steps = level(1) - level(0), PIECES * NODES
    pieces = [piece(n / PIECES, (n + 1) / PIECES) for n in range(PIECES)]
    while True:
        pieces.sort(key=lambda one: abs(one.error))
        total, worst = torch.stack([one.attributions for one in pieces]).sum(0), pieces[-1]
        error = max(abs(float(total.sum()) - change), abs(worst.error))
        if error <= TOLERANCE * max(abs(change), float(total.abs().sum()) / 10) or steps >= MOST_STEPS:
            return Words(*fading.by_word(total), change, steps)
        middle = (worst.start + worst.end) / 2
        pieces[-1:], steps = [piece(worst.start, middle), piece(middle, worst.end)], steps + 2 * NODES
