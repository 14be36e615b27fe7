import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers.audio_utils import mel_filter_bank

from experiments.corpus.recording import Recording
from experiments.features import images as module
from experiments.features.images import image, images
from search_spaces.branches.image import Image
from tests.test_experiments.corpus.samples import RATE, babble, write_audio


def derivative(level, order):
    """That of the polynomial fitted to the nine frames around each frame, or to the first or last nine."""
    starts = (np.arange(level.shape[1]) - 4).clip(0, level.shape[1] - 9)
    return np.stack([order * np.polyfit(range(9), level[:, n : n + 9].T, order)[0] for n in starts], 1)


@pytest.mark.parametrize(("spec", "seconds"), [(Image(), 70), (Image(bands=40, hop=160, n_fft=400, size=64), 0.3)])
def test_the_image_is_the_log_mel_and_its_derivatives_resized_with_antialiasing(spec, seconds):
    samples, window = babble(1, seconds), torch.hann_window(spec.n_fft, dtype=torch.float64)
    spectrum = torch.stft(
        torch.tensor(samples).double(), spec.n_fft, spec.hop, window=window, pad_mode="constant", return_complex=True
    )
    filters = mel_filter_bank(spec.n_fft // 2 + 1, spec.bands, 0, RATE / 2, RATE, "slaney", "slaney")
    level = 10 * np.log10((filters.T @ spectrum.abs().square().numpy()).clip(1e-10))
    planes = torch.tensor(np.stack([level, derivative(level, 1), derivative(level, 2)]))
    expected = torch.nn.functional.interpolate(planes[None], spec.size, mode="bilinear", antialias=True)[0]
    np.testing.assert_allclose(image(samples, spec), expected, atol=5e-3)


def test_a_rising_tone_lights_its_own_band_and_has_the_deltas_of_its_slope():
    spec, time = Image(bands=64, size=64, hop=160, n_fft=512, window=32), np.arange(RATE) / RATE
    level, delta, second = image((10 ** (time - 1) * np.sin(2 * np.pi * 1000 * time)).astype(np.float32), spec)
    # On Slaney's scale 1 kHz is 15 Mel and 8 kHz is 45.25, so the tone is nearest to the 22nd of 64 centres.
    band = round(15 / 45.25 * 65) - 1
    assert level[:, 50].argmax() == band
    np.testing.assert_allclose(delta[band, 10:-10], 0.2, atol=1e-3)  # 20 dB a second, at 100 frames a second
    np.testing.assert_allclose(second[band, 10:-10], 0, atol=1e-3)


def test_librosa_is_imported_late_and_without_the_modules_that_compile():
    code = """
import sys, numpy
from experiments.features.images import Image, image
assert "librosa" not in sys.modules
image(numpy.zeros(16000, "float32"), Image())
assert "librosa.filters" in sys.modules and "librosa.core.audio" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_silence_of_any_length_is_the_lowest_level(count):
    result = image(np.zeros(count, np.float32), Image())
    assert (result.shape, result.dtype) == ((3, 224, 224), np.float32)
    np.testing.assert_allclose(result, np.broadcast_to([[[-100]], [[0]], [[0]]], result.shape), atol=1e-3)


def test_images_are_cached_by_content_cut_and_settings(tmp_path, monkeypatch):
    one, spec = Recording("a", "a", write_audio(tmp_path / "a.wav", babble(2))), Image(size=32)
    whole, half = images([one, replace(one, keep=((0, 0.5),))], spec)
    assert not np.allclose(whole, half)
    assert not np.allclose(whole, images([one], Image(size=32, hop=256))[0])
    monkeypatch.delattr(module, "waveform")
    renamed = Recording("b", "b", write_audio(tmp_path / "b.wav", babble(2)))
    np.testing.assert_array_equal(images([renamed], spec)[0], whole)
