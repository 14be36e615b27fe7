"""One recording's explanation, averaged over a retraining's models."""

import copy
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from experiments.corpus.recording import DIAGNOSES, Recording
from experiments.features import speech_features
from experiments.features.batches import Batch, Features
from experiments.features.images import images, window_starts
from experiments.inference.ensemble import members, predict
from experiments.runs.model_folder import ModelFolder
from experiments.training.runtime import Runtime
from fusion.operators import Operator
from nas.explanation.words import Fading, Words, integrated
from search_spaces.encoders.image import ImageBranch, Windows
from search_spaces.encoders.ssl import SslBranch, layer_plan
from search_spaces.genotype import SslSpeech
from search_spaces.model import Model


@dataclass(frozen=True)
class Explanation:
    prediction: dict[str, float]
    output: str  # what is explained, in words
    seconds: float  # of the audio that the model heard
    spectrogram: np.ndarray | None  # [bands, time]
    words: Words | None
    # Those that the model has of: grad_cam [bands, time]; and by position, chunks (the output from each alone),
    # time (attention), tokens (attention), layers, and modalities (speech and text).
    maps: dict[str, np.ndarray]


def explain(folder: ModelFolder, recording: Recording, runtime: Runtime) -> Explanation:
    architecture = folder.settings.architecture
    prediction = predict(folder, [recording], runtime).drop(columns="id").iloc[0].to_dict()
    batch = Features([recording], runtime.device).dataset(architecture).batch(np.arange(1))
    models = [copy.deepcopy(model) for model in members(folder, runtime)]
    top = int(np.argmax(list(prediction.values()))) if architecture.task == "three-class" else 1

    def output(model: Model, logits: Tensor) -> Tensor:
        """[1]: the score, or one class's log-odds."""
        if model.score:
            return model.predict(logits)[:, 0]
        return logits[:, top] - logits[:, [n for n in range(logits.shape[1]) if n != top]].logsumexp(1)

    found: dict[str, list[Tensor]] = defaultdict(list)
    for model in models:
        if isinstance(model.speech, ImageBranch):
            found["grad_cam"].append(_grad_cam(model, batch, recording, folder, output))
        with torch.no_grad():
            for name, values in _attention(model, batch, recording, output).items():
                found[name].append(values)
    words = None
    if architecture.text:
        fading, as_tokens = (
            Fading(architecture.text, recording.text or "", runtime.device),
            isinstance(batch.text, list),
        )
        with torch.no_grad():
            heard = [model.streams(*batch.inputs)[:-1] for model in models]

        def from_text(presence: Tensor) -> Tensor:
            given, outputs = fading.cached(presence, as_tokens), []
            for model, speech in zip(models, heard, strict=True):
                branch = model.text
                assert branch is not None

                def run(model: Model = model, speech: Any = speech, branch: Any = branch) -> Tensor:
                    return output(model, model.decide([*speech, branch(given)]))

                outputs.append(run() if fading.frozen else fading.faded(branch, presence, run))
            return torch.stack(outputs).mean()

        words = integrated(fading, from_text)
    name = "the score" if architecture.task == "mmse" else "the log-odds of label 1"
    return Explanation(
        prediction,
        f"the log-odds of {DIAGNOSES[top]}" if architecture.task == "three-class" else name,
        speech_features.heard_seconds(recording),
        images([recording], architecture.image)[0][0] if architecture.image else None,
        words,
        {name: torch.stack(values).mean(0).detach().cpu().numpy() for name, values in found.items()},
    )


def _grad_cam(model: Model, batch: Batch, recording: Recording, folder: ModelFolder, output: Any) -> Tensor:
    """Signed, and of the last cell's maps. Where windows overlap, they are averaged."""
    from captum.attr import LayerGradCam

    assert isinstance(model.speech, ImageBranch) and (spec := folder.settings.architecture.image)
    windowed = isinstance(batch.speech, Windows)
    pictures = batch.speech.images if windowed else batch.speech

    def forward(pictures: Tensor) -> Tensor:
        speech = Windows(pictures, [len(pictures)]) if windowed else pictures
        return output(model, model(speech, batch.text, batch.ssl).logits)

    coarse = LayerGradCam(forward, model.speech.maps).attribute(pictures.clone().requires_grad_())
    fine = F.interpolate(coarse.detach(), pictures.shape[2:], mode="bilinear")[:, 0]
    if not windowed:
        return fine[0]
    frames = images([recording], spec)[0].shape[2]
    total, count = fine.new_zeros(fine.shape[1], frames), fine.new_zeros(frames)
    for start, window in zip(window_starts(frames, spec.window), fine, strict=True):
        total[:, start : start + spec.window] += window
        count[start : start + spec.window] += 1
    return total / count


def _attention(model: Model, batch: Batch, recording: Recording, output: Any) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    if isinstance(model.fusion, Operator):
        found |= {name: rows[0] for name, rows in model.fusion.attention(*model.streams(*batch.inputs)).items()}
        if "time" in found and isinstance(model.speech, ImageBranch):  # it attends to places: sum over the bands
            shape = getattr(batch.speech, "images", batch.speech).shape
            found["time"] = found["time"].view(shape[0], shape[2] // 32, -1).sum(1).flatten()
    branch = model.ssl or model.speech
    if not isinstance(branch, SslBranch):
        return found
    given = batch.ssl if model.ssl else batch.speech
    chunks = _cached_chunks(recording, branch.spec, batch.targets.device) if isinstance(given, Tensor) else given[0]
    alone = [(batch.speech, batch.text, [[c]]) if model.ssl else ([[c]], batch.text, None) for c in chunks]
    found["chunks"] = torch.cat([output(model, model(*inputs).logits) for inputs in alone])
    pooled, (frames,) = branch.pooled([chunks])
    mix = branch.mix(pooled)[0] if branch.mix else pooled.new_ones(1)
    if branch.mix:
        found["layers"] = mix
    if branch.attention and "time" not in found:
        found["time"] = torch.cat([mix @ branch.attention.weights(chunk) for chunk in frames]) / len(frames)
    return found


def _cached_chunks(recording: Recording, spec: SslSpeech, device: torch.device) -> list[Tensor]:
    return [chunk.to(device) for chunk in speech_features.frames(recording, spec, layer_plan(spec).groups)]
