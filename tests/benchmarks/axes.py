"""Whether convolutions along time alone, or frequency alone, make better students than square ones.

python -m tests.benchmarks.axes --study FOLDER --data MANIFEST... [--epochs 6]

It takes the first fold's winner from the folder of ``tests.benchmarks.teaching``, puts each kind of convolution in the
place of its separable ones, and teaches it briefly. The loss is that on the speakers whom the fold holds out.
"""

import argparse
from functools import partial
from itertools import cycle
from pathlib import Path

from torch import nn

from experiments.training.runtime import CPU
from search_spaces.branches.taught import TaughtBranch
from search_spaces.plugins import add_cell_operation
from search_spaces.spec import load_json
from tests.benchmarks.labelled import features_of, name_of, splits
from tests.benchmarks.teaching import taught

TIME, FREQUENCY = (1, 9), (9, 1)
KERNELS = {"time": (TIME, TIME), "frequency": (FREQUENCY, FREQUENCY), "crossed": (FREQUENCY, TIME)}
VARIANTS = {"square": None, **{name: [name] for name in KERNELS}, "alternating": ["time", "frequency"]}


def separable(kernels, channels, stride):
    """DARTS's separable convolution, which has two units, with these two kernels."""
    first, second = (
        [
            nn.ReLU(),
            nn.Conv2d(channels, channels, size, step, (size[0] // 2, size[1] // 2), groups=channels, bias=False),
        ]
        + [nn.Conv2d(channels, channels, 1, bias=False)]
        for size, step in zip(kernels, (stride, 1), strict=True)
    )
    return nn.Sequential(*first, nn.BatchNorm2d(channels), *second)


def replaced(cells, names):
    names = cycle(names)
    return {
        kind: [(next(names) if name.startswith("sep_conv") else name, source) for name, source in edges]
        for kind, edges in cells.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study", type=Path, required=True)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--epochs", type=int, default=6)
    options = parser.parse_args()
    for name, kernels in KERNELS.items():
        add_cell_operation(name, partial(separable, kernels))
    for data in options.data:
        features, winner = features_of(data, CPU.device), load_json(options.study / name_of(data) / "fold0/search.json")
        fields = {key: winner[key] for key in TaughtBranch.model_fields} | {"teaching_epochs": options.epochs}
        for variant, names in VARIANTS.items():
            cells = replaced(winner["cells"], names) if names else winner["cells"]
            facts = taught(TaughtBranch(**fields | {"cells": cells}), features, *splits(features)[0], 0)[1]
            print(f"| {name_of(data)} | {variant} | {facts['loss']:.3f} | {facts['multiply_adds']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
