"""Interviews that are spliced from two speakers of a corpus, with their levels and their noise matched."""

from typing import NamedTuple

import numpy as np
import soxr
from scipy.signal import butter, sosfilt

from experiments.corpus.formats.audio import waveform
from experiments.corpus.recording import SAMPLE_RATE
from experiments.transcription.voice import FRAME, speech_frames

LEVEL, NOISE = 0.05, 0.05 / 30  # The noise, at 30 dB under the speech, covers most of what the two rooms differ in.
LONGEST, MOST_SECONDS = 15, 60  # Of a turn, and of the participant's speech.
OVERLAPS = 0.2  # The share of turns that start early.
SHARES = 0.15, 0.6  # The interviewer's speech, as a share of the participant's.
OTHER_SHARES = {"brief prompts": (0.07, 0.14), "no interviewer": (0, 0)}


class Interview(NamedTuple):
    samples: np.ndarray
    speaking: np.ndarray  # [2, frames], with the participant first
    alone: np.ndarray  # the participant's turns, end to end, under the same noise


def voice(recording):
    samples = waveform(recording)[: MOST_SECONDS * SAMPLE_RATE]
    speaking = np.isin(np.arange(len(samples) // FRAME), speech_frames(samples))
    frames = samples[: len(speaking) * FRAME].reshape(-1, FRAME)
    return frames * LEVEL / frames[speaking].std(), speaking


def spliced(participant, interviewer, generator, telephone, shares):
    """Turns last 1 to 15 s and may end within a word. A fifth overlap, and the rest follow a gap of up to 1 s."""
    sides = [voice(participant), voice(interviewer)]
    share = generator.uniform(*shares)
    ends = [len(sides[0][1]), np.searchsorted(sides[1][1].cumsum(), share * sides[0][1].sum())]
    frames, speaking = np.zeros((30_000, FRAME), np.float32), np.zeros((2, 30_000), bool)
    used, now, who = [0, 0], 0, generator.integers(2)
    while used[0] < ends[0]:
        if size := min(generator.integers(100, max(100 * LONGEST * (share if who else 1), 101)), ends[who] - used[who]):
            now = max(
                now + (-generator.integers(20, 60) if generator.random() < OVERLAPS else generator.integers(100)), 0
            )
            frames[now : now + size] += sides[who][0][used[who] : used[who] + size]
            speaking[who, now : now + size] = sides[who][1][used[who] : used[who] + size]
            now, used[who] = now + size, used[who] + size
        who = 1 - who

    def heard(samples):
        samples = samples.ravel() + NOISE * generator.standard_normal(samples.size)
        if telephone:
            samples = sosfilt(butter(6, (300, 3400), "bandpass", fs=SAMPLE_RATE, output="sos"), samples)
            samples = soxr.resample(soxr.resample(samples, SAMPLE_RATE, 8000), 8000, SAMPLE_RATE)
        return samples.astype(np.float32)

    return Interview(heard(frames[:now]), speaking[:, :now], heard(sides[0][0]))


def interviews(recordings, count, seed, shares=SHARES):
    """Yield the condition, the participant and the interview, ``count`` times in each of the four conditions."""
    generator = np.random.default_rng(seed)
    for _, same, telephone in np.ndindex(count, 2, 2):
        one = recordings[generator.integers(len(recordings))]
        others = [other for other in recordings if (other.sex == one.sex) == same and other.speaker != one.speaker]
        condition = f"{'same' if same else 'different'} sex{', telephone' * telephone}"
        yield condition, one, spliced(one, others[generator.integers(len(others))], generator, telephone, shares)
