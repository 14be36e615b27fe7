"""Ours against each peer, side by side. Needs the nni extra.

python -m tests.benchmarks.speed [--only WORD ...] [--rounds 3] [--device cuda [--gpu-extra batched ...]]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

from search_spaces.darts.derivation import DARTS_V2
from search_spaces.darts.topology import Cells
from tests.benchmarks import steps
from tests.benchmarks.sides import alternate
from tests.benchmarks.steps import Shape

RICH = (
    ("dil_conv_5x5", 0),
    ("sep_conv_5x5", 1),
    ("dil_conv_3x3", 0),
    ("dil_conv_5x5", 2),
    ("sep_conv_5x5", 1),
    ("dil_conv_3x3", 3),
    ("dil_conv_5x5", 2),
    ("sep_conv_5x5", 4),
)
FILL_SECONDS, GFLOP_A_SECOND = 80, 14.8  # of audio; and wav2vec2-base's arithmetic for each of them
PRODUCT = 3072


def comparisons(extras):
    ours = partial(steps.ours, extras=extras)

    def against_nni(shape):
        peer = steps.nni_fixed if shape.cells else steps.nni_search
        return {"ours": partial(ours, shape=shape), "NNI": partial(peer, shape=shape)}

    plain, shape = partial(steps.plain_search, shape=Shape()), Shape()
    yield (
        "first-order step",
        against_nni(shape) | {"NNI, channels-last": partial(steps.nni_search, shape=shape, channels_last=True)},
    )
    for strategy in ("gdas", "pc-darts", "drnas", "random"):
        yield f"strategy {strategy}", against_nni(shape) | {"ours": partial(ours, shape=shape, strategy=strategy)}
    for field, name, values in (
        ("depth", "cells", (4, 20)),
        ("channels", "channels", (8, 32)),
        ("batch", "a batch", (4, 16)),
    ):
        for value in values:
            yield f"other shape: {value} {name}", against_nni(Shape(**{field: value}))
    yield (
        "second-order step",
        {"ours": partial(ours, shape=shape, strategy="darts2"), "plain": partial(plain, second_order=True)},
    )
    yield (
        "whole step with BERT",
        {
            "ours": partial(ours, shape=shape, bert=True),
            "plain, padded to the longest": partial(plain, pad=max(steps.TOKENS)),
            "plain, padded to 512": partial(plain, pad=512),
        },
    )
    yield "retraining DARTS_V2", against_nni(Shape(cells=DARTS_V2))
    yield "retraining dilated and 5x5", against_nni(Shape(cells=Cells(normal=RICH, reduce=RICH)))
    yield "small windows, search step", against_nni(steps.WINDOWS)
    yield "small windows, DARTS_V2", against_nni(steps.WINDOWS._replace(cells=DARTS_V2))
    fill = partial(steps.fill_cache, seconds=FILL_SECONDS)
    yield (
        "speech cache",
        {
            "ours": partial(fill, transformers=False),
            "Transformers": partial(fill, transformers=True),
            "peak": partial(steps.product, size=PRODUCT),
        },
    )
    for chunk, seconds in ((30, 120), (10, 60), (2, 20)):
        fill = partial(steps.fill_cache, seconds=seconds, model="openai/whisper-base", chunk=chunk)
        sides = {"ours": partial(fill, transformers=False), "Transformers": partial(fill, transformers=True)}
        yield f"whisper-base, {seconds} s in chunks of {chunk} s", sides


def start_up(folder):
    def seconds(words, until=""):
        start = time.perf_counter()
        command = [sys.executable, "-c", "from nas.cli.app import main; main()", *words]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            assert any(until in line for line in process.stdout)
            process.kill()
        return time.perf_counter() - start

    for name, words, until in (
        ("--help", ["--help"], "Commands"),
        ("a bad option", ["search", "--trails", "3"], "Error"),
        ("a bad setting", ["search", "--set", "training.rat=1"], "Error"),
        ("warm start, through the three steps that time the estimate", ["search", "--out", folder], "Estimate"),
    ):
        print(
            f"| {name} | | {statistics.median([seconds(words, until) for _ in range(4)][1:]):.2f} | | | | |", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=[""], help="run the rows whose name holds one of these")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--gpu-extra", action="append", default=[], choices=["batched", "fused", "bf16"])
    options = parser.parse_args()
    print("| Work | Peer | Ours, s | Peer, s | Ratio | Ours, MB | Peer, MB |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as os.environ["BENCHMARK_SCRATCH"]:
        for work, sides in comparisons(options.gpu_extra):
            if any(word in work for word in options.only):
                found = alternate(sides, options.device, options.rounds)
                seconds, memory = found.pop("ours")
                if peak := found.pop("peak", None):
                    rate, best = FILL_SECONDS * GFLOP_A_SECOND / seconds, 2 * PRODUCT**3 / peak[0] / 1e9
                    work += f" ({rate:.0f} GFLOP/s, {rate / best:.0%} of a large matrix product's)"
                for peer, (theirs, their_memory) in found.items():
                    print(
                        f"| {work} | {peer} | {seconds:.3f} | {theirs:.3f} | {theirs / seconds:.2f}x "
                        f"| {memory / 1e6:.0f} | {their_memory / 1e6:.0f} |",
                        flush=True,
                    )
        if any(word in "start-up" for word in options.only):
            start_up(os.environ["BENCHMARK_SCRATCH"] + "/run")


if __name__ == "__main__":
    main()
