"""One process on one thread against two workers of one thread, on the same fusion trials. The cache must be warm.

python -m tests.benchmarks.workers --data MANIFEST [--trials 50]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import pandas as pd

from tests.benchmarks.steps import WAV2VEC

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--trials", default="50")
    options = parser.parse_args()
    # Random trials without pruning are the same work in any order.
    words = ["search", "--space", "fusion", "--data", options.data, "--speech-model", WAV2VEC]
    words += ["--trials", options.trials, "--sampler", "random", "--set", "search.prune=false"]
    seconds, losses = [], []
    for threads, more in (("1", []), ("2", ["--workers", "2"])):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            command = [sys.executable, "-c", "from nas.cli.app import main; main()", *words, *more, "--out", folder]
            subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": threads}, check=True, capture_output=True)
            seconds.append(time.perf_counter() - start)
            losses.append(pd.read_csv(f"{folder}/trials.csv")["valid_loss"])
    print(f"One: {seconds[0]:.0f} s. Two: {seconds[1]:.0f} s. Ratio: {seconds[0] / seconds[1]:.2f}.")
    print(f"The trials' losses differ by {(losses[0] - losses[1]).abs().max():.1g} at most.")
