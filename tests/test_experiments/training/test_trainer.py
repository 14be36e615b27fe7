from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from experiments.config.data import DataOptions
from experiments.config.presets import PRESETS
from experiments.config.settings import Settings
from experiments.corpus.loading import load_corpus
from experiments.features.store import Features
from experiments.training import trainer as training
from experiments.training.runtime import CPU, Runtime
from experiments.training.trainer import Trainer, rate_factor
from fusion.operators import OPERATORS
from nas.oneshot.strategies import FirstOrder, SecondOrder
from search_spaces.darts.derivation import DARTS_V2
from search_spaces.encoders import speech_stack
from search_spaces.learners import Gradient
from tests import tiny

TRAIN, VALID = np.arange(12), np.arange(12, 18)
CELLS = {"speech.depth": 3, "speech.channels": 8, "speech.image.size": 64}
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


@pytest.fixture
def recordings(tiny_manifest):
    return load_corpus(tiny_manifest, DataOptions(), audio=True, text=True).recordings


@pytest.fixture
def ssl(tiny_speech):
    return {"speech.kind": "ssl", "speech.model": tiny_speech, "speech.chunk_seconds": 0.5}


@pytest.fixture
def start(recordings, tiny_text):
    def start(changes, rows=recordings, runtime=CPU):
        settings = Settings().changed({"text.model": tiny_text, "training.epochs": 3, **changes})
        data = Features(rows, runtime.device).dataset(settings.architecture)
        return Trainer(settings.architecture, settings.training, data, TRAIN, (0,), runtime)

    return start


def alpha_hook(trainer, strategy=FirstOrder):
    return strategy(trainer, np.arange(18, 24), Settings())


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("encoder", ["cells", "ssl", "timm"])
def test_any_operator_trains_with_any_speech_encoder_on_a_batch_of_one(start, ssl, operator, encoder):
    speech = {
        "cells": {**CELLS, "speech.cells": DARTS_V2.model_dump()},
        "ssl": {**ssl, "speech.layer_mix": "tsac", "speech.pooling": "attentive"},
        "timm": {
            "speech.kind": "timm",
            "speech.model": "test_resnet",
            "speech.pretrained": False,
            "speech.image.size": 64,
        },
    }[encoder]
    trainer = start({**speech, "fusion.operator": operator, "fusion.mine_weight": 0.25})
    for rows in (TRAIN[:1], TRAIN[:3]):
        trainer.loss(trainer.data.batch(rows)).backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in trainer.weights)


@pytest.mark.parametrize("pooling", ["mean", "max", "statistics", "attentive"])
@pytest.mark.parametrize(
    "mix",
    [{"speech.last_layers": 3}, {"speech.layer_mix": "single", "speech.layer": 2}, {"speech.layer_mix": "weighted"}],
)
def test_cached_and_uncached_speech_agree_whatever_the_batch(start, ssl, pooling, mix):
    def pooled(tuned, rows):
        trainer = start(
            {
                **ssl,
                **mix,
                "modalities": "speech",
                "speech.pooling": pooling,
                "speech.tuned_layers": tuned,
                "speech.standardize": False,
            }
        )
        return trainer.model.eval().speech.pooled(trainer.data.batch(rows).inputs["ssl"])[0]

    uncached = pooled("all", TRAIN[:4])
    for tuned in (0, 1):
        torch.testing.assert_close(pooled(tuned, TRAIN[:4]), uncached, atol=5e-3, rtol=2e-3)  # the cache is float16
    torch.testing.assert_close(pooled("all", TRAIN[2:3]), uncached[2:3])


@pytest.mark.parametrize("family", ["Bert", "DistilBert"])
def test_cached_and_uncached_text_agree_and_only_the_top_is_tuned(start, recordings, tmp_path, family):
    model, long = tiny.text_model(tmp_path, family), [replace(r, text=r.text * 8) for r in recordings]
    found, sizes = [], []
    for tuned in (0, 1, "all"):
        trainer = start(
            {
                "modalities": "text",
                "text.model": model,
                "text.tuned_layers": tuned,
                "text.projection": 0,
                "text.standardize": False,
                "text.pooling": "mean",
            },
            long,
        )
        found.append(trainer.model.eval().text(trainer.data.batch(TRAIN).inputs["text"]).vector)
        sizes.append(sum(weight.numel() for weight in trainer.weights))
    torch.testing.assert_close(found[:2], [found[2]] * 2)
    assert sizes[0] < sizes[1] < sizes[2]


def test_each_recording_is_encoded_once(start, ssl, monkeypatch, capsys):
    start({**ssl, "speech.chunk_seconds": 0.7})
    assert "GB of disk" in capsys.readouterr().err
    monkeypatch.setattr(speech_stack, "SpeechStack", None)
    start({**ssl, "speech.chunk_seconds": 0.7, "speech.pooling": "max", "speech.last_layers": 2}).fit(VALID)


def test_standardisation_is_fitted_to_the_training_rows_alone(start, ssl, recordings):
    other = [*recordings[:12], *recordings[:12]]
    for changes in (CELLS, {**ssl, "speech.pooling": "attentive", "task": "mmse"}):
        torch.testing.assert_close(
            start(changes).model.state_dict(), start(changes, other).model.state_dict(), atol=0, rtol=0
        )


def test_augmenting_changes_the_batch_and_never_the_dataset(start):
    data = start(CELLS).data
    before = data.batch(TRAIN).inputs["cells"].clone()
    assert not any(map(torch.equal, data.batch(TRAIN, Gradient(augment=True)).inputs["cells"], before, strict=True))
    assert torch.equal(data.batch(TRAIN).inputs["cells"], before)


def test_the_model_ends_at_its_best_epoch_and_stops_on_patience(start):
    trainer = start({"modalities": "text", "training.epochs": 60, "training.patience": 3, "training.rate": 0.1})
    fit = trainer.fit(VALID)
    assert len(fit.history) == fit.best["epoch"] + 3 < 60
    loss = trainer.model.task_loss(trainer.logits(VALID), trainer.data.targets[VALID])
    assert loss.item() == pytest.approx(min(row["valid_loss"] for row in fit.history))


def test_an_epoch_before_the_model_has_settled_is_never_the_best(start, recordings):
    contrary = [*recordings[:12], *(replace(r, label=1 - r.label) for r in recordings[12:])]  # so the loss only rises
    trainer = start({"modalities": "text", "training.epochs": 20, "training.settle": 0.5}, contrary)
    losses = [row["valid_loss"] for row in trainer.fit(VALID).history]
    kept = trainer.model.task_loss(trainer.logits(VALID), trainer.data.targets[VALID]).item()
    assert min(losses) < min(losses[10:]) == pytest.approx(kept)


def test_hubert_mines_schedule_is_torchs_step_lr():
    optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 4, 0.1)
    for epoch in range(10):
        assert rate_factor(PRESETS["hubert-mine"].settings.training, epoch) == pytest.approx(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()


def test_an_interrupted_supernet_resumes_to_the_same_result(start, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    changes = {**CELLS, "training.augment": True}

    def interrupt(row):
        raise KeyboardInterrupt

    whole, broken, resumed = (start(changes) for _ in range(3))
    expected = whole.fit(VALID, alpha_hook(whole))
    with pytest.raises(KeyboardInterrupt):
        broken.fit(VALID, alpha_hook(broken), interrupt, tmp_path / "checkpoint")
    assert (tmp_path / "checkpoint").exists()
    assert resumed.fit(VALID, alpha_hook(resumed), checkpoint=tmp_path / "checkpoint") == expected


@pytest.mark.parametrize(("write", "saved"), [(0.0, [1, 2, 3, 4, 5, 6]), (0.4, [1, 4])])
def test_a_slow_checkpoint_is_written_less_often(start, tmp_path, monkeypatch, write, saved):
    clock, epochs = SimpleNamespace(now=0.0), []

    def save(path, tensors, history):
        epochs.append(len(history))
        clock.now += write

    def epoch(number, valid, hook):
        clock.now += 3
        return {"epoch": number + 1, "valid_loss": 1.0}

    trainer = start({**CELLS, "training.epochs": 6, "training.keep": "best"})
    monkeypatch.setattr(trainer, "_epoch", epoch)
    monkeypatch.setattr(training, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(training.stored, "save_tensors", save)
    trainer.fit(VALID, checkpoint=tmp_path / "checkpoint")
    assert epochs == saved


@pytest.mark.parametrize("strategy", [FirstOrder, SecondOrder])
def test_alphas_and_weights_are_each_changed_only_by_their_own_update(start, strategy):
    trainer = start({**CELLS, "text.tuned_layers": "all"})
    hook, batch = alpha_hook(trainer, strategy), trainer.data.batch(TRAIN)
    weights, alphas = [weight.clone() for weight in trainer.weights], trainer.model.alphas[0].clone()
    hook.before_step(batch)
    assert all(map(torch.equal, weights, trainer.weights, strict=True)) and not torch.equal(
        alphas, trainer.model.alphas[0]
    )
    alphas = trainer.model.alphas[0].clone()
    trainer.step(batch)
    assert torch.equal(alphas, trainer.model.alphas[0]) and not any(
        map(torch.equal, weights[:5], trainer.weights[:5], strict=True)
    )


def test_the_second_order_gradient_is_that_of_the_unrolled_loss(start, monkeypatch):
    monkeypatch.setattr(SecondOrder, "RADIUS", 1e-7)
    trainer = start({**CELLS, "modalities": "speech", "speech.depth": 1, "speech.channels": 4, "training.rate": 0.3})
    model = trainer.model.double()
    batches = map(trainer.data.batch, (TRAIN, VALID))
    train, valid = (batch._replace(inputs={"cells": batch.inputs["cells"].double()}) for batch in batches)
    ours = alpha_hook(trainer, SecondOrder).gradient(train, valid)[0]
    first_order = alpha_hook(trainer).gradient(train, valid)[0]
    weights = {name: p for name, p in model.named_parameters() if p.requires_grad}
    model.alphas[0].requires_grad_()
    gradients = torch.autograd.grad(trainer.loss(train), list(weights.values()), create_graph=True)
    unrolled = {name: weight - 0.3 * g for (name, weight), g in zip(weights.items(), gradients, strict=True)}
    logits = torch.func.functional_call(model, unrolled, (valid.inputs,)).logits
    (exact,) = torch.autograd.grad(model.task_loss(logits, valid.targets), model.alphas[0])
    assert (ours - exact).norm() < 1e-3 * exact.norm() < 0.01 * (first_order - exact).norm()


@pytest.mark.parametrize("extras", [(), ("batched",)])
def test_a_step_never_reads_a_value_back_from_the_device(start, extras):
    """A tensor on the meta device has no values, so this fails on any synchronisation, or any tensor left behind."""
    trainer = start(
        {**CELLS, "training.augment": True, "fusion.mine_weight": 0.1},
        runtime=Runtime(torch.device("meta"), frozenset(extras)),
    )
    assert trainer.step(trainer.data.batch(TRAIN, trainer.training))["train"].is_meta


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("extras", [(), ("batched",), ("bf16",)])
def test_the_gpu_extras_leave_the_loss_as_it_is(start, ssl, device, extras):
    runtime = Runtime(torch.device(device), frozenset(extras))
    for changes in ({**CELLS, "speech.channels": 4}, {**ssl, "speech.pooling": "attentive", "fusion.operator": "gmu"}):
        plain, other = start(changes), start(changes, runtime=runtime)
        losses = [trainer.step(trainer.data.batch(TRAIN))["train"].item() for trainer in (plain, other)]
        assert losses[1] == pytest.approx(losses[0], rel=0.05 if "bf16" in extras else 2e-3)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_fused_adam_moves_the_weights_as_plain_adam_does(start, monkeypatch, device):
    def moves(extras):
        changes = {"modalities": "text", "text.tuned_layers": 1, "training.weight_decay": 0.1}
        trainer = start(changes, runtime=Runtime(torch.device(device), frozenset(extras)))
        assert all(bool(group["fused"]) == bool(extras) for group in trainer.optimizer.param_groups)
        before = [weight.detach().clone() for weight in trainer.weights]
        for _ in range(3):  # on made-up gradients, since Adam magnifies the rounding in any that are truly 0
            for weight in trainer.weights:
                weight.grad = torch.randn_like(weight)
            trainer.optimizer.step()
        return [weight.detach() - old for weight, old in zip(trainer.weights, before, strict=True)]

    gpu = torch.device("cuda")
    assert Runtime(gpu, frozenset({"fused"})).fused_optimizer and not Runtime(gpu).fused_optimizer
    fused = moves({"fused"})
    monkeypatch.setattr(Runtime, "fused_optimizer", None)  # or the CPU would fuse this one too
    for ours, plain in zip(fused, moves(()), strict=True):
        assert (ours - plain).norm() < 0.02 * plain.norm()


def test_the_mean_is_of_the_settled_epochs_has_its_own_batch_statistics_and_resumes(start, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    changes = {**CELLS, "speech.cells": DARTS_V2.model_dump(), "training.epochs": 6, "training.batch_size": 12}
    changes |= {"training.keep": "mean", "training.settle": 0.5, "training.rate": 0.03}
    whole, weights = start(changes), []
    fit = whole.fit(VALID, on_epoch=lambda row: weights.append(torch.nn.utils.parameters_to_vector(whole.weights)))
    torch.testing.assert_close(torch.nn.utils.parameters_to_vector(whole.weights), torch.stack(weights[3:]).mean(0))
    assert fit.loss == pytest.approx(whole.model.task_loss(whole.logits(VALID), whole.data.targets[VALID]).item())
    branch, images = whole.model.speech, whole.data.batch(TRAIN).inputs["cells"]
    first = branch.network.stem[0](branch.standardize(images)).mean((0, 2, 3))
    torch.testing.assert_close(branch.network.stem[1].running_mean, first, atol=1e-3, rtol=0.02)

    def stop(row):
        if row["epoch"] == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        start(changes).fit(VALID, on_epoch=stop, checkpoint=tmp_path / "checkpoint")
    assert start(changes).fit(VALID, checkpoint=tmp_path / "checkpoint").loss == fit.loss
