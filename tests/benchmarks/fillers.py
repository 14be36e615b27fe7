"""How many fillers Whisper keeps and invents, with and without its disfluent prompt and its bias towards them.

python -m tests.benchmarks.fillers [--data MANIFEST] [--model ID] [--recordings N]

A filler is kept if the alignment with the manual transcript pairs it with one there. Any other is invented. The last
way also writes a filler for each short stretch of speech in which no word ends.
"""

import argparse
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein

from experiments.config.data import DataOptions
from experiments.corpus.formats.audio import waveform
from experiments.corpus.loading import load_corpus
from experiments.corpus.recording import SAMPLE_RATE
from experiments.transcription.recognisers import recogniser
from experiments.transcription.speech import Word, audio_of, chunks
from experiments.transcription.voice import stretches

FILLER, LONGEST = "uh", 1.0


def words_of(text):
    words = re.findall(r"[a-z']+", text.lower())
    return [FILLER if re.fullmatch(r"u+[hm]+|e+rm?|a+h+|e+h+|h?mm+|hm", word) else word for word in words]


def with_marks(words, chunk):
    edges = np.cumsum([0, *(one.end - one.start for one in chunk)]) / SAMPLE_RATE
    short = [(a, b) for a, b in zip(edges, edges[1:], strict=False) if b - a < LONGEST]
    marks = [Word(FILLER, a, b) for a, b in short if not any(a < word.end <= b for word in words)]
    return sorted([*words, *marks], key=lambda word: word.end)


def counted(said, written):
    same = [
        said[at]
        for block in Levenshtein.editops(said, written).as_matching_blocks()
        for at in range(block.a, block.a + block.size)
    ]
    others = [[word for word in side if word != FILLER] for side in (said, written)]
    kept, errors = same.count(FILLER), Levenshtein.distance(*others)
    return Counter(
        said=said.count(FILLER), kept=kept, invented=written.count(FILLER) - kept, errors=errors, words=len(others[0])
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--model", default="openai/whisper-small")
    parser.add_argument("--recordings", type=int, default=20)
    options = parser.parse_args()
    recordings = load_corpus(options.data, DataOptions(), audio=True, text=True).recordings[: options.recordings]
    whisper, totals = recogniser(options.model, "en", torch.device("cpu")), defaultdict(Counter)
    for one in recordings:
        samples, heard = waveform(one), defaultdict(list)
        for chunk in chunks(stretches(samples)):
            for whisper.verbatim, way in ((False, "Plain"), (True, "Verbatim")):
                heard[way] += (words := whisper(audio_of(samples, chunk)))
            heard["Verbatim, and wordless stretches"] += with_marks(words, chunk)
        for way, words in heard.items():
            totals[way] += counted(words_of(one.text), words_of(" ".join(word.text for word in words)))
    print("| way | said | kept | invented | error rate of the other words |\n|---|---|---|---|---|")
    for way, n in totals.items():
        print(f"| {way} | {n['said']} | {n['kept']} | {n['invented']} | {n['errors'] / n['words']:.1%} |")


if __name__ == "__main__":
    main()
