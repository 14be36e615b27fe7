import sys

import numpy as np
import pytest
import torch

from experiments.transcription.voice import _detector, stretches, voice_probabilities
from tests.test_experiments.corpus.samples import RATE
from tests.voices import speech

TIME = np.arange(3 * RATE) / RATE
NOISES = {
    "hiss": np.random.default_rng(0).normal(size=len(TIME)),
    "hum": sum(np.sin(2 * np.pi * 50 * k * TIME) / k for k in range(1, 20)),
    "tone": np.sin(2 * np.pi * 440 * TIME),
    "beeps": np.sin(2 * np.pi * 300 * TIME) * (TIME % 1 < 0.5),
    "silence": 0 * TIME,
}


@pytest.mark.parametrize("name", NOISES)
def test_noise_is_not_speech(name):
    assert stretches((0.2 * NOISES[name]).astype(np.float32)) == []


@pytest.mark.parametrize("gain", [1, 0.003])
@pytest.mark.parametrize("name", ["silence", "hiss", "tone"])
def test_loud_and_faint_speech_is_kept_and_a_noise_in_a_pause_is_part_of_the_pause(name, gain):
    word, gap = speech(1, 1), np.zeros(RATE // 2)
    samples = gain * np.concatenate([word, gap, 0.05 * NOISES[name][: 2 * RATE], gap, word]).astype(np.float32)
    first, second = stretches(samples)
    assert (first.start / RATE, second.end / RATE) == pytest.approx((0, 5), abs=0.15)
    assert second.pause == pytest.approx(3.1, abs=0.15)


def test_the_detector_leaves_torch_its_threads(monkeypatch):
    for name in ("silero_vad", "silero_vad.model"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    _detector.__wrapped__()
    kept = torch.get_num_threads()
    torch.set_num_threads(threads)
    assert kept == 3


def test_the_probabilities_are_those_of_sileros_own_model(monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr("experiments.transcription.voice.BATCH", 50)
    samples = np.concatenate([speech(1), 0.05 * NOISES["hiss"][:9000], speech(2)]).astype(np.float32)
    expected = _detector()[0].load_silero_vad(onnx=True).audio_forward(torch.tensor(samples)[None], RATE)[0]
    assert voice_probabilities(samples) == pytest.approx(expected.numpy(), abs=1e-4)
