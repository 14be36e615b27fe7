"""Finds the speech in a recording.

The Silero voice-activity detector says where someone speaks, so that noise, hum and tones are never transcribed. Its
edges are coarse, so the loudness around them places each start and end to within 10 ms.
"""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from experiments.corpus.recording import SAMPLE_RATE

if TYPE_CHECKING:
    from torch import Tensor

FRAME = SAMPLE_RATE // 100  # The samples in one frame of the loudness curve.
LEAST_PAUSE = 25  # In frames. The closure of a stop consonant is shorter.
LEAST_SPEECH = 6  # In frames. A click is shorter.
MARGIN = 12 * FRAME  # The samples kept on each side of speech, for its weak sounds.
MOST_CHUNK = 28 * SAMPLE_RATE  # Whisper hears 30 s and ignores the rest.
SURE = 0.9  # The onset of a hum or a tone may pass for speech for a moment, but not with this probability.
LEAST_SURE = 4  # A recording needs this many of the detector's 32 ms windows to be sure speech.
WINDOW, OVERLAP = 512, 64  # The detector's step in samples, and how many it also hears of the window before.
BATCH = 1024  # The windows that the detector hears at once.


class Stretch(NamedTuple):
    """Speech between two pauses, with its margins."""

    start: int  # In samples.
    end: int
    pause: float  # The seconds of silence before it. It is 0 at the start, and where unbroken speech was cut.


def stretches(samples: np.ndarray) -> list[Stretch]:
    """Return the speech in ``samples``, which are mono at 16 kHz, in pieces short enough for a recogniser."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    if len(frames) < LEAST_SPEECH:
        return []
    power = np.einsum("ij,ij->i", frames, frames) / FRAME - frames.mean(1) ** 2
    level = 10 * np.log10(np.maximum(power, 1e-10))
    found: list[Stretch] = []
    previous = None
    for first, last in _loud_runs(level, voiced(samples)):
        pause = 0.0 if previous is None else (first - previous) * FRAME / SAMPLE_RATE
        start, end, previous = max(first * FRAME - MARGIN, 0), min(last * FRAME + MARGIN, len(samples)), last
        while end - start > MOST_CHUNK:
            low, high = (start + MOST_CHUNK // 2) // FRAME, min(start + MOST_CHUNK, end - SAMPLE_RATE) // FRAME
            quietest = (low + int(level[low:high].argmin())) * FRAME
            found.append(Stretch(start, quietest, pause))
            start, pause = quietest, 0.0
        found.append(Stretch(start, end, pause))
    return found


def speech_frames(samples: np.ndarray, margins: bool = True) -> np.ndarray:
    """Return the numbers of the 10 ms frames of ``samples`` that hold speech, with or without its ``margins``."""
    cut = 0 if margins else MARGIN
    found = [np.arange((one.start + cut) // FRAME, (one.end - cut) // FRAME) for one in stretches(samples)]
    return np.unique(np.concatenate([np.zeros(0, int), *found]))


def voiced(samples: np.ndarray) -> list[tuple[int, int]]:
    """Return the start and end, in samples, of each part of ``samples`` in which the detector hears a voice."""
    centred = samples - samples.mean()
    gain = 0.5 / max(float(np.percentile(np.abs(centred), 99.9)), 1e-5)  # The detector misses faint recordings.
    probabilities = voice_probabilities(np.clip(gain * centred, -1, 1))
    if (probabilities > SURE).sum() < LEAST_SURE:
        return []
    parts = _detector()[0].get_speech_timestamps_from_probs(
        probabilities.tolist(),
        threshold=0.35,
        min_speech_duration_ms=90,
        speech_pad_ms=200,
        audio_length_samples=len(samples),
    )
    return [(part["start"], part["end"]) for part in parts]


def voice_probabilities(samples: np.ndarray) -> np.ndarray:
    """Return the probability of a voice in each 32 ms of ``samples``.

    This is Silero's network with its own weights. Its package runs it a window at a time, which is ten times slower.
    """
    import torch
    from torch.nn import functional as F

    _, weights, lstm = _detector()
    audio = F.pad(torch.tensor(samples, dtype=torch.float32), (OVERLAP, -len(samples) % WINDOW))
    state, found = None, []
    with torch.inference_mode():
        for windows in audio.unfold(0, OVERLAP + WINDOW, WINDOW).split(BATCH):
            frames = F.pad(windows, (0, OVERLAP), "reflect").unfold(1, 256, 128)
            x = torch.hypot(*F.linear(frames, weights["stft_conv.weight"][:, 0]).mT.chunk(2, 1))
            for n, stride in enumerate((1, 2, 2, 1), 1):
                x = F.conv1d(x, weights[f"conv{n}.weight"], weights[f"conv{n}.bias"], stride, padding=1).relu()
            x, state = lstm(x[..., 0], state)
            found.append(F.linear(x.relu(), weights["final_conv.weight"][..., 0], weights["final_conv.bias"]))
    return torch.cat(found).sigmoid().flatten().numpy()


@cache
def _detector() -> tuple[Any, dict[str, Tensor], Any]:
    """Return the silero_vad module, the weights that are part of that package, and their recurrent layer."""
    import torch
    from safetensors.torch import load

    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # Importing it limits the whole process to one thread.
    weights = load((files(silero_vad) / "data/silero_vad_16k.safetensors").read_bytes())
    lstm = torch.nn.LSTM(128, 128, device="meta")
    lstm.load_state_dict({key: weights[f"lstm_cell.{key[:-3]}"] for key in lstm.state_dict()}, assign=True)
    return silero_vad, weights, lstm


def _loud_runs(level: np.ndarray, parts: list[tuple[int, int]]) -> list[list[int]]:
    """Return the first and last frame of each run of loud frames within the voiced parts. Levels are in decibels."""
    audible = level[level > -100]  # Digital silence would hide the room's noise.
    floor = np.percentile(audible, 5) if len(audible) else 0
    loud = np.zeros(len(level), bool)
    for start, end in parts:
        part = slice(start // FRAME, end // FRAME)
        peak = np.percentile(level[part], 99.5)
        loud[part] = level[part] > max(peak - 40, min(floor + 8, peak - 12), -90)
    runs: list[list[int]] = []
    for start, end in np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2).tolist():
        if runs and start - runs[-1][1] < LEAST_PAUSE:
            runs[-1][1] = end
        else:
            runs.append([start, end])
    return [run for run in runs if run[1] - run[0] >= LEAST_SPEECH]
