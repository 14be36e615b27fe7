"""Fusion operators, which combine a recording's speech and text into one vector.

Each is listed in ``OPERATORS``, and all are built from the same four widths. In the equations, x is the speech vector,
y is the text vector, and a = Ax and b = By are their learned projections.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

RANK = 4  # of MUTAN and BLOCK, and the group that MFB sums
CHUNKS = 4  # of BLOCK
HEADS = 8


class Stream(NamedTuple):
    """What one modality gives to the fusion.

    Attributes:
        vector: One vector for each recording, as [batch, width].
        sequences: Each recording's frames or tokens, as [length, item width], if the operator reads them.
    """

    vector: Tensor
    sequences: Sequence[Tensor] = ()  # one [length, sequence width] a recording


class Operator(nn.Module):
    """The base of the fusion operators. An operator maps a speech and a text stream to [batch, out_width]."""

    out_width: int

    def attention(self, speech: Stream, text: Stream) -> dict[str, Tensor | Sequence[Tensor]]:
        """Return the weights that the operator gives to parts of ``speech`` and ``text``, for each recording.

        The keys are "modalities", or "time" and "tokens". An operator that has no such weights returns no keys.
        """
        return {}


def normalize(z: Tensor) -> Tensor:
    """Return the signed square root of ``z``, scaled to unit length. An offset keeps the gradient finite at 0."""
    return F.normalize(z * torch.rsqrt(z.abs() + 1e-8), dim=-1)


class Concat(Operator):
    """Concatenation, relu(W [x; y]).

    Args:
        speech: The width of the speech vector.
        text: The width of the text vector.
        width: Unused, since this operator has no hidden layer.
        out: The width of the result.
    """

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__()
        self.out, self.out_width = nn.Linear(speech + text, out), out

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        """Return the fusion of the ``speech`` and ``text`` streams, as [batch, out_width]."""
        return F.relu(self.out(torch.cat([speech.vector, text.vector], 1)))


class Bilinear(Operator):
    """The base of the bilinear operators, which compute W interact(a, b).

    The projections a and b are ``spread`` times the hidden width, and their interaction is ``joined`` times it.

    Args:
        speech: The width of the speech vector.
        text: The width of the text vector.
        width: The hidden width.
        out: The width of the result.
    """

    spread = joined = 1

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__()
        self.speech, self.text = nn.Linear(speech, self.spread * width), nn.Linear(text, self.spread * width)
        self.out, self.out_width = nn.Linear(self.joined * width, out), out

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        """Return the interaction of the projected speech ``a`` and the projected text ``b``."""
        raise NotImplementedError

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        """Return the fusion of the ``speech`` and ``text`` streams, as [batch, out_width]."""
        return self.out(self.interact(self.speech(speech.vector), self.text(text.vector)))


class Tucker(Bilinear):
    """Tucker fusion, z_k = a' T_k b, with a full core tensor T.

    Args:
        speech: The width of the speech vector.
        text: The width of the text vector.
        width: The size of each of the core's three axes.
        out: The width of the result.
    """

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__(speech, text, width, out)
        self.core = nn.Parameter(torch.randn(width, width, width) / width)

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        """Return the bilinear form of ``a`` and ``b`` under each slice of the core."""
        return F.linear((a[:, :, None] * b[:, None]).flatten(1), self.core.flatten(1))


class Mfb(Bilinear):
    """Multimodal factorised bilinear pooling (MFB)."""

    spread = RANK

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        """Return the product of ``a`` and ``b``, summed in groups of ``RANK`` and normalised."""
        return normalize((a * b).unflatten(1, (-1, RANK)).sum(2))


class Mfh(Bilinear):
    """Multimodal factorised high-order pooling (MFH), with two MFB stages."""

    spread, joined = 2 * RANK, 2

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        """Return both stages of ``a`` and ``b``, joined. The second stage's product is multiplied by the first's."""
        first, second = (a * b).unflatten(1, (2, -1, RANK)).unbind(1)
        return normalize(torch.stack([first, first * second], 1).sum(3)).flatten(1)


class Mutan(Bilinear):
    """MUTAN, which is Tucker fusion with a core of low rank: z is the sum over the ranks r of U_r a * V_r b.

    Args:
        speech: The width of the speech vector.
        text: The width of the text vector.
        width: The width of a, b and z.
        out: The width of the result.
    """

    chunks = 1

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__(speech, text, width, out)
        size = width // self.chunks
        self.factors = nn.Parameter(torch.randn(2, self.chunks, size, RANK * size) * size**-0.5)

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        """Return the sum over the ranks of the products of the factors of ``a`` and ``b``."""
        pieces = torch.stack([a, b]).unflatten(2, (self.chunks, -1)).transpose(1, 2)  # [2, chunk, batch, size]
        return torch.mul(*(pieces @ self.factors)).unflatten(2, (RANK, -1)).sum(2).transpose(0, 1).flatten(1)


class Block(Mutan):
    """BLOCK fusion, which is MUTAN within each of ``CHUNKS`` equal parts of the projections."""

    chunks = CHUNKS

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        """Return MUTAN's interaction of ``a`` and ``b``, normalised part by part."""
        return normalize(super().interact(a, b).unflatten(1, (self.chunks, -1))).flatten(1)


class AtFusion(Operator):
    """Attention over the two modalities: with f = [a, b], the result is f softmax(w' tanh(W f))'.

    Args:
        speech: The width of the speech vector.
        text: The width of the text vector.
        width: The width of a, of b and of the result.
        out: Unused, since this operator has no output layer.
    """

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__()
        self.speech, self.text, self.out_width = nn.Linear(speech, width), nn.Linear(text, width), width
        self.score = nn.Sequential(nn.Linear(width, width, bias=False), nn.Tanh(), nn.Linear(width, 1, bias=False))

    def _both(self, speech: Stream, text: Stream) -> Tensor:
        return torch.stack([self.speech(speech.vector), self.text(text.vector)], 1)

    def attention(self, speech: Stream, text: Stream) -> dict[str, Tensor | Sequence[Tensor]]:
        """Return the attention [batch, 2] on ``speech`` and on ``text``, under the key "modalities"."""
        return {"modalities": self.score(self._both(speech, text)).softmax(1)[..., 0]}

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        """Return the fusion of the ``speech`` and ``text`` streams, as [batch, out_width]."""
        both = self._both(speech, text)
        return (self.score(both).softmax(1) * both).sum(1)


class Gmu(Operator):
    """The gated multimodal unit: with the gate z = sigmoid(W [x; y]), the result is z tanh(b) + (1 - z) tanh(a).

    Args:
        speech: The width of the speech vector.
        text: The width of the text vector.
        width: The width of a, of b and of the result.
        out: Unused, since this operator has no output layer.
    """

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__()
        self.speech, self.text, self.out_width = nn.Linear(speech, width), nn.Linear(text, width), width
        self.gate = nn.Linear(speech + text, width)

    def _gate(self, speech: Stream, text: Stream) -> Tensor:
        return self.gate(torch.cat([speech.vector, text.vector], 1)).sigmoid()

    def attention(self, speech: Stream, text: Stream) -> dict[str, Tensor | Sequence[Tensor]]:
        """Return the gate's mean shares [batch, 2] for ``speech`` and for ``text``, under the key "modalities"."""
        share = self._gate(speech, text).mean(1)
        return {"modalities": torch.stack([1 - share, share], 1)}

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        """Return the fusion of the ``speech`` and ``text`` streams, as [batch, out_width]."""
        gate = self._gate(speech, text)
        return gate * self.text(text.vector).tanh() + (1 - gate) * self.speech(speech.vector).tanh()


class CrossAttention(Concat):
    """TSAC-ATT's cross-attention (its equation 3) in both directions, followed by concatenation.

    Each modality is one vector, so the softmax has one key and is always 1. The queries and keys cannot affect the
    result, and only the values' path is built.

    Args:
        speech: The width of the speech vector.
        text: The width of the text vector.
        width: The width of the values.
        out: The width of the result.
    """

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__(speech, text, width, out)
        self.from_text = nn.Sequential(nn.Linear(text, width), nn.Linear(width, speech))
        self.from_speech = nn.Sequential(nn.Linear(speech, width), nn.Linear(width, text))

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        """Return the fusion of the ``speech`` and ``text`` streams, as [batch, out_width]."""
        return super().forward(Stream(self.from_text(text.vector)), Stream(self.from_speech(speech.vector)))


class _Attend(nn.Module):
    """Multi-head attention from one query a recording over its sequence, with a residual connection."""

    def __init__(self, query: int, item: int, width: int) -> None:
        super().__init__()
        self.query, self.out = nn.Linear(query, width), nn.Linear(width, query)
        self.key, self.value = (nn.Parameter(torch.randn(HEADS, width // HEADS, item) * item**-0.5) for _ in range(2))

    def weights(self, vector: Tensor, sequences: Sequence[Tensor]) -> list[Tensor]:
        """Return each recording's attention, as [heads, length]."""
        query = self.query(vector).unflatten(1, (HEADS, -1))
        # With one query, moving the key and value maps off the thousands of frames changes nothing but the cost.
        probes = torch.einsum("bhd,hdi->bhi", query, self.key) * query.shape[2] ** -0.5
        return [F.linear(probe, items).softmax(1) for probe, items in zip(probes, sequences, strict=True)]

    def forward(self, vector: Tensor, sequences: Sequence[Tensor]) -> Tensor:
        read = [weights @ items for weights, items in zip(self.weights(vector, sequences), sequences, strict=True)]
        return vector + self.out(torch.einsum("bhi,hdi->bhd", torch.stack(read), self.value).flatten(1))


class SequenceAttention(Concat):
    """The speech vector attends over the tokens and the text vector over the frames, and the two are concatenated.

    Args:
        speech: The width of the speech vector.
        text: The width of the text vector.
        width: The total width of the attention's heads.
        out: The width of the result.
        items: The widths of a frame and of a token, if they differ from those of the vectors.
    """

    def __init__(self, speech: int, text: int, width: int, out: int, items: tuple[int, int] | None = None) -> None:
        super().__init__(speech, text, width, out)
        frame, token = items or (speech, text)
        self.from_text, self.from_speech = _Attend(speech, token, width), _Attend(text, frame, width)

    def attention(self, speech: Stream, text: Stream) -> dict[str, Tensor | Sequence[Tensor]]:
        """Return the heads' mean attention over the frames of ``speech``, as "time", and over ``text``, as "tokens"."""
        return {
            "time": [heads.mean(0) for heads in self.from_speech.weights(text.vector, speech.sequences)],
            "tokens": [heads.mean(0) for heads in self.from_text.weights(speech.vector, text.sequences)],
        }

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        """Return the fusion of the ``speech`` and ``text`` streams, as [batch, out_width]."""
        x, y = self.from_text(speech.vector, text.sequences), self.from_speech(text.vector, speech.sequences)
        return super().forward(Stream(x), Stream(y))


OPERATORS: dict[str, Callable[..., Operator]] = {
    "concat": Concat,
    "tucker": Tucker,
    "mfb": Mfb,
    "mfh": Mfh,
    "block": Block,
    "mutan": Mutan,
    "at_fusion": AtFusion,
    "gmu": Gmu,
    "cross_attention": CrossAttention,
    "sequence_attention": SequenceAttention,
}
