"""Wall time and peak memory of every command, on a small and a large invented corpus, with tiny encoders.

python -m tests.benchmarks.commands [--sizes 60 1250] [--only WORD ...]
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

from tests import tiny
from tests.benchmarks.data import measure
from tests.test_experiments.corpus.samples import babble, write_audio

SECONDS = 8
COMMANDS = {
    "check": "check {data} --no-listen",
    "controls": "controls --data {data}",
    "search, cells": "search --data {data} --text-model {text} --teacher none --trials 1 --epochs 1 --out cells",
    "retrain, cells": "retrain cells/genotype.json --seeds 1 --epochs 1 --out a",
    "search, fusion": "search --space fusion {models} --trials 3 --epochs 2 --out fusion",
    "retrain, fusion": "retrain fusion/genotype.json --seeds 2 --epochs 2 --out b",
    "evaluate": "evaluate --space fusion {models} --trials 1 --epochs 1 --folds 2 --repeats 1",
    "reproduce": "reproduce hubert-mine --table 3 --frozen {models} --seeds 1 --epochs 1",
    "predict, cells": "predict a {data}",
    "predict, one recording": "predict a 0.flac --transcript 0.txt",
    "explain": "explain a 0.flac --transcript 0.txt",
    "export": "export a",
    "compare": "compare a b",
    "report": "report a",
    "plot": "plot a",
    "search, one site": "search {models} --set data.only=site=a --out site",
    "retrain, a threshold": "retrain site/genotype.json --specificity 0.8 --out c",
    "retrain, a learning curve": "retrain site/genotype.json --learning-curve --out d",
    "retrain, final": "retrain site/genotype.json --final --specificity 0.8 --out final",
    "score the other site": "score final --data {data} --set data.only=site=b --by age --out other",
    "evaluate, each site left out": "evaluate {models} --leave-out site --all-speakers",
}


def corpus(folder, size):
    generator, syllables, rows = np.random.default_rng(size), [babble(seed, 0.25) for seed in range(2000)], []
    for n in range(size):
        write_audio(
            folder / f"{n}.flac", np.concatenate([syllables[i] for i in generator.integers(2000, size=4 * SECONDS)])
        )
        (folder / f"{n}.txt").write_text(" ".join(generator.choice(tiny.WORDS, 100)))
        rows.append({"id": n, "audio": f"{n}.flac", "transcript": f"{n}.txt", "label": n % 2, "age": 60 + n % 19})
        rows[-1]["site"] = "ab"[2 * n // size]
    return tiny.write_rows(folder / "manifest.csv", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[60, 1250])
    parser.add_argument("--only", nargs="+", default=[""])
    options = parser.parse_args()
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as name:
            os.chdir(folder := Path(name))
            data, text, speech = corpus(folder, size), tiny.text_model(folder / "t"), tiny.speech_model(folder / "s")
            fields = {
                "data": data,
                "text": text,
                "models": f"--data {data} --text-model {text} --speech-model {speech}",
            }
            for title, words in COMMANDS.items():
                if any(word in title for word in options.only):
                    code = f"from nas.cli.app import main\nmain({words.format(**fields).split()})"
                    print(f"| {title} | {size} | {measure(code, data, folder / 'cache')} |", flush=True)
            os.chdir(folder.parent)


if __name__ == "__main__":
    main()
