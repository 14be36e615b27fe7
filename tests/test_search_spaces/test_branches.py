from contextlib import nullcontext
from typing import ClassVar

import numpy as np
import pytest
import torch

from experiments.config.data import DataOptions
from experiments.config.settings import Settings
from experiments.corpus.loading import load_corpus
from experiments.features import store
from experiments.training.gradient_check import WrongGradients
from experiments.training.runtime import CPU, Runtime
from experiments.training.trainer import Trainer
from search_spaces.branches import BRANCHES
from search_spaces.branches.vector import VectorBranch
from search_spaces.errors import InputError
from search_spaces.model import build_model
from tests import fake_gpu, tiny

TRAIN, VALID = np.arange(16), np.arange(16, 24)


class Pitch(VectorBranch):
    name: ClassVar[str] = "pitch"
    modality: ClassVar[str] = "speech"

    @property
    def width(self):
        return 2

    def measure(self, recording):
        return [np.mean(np.diff(np.sign(recording)) != 0), len(recording)]


@pytest.fixture
def features(tiny_manifest):
    return store.Features(load_corpus(tiny_manifest, DataOptions(), audio=True, text=True).recordings, CPU.device)


@pytest.fixture
def start(features, tiny_text, monkeypatch):
    monkeypatch.setitem(BRANCHES, "pitch", Pitch)

    def start(changes, runtime=CPU):
        settings = Settings().changed({"text.model": tiny_text, **changes})
        data = features.to(runtime.device).dataset(settings.architecture)
        return Trainer(settings.architecture, settings.training, data, TRAIN, (0,), runtime)

    return start


@pytest.mark.parametrize("place", [{"speech.kind": "pitch"}, {"pitch_branch": "instead"}])
@pytest.mark.parametrize("fusion", [{"modalities": "speech"}, {"fusion.operator": "sequence_attention"}])
def test_a_vector_of_measures_is_learned_from_as_the_main_speech_branch(start, place, fusion):
    trainer = start({**place, **fusion, "training.epochs": 12, "training.rate": 0.01})
    trainer.fit(VALID)
    assert trainer.model.speech is trainer.model.branches["pitch"]
    assert torch.equal(trainer.logits(VALID).argmax(1), trainer.data.targets[VALID])


def test_a_branch_that_is_named_as_a_method_of_the_network_is_refused(start, monkeypatch):
    monkeypatch.setitem(BRANCHES, "type", type("Type", (Pitch,), {"name": "type", "__module__": __name__}))
    with pytest.raises(InputError, match="cannot be called 'type'"):
        start({"speech.kind": "pitch", "type_branch": "beside"})


def test_the_head_starts_at_zero_if_the_main_branch_is_not_projected(tiny_speech):
    changes = {**tiny.CELLS, "modalities": "speech", "ssl_branch": "beside", "ssl.model": tiny_speech}
    for projection in (0, 8):
        model = build_model(Settings().changed(changes | {"speech.projection": projection}).architecture)
        assert bool(model.head[-1].weight.any()) == bool(projection)


def test_the_vocabulary_is_checked_once_for_all_trials(start, monkeypatch, tiny_text):
    checked = []
    monkeypatch.setattr(store, "check_vocabulary", lambda recordings, model: checked.append(model))
    for tuned in (0, 1, "all", 1):
        start({"modalities": "text", "text.tuned_layers": tuned})
    assert checked == [tiny_text]


@pytest.mark.parametrize("name", ["windows beside others", "top layers"])
def test_the_gradient_check_reads_every_kind_of_input(start, tiny_speech, monkeypatch, name):
    encoder = {"ssl.model": tiny_speech, "ssl.chunk_seconds": 0.5, "ssl.pooling": "attentive"}
    windows = {**tiny.CELLS, "speech.depth": 1, "speech.image.window": 32, "head.speech_weight": 1}
    tuned = {"ssl.tuned_layers": 1, "text.tuned_layers": 1, "fusion.operator": "sequence_attention"}
    changes = encoder | {
        "windows beside others": {**windows, "ssl_branch": "beside", "pitch_branch": "beside"},
        "top layers": {"speech.kind": "ssl", **tuned},
    }[name]  # fmt: skip
    steps = fake_gpu.install(monkeypatch, nullcontext)
    start(changes, Runtime(fake_gpu.DEVICE))
    assert steps == [CPU.device, fake_gpu.DEVICE]
    word = "gelu_backward" if name == "top layers" else "tanh_backward"
    fake_gpu.install(monkeypatch, lambda: fake_gpu.Fault(word, lambda result, *args: result * 1.5))
    with pytest.raises(WrongGradients):
        start(changes, Runtime(fake_gpu.DEVICE))
