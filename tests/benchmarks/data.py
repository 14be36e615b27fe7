"""Time and memory of `check` and of the images, as the corpus grows: python -m tests.benchmarks.data

With --data PATH it instead re-encodes that corpus's recordings, and measures how well the copies are found.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from experiments.config.data import DataOptions
from experiments.corpus.formats.audio import decode
from experiments.corpus.leaks import fingerprints
from experiments.corpus.loading import load_corpus
from experiments.corpus.survey import survey
from tests.test_experiments.corpus.samples import RATE, babble, chat, denoised, write, write_audio

PRELUDE = """
import sys
from pathlib import Path
from experiments.config.data import DataOptions
from search_spaces.branches.text import TextBranch
from search_spaces.branches.image import Image
path, options = Path(sys.argv[1]), DataOptions()
"""
CHECK = """
from nas.cli.check import show
from nas.workflows.check import run
show(run(path, options, manifest=None, listen=False, text_model=TextBranch().model), as_json=True)
"""
IMAGES = """
from experiments.corpus.loading import load_corpus
from experiments.features.images import images
images(load_corpus(path, options, audio=True, text=False).recordings, Image())
"""


def measure(code: str, manifest: Path, cache: Path) -> str:
    """Wall time, CPU time and the peak resident memory of a new process together with its workers."""
    start, environment = time.monotonic(), os.environ | {"DEMENTIA_NAS_CACHE": str(cache)}
    command = [sys.executable, "-c", PRELUDE + code, str(manifest)]
    process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak, busy = 0, {}
    while process.poll() is None:
        try:
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(one.memory_info().rss for one in family))
            busy |= {one.pid: sum(one.cpu_times()[:2]) for one in family}
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{manifest} was refused")
    seconds = time.monotonic() - start
    return f"{seconds:.1f} s, {sum(busy.values()):.1f} CPU s, {peak / 1e9:.2f} GB"


def scaling(folder: Path, seconds: float) -> None:
    rng = np.random.default_rng(0)
    syllables = [babble(seed, 0.25) for seed in range(4000)]
    write(folder / "words.cha", chat())

    def row(name: str, length: float) -> str:
        chosen = rng.integers(len(syllables), size=round(length * 4))
        write_audio(folder / f"{name}.flac", np.concatenate([syllables[index] for index in chosen]))
        return f"{name},{name}.flac,words.cha,{rng.integers(2)},{rng.choice(['train', 'test'])}\n"

    rows = [row(f"r{number}", seconds) for number in range(1250)]
    corpora = {f"125 x {seconds:g} s": rows[:125], f"1,250 x {seconds:g} s": rows, "1 x 1 h": [row("long", 3600)]}
    print("| corpus | check | check, warm | images |\n|---|---|---|---|")
    for number, (name, chosen) in enumerate(corpora.items()):
        manifest = write(folder / f"{number}.csv", "".join(["id,audio,transcript,label,split\n", *chosen]))
        cells = [measure(code, manifest, folder / f"cache{number}") for code in (CHECK, CHECK, IMAGES)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def copies(folder: Path, data: Path, count: int) -> None:
    files = [one.audio for one in load_corpus(data, DataOptions(), audio=True, text=False).recordings]
    sounds = survey(files)
    prints = [sounds[file].peaks for file in files]
    strangers = [fingerprints.overlap(prints[a], prints[b], lag) for a, b, lag in fingerprints.candidates(prints)]
    print(f"highest overlap between {len(files)} different recordings: {max(strangers, default=0):.2f}")
    rng = np.random.default_rng(0)
    changes = {
        "MP3 at 32 kbit/s": ("mp3", 22_050, lambda x: 0.4 * x),
        "AAC at 8 kHz, shifted": ("m4a", 8_000, lambda x: x[1234:]),
        "a 15 s excerpt": ("flac", RATE, lambda x: x[len(x) // 3 :][: 15 * RATE]),
        "denoised": ("flac", RATE, denoised),
        "noise at 10 dB SNR": ("flac", RATE, lambda x: 0.5 * (x + rng.normal(0, x.std() / 10**0.5, len(x)))),
    }
    originals = [decode(file) for file in files[:count]]
    for name, (suffix, rate, change) in changes.items():
        copied = (write_audio(folder / f"copy.{suffix}", change(one), rate) for one in originals)
        every = prints + [fingerprints.peaks(decode(file)) for file in copied]
        pairs = [(a, b, lag) for a, b, lag in fingerprints.candidates(every) if b == a + len(prints)]
        scores = [fingerprints.overlap(every[a], every[b], lag) for a, b, lag in pairs]
        found = sum(score >= fingerprints.LEAST_OVERLAP for score in scores)
        print(f"{name}: {found} of {len(originals)} found, lowest overlap {min(scores, default=0):.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="measure the search for copies, not the scaling")
    parser.add_argument("--copies", type=int, default=12)
    parser.add_argument("--seconds", type=float, default=20, help="of each synthetic recording")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.data:
            copies(Path(scratch), arguments.data, arguments.copies)
        else:
            scaling(Path(scratch), arguments.seconds)
