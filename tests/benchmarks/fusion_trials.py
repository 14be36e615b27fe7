"""Trials of the fusion space: ours against a plain PyTorch loop over the same cached frames, held in memory.

python -m tests.benchmarks.fusion_trials --data MANIFEST [--speech-model ID] [--trials 20] [--epochs 2]

Both train the same model on the same folds and batches, without pruning or early stopping, and print their loss.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import torch
from torch.nn import functional as F

from experiments.corpus.sample import load_sample
from experiments.features import speech_features
from experiments.features.store import Features
from experiments.training.runtime import choose_runtime
from experiments.training.trainer import CLIP, rate_factor, reseed, shuffled_batches
from nas.study.objective import Objective
from nas.study.planning import make_plan
from nas.study.sampling import draw
from search_spaces.branches.ssl.source import layer_plan
from search_spaces.model import build_model


def plain_pool(chunks, branch):
    """One recording's chunks, each [layers, frames, width], to [layers, pooled width]."""
    pooled, attention = [], branch.attention
    for h in chunks:
        if attention:
            weight = attention.hidden.weight / attention.spread
            hidden = F.linear(h, weight, attention.hidden.bias - weight @ attention.centre).tanh()
            weights = (hidden @ attention.vector).softmax(1)[:, None]
            mean, square = (weights @ h)[:, 0], (weights @ (h * h))[:, 0]
        elif branch.pooling == "statistics":
            mean, square = h.mean(1), (h * h).mean(1)
        else:
            pooled.append(h.mean(1) if branch.pooling == "mean" else h.amax(1))
            continue
        pooled.append(torch.cat([mean, (square - mean * mean).clamp_min(1e-6).sqrt()], 1))
    return torch.stack(pooled).mean(0)


def plain_trial(settings, states, data, splits):
    """``states`` are every layer's frames in float16. The chosen layers are summed once a trial, into float32."""
    speech, training, losses = settings.architecture.branches.get("ssl"), settings.training, []
    if speech and len(groups := layer_plan(speech).groups) == 1:
        frames = [
            [chunk[list(groups[0])].sum(0, keepdim=True, dtype=torch.float32) for chunk in chunks] for chunks in states
        ]
    elif speech:  # twelve layers in float32 would not fit in memory
        frames = [[chunk[1:] for chunk in chunks] for chunks in states]

    def forward(model, rows):
        inputs = {"text": data.sources["text"].values[rows]} if "text" in data.sources else {}
        if speech:
            inputs["ssl"] = torch.stack([plain_pool((h.float() for h in frames[row]), model.speech) for row in rows])
        return model(inputs)

    for fold, (train, valid) in enumerate(splits):
        reseed(settings.seed, fold)
        model, best = build_model(settings.architecture), np.inf
        data.calibrate(model, train)
        optimizer = torch.optim.Adam(model.parameters(), training.rate, weight_decay=training.weight_decay, fused=True)
        for epoch in range(training.epochs):
            reseed(settings.seed, fold, epoch + 1)
            optimizer.param_groups[0]["lr"] = training.rate * rate_factor(training, epoch)
            model.train()
            for rows in shuffled_batches(train, training.batch_size):
                output = forward(model, rows)
                optimizer.zero_grad()
                (F.cross_entropy(output.logits, data.targets[rows]) + sum(output.losses.values())).backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP)
                optimizer.step()
            with torch.no_grad():
                best = min(best, F.cross_entropy(forward(model.eval(), valid).logits, data.targets[valid]).item())
        losses.append(best)
    return np.mean(losses)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--speech-model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--pooling", help="fix the pooling")
    options = parser.parse_args()
    changes = {"speech.model": options.speech_model, "training.patience": 0}
    changes |= {"speech.pooling": options.pooling, "modalities": "both"} if options.pooling else {}
    plan, runtime = make_plan("fusion", None, False, changes, epochs=options.epochs), choose_runtime("cpu")
    recordings, spec = load_sample(options.data, plan.settings, ["both"]).train, plan.settings.branch("ssl")
    cached = speech_features.SpeechCache(recordings, spec, runtime.device)
    every = [(state,) for state in range(cached.family.depth + 1)]
    cached.fill(range(len(every)))
    states = [[chunk.half() for chunk in cached.frames(row, every)] for row in range(len(recordings))]
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.ask()  # a study's first trial is the preset, and not a draw
    features, times = Features(recordings, runtime.device), []
    with tempfile.TemporaryDirectory() as folder:
        ours = Objective(plan, features, np.arange(len(recordings)), Path(folder))
        score = partial(ours.score, report=lambda step, loss: None, runtime=runtime, advance=lambda share: None)
        score(plan.settings, 0)  # warms the imports that both use
        for number in range(1, options.trials + 1):
            settings = plan.settings.changed(drawn := draw(study.ask(), plan))
            start, mine = time.perf_counter(), score(settings, number).loss
            middle, theirs = (
                time.perf_counter(),
                plain_trial(settings, states, features.dataset(settings.architecture), ours.splits),
            )
            times.append((middle - start, time.perf_counter() - middle))
            what = " ".join(
                str(drawn.get(key, changes.get(key, "-")))
                for key in ("modalities", "speech.pooling", "speech.layer_mix", "fusion.operator")
            )
            print(
                f"{what:45} ours {times[-1][0]:6.2f} s, plain {times[-1][1]:6.2f} s; loss {mine:.4f}, {theirs:.4f}",
                flush=True,
            )
    mine, theirs = np.sum(times, 0)
    print(f"All {len(times)} trials: ours {mine:.1f} s, plain {theirs:.1f} s, {theirs / mine:.2f}x")


if __name__ == "__main__":
    main()
