"""The supernet's choices other than cells: the fusion operator, the pooling and the speech encoder's layer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fusion.operators import OPERATORS, Stream
from search_spaces.architecture import RelaxedFusion
from search_spaces.supernet.choice import Choice


class MixedFusion(Choice):
    """Mixes the operators of ``spec``, which fuse vectors of the widths ``speech`` and ``text``.

    Each operator's output is mapped to one width and normalised, so that none can win by its scale.
    """

    def __init__(self, speech: int, text: int, spec: RelaxedFusion) -> None:
        super().__init__()
        operators = [OPERATORS[name](speech, text, spec.width, spec.out) for name in spec.operators]
        self.operators, self.out_width = nn.ModuleList(operators), spec.width
        self.maps = nn.ModuleList(nn.Linear(operator.out_width, spec.width) for operator in operators)
        self.offer("fusion.operator", spec.operators)

    def forward(self, speech: Stream, text: Stream) -> Tensor:
        """Return the weighted sum of what the operators make of ``speech`` and ``text``."""
        weights = self.weights()
        used = weights.detach().nonzero()[:, 0].tolist() if self.sampled else list(range(len(weights)))
        outputs = torch.stack([self.maps[n](self.operators[n](speech, text)) for n in used])
        return (weights[used, None, None] * F.layer_norm(outputs, [self.out_width])).sum(0)


class MixedPooling(Choice):
    """The choice of the setting ``key`` among ``poolings``, each given as the parts of the statistics that it uses."""

    uses: Tensor

    def __init__(self, key: str, poolings: Sequence[Sequence[int]]) -> None:
        super().__init__()
        uses = torch.tensor([[float(part in parts) for part in range(3)] for parts in poolings])
        self.register_buffer("uses", F.normalize(uses), persistent=False)
        self.offer(key, poolings)

    def forward(self, pooled: Tensor) -> Tensor:
        """Scale the mean, deviation and maximum in ``pooled`` [..., 3 width] by the poolings that use each."""
        return (pooled.unflatten(-1, (3, -1)) * (self.weights() @ self.uses)[:, None]).flatten(-2)


class MixedLayers(Choice):
    """The choice of the setting ``key`` among an encoder's ``layers``."""

    def __init__(self, key: str, layers: Sequence[int]) -> None:
        super().__init__()
        self.offer(key, layers)

    def forward(self, pooled: Tensor) -> Tensor:
        """Return the weights [batch, layers] of the ``pooled`` layers [batch, layers, width]."""
        return self.weights().expand(len(pooled), -1)
