import pickle
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from experiments.config.data import DataOptions
from experiments.config.settings import Settings
from experiments.corpus.loading import load_corpus
from experiments.features.store import Features
from experiments.training import gradient_check
from experiments.training.gradient_check import WrongGradients, check_gradients, small_copy
from experiments.training.runtime import CPU, Runtime, choose_runtime
from experiments.training.trainer import Trainer
from nas.compute.workers import Assignment
from search_spaces.darts.derivation import DARTS_V2
from search_spaces.darts.network import Network
from search_spaces.encoders.text import Tokens
from tests import fake_gpu, tiny
from tests.fake_gpu import DEVICE, Fault

CELLS = {**tiny.CELLS, "speech.depth": 1}
GPU = Runtime(DEVICE)


@pytest.fixture
def start(tiny_manifest, tiny_text):
    recordings = load_corpus(tiny_manifest, DataOptions(), audio=True, text=True).recordings

    def start(changes, runtime=GPU):
        settings = Settings().changed({"text.model": tiny_text, **changes})
        data = Features(recordings, runtime.device).dataset(settings.architecture)
        return Trainer(settings.architecture, settings.training, data, np.arange(12), (0,), runtime)

    return start


@pytest.fixture
def models(tiny_speech):
    """Between them they have dropout, augmentation, batch norm, alphas, checkpointing and an extra loss."""
    speech = {"speech.kind": "ssl", "speech.model": tiny_speech, "speech.chunk_seconds": 0.5}
    return {
        "cells": {**CELLS, "training.augment": True, "head.dropout": 0.5, "fusion.mine_weight": 0.1},
        "tuned": {**speech, "speech.tuned_layers": "all", "speech.pooling": "attentive", "text.tuned_layers": "all"},
    }


@pytest.mark.parametrize("extras", [(), ("bf16", "batched")])
@pytest.mark.parametrize("name", ["cells", "tuned"])
def test_a_sound_device_passes_once_and_the_run_is_as_without_the_check(start, models, monkeypatch, name, extras):
    steps = fake_gpu.install(monkeypatch, nullcontext)
    plain, random_state = start(models[name], CPU), torch.get_rng_state()
    assert not steps
    checked = start(models[name], Runtime(DEVICE, frozenset(extras)))
    assert steps == [CPU.device, DEVICE] and torch.equal(torch.get_rng_state(), random_state)
    torch.testing.assert_close(checked.model.state_dict(), plain.model.state_dict(), atol=0, rtol=0)
    assert all(module.training for module in checked.model.modules())
    assert all(parameter.grad is None for parameter in checked.model.parameters())
    assert not any(alphas.requires_grad for alphas in checked.model.alphas)
    start(models[name] | {"training.rate": 0.5, "fusion.out": 24}, checked.runtime)
    assert len(steps) == 2


def test_a_new_kind_of_model_is_checked_again(start, monkeypatch):
    fake_gpu.install(monkeypatch, fake_gpu.shifted_pooling)
    start({**CELLS, "speech.cells": DARTS_V2.model_dump()})  # which has no average pooling
    with pytest.raises(WrongGradients, match="--device cpu"):
        start(CELLS)


def test_an_error_in_the_alphas_alone_is_caught(start, monkeypatch):
    fake_gpu.install(
        monkeypatch,
        lambda: Fault("_softmax_backward", lambda result, *args: result * (1.24 if result.dim() == 3 else 1)),
    )
    with pytest.raises(WrongGradients, match="alphas was off by 24%"):
        start(CELLS)


def test_an_error_behind_a_layer_that_starts_at_zero_is_caught(start, monkeypatch):
    fake_gpu.install(monkeypatch, lambda: Fault("embedding_dense_backward", lambda result, *args: result * 0.76))
    with pytest.raises(WrongGradients, match="embeddings.weight was off by 24%"):
        start({"modalities": "text", "text.tuned_layers": "all", "text.projection": 0, "head.width": 0})


@pytest.mark.parametrize(("factor", "message"), [(1, None), (1.24, "off by 24%"), (torch.nan, "entirely wrong")])
def test_one_wrong_layer_is_told_from_the_rounding_of_twenty_cells(monkeypatch, factor, message):
    def first_convolution(result, gradient, x, *args):
        return (result[0], result[1] * factor, result[2]) if x.shape[1] == 3 else result

    fake_gpu.install(monkeypatch, lambda: Fault("convolution_backward", first_convolution))
    torch.manual_seed(0)
    network, images = Network(DARTS_V2, 8, 20), torch.randn(3, 3, 64, 64)
    with pytest.raises(WrongGradients, match=f"stem.0.weight was {message}") if message else nullcontext():
        check_gradients(network, lambda copy, device: copy.forward_features(images)[0].sin().sum(), DEVICE)


def test_a_layer_that_is_random_even_in_evaluation_raises_no_alarm_and_tf32_is_off(monkeypatch):
    steps, precisions = fake_gpu.install(monkeypatch, nullcontext), set()

    def loss(layer, device):
        precisions.add(torch.backends.cudnn.conv.fp32_precision)
        return layer(torch.randn(3, 16)).square().sum()

    check_gradients(nn.Linear(16, 16), loss, DEVICE)
    assert len(steps) == 3 and precisions == {"ieee"} and torch.backends.cudnn.allow_tf32


def test_any_batch_is_moved_and_keeps_one_chunk_of_each_recording():
    @dataclass
    class Inputs:
        values: torch.Tensor

    one = torch.zeros(5)
    batch = {"speech": [[one, one[:2]], [one]], "text": [Tokens(one, [2, 3])], "rows": [one, one], "own": Inputs(one)}
    moved = small_copy(batch, torch.device("meta"))
    assert [len(chunks) for chunks in moved["speech"]] == [1, 1] and len(moved["rows"]) == 2
    assert moved["text"][0].lengths == [2, 3]
    assert all(
        x.is_meta for x in (moved["speech"][0][0], moved["text"][0].values, moved["rows"][1], moved["own"].values)
    )


@pytest.mark.parametrize(
    "strategy", ["gdas", pytest.param("nni-enas", marks=pytest.mark.skipif(not find_spec("nni"), reason="needs nni"))]
)
def test_a_faulty_device_stops_the_whole_search_and_fails_no_trial(command, tiny_manifest, monkeypatch, strategy):
    fake_gpu.install(monkeypatch, fake_gpu.shifted_pooling)
    monkeypatch.setattr("experiments.training.runtime.choose_runtime", lambda *args: GPU)
    monkeypatch.setattr("nas.study.winner._estimate", lambda *args: None)  # so that the check comes inside a trial
    words = ["--data", tiny_manifest, "--modalities", "speech", "--strategy", strategy, "--trials", 3, "--out", "run"]
    error = command("search", *words, *tiny.sets(tiny.CELLS | {"speech.channels": 2}), status=2).err
    assert "computes wrong gradients" in error and "trial failed" not in error
    assert not Path("run/trials.csv").exists()


def test_a_worker_checks_its_own_device_and_hands_the_error_to_the_command(start, monkeypatch):
    fake_gpu.install(monkeypatch, fake_gpu.shifted_pooling)
    monkeypatch.setattr("nas.compute.workers.choose_runtime", lambda *args: GPU)
    monkeypatch.setattr("gc.set_threshold", lambda threshold: None)
    error = Assignment(lambda runtime: start(CELLS, runtime), "cuda", frozenset(), registrations=[])()
    assert isinstance(pickle.loads(pickle.dumps(error)), WrongGradients)


def test_auto_never_chooses_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_runtime("auto").device == CPU.device


def test_a_runtime_steers_forward_passes_around_its_devices_faults():
    maps = torch.randn(2, 4, 8, 8).contiguous(memory_format=torch.channels_last)
    for runtime, guarded in ((CPU, False), (Runtime(torch.device("mps")), True)):
        with runtime.autocast():
            assert nn.AvgPool2d(3, 1, 1)(maps).is_contiguous() == guarded


def test_a_batch_is_never_copied_without_blocking(start, models, monkeypatch):
    trainer, to, options = start(models["cells"], CPU), torch.Tensor.to, []
    monkeypatch.setattr(torch.Tensor, "to", lambda *args, **how: options.append(how) or to(*args, **how))
    trainer.data.batch(np.arange(4), trainer.training)
    assert options and not any(how.get("non_blocking") for how in options)


@pytest.mark.parametrize("device", fake_gpu.REAL)
@pytest.mark.parametrize("name", ["cells", "tuned"])
def test_a_real_gpu_passes_the_check_and_takes_both_kinds_of_step(start, models, monkeypatch, device, name):
    monkeypatch.setattr(gradient_check, "_passed", [])
    trainer = start(models[name], choose_runtime(device))
    batch = trainer.data.batch(np.arange(4), trainer.training)
    assert gradient_check._passed and trainer.step(batch)["train"].isfinite()
    with torch.no_grad():  # as in the alphas' step, the encoders have dropout and need no gradient
        assert trainer.loss(batch).isfinite()
