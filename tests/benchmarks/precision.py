"""Does a low precision change results? Probes and trained models on features in float32 and in that precision.

python -m tests.benchmarks.precision --data MANIFEST... [--models ID...] [--precision bfloat16|int8] [--seconds N]

A processor without bfloat16 instructions imitates them: it multiplies the rounded numbers in float32 and rounds the
result, as that hardware does. int8 is always imitated, in its most exact form, with a scale for each frame and output.
"""

import argparse
import os
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from experiments.config.data import DataOptions
from experiments.config.presets import PRESETS
from experiments.corpus.loading import load_corpus
from experiments.corpus.splits import folds, hold_out
from experiments.features import cache
from experiments.features.encoding import Encoding
from experiments.features.store import Features
from experiments.training.learners import learner_of
from experiments.training.runtime import CPU
from search_spaces.branches.ssl import SslBranch
from search_spaces.encoders.families import family_of
from search_spaces.encoders.precision import fastest

PRODUCTS = {"linear", "matmul", "addmm", "mm", "conv1d", "convolution", "scaled_dot_product_attention"}


class Imitated(TorchDispatchMode):
    def __init__(self, int8):
        super().__init__()
        self.int8 = int8

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        if name not in PRODUCTS or args[0].dtype != torch.bfloat16:
            return function(*args, **(kwargs or {}))
        args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.float, (args, kwargs or {}))
        if self.int8 and name == "linear":
            steps = [part.abs().amax(-1, True).clamp_min(1e-12) / 127 for part in args[:2]]
            args = (*((part / step).round() * step for part, step in zip(args, steps, strict=False)), *args[2:])
        return function(*args, **kwargs).bfloat16()


def lowered(recordings, model, precision):
    """A store that holds the low-precision statistics. Imitated int8 must not pass for bfloat16 in the real cache."""
    store, real = Features(recordings, CPU.device), Encoding._encode

    def encode(*arguments):
        with Imitated(precision == "int8"):
            return real(*arguments)

    with ExitStack() as stack:
        if precision == "int8":
            stack.enter_context(
                patch.dict(os.environ, {cache.VARIABLE: stack.enter_context(tempfile.TemporaryDirectory())})
            )
        if precision == "int8" or fastest(CPU.device) == "float32":
            stack.enter_context(patch.object(Encoding, "_encode", encode))
        store.speech_statistics(SslBranch(model=model, precision="bfloat16"), [(0,)])
    return store


def auc(features, labels):
    probe = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(0, 6, 13)))
    splits = RepeatedStratifiedKFold(n_splits=5, n_repeats=5, random_state=0)
    return cross_val_score(probe, features, labels, cv=splits, scoring="roc_auc").mean()


def moved(stores, changes, folder):
    """How far each held-out probability moves when a model is trained in one precision and applied in the other."""
    recordings, found = stores["float32"].recordings, []
    settings = PRESETS["fusion-practical"].settings.changed({"modalities": "speech"} | changes)
    for fold, (rest, held) in enumerate(folds(recordings, np.arange(len(recordings)), "binary", 5, 0)):
        learners = [
            learner_of(settings.changed({"ssl.precision": name}).member, store, CPU) for name, store in stores.items()
        ]
        trained, other = learners[:: 1 if fold % 2 else -1]
        trained.fit(*hold_out(recordings, rest, "binary", 0.2, 0), (0, fold), lambda row: None, folder / "checkpoint")
        (folder / "checkpoint").unlink(missing_ok=True)
        other.restore(trained.state())
        found.append(np.abs(trained.predict(held) - other.predict(held))[:, 1])
    return np.concatenate(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--models", nargs="+", default=["openai/whisper-base", "facebook/wav2vec2-base-960h"])
    parser.add_argument("--precision", choices=["bfloat16", "int8"], default="bfloat16")
    parser.add_argument("--seconds", type=float, help="hear only so much of each recording")
    options = parser.parse_args()
    print("| corpus | encoder | AUC, all layers | its change | most at one layer | model | mean move | largest |")
    for path in options.data:
        recordings = load_corpus(path, DataOptions(), audio=True, text=False).recordings
        if limit := options.seconds:
            recordings = [replace(one, keep=((0, limit),)) if one.seconds > limit else one for one in recordings]
        labels = [one.label for one in recordings]
        for model in options.models:
            stores = {"float32": Features(recordings, CPU.device)}
            stores["bfloat16"], depth = lowered(recordings, model, options.precision), family_of(model).depth
            layers = [
                store.speech_statistics(SslBranch(model=model, precision=name), [(n,) for n in range(1, depth + 1)])
                for name, store in stores.items()
            ]
            whole, each = zip(
                *(
                    (auc(x.reshape(len(x), -1), labels), [auc(layer, labels) for layer in x.swapaxes(0, 1)])
                    for x in (statistics[:, :, :2].flatten(2).numpy() for statistics in layers)
                ),
                strict=True,
            )
            row = f"| {path.name} | {model} | {whole[0]:.4f} | {whole[1] - whole[0]:+.4f}"
            row += f" | {np.abs(np.diff(each, axis=0)).max():.4f}"
            middle = {"ssl.model": model, "ssl.layer_mix": "single", "ssl.layer": depth // 2}
            for name, changes in {
                "network, last layer": {"ssl.model": model},
                "network, middle layer": middle,
                "logistic, middle layer": middle | {"learner": "linear"},
            }.items():
                with tempfile.TemporaryDirectory() as folder:
                    moves = moved(stores, changes, Path(folder))
                print(f"{row} | {name} | {moves.mean():.4f} | {moves.max():.4f} |", flush=True)


if __name__ == "__main__":
    main()
