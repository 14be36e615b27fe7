"""What ``predict`` refuses and warns of: sounds that are no speech, unseen speakers, other corpora, and interviews.

python -m tests.benchmarks.limits --data MANIFEST... [--model ID]

Each corpus in turn gives the limits from two thirds of its speakers, as a model of ``--model`` or of cells would.
"""

import argparse
from collections import Counter
from pathlib import Path

import torch

from experiments.config.data import DataOptions
from experiments.config.recipe import Recipe
from experiments.config.settings import Settings
from experiments.corpus.loading import load_corpus
from experiments.features.store import Features
from experiments.limits.describing import SAMPLE, SPECTRUM, embeddings, limits_of, spectra
from experiments.limits.hearing import hear, measured
from experiments.limits.judging import doubts_against
from tests.sounds import NOT_SPEECH


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--model", default="openai/whisper-base")
    options = parser.parse_args()
    print("Taken for speech:", [name for name, sound in NOT_SPEECH.items() if measured(sound()).is_speech])
    recipe = Recipe(
        (Settings().changed({"speech.kind": "ssl", "modalities": "speech", "speech.model": options.model}),)
    )
    corpora = {}
    for data in options.data:
        recordings = sorted(
            load_corpus(data, DataOptions(), audio=True, text=False).recordings, key=lambda one: one.digest
        )
        heard, vectors = hear(recordings), embeddings(recipe, Features(recordings, torch.device("cpu")))
        corpora[data.parent.name] = recordings, heard, vectors | spectra(heard)
        refused, least = sum(not one.is_speech for one in heard), min(one.speech for one in heard)
        print(f"{data.parent.name}: {refused} of {len(heard)} are refused. The least speech is {least} s.")
    for kind in ("speech", SPECTRUM):
        for name, (recordings, heard, vectors) in corpora.items():
            count = 2 * len(recordings) // 3
            limits = limits_of(recordings[:count], heard[:count][:SAMPLE], {kind: vectors[kind][:count]}, False)
            for other, (new, sounds, embedded) in corpora.items():
                doubts = list(doubts_against(limits, new, sounds, embedded, "the rest").values())[
                    count * (other == name) :
                ]
                causes = Counter(" ".join(doubt.split()[1:4]) for own in doubts for doubt in own)
                print(f"| {kind} | {name} | {other} | {sum(map(bool, doubts))} of {len(doubts)} | {dict(causes)} |")


if __name__ == "__main__":
    main()
