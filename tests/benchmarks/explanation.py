"""How long does the whole `explain` command take, and does it agree with the code that sampled every gradient?

python -m tests.benchmarks.explanation RUN [--recordings demo28 ...], where RUN is a retraining on the demo
"""

import argparse
import io
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np

from experiments.corpus.sources import DEMO

ROOT = Path(__file__).parents[2]
COMMIT = "5109e78"  # which integrates the encoder and the head together, one step at a time
COMMAND = """
import numpy as np
import nas.cli.model_results
from nas.cli.app import main

def save(found, *_):  # in place of printing, since --json leaves out Grad-CAM
    np.savez("found.npz", **found.words._asdict(), **found.maps)

nas.cli.model_results.print_explanation = save
main()
"""


def command(source, folder, name, run, recording):
    """Run a command with the code in ``source`` and an empty feature cache, and return its wall and CPU seconds."""
    audio, transcript = DEMO.parent / f"audio/{recording}.ogg", DEMO.parent / f"transcripts/{recording}.cha"
    words = [sys.executable, "-c", COMMAND, name, run, audio, "--transcript", transcript]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": str(source), "DEMENTIA_NAS_CACHE": cache}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    if done.returncode:
        raise SystemExit(done.stderr)
    return seconds


def agreement(old, new):
    before, after = old["attributions"], new["attributions"]
    top = [set(np.argsort(-np.abs(values))[:5]) for values in (before, after)]
    text = (
        f"words: correlation {np.corrcoef(before, after)[0, 1]:.4f}, "
        f"{np.abs(after - before).sum() / np.abs(before).sum():.1%} of their total size differs, "
        f"{len(top[0] & top[1])} of the top 5 are the same"
    )
    if "grad_cam" in old:
        difference = np.abs(new["grad_cam"] - old["grad_cam"]).max() / np.abs(old["grad_cam"]).max()
        text += f"; Grad-CAM differs by at most {difference:.1e} of its peak"
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--recordings", nargs="+", default=["demo28"], help="By default, the slowest one measured.")
    options = parser.parse_args()
    run = options.run.resolve()
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(old, filter="data")
        sides = {COMMIT: old, "now": ROOT}
        for source in sides.values():  # so that neither is timed while Python and numba compile it
            command(source, folder, "predict", run, options.recordings[0])
        for recording in options.recordings:
            results = []
            for side, source in sides.items():
                wall, cpu = command(source, folder, "explain", run, recording)
                with np.load(Path(folder, "found.npz")) as stored:
                    results.append(found := dict(stored))
                error = abs(found["attributions"].sum() - found["change"])
                print(
                    f"{recording}, {side}: {wall:.1f} s, {cpu:.1f} CPU s, {found['steps']} steps, "
                    f"completeness error {error:.4f} in a change of {found['change']:+.3f}",
                    flush=True,
                )
            print(f"{recording}, {agreement(*results)}", flush=True)


if __name__ == "__main__":
    main()
