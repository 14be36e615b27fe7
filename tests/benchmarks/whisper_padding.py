"""Does Whisper's encoder need its 30 s of padding? A probe of the first seconds of each recording, both ways.

python -m tests.benchmarks.whisper_padding --data MANIFEST... [--seconds 10] [--model openai/whisper-base]

Either way only the real frames are pooled. A probe is ridge regression on one layer's mean and deviation, or on all
layers, under 10 repeats of 5 folds.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.config.data import DataOptions
from experiments.corpus.formats.audio import waveform
from experiments.corpus.loading import load_corpus
from fusion.pooling import pool
from search_spaces.encoders.families import family_of


def auc(features, labels):
    probe = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(0, 6, 13)))
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=10, random_state=0)
    return cross_val_score(probe, features, labels, cv=folds, scoring="roc_auc").mean()


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--model", default="openai/whisper-base")
    options = parser.parse_args()
    family, extractor = family_of(options.model), transformers.AutoFeatureExtractor.from_pretrained(options.model)
    stack, encoder = family.stack().eval(), transformers.AutoModel.from_pretrained(options.model).encoder.eval()

    def padded(samples):
        mel = extractor(samples, sampling_rate=16000, return_tensors="pt").input_features
        out = encoder(mel, output_hidden_states=True)
        return [state[0, : family.frames(len(samples))] for state in (*out.hidden_states[:-1], out.last_hidden_state)]

    print("| corpus | way | CPU, s | all layers | mean of the layers' AUCs | by layer |\n|---|---|---|---|---|---|")
    for path in options.data:
        recordings = load_corpus(path, DataOptions(), audio=True, text=False).recordings
        clips = [waveform(one)[: round(options.seconds * 16000)].copy() for one in recordings]
        labels = [one.label for one in recordings]
        for way, states in (("padded", padded), ("unpadded", lambda samples: stack(torch.from_numpy(samples)))):
            start = time.process_time()
            pooled = np.stack([pool([torch.stack(states(clip)[1:])], "statistics").numpy() for clip in clips])
            seconds, layers = time.process_time() - start, [auc(layer, labels) for layer in pooled.swapaxes(0, 1)]
            whole, each = auc(pooled.reshape(len(clips), -1), labels), ", ".join(f"{value:.3f}" for value in layers)
            print(f"| {path.parent.name} | {way} | {seconds:.0f} | {whole:.3f} | {np.mean(layers):.3f} | {each} |")


if __name__ == "__main__":
    main()
