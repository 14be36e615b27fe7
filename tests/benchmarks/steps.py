"""The steps that are timed: ours through the real trainer, and each peer's as its own documentation runs it."""

import logging
import os
import tempfile
import warnings
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from nas.oneshot.interchange import to_nni
from nas.oneshot.nni_bridge import import_nni
from search_spaces.darts.topology import Cells

BERT, WAV2VEC = "google-bert/bert-base-uncased", "facebook/wav2vec2-base-960h"
TOKENS = (172, 60, 88, 95, 104, 118, 131, 150)  # a batch of picture descriptions


class Shape(NamedTuple):
    batch: int = 8
    channels: int = 16
    depth: int = 8
    cells: Cells | None = None
    size: tuple[int, int] = (224, 224)
    strides: tuple[tuple[int, int], ...] = ()  # of the stem's first convolutions, where they are not 2 by 2


# Windows of 1.28 s and 64 Mel bands, which the stem shrinks to 16 x 64 positions.
WINDOWS = Shape(batch=16, depth=4, size=(64, 128), strides=((2, 1), (1, 1)))


def _set_strides(model, shape):
    convolutions = (module for module in model.modules() if isinstance(module, nn.Conv2d))
    for convolution, stride in zip(convolutions, shape.strides, strict=False):
        convolution.stride = stride
        getattr(convolution, "init_arguments", {})["stride"] = stride  # where the layers of NNI's supernet read it
    return model


def _inputs(shape, device):
    torch.manual_seed(0)
    return torch.randn(2 * shape.batch, 3, *shape.size).to(device), (torch.arange(2 * shape.batch) % 2).to(device)


def _token_ids(device):
    return [torch.randint(1000, 20000, (length,)).to(device) for length in TOKENS * 2]


def ours(clock, device, shape, strategy="darts", bert=False, extras=()):
    from experiments.config.settings import Settings
    from experiments.features.batches import Dataset
    from experiments.training.runtime import choose_runtime
    from experiments.training.trainer import Trainer
    from nas.oneshot.strategies import HOOKS
    from search_spaces.branches.image import PartialCells
    from search_spaces.branches.sources import Listed, Stacked
    from search_spaces.encoders.text import Tokens

    settings = Settings().changed(
        {
            "modalities": "both" if bert else "speech",
            "text.tuned_layers": "all",
            "training.batch_size": shape.batch,
            "speech.channels": shape.channels,
            "speech.depth": shape.depth,
            "speech.cells": shape.cells,
        }
    )
    (images, labels), ids, rows = _inputs(shape, device), _token_ids(device), np.arange(2 * shape.batch)
    text = {"text": Listed(lambda row: Tokens(ids[row], [len(ids[row])]), None)} if bert else {}
    data, train = Dataset((), {"cells": Stacked(images, None), **text}, labels), rows[: shape.batch]
    architecture = settings.architecture
    if strategy == "pc-darts":
        architecture = architecture.with_branch(PartialCells(**dict(settings.branch("cells"))))
    trainer = Trainer(architecture, settings.training, data, train, (0,), choose_runtime(device, frozenset(extras)))
    _set_strides(trainer.model, shape)
    hook = None if shape.cells else HOOKS[strategy](trainer, rows[shape.batch :], settings)

    def step():
        batch = data.batch(train)
        if hook:
            hook.before_step(batch)
        trainer.step(batch)

    clock.repeat(step)


def nni_network(shape):
    """NNI's DARTS space in ImageNet form or, given cells, its fixed model."""
    import_nni()
    from nni.nas.hub.pytorch import DARTS
    from nni.nas.space import model_context

    def build():
        return _set_strides(DARTS(width=shape.channels, num_cells=shape.depth, dataset="imagenet"), shape)

    if shape.cells is None:
        return build()
    with model_context(to_nni(shape.cells)):
        return build()


def nni_search(clock, device, shape, channels_last=False):
    warnings.simplefilter("ignore")
    import_nni()
    import pytorch_lightning as pl
    from nni.nas.evaluator.pytorch import Classification, DataLoader
    from nni.nas.execution import SequentialExecutionEngine
    from nni.nas.space import RawFormatModelSpace
    from nni.nas.strategy import DARTS

    class Timer(pl.Callback):
        def on_train_start(self, trainer, module):
            _set_strides(module, shape)  # the strategy has built the network anew
            if channels_last:
                module.to(memory_format=torch.channels_last)

        def on_train_batch_start(self, *_):
            clock.start()

        def on_train_batch_end(self, *_):
            clock.stop()

    logging.disable(logging.CRITICAL)
    os.chdir(os.environ["BENCHMARK_SCRATCH"])
    images, labels = _inputs(shape, "cpu")
    pairs = torch.utils.data.TensorDataset(images, labels)

    def loader():
        def collate(rows):
            x, y = torch.utils.data.default_collate(rows)
            return x.contiguous(memory_format=torch.channels_last) if channels_last else x, y

        return DataLoader(pairs, batch_size=shape.batch, collate_fn=collate)

    space = nni_network(shape)
    space.classifier = nn.Linear(space.classifier.in_features, 2)
    evaluator = Classification(
        train_dataloaders=loader(),
        val_dataloaders=loader(),
        num_classes=2,
        max_epochs=1000,
        callbacks=[Timer()],
        accelerator=device.partition(":")[0],
        devices=1,
        logger=False,
        enable_progress_bar=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        export_onnx=False,
    )
    DARTS(gradient_clip_val=5.0, log_prob_every_n_step=10**6)(
        RawFormatModelSpace(space, evaluator), SequentialExecutionEngine()
    )


def _update(loss, optimizer, weights):
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(weights, 5.0)
    optimizer.step()


def nni_fixed(clock, device, shape):
    warnings.simplefilter("ignore")
    model = nni_network(shape)
    model.classifier = nn.Linear(model.classifier.in_features, 2)
    weights, (images, labels) = list(model.to(device).parameters()), _inputs(shape, device)
    optimizer, rows = torch.optim.Adam(weights, 1e-3, weight_decay=3e-4), slice(shape.batch)
    clock.repeat(lambda: _update(F.cross_entropy(model(images[rows]), labels[rows]), optimizer, weights))


def plain_search(clock, device, shape, second_order=False, pad=None):
    """The plain supernet; with ``pad``, fused with Transformers' BERT on text padded to that length."""
    from fusion.operators import Block, Stream
    from tests.plain_darts import PlainNetwork

    network = PlainNetwork(None, shape.channels, shape.depth)
    parts = nn.ModuleDict(
        {"network": network, "speech": nn.Linear(network.num_features, 64), "head": nn.Linear(16 if pad else 64, 2)}
    )
    images, labels = _inputs(shape, device)
    if pad:
        from transformers import AutoModel, logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        parts.update(
            {
                "bert": AutoModel.from_pretrained(BERT, add_pooling_layer=False),
                "text": nn.Linear(768, 64),
                "fusion": Block(64, 64, 32, 16),
            }
        )
        ids = torch.stack([F.pad(row, (0, pad - len(row))) for row in _token_ids(device)])
    weights = [p for p in parts.to(device).train().parameters() if p is not network.alphas]
    optimizer, architect = torch.optim.Adam(weights, 1e-5), torch.optim.Adam([network.alphas], 1e-2, (0.5, 0.999))
    train, valid = slice(shape.batch), slice(shape.batch, None)

    def loss(rows):
        vector = parts["speech"](network.forward_features(images[rows]).mean((2, 3)))
        if pad:
            text = parts["text"](parts["bert"](ids[rows], attention_mask=ids[rows] > 0).last_hidden_state[:, 0])
            vector = parts["fusion"](Stream(vector), Stream(text))
        return F.cross_entropy(parts["head"](vector), labels[rows])

    def shift(direction, by):
        with torch.no_grad():
            for weight, part in zip(weights, direction, strict=True):
                weight.add_(part, alpha=by)

    def unrolled(rate=1e-3):
        inner = torch.autograd.grad(loss(train), weights)
        shift(inner, -rate)
        direct, *outer = torch.autograd.grad(loss(valid), [network.alphas, *weights])
        shift(inner, rate)
        epsilon, sides = 0.01 / torch.cat([g.flatten() for g in outer]).norm().item(), []
        for by in (epsilon, -2 * epsilon):
            shift(outer, by)
            sides.append(torch.autograd.grad(loss(train), network.alphas)[0])
        shift(outer, epsilon)
        return direct - rate * (sides[0] - sides[1]) / (2 * epsilon)

    def step():
        architect.zero_grad()
        if second_order:
            network.alphas.grad = unrolled()
        else:
            loss(valid).backward()
        architect.step()
        _update(loss(train), optimizer, weights)

    clock.repeat(step)


def _noise(folder, seconds):
    from experiments.corpus.recording import Recording
    from tests.tiny import write_wav

    path = folder / f"{seconds}.wav"
    write_wav(path, 0.1 * np.random.default_rng(0).standard_normal(16000 * seconds))
    return Recording("noise", "noise", path, seconds=seconds)


def fill_cache(clock, device, transformers, seconds, model=WAV2VEC, chunk=10):
    """From an audio file to the mean, deviation and maximum of all its states on disk, loading the model included."""
    from dataclasses import replace
    from itertools import count
    from pathlib import Path

    from transformers import AutoFeatureExtractor, AutoModel, logging

    from experiments.console import console
    from experiments.corpus.formats.audio import waveform
    from experiments.features import speech_features
    from search_spaces.branches.ssl import SslBranch

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    console.quiet = True
    os.environ["DEMENTIA_NAS_CACHE"] = folder = tempfile.mkdtemp(dir=os.environ.get("BENCHMARK_SCRATCH"))
    recording, names = _noise(Path(folder), seconds), count()
    extractor = AutoFeatureExtractor.from_pretrained(model)

    @torch.inference_mode()
    def theirs():
        network, states = AutoModel.from_pretrained(model, local_files_only=True).to(device), []
        network = network.encoder if "whisper" in model else network
        for samples in torch.from_numpy(waveform(recording)).split(16_000 * chunk):
            values = extractor(samples.numpy(), sampling_rate=16000, return_tensors="pt")[network.main_input_name]
            found = network(values.to(device), output_hidden_states=True).hidden_states
            real = torch.cat(found)[:, : len(samples) // 320]
            states.append(torch.stack([real.mean(1), real.std(1), real.amax(1)], 1))
        np.save(f"{folder}/{next(names)}.npy", torch.stack(states).cpu().numpy())

    def mine():
        branch, fresh = SslBranch(model=model, chunk_seconds=chunk), replace(recording, digest=str(next(names)))
        speech_features.SpeechCache([fresh], branch, torch.device(device)).fill()

    clock.repeat(theirs if transformers else mine)


def product(clock, device, size):
    a = torch.randn(size, size, device=device)
    clock.repeat(lambda: a @ a)
