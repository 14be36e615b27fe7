"""Fusion operators. Each is built as ``Operator(speech_width, text_width, width, out)``, maps two streams to
[batch, out_width], and is listed in ``OPERATORS``. In the equations x is speech, y text, a = Ax and b = By.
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
    """One modality: a vector a recording [batch, width], and, where an operator needs it, its sequence."""

    vector: Tensor
    sequences: Sequence[Tensor] = ()  # one [length, sequence width] a recording


class Operator(nn.Module):
    out_width: int

    def attention(self, speech: Stream, text: Stream) -> dict[str, Tensor | Sequence[Tensor]]:
        """For each recording, the weights that it gives to the "modalities", or over "time" and "tokens"."""
        return {}


def normalize(z: Tensor) -> Tensor:
    """Signed square root, then L2. The offset keeps the gradient finite at 0."""
    return F.normalize(z * torch.rsqrt(z.abs() + 1e-8), dim=-1)


class Concat(Operator):
    """relu(W [x; y])"""

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__()
        self.out, self.out_width = nn.Linear(speech + text, out), out

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        return F.relu(self.out(torch.cat([speech.vector, text.vector], 1)))


class Bilinear(Operator):
    """W interact(a, b), where a and b are ``spread`` times the width and the result ``joined`` times."""

    spread = joined = 1

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__()
        self.speech, self.text = nn.Linear(speech, self.spread * width), nn.Linear(text, self.spread * width)
        self.out, self.out_width = nn.Linear(self.joined * width, out), out

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        return self.out(self.interact(self.speech(speech.vector), self.text(text.vector)))


class Tucker(Bilinear):
    """z_k = a' T_k b"""

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__(speech, text, width, out)
        self.core = nn.Parameter(torch.randn(width, width, width) / width)

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        return F.linear((a[:, :, None] * b[:, None]).flatten(1), self.core.flatten(1))


class Mfb(Bilinear):
    """normalize(sum of a * b in groups)"""

    spread = RANK

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        return normalize((a * b).unflatten(1, (-1, RANK)).sum(2))


class Mfh(Bilinear):
    """Two MFB stages, joined; the second's product is multiplied by the first's."""

    spread, joined = 2 * RANK, 2

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        first, second = (a * b).unflatten(1, (2, -1, RANK)).unbind(1)
        return normalize(torch.stack([first, first * second], 1).sum(3)).flatten(1)


class Mutan(Bilinear):
    """z = the sum over ranks of U_r a * V_r b"""

    chunks = 1

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__(speech, text, width, out)
        size = width // self.chunks
        self.factors = nn.Parameter(torch.randn(2, self.chunks, size, RANK * size) * size**-0.5)

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        pieces = torch.stack([a, b]).unflatten(2, (self.chunks, -1)).transpose(1, 2)  # [2, chunk, batch, size]
        return torch.mul(*(pieces @ self.factors)).unflatten(2, (RANK, -1)).sum(2).transpose(0, 1).flatten(1)


class Block(Mutan):
    """MUTAN within each chunk of a and b, normalised chunk by chunk."""

    chunks = CHUNKS

    def interact(self, a: Tensor, b: Tensor) -> Tensor:
        return normalize(super().interact(a, b).unflatten(1, (self.chunks, -1))).flatten(1)


class AtFusion(Operator):
    """f = [a, b]; h = f softmax(w' tanh(W f))'"""

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__()
        self.speech, self.text, self.out_width = nn.Linear(speech, width), nn.Linear(text, width), width
        self.score = nn.Sequential(nn.Linear(width, width, bias=False), nn.Tanh(), nn.Linear(width, 1, bias=False))

    def _both(self, speech: Stream, text: Stream) -> Tensor:
        return torch.stack([self.speech(speech.vector), self.text(text.vector)], 1)

    def attention(self, speech: Stream, text: Stream) -> dict[str, Tensor | Sequence[Tensor]]:
        return {"modalities": self.score(self._both(speech, text)).softmax(1)[..., 0]}

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        both = self._both(speech, text)
        return (self.score(both).softmax(1) * both).sum(1)


class Gmu(Operator):
    """z = sigmoid(W [x; y]); h = z tanh(b) + (1 - z) tanh(a)"""

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__()
        self.speech, self.text, self.out_width = nn.Linear(speech, width), nn.Linear(text, width), width
        self.gate = nn.Linear(speech + text, width)

    def _gate(self, speech: Stream, text: Stream) -> Tensor:
        return self.gate(torch.cat([speech.vector, text.vector], 1)).sigmoid()

    def attention(self, speech: Stream, text: Stream) -> dict[str, Tensor | Sequence[Tensor]]:
        share = self._gate(speech, text).mean(1)
        return {"modalities": torch.stack([1 - share, share], 1)}

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        gate = self._gate(speech, text)
        return gate * self.text(text.vector).tanh() + (1 - gate) * self.speech(speech.vector).tanh()


class CrossAttention(Concat):
    """TSAC-ATT's equation 3 in both directions, then ``Concat``.

    Each modality is one vector, so the softmax has one key and is always 1. The queries and keys cannot reach the
    result, and only the values' path is built.
    """

    def __init__(self, speech: int, text: int, width: int, out: int) -> None:
        super().__init__(speech, text, width, out)
        self.from_text = nn.Sequential(nn.Linear(text, width), nn.Linear(width, speech))
        self.from_speech = nn.Sequential(nn.Linear(speech, width), nn.Linear(width, text))

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        return super().forward(Stream(self.from_text(text.vector)), Stream(self.from_speech(speech.vector)))


class _Attend(nn.Module):
    """Multi-head attention from one query a recording over its sequence, with a residual connection."""

    def __init__(self, query: int, item: int, width: int) -> None:
        super().__init__()
        self.query, self.out = nn.Linear(query, width), nn.Linear(width, query)
        self.key, self.value = (nn.Parameter(torch.randn(HEADS, width // HEADS, item) * item**-0.5) for _ in range(2))

    def weights(self, vector: Tensor, sequences: Sequence[Tensor]) -> list[Tensor]:
        """[heads, length] for each recording."""
        query = self.query(vector).unflatten(1, (HEADS, -1))
        # With one query, moving the key and value maps off the thousands of frames changes nothing but the cost.
        probes = torch.einsum("bhd,hdi->bhi", query, self.key) * query.shape[2] ** -0.5
        return [F.linear(probe, items).softmax(1) for probe, items in zip(probes, sequences, strict=True)]

    def forward(self, vector: Tensor, sequences: Sequence[Tensor]) -> Tensor:
        read = [weights @ items for weights, items in zip(self.weights(vector, sequences), sequences, strict=True)]
        return vector + self.out(torch.einsum("bhi,hdi->bhd", torch.stack(read), self.value).flatten(1))


class SequenceAttention(Concat):
    """The speech vector attends over the tokens and the text vector over the frames, then ``Concat``."""

    def __init__(self, speech: int, text: int, width: int, out: int, items: tuple[int, int] | None = None) -> None:
        super().__init__(speech, text, width, out)
        frame, token = items or (speech, text)
        self.from_text, self.from_speech = _Attend(speech, token, width), _Attend(text, frame, width)

    def attention(self, speech: Stream, text: Stream) -> dict[str, Tensor | Sequence[Tensor]]:
        return {
            "time": [heads.mean(0) for heads in self.from_speech.weights(text.vector, speech.sequences)],
            "tokens": [heads.mean(0) for heads in self.from_text.weights(speech.vector, text.sequences)],
        }

    def forward(self, speech: Stream, text: Stream) -> Tensor:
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
