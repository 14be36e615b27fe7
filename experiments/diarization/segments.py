"""Tells speakers apart within ten seconds at a time, by pyannote's segmentation model (Plaquet and Bredin, 2023).

The model was trained on conversations, and notices turns that are too short for the speaker encoder. It numbers the
speakers afresh in each segment, so these *local* speakers must still be matched to those of the whole recording.
"""

import os
from functools import cache
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from experiments.corpus.recording import SAMPLE_RATE
from experiments.transcription.voice import FRAME
from search_spaces.encoders import pretrained

MODEL, COMMIT = "onnx-community/pyannote-segmentation-3.0", "733a93b6473d019a773298e08cefa686894b1854"
LENGTH = 10 * SAMPLE_RATE  # Of a segment.
STEP, FIRST = 270, 495  # In samples: from one of the model's frames to the next, and to the middle of its first.
LOCAL = 3
# The model's classes are nobody, each local speaker, and each pair of them.
CLASSES = np.array([np.isin(range(LOCAL), some) for size in range(3) for some in combinations(range(LOCAL), size)])
DISTINCT = 3.0  # The cost, for each frame of the one who says less, of taking two local speakers for one person.


class Segment(NamedTuple):
    """Some ``rows`` of a recording's frames of speech, and each local speaker's probability there, as ``activity``.

    The ``weights`` of the rows fall towards the segment's ends, where the model has less context.
    """

    rows: slice
    activity: np.ndarray
    weights: np.ndarray


def segmented(samples: np.ndarray, frames: np.ndarray, hop: int) -> list[Segment]:
    """Return a segment every ``hop`` of the ``samples``, unless it would hold none of the ``frames`` of speech."""
    samples, found = np.pad(samples.astype(np.float32), (0, max(LENGTH - len(samples), 0))), []
    for start in [*range(0, len(samples) - LENGTH, hop), len(samples) - LENGTH]:
        rows = slice(*np.searchsorted(frames, [start / FRAME, (start + LENGTH) / FRAME]))
        if len(frames[rows]):
            ((logits,),) = _session().run(None, {"input_values": samples[None, None, start : start + LENGTH]})
            places = np.rint(((frames[rows] + 0.5) * FRAME - start - FIRST) / STEP).astype(int).clip(0, len(logits) - 1)
            found.append(Segment(rows, np.exp(logits[places]) @ CLASSES, np.hamming(len(logits))[places]))
    return found


def matched(segments: list[Segment], scores: np.ndarray) -> np.ndarray:
    """Return each speaker's probability at each frame, as the mean over the ``segments``.

    Each local speaker is matched to the speaker whose ``scores`` [frames, speakers] are highest while they speak.
    """
    matches = np.eye(scores.shape[1])[list(product(range(scores.shape[1]), repeat=LOCAL))]  # [matches, local, speakers]
    merged, sums, totals = np.triu(matches @ matches.mT, 1), np.zeros(scores.shape), np.full((len(scores), 1), 1e-9)
    for rows, activity, weights in segments:
        costs = DISTINCT * np.minimum.outer(sizes := activity.sum(0), sizes)
        best = (np.tensordot(matches, activity.T @ scores[rows]) - np.tensordot(merged, costs)).argmax()
        sums[rows] += weights[:, None] * (activity @ matches[best]).clip(0, 1)
        totals[rows] += weights[:, None]
    return sums / totals


def agreement(segments: list[Segment], who: np.ndarray) -> float:
    """Return the share of the speech that the ``segments`` divide among speakers as ``who`` does, at each frame."""
    shared = [activity.T @ np.eye(who.max() + 1)[who[rows]] for rows, activity, _ in segments]
    total = sum(one.sum() for one in shared)
    return float(sum(one[linear_sum_assignment(one, maximize=True)].sum() for one in shared) / total) if total else 1.0


def model_file() -> Path:
    """Return the model's file, which is downloaded unless the Hugging Face cache holds it."""
    return pretrained.one_file(f"{MODEL}@{COMMIT}", "onnx/model.onnx", "the diarize extra")


@cache
def _session() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is on by default, from the moment of the import.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Each core has a recording of its own.
    return onnxruntime.InferenceSession(model_file(), options, providers=["CPUExecutionProvider"])
