"""One process against two, each on one thread, filling one empty speech cache.

python -m tests.benchmarks.filling --data MANIFEST [--model ID]

The corpus's checks are cached first, so the time is the encoder's and each process's start-up.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FILL = """
import sys, torch
from pathlib import Path
from experiments.config.data import DataOptions
from experiments.corpus.loading import load_corpus
from experiments.features.speech_features import SpeechCache
from search_spaces.branches.ssl import SslBranch
recordings = load_corpus(Path(sys.argv[1]), DataOptions(), audio=True, text=False).recordings
if sys.argv[2]:
    SpeechCache(recordings, SslBranch(model=sys.argv[2]), torch.device("cpu")).fill()
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    options, seconds = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", FILL, options.data]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "DEMENTIA_NAS_CACHE": folder}
        subprocess.run([*command, ""], env=environment, check=True)
        for count in (1, 2):
            start = time.perf_counter()
            workers = [subprocess.Popen([*command, options.model], env=environment) for _ in range(count)]
            assert not any(worker.wait() for worker in workers)
            seconds.append(time.perf_counter() - start)
            size = sum(file.stat().st_size for file in Path(folder, "pooled").glob("*.npy"))
            shutil.rmtree(Path(folder, "pooled"))
    print(f"One: {seconds[0]:.1f} s. Two: {seconds[1]:.1f} s. Ratio: {seconds[0] / seconds[1]:.2f}.")
    print(f"The cache holds {size / 1e6:.1f} MB of statistics.")
