"""Compare the markers of the voice with Praat's, and time all the speech markers on one thread.

    python -m tests.benchmarks.praat --data MANIFEST [--recordings 12]

It needs `pip install praat-parselmouth`, whose licence is the GPL, so the toolkit itself never imports it.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import parselmouth
import torch
from parselmouth.praat import call

from experiments.corpus.formats.audio import decode
from experiments.corpus.recording import SAMPLE_RATE
from experiments.features.markers.pitch import CEILING, HIGHEST, LOWEST
from experiments.features.markers.speech import measure


def praat(samples):
    """Praat's usual settings, with the markers' range of pitch."""
    sound = parselmouth.Sound(samples.astype(float), SAMPLE_RATE)
    first = sound.to_pitch_ac(0.01, LOWEST, pitch_ceiling=HIGHEST).selected_array["frequency"]
    ceiling = min(CEILING * np.percentile(first[first > 0], 75), HIGHEST)
    pitch = sound.to_pitch_ac(0.01, LOWEST, pitch_ceiling=ceiling)
    hertz, pulses = pitch.selected_array["frequency"], call([sound, pitch], "To PointProcess (cc)")
    semitones, limits = 12 * np.log2(hertz[hertz > 0]), (0, 0, 0.0001, 0.02, 1.3)
    return {
        "pitch_median": np.median(hertz[hertz > 0]),
        "pitch_sd": semitones.std(),
        "pitch_range": np.ptp(np.percentile(semitones, [10, 90])),
        "jitter": 100 * call(pulses, "Get jitter (local)", *limits),
        "jitter_ppq5": 100 * call(pulses, "Get jitter (ppq5)", *limits),
        "shimmer": 100 * call([sound, pulses], "Get shimmer (local)", *limits, 1.6),
        "shimmer_apq5": 100 * call([sound, pulses], "Get shimmer (apq5)", *limits, 1.6),
        "hnr": call(sound.to_harmonicity_cc(minimum_pitch=LOWEST), "Get mean", 0, 0),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a manifest")
    parser.add_argument("--recordings", type=int, help="how many to take, evenly spaced; by default all")
    options = parser.parse_args()
    torch.set_num_threads(1)
    files = [options.data.parent / name for name in pd.read_csv(options.data)["audio"]]
    files = files[:: max(len(files) // (options.recordings or len(files)), 1)][: options.recordings]
    measure(decode(files[0])[: 2 * SAMPLE_RATE])  # loads the detector and the compiled code
    ours, theirs, heard, spent = [], [], 0, 0
    for samples in map(decode, files):
        start = time.process_time()
        ours.append(measure(samples))
        heard, spent = heard + len(samples) / SAMPLE_RATE, spent + time.process_time() - start
        theirs.append(praat(samples))
    theirs = pd.DataFrame(theirs)
    ours = pd.DataFrame(ours)[theirs.columns]
    table = {"Pearson": ours.corrwith(theirs), "Spearman": ours.rank().corrwith(theirs.rank())}
    print(pd.DataFrame(table | {"median": ours.median(), "Praat's median": theirs.median()}).round(3))
    print(f"{len(files)} recordings, {heard:.0f} s, measured at {heard / spent:.0f} times real time")


if __name__ == "__main__":
    main()
