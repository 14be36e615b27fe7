"""DARTS as its paper describes it, a module for each operation on each edge. The fast network must match it."""

import torch
from torch import nn

from search_spaces.darts.layout import CONVOLUTIONS
from search_spaces.darts.topology import EDGES, OPERATIONS


def unit(channels, k, stride, dilation, affine):
    return [
        nn.ReLU(),
        nn.Conv2d(channels, channels, k, stride, k // 2 * dilation, dilation, groups=channels, bias=False),
        nn.Conv2d(channels, channels, 1, bias=False),
        nn.BatchNorm2d(channels, affine=affine),
    ]


class Reduce(nn.Module):
    def __init__(self, inputs, outputs, affine):
        super().__init__()
        self.even, self.odd = (nn.Conv2d(inputs, outputs // 2, 1, 2, bias=False) for _ in range(2))
        self.norm = nn.BatchNorm2d(outputs, affine=affine)

    def forward(self, x):
        x = x.relu()
        return self.norm(torch.cat([self.even(x), self.odd(x[:, :, 1:, 1:])], 1))


class Zero(nn.Module):
    def __init__(self, stride):
        super().__init__()
        self.stride = stride

    def forward(self, x):
        return x[:, :, :: self.stride, :: self.stride] * 0


def operation(name, channels, stride, affine):
    if name == "none":
        return Zero(stride)
    if name == "skip_connect":
        return nn.Identity() if stride == 1 else Reduce(channels, channels, affine)
    if "pool" in name:
        pool = nn.MaxPool2d(3, stride, 1) if "max" in name else nn.AvgPool2d(3, stride, 1, count_include_pad=False)
        return pool if affine else nn.Sequential(pool, nn.BatchNorm2d(channels, affine=False))
    k = int(name[-1])
    if name.startswith("dil"):
        return nn.Sequential(*unit(channels, k, stride, 2, affine))
    return nn.Sequential(*unit(channels, k, stride, 1, affine), *unit(channels, k, 1, 1, affine))


class Cell(nn.Module):
    def __init__(self, edges, inputs, channels, reduces, follows):
        super().__init__()
        affine, self.reduces = edges is not None, reduces

        def squeeze(width):
            return nn.Sequential(
                nn.ReLU(), nn.Conv2d(width, channels, 1, bias=False), nn.BatchNorm2d(channels, affine=affine)
            )

        self.prepare = nn.ModuleList(
            [Reduce(inputs[0], channels, affine) if follows else squeeze(inputs[0]), squeeze(inputs[1])]
        )
        if affine:
            self.terms = [(name, source, n // 2 + 2) for n, (name, source) in enumerate(edges)]
        else:
            self.terms = [(name, *edge) for edge in EDGES for name in OPERATIONS]
        self.operations = nn.ModuleList(
            operation(name, channels, 2 if reduces and source < 2 else 1, affine) for name, source, _ in self.terms
        )

    def forward(self, older, newer, weights):
        states = [self.prepare[0](older), self.prepare[1](newer), 0, 0, 0, 0]
        for n, ((_, source, node), apply) in enumerate(zip(self.terms, self.operations, strict=True)):
            out = apply(states[source])
            states[node] = states[node] + (out if weights is None else weights[n] * out)
        return torch.cat(states[2:], 1)


class PlainNetwork(nn.Module):
    def __init__(self, cells, channels, depth):
        super().__init__()

        def halve(inputs, outputs):
            return nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs)

        self.stem = nn.Sequential(*halve(3, channels // 2), nn.ReLU(), *halve(channels // 2, channels))
        self.stem_end = nn.Sequential(nn.ReLU(), *halve(channels, channels))
        self.cells, inputs, follows = nn.ModuleList(), (channels, channels), True
        for index in range(depth):
            reduces = index in (depth // 3, 2 * depth // 3)
            channels *= 1 + reduces
            self.cells.append(
                Cell(cells and (cells.reduce if reduces else cells.normal), inputs, channels, reduces, follows)
            )
            inputs, follows = (inputs[1], 4 * channels), reduces
        self.num_features = inputs[1]
        self.alphas = None if cells else nn.Parameter(1e-3 * torch.randn(2, len(EDGES), len(OPERATIONS)))

    def forward_features(self, images):
        older = self.stem(images)
        newer = self.stem_end(older)
        for cell in self.cells:
            weights = None if self.alphas is None else self.alphas[int(cell.reduces)].softmax(1).flatten()
            older, newer = newer, cell(older, newer, weights)
        return newer


def matching(fast, plain, of=lambda tensor: tensor):
    """Yield each of ``plain``'s parameters, with its place in ``of`` the matching parameter of ``fast``."""

    def alike(ours, theirs):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            yield other, of(mine).reshape(other.shape)

    if fast.key:
        yield plain.alphas, of(fast.alphas)
    yield from alike(fast.stem, plain.stem)
    yield from alike(fast.stem_end, plain.stem_end)
    for ours, theirs in zip(fast.cells, plain.cells, strict=True):
        yield from alike(ours.prepare, theirs.prepare)
        mixed = bool(fast.key)
        for edge, ((name, source, target), module) in enumerate(zip(theirs.terms, theirs.operations, strict=True)):
            if name in CONVOLUTIONS:
                block = ours.convolutions[target - 2 if mixed else str(target - 2)]
                layout = block.layout
                term = [(t.operation, t.source) for t in layout.terms].index((name, source))
                for stage, n in enumerate(layout.units[term]):
                    _, depthwise, pointwise, norm = module[4 * stage : 4 * stage + 4]
                    taps = of(block.taps)[layout.first_tap[n] : layout.first_tap[n + 1]]
                    yield depthwise.weight, taps.T.reshape(depthwise.weight.shape)
                    yield pointwise.weight, of(block.matrices)[n].T[..., None, None]
                    if block.affine is not None:
                        yield from zip((norm.weight, norm.bias), of(block.affine)[:, n], strict=True)
            elif list(module.parameters()):
                yield from alike(
                    ours.shortcuts[source].reductions[target - 2] if mixed else ours.others[str(edge)], module
                )


def plain_copy(fast, cells, channels, depth):
    plain = PlainNetwork(cells, channels, depth).to(next(fast.parameters()))
    with torch.no_grad():
        for theirs, ours in matching(fast, plain):
            theirs.copy_(ours)
    return plain
