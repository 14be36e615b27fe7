"""The processor time in which a student and its teacher each turn a minute of speech into a vector.

python -m tests.benchmarks.student GENOTYPE... --audio FILE

The teacher is this package's encoder, which reads chunks of 10 s without padding. The two sides take turns.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import SAMPLE_RATE, Recording
from experiments.features.images import log_mel
from search_spaces.branches import taught
from search_spaces.branches.taught.student import Student, levelled, pooled
from search_spaces.encoders.families import family_of
from search_spaces.genotype import read_genotype

SECONDS, CHUNK, ROUNDS = 60, 10, 7


def sides(branch, samples):
    student, teacher = Student(branch).eval(), family_of(branch.teacher).stack().eval()

    def by_student():
        decibels = log_mel(samples, taught.BANDS, taught.N_FFT, taught.HOP)
        return student.vectors([levelled(torch.from_numpy(decibels.T)).contiguous()])

    def by_teacher():
        return [pooled(teacher(chunk)[-1]) for chunk in torch.from_numpy(samples).split(CHUNK * SAMPLE_RATE)]

    return by_student, by_teacher


def timed(side):
    start = time.process_time()
    side()
    return time.process_time() - start


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("genotypes", type=Path, nargs="+")
    parser.add_argument("--audio", type=Path, required=True)
    options = parser.parse_args()
    samples = np.resize(waveform(Recording(id="", speaker="", audio=options.audio)), SECONDS * SAMPLE_RATE)
    print("| genotype | student, s | teacher, s | ratio |\n|---|---|---|---|")
    for file in options.genotypes:
        pair = sides(read_genotype(file).members[0].architecture.branches["taught"], samples)
        student, teacher = np.median([[timed(side) for side in pair] for _ in range(1 + ROUNDS)][1:], 0)
        print(f"| {file} | {student:.3f} | {teacher:.3f} | {teacher / student:.1f} |")


if __name__ == "__main__":
    main()
