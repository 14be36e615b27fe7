"""Attributes a model's output to the words of a transcript, by integrated gradients."""

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from search_spaces.branches.base import Branch
from search_spaces.branches.findings import Findings, Probe, Words
from search_spaces.branches.text import TextBranch
from search_spaces.branches.text.integration import NODES, Integral, integrate
from search_spaces.devices import recomputed
from search_spaces.encoders import pretrained
from search_spaces.encoders.text import (
    OPTION,
    Tokens,
    cached_layers,
    frozen_stack,
    pool_windows,
    tokenize,
    tokenizer_of,
)

BATCH_TOKENS = 512  # beyond which a larger batch makes the matrix products no faster
KEPT_BYTES = 2 * 2**30  # of activations for one backward pass; any more are computed again, a step at a time
ACTIVATION_BYTES = 40  # that a layer keeps for each token and each unit of its width


class Reader(NamedTuple):
    """A member that reads a frozen encoder: its ``share`` of the output, its text ``branch``, and its ``probe``."""

    share: float
    branch: TextBranch
    probe: Probe


def explain_words(branch: TextBranch, probe: Probe) -> Findings:
    """Return how far each word moved the output of ``probe``, through the encoder of ``branch``."""
    if branch.layer != "last":
        return Findings(words=explain_together([Reader(1, branch, probe)]))
    transcript = _Transcript(branch, probe.store.texts[0], probe.store.device)
    return Findings(words=_words(_Models(branch, probe, transcript), probe))


def shared_encoder(branch: Branch, probe: Probe) -> Hashable | None:
    """Return a key that is the same for members that can be explained together, or None if this one cannot be.

    Its ``branch`` must be a frozen text encoder, of which the models in ``probe`` read only a pooled vector.
    """
    if not isinstance(branch, TextBranch) or branch.tuned_layers or any(one.sequences for one in probe.modules):
        return None
    return branch.model, branch.max_tokens, branch.overflow


def explain_together(readers: Sequence[Reader]) -> Words:
    """Return how far each word moved the weighted sum of the outputs of ``readers``, who have one ``shared_encoder``.

    One integration serves them all, whichever layers and poolings they read.
    """
    _, branch, probe = readers[0]
    return _words(_Readers(readers, _Transcript(branch, probe.store.texts[0], probe.store.device)), probe)


def _words(models: _Models | _Readers, probe: Probe) -> Words:
    transcript = models.transcript
    probe.say(f"Integrating gradients over {len(transcript.ids)} tokens. A long transcript can take minutes on a CPU.")
    found = models.integrated()
    return Words(*transcript.by_word(found.attributions), found.change, found.steps)


class _Transcript:
    """A transcript as a function of each token's presence: 1 is its embedding, and 0 that of the unknown word.

    Integrating over its presence gives a token the sum of its embedding's integrated gradients. Padding would be a
    worse baseline: the encoder never learned to read it, and attributions from it are mostly noise.
    """

    def __init__(self, branch: TextBranch, text: str, device: torch.device) -> None:
        self.text, self.tokenizer = text, tokenizer_of(branch.model)
        self.config = pretrained.config(branch.model, OPTION)
        ids, self.lengths = tokenize(branch, text)
        self.ids = ids.to(device)
        self.spoken = torch.ones_like(self.ids, dtype=torch.bool)
        for window in self.spoken.split(self.lengths):
            window[0] = window[-1] = False  # such as [CLS] and [SEP]

    def faded(self, encoder: nn.Module, presence: Tensor) -> AbstractContextManager[Any]:
        """Return a context in which ``encoder`` fades its word embeddings by ``presence`` [copies, tokens]."""
        tables = (module for module in encoder.modules() if isinstance(module, nn.Embedding))
        table = next(table for table in tables if table.num_embeddings == self.config.vocab_size)
        absent = table.weight[self.tokenizer.unk_token_id or 0]
        share = pad_sequence(list(presence.flatten().split(self.lengths * len(presence))), batch_first=True)[..., None]
        return table.register_forward_hook(lambda _, inputs, present: absent + share * (present - absent))

    def integral(self, encode: Callable[[Tensor], Tensor], head: Callable[[Tensor], Tensor], layers: int) -> Integral:
        """Return each token's integrated gradients of ``head`` after ``encode``, which runs so many ``layers``."""
        tokens = len(self.ids)
        fitting = KEPT_BYTES // (tokens * layers * self.config.hidden_size * ACTIVATION_BYTES)
        if fitting < NODES:
            encode = partial(_recomputed_in_turn, encode)
        return integrate(encode, head, (~self.spoken).float(), min(fitting, BATCH_TOKENS // tokens))

    def by_word(self, values: Tensor) -> tuple[list[str], list[float]]:
        """Return the words, and the sum of the tokens' ``values`` for each. A word that was cut off gets 0."""
        words = list(re.finditer(r"\S+", self.text))
        ends, sums = [word.end() for word in words], [0.0] * len(words)
        spans = self.tokenizer(self.text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        for (_, end), value in zip(spans["offset_mapping"], values[self.spoken].tolist(), strict=False):
            sums[min(bisect_left(ends, end), len(words) - 1)] += value
        return [word[0] for word in words], sums


class _Models:
    """The models of every seed and fold, as a function of the tokens' presence in several copies of a transcript.

    The frozen layers run once for all the models, and on all the copies together.
    """

    def __init__(self, branch: TextBranch, probe: Probe, transcript: _Transcript) -> None:
        self.branch, self.probe, self.transcript = branch, probe, transcript
        self.frozen = frozen_stack(branch)
        if self.frozen is not None:
            self.frozen.to(probe.store.device)
        self.tuned = [module.encoder for module in probe.modules if module.encoder is not None]

    def integrated(self) -> Integral:
        """Return each token's integrated gradients. The heads are integrated apart from the encoder where possible."""
        encode: Callable[[Tensor], Tensor]
        head: Callable[[Tensor], Tensor] = nn.Identity()
        config = self.transcript.config
        if any(module.sequences for module in self.probe.modules):
            encode = self._outputs_from_tokens
        elif _vectorises(self._head, torch.ones(2, 1, config.hidden_size, device=self.probe.store.device)):
            encode, head = self._pooled, torch.vmap(self._head)
        else:
            encode = self._outputs_from_pooled
        shared = cached_layers(self.branch) or 0
        return self.transcript.integral(encode, head, shared + len(self.tuned) * (config.num_hidden_layers - shared))

    def _windows(self, encoder: nn.Module, presence: Tensor, only_cls: bool) -> Sequence[Tensor]:
        """Return the states of every window of every copy, from an encoder that reads token ids."""
        ids, lengths = self.transcript.ids.repeat(len(presence)), self.transcript.lengths * len(presence)
        with self.transcript.faded(encoder, presence):
            return encoder(ids, lengths, only_cls)

    def _pooled(self, presence: Tensor) -> Tensor:
        """Return the pooled vectors [copies, models, width], where models that tune nothing count as one."""
        only_cls, lengths = self.branch.pooling == "cls", self.transcript.lengths
        if self.frozen is None:
            by_model = [self._windows(encoder, presence, only_cls) for encoder in self.tuned]
        else:
            shared = self._windows(self.frozen, presence, only_cls and not self.tuned)
            states = torch.cat(list(shared))
            by_model = [top(states, lengths * len(presence), only_cls) for top in self.tuned] or [shared]
        vectors = [
            pool_windows(windows[first : first + len(lengths)], self.branch.pooling)
            for first in range(0, len(presence) * len(lengths), len(lengths))
            for windows in by_model
        ]
        return torch.stack(vectors).unflatten(0, (len(presence), -1))

    def _head(self, pooled: Tensor) -> Tensor:
        """Return the models' mean output for one copy's pooled vectors [models, width]."""
        models = zip(self.probe.outputs, pooled.expand(len(self.probe.outputs), -1), strict=True)
        return torch.cat([output(vector[None]) for output, vector in models]).mean()

    def _outputs_from_pooled(self, presence: Tensor) -> Tensor:
        """Return the models' mean output for each copy, where the heads take one pooled vector at a time."""
        return torch.stack([self._head(pooled) for pooled in self._pooled(presence)])

    def _outputs_from_tokens(self, presence: Tensor) -> Tensor:
        """Return the models' mean output for each copy, where the fusion reads every token's state."""
        ids, lengths = self.transcript.ids, self.transcript.lengths
        if self.frozen is not None:
            copies = torch.cat(list(self._windows(self.frozen, presence, False))).split(len(ids))
            return torch.stack([self.probe.output([Tokens(states, lengths)]) for states in copies])
        outputs = []
        for copy in presence.split(1):
            for encoder, output in zip(self.tuned, self.probe.outputs, strict=True):
                with self.transcript.faded(encoder, copy):
                    outputs.append(output([Tokens(ids, lengths)]))
        return torch.cat(outputs).view(len(presence), -1).mean(1)


class _Readers:
    """The weighted sum of members that read pooled layers of one frozen encoder, as a function of the tokens' presence.

    A network's head is integrated apart from the encoder, so its state is its pooled vector. A linear model has no
    need of that, and its state is its output.
    """

    def __init__(self, readers: Sequence[Reader], transcript: _Transcript) -> None:
        self.readers, self.transcript = readers, transcript
        device, width = transcript.ids.device, transcript.config.hidden_size
        self.encoder = pretrained.encoder(readers[0].branch.model, OPTION).eval().requires_grad_(False).to(device)
        example = torch.ones(2, 1, width, device=device)
        self.apart = [bool(one.probe.modules) and _vectorises(one.probe.output, example) for one in readers]
        self.widths = [width if apart else 1 for apart in self.apart]

    def integrated(self) -> Integral:
        """Return each token's integrated gradients."""
        return self.transcript.integral(self._encode, self._head, self.transcript.config.num_hidden_layers)

    def _encode(self, presence: Tensor) -> Tensor:
        """Return the readers' states side by side, for each copy of the transcript."""
        lengths = self.transcript.lengths * len(presence)
        tokens = self.transcript.ids.repeat(len(presence))
        ids, mask = (pad_sequence(list(x.split(lengths)), batch_first=True) for x in (tokens, torch.ones_like(tokens)))
        with self.transcript.faded(self.encoder, presence):
            found = self.encoder(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        layers, shares = (
            [*found.hidden_states[:-1], found.last_hidden_state],
            (mask / mask.sum(1, keepdim=True))[:, None],
        )
        by_window = {"cls": [states[:, :1] for states in layers], "mean": [shares @ states for states in layers]}
        pooled = {name: torch.cat(one, 1).unflatten(0, (len(presence), -1)).mean(1) for name, one in by_window.items()}
        states = []
        for (_, branch, probe), apart in zip(self.readers, self.apart, strict=True):
            every = pooled[branch.pooling]  # [copies, layers, width]
            own = (
                every.flatten(1) if branch.layer == "all" else every[:, -1 if branch.layer == "last" else branch.layer]
            )
            states.append(own if apart else torch.stack([probe.output(vector[None]) for vector in own])[:, None])
        return torch.cat(states, 1)

    def _head(self, states: Tensor) -> Tensor:
        """Return the weighted sum of the readers' outputs for each row of ``states``."""
        outputs = [
            one.share * (torch.vmap(one.probe.output)(own[:, None]) if apart else own[:, 0])
            for one, apart, own in zip(self.readers, self.apart, states.split(self.widths, 1), strict=True)
        ]
        return torch.stack(outputs).sum(0)


def _vectorises(head: Callable[[Tensor], Tensor], example: Tensor) -> bool:
    """Return whether ``torch.vmap`` can run ``head`` on ``example``. A linear model or a plug-in may prevent it."""
    try:
        torch.vmap(head)(example)
    except RuntimeError:
        return False
    return True


def _recomputed_in_turn(encode: Callable[[Tensor], Tensor], presence: Tensor) -> Tensor:
    """Apply ``encode`` so that the backward pass holds the activations of only one copy at a time."""
    return torch.cat([recomputed(encode, copy) for copy in presence.split(1)])
