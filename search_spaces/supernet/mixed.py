"""The supernet's choices other than cells: the fusion operator, the pooling and the speech encoder's layer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fusion.operators import OPERATORS, Stream
from search_spaces.supernet.choice import Choice
from search_spaces.supernet.relaxed import POOLED_PARTS, RelaxedFusion


class MixedFusion(Choice):
    """Each operator's output is mapped to one width and normalised, so that none can win by its scale."""

    def __init__(self, speech: int, text: int, spec: RelaxedFusion) -> None:
        super().__init__()
        operators = [OPERATORS[name](speech, text, spec.width, spec.out) for name in spec.operators]
        self.operators, self.out_width = nn.ModuleList(operators), spec.width
        self.maps = nn.ModuleList(nn.Linear(operator.out_width, spec.width) for operator in operators)
        self.offer("fusion.operator", spec.operators)

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        weights = self.weights()
        used = weights.detach().nonzero()[:, 0].tolist() if self.sampled else list(range(len(weights)))
        outputs = torch.stack([self.maps[n](self.operators[n](speech, text)) for n in used])
        return (weights[used, None, None] * F.layer_norm(outputs, [self.out_width])).sum(0)


class MixedPooling(Choice):
    """Scales the mean, deviation and maximum, [..., 3 width], each by the weight of the poolings that use it."""

    uses: Tensor

    def __init__(self, key: str, poolings: Sequence[str]) -> None:
        super().__init__()
        uses = torch.tensor([[float(part in POOLED_PARTS[name]) for part in range(3)] for name in poolings])
        self.register_buffer("uses", F.normalize(uses), persistent=False)
        self.offer(key, poolings)

    def forward(self, pooled: Tensor) -> Tensor:
        return (pooled.unflatten(-1, (3, -1)) * (self.weights() @ self.uses)[:, None]).flatten(-2)


class MixedLayers(Choice):
    """Pooled layers [batch, layers, width] to their weights [batch, layers]."""

    def __init__(self, key: str, layers: Sequence[int]) -> None:
        super().__init__()
        self.offer(key, layers)

    def forward(self, pooled: Tensor) -> Tensor:
        return self.weights().expand(len(pooled), -1)
