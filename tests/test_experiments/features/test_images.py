from dataclasses import replace

import librosa
import numpy as np
import pytest
import torch

from experiments.corpus.recording import Recording
from experiments.features import images as module
from experiments.features.images import image, images
from search_spaces.genotype import Image
from tests.test_experiments.corpus.samples import RATE, babble, write_audio


@pytest.mark.parametrize(("spec", "seconds"), [(Image(), 70), (Image(bands=40, hop=160, n_fft=401, size=64), 0.3)])
def test_the_image_is_librosas_resized_with_antialiasing(spec, seconds):
    samples = babble(1, seconds)
    mel = librosa.feature.melspectrogram(y=samples, sr=RATE, n_fft=spec.n_fft, hop_length=spec.hop, n_mels=spec.bands)
    level = librosa.power_to_db(mel, top_db=None)
    planes = torch.tensor(np.stack([level, librosa.feature.delta(level), librosa.feature.delta(level, order=2)]))
    expected = torch.nn.functional.interpolate(planes[None], spec.size, mode="bilinear", antialias=True)[0]
    np.testing.assert_allclose(image(samples, spec), expected, atol=5e-3)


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
