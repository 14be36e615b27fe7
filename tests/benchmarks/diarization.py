"""How much speech ``diarize`` gives to the right person in spliced interviews, how fast, and what that does to a model.

python -m tests.benchmarks.diarization --data MANIFEST... [--count N] [--model RUN] [--conversation AUDIO RTTM]

Overlapping speech is right for either speaker. With a model, the first corpus's interviews are also predicted: raw,
diarised, and against the participant alone. A model should not have been trained on them.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.config.data import DataOptions
from experiments.corpus.formats.audio import decode
from experiments.corpus.formats.marks import write_segmentation
from experiments.corpus.loading import load_corpus
from experiments.corpus.recording import SAMPLE_RATE
from experiments.diarization.interview import Rule, participant_of
from experiments.diarization.turns import by_voice
from experiments.limits.hearing import measured
from experiments.transcription.voice import FRAME
from nas.api import load_model
from tests.benchmarks.interviews import OTHER_SHARES, Interview, interviews
from tests.test_experiments.corpus.samples import write_audio


def share_right(speaking, spans):
    cut = np.zeros(speaking.shape[1], bool)
    for start, end in spans:
        cut[round(100 * start) : round(100 * end)] = True
    return (speaking[0] & ~cut | speaking[1] & cut).sum() / speaking.any(0).sum()


def moves(model, interview, spans):
    with tempfile.TemporaryDirectory() as folder:
        both, alone, marks = (Path(folder, name) for name in ("both.wav", "alone.wav", "marks.csv"))
        write_audio(both, interview.samples), write_audio(alone, interview.alone)
        write_segmentation(marks, spans, len(interview.samples) / SAMPLE_RATE)
        tables = model.predict(alone), model.predict(both), model.predict(both, segmentation=marks)
    truth, raw, diarised = (table["probability"].item() for table in tables)
    return {"raw move": abs(raw - truth), "diarised move": abs(diarised - truth)}


def conversation(audio, rttm):
    """Return a real conversation of two people, with whoever speaks most as its participant."""
    samples, speaking = decode(audio), {}
    for _, _, _, start, length, _, _, name, *_ in map(str.split, rttm.read_text().splitlines()):
        first = round(100 * float(start))
        speaking.setdefault(name, np.zeros(len(samples) // FRAME, bool))[first : first + round(100 * float(length))] = 1
    return Interview(samples, np.stack(sorted(speaking.values(), key=sum, reverse=True)), None)


def scored(interview, model=None):
    start = time.process_time()
    participant, doubt = participant_of(speech := by_voice(interview.samples, 2), Rule())
    speed = len(interview.samples) / SAMPLE_RATE / (time.process_time() - start)
    right = share_right(interview.speaking, spans := speech.spans(participant))
    row = {"right": right, "uncut": share_right(interview.speaking, ()), "under 90%": right < 0.9}
    row |= {"listed": bool(doubt), "unlisted": right < 0.9 and not doubt, "times real time": speed}
    return (
        row
        | {"second voice": measured(interview.samples).two_voices}
        | (moves(model, interview, spans) if model else {})
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="*", default=[])
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--conversation", type=Path, nargs=2, action="append", default=[], metavar=("AUDIO", "RTTM"))
    options = parser.parse_args()
    rows, model = [], options.model and load_model(options.model)
    for data in options.data:
        recordings = load_corpus(data, DataOptions(), audio=True, text=False).recordings
        for condition, _, interview in interviews(recordings, options.count, seed=0):
            found = scored(interview, model if data == options.data[0] else None)
            rows.append({"kind": "interviews", "condition": f"{data.parent.name}, {condition}", **found})
        for kind, shares in OTHER_SHARES.items():
            for _, _, interview in interviews(recordings, max(options.count // 2, 1), 0, shares):
                rows.append({"kind": kind, "condition": data.parent.name, **scored(interview)})
    for audio, rttm in options.conversation:
        rows.append({"kind": "real", "condition": audio.name, **scored(conversation(audio, rttm))})
    for keys in (["kind", "condition"], ["kind"]):
        print(pd.DataFrame(rows).groupby(keys).mean(numeric_only=True).round(3).to_string())


if __name__ == "__main__":
    main()
