"""Gathers one recording's explanation from the branches of each member, averaged over seeds and folds."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from experiments.console import say
from experiments.corpus.recording import DIAGNOSES, Recording
from experiments.features.speech_features import heard_seconds
from experiments.features.store import Features
from experiments.inference.ensemble import fitted, predict
from experiments.runs.model_folder import ModelFolder
from experiments.training.learner import Response
from experiments.training.runtime import Runtime
from search_spaces.branches.findings import Findings, Probe, Words
from search_spaces.branches.sources import Input

ATTENTION = {"speech": "time", "text": "tokens"}  # the fusion's weights over each modality's sequence


@dataclass(frozen=True)
class Explanation:
    """The explanation of a model's output for one recording.

    Attributes:
        prediction: The probabilities or the score, as ``predict`` gives them.
        output: What is explained, in words.
        seconds: The length of the audio that the model heard.
        spectrogram: The log-Mel image [bands, time], if the model reads one.
        words: The attribution of each word, if the model reads the transcript.
        maps: Those that the model has of ``grad_cam`` [bands, time], ``chunks`` (the output from each alone), the
            weights over ``time``, ``tokens``, ``layers`` and ``modalities``, and a plug-in's own.
        titles: The titles of a plug-in's maps.
        members: Where the genotype has several members, each one's share of the weight and its own explanation. Their
            maps have no common scale, so only their words are summed.
    """

    prediction: dict[str, float]
    output: str
    seconds: float
    spectrogram: np.ndarray | None = None
    words: Words | None = None
    maps: dict[str, np.ndarray] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    members: tuple[tuple[float, "Explanation"], ...] = ()


def explain(folder: ModelFolder, recording: Recording, runtime: Runtime) -> Explanation:
    """Explain a trained model's output for one recording.

    Args:
        folder: The trained model.
        recording: The recording, read as the model's training recordings were.
        runtime: Where the model runs.
    """
    task, features = folder.genotype.task, Features([recording], runtime.device)
    prediction = predict(folder, [recording], runtime).drop(columns="id").iloc[0].to_dict()
    top = None if task == "mmse" else int(np.argmax(list(prediction.values()))) if task == "three-class" else 1
    output = "the score" if top is None else f"the log-odds of {DIAGNOSES[top] if task == 'three-class' else 'label 1'}"
    whole = Explanation(prediction, output, heard_seconds(recording))
    members = [_of_member(whole, folder, number, features, top, runtime) for number in range(len(folder.weights))]
    if len(members) == 1:
        return members[0]
    shared = tuple(zip(folder.recipe.shares, members, strict=True))
    return replace(whole, words=_summed([(share, one.words) for share, one in shared if one.words]), members=shared)


def _of_member(
    whole: Explanation, folder: ModelFolder, number: int, features: Features, top: int | None, runtime: Runtime
) -> Explanation:
    learners = [learner.snapshot() for learner in fitted(folder, number, features, runtime)]
    inputs = learners[0].data.batch(np.arange(1)).inputs
    with torch.no_grad():
        weights = [learner.attention(inputs) for learner in learners]
    maps = {name: torch.stack([one[name] for one in weights]).mean(0) for name in weights[0]}
    found: list[Findings] = []
    for name, branch in learners[0].member.architecture.branches.items():
        responses = [learner.response(name, inputs) for learner in learners]
        probe = Probe(
            features,
            inputs[name],
            [partial(_output, response, top) for response in responses],
            [response.module for response in responses if response.module is not None],
            torch.stack([response.typical for response in responses]).mean(0),
            maps.get(ATTENTION.get(branch.modality, "")),
            say,
        )
        found.append(branch.explain(probe))
    maps |= {name: values for one in found for name, values in one.maps.items()}
    return replace(
        whole,
        spectrogram=next((one.spectrogram for one in found if one.spectrogram is not None), None),
        words=_summed([(1.0, one.words) for one in found if one.words]),
        maps={name: values.detach().cpu().numpy() for name, values in maps.items()},
        titles={name: title for one in found for name, title in one.titles.items()},
    )


def _output(response: Response, top: int | None, given: Input) -> Tensor:
    """Return the score or, for the class ``top``, the log-odds against the others."""
    outputs = response.outputs(given)
    if top is None:
        return outputs[:, 0]
    return outputs[:, top] - outputs[:, [n for n in range(outputs.shape[1]) if n != top]].logsumexp(1)


def _summed(parts: list[tuple[float, Words]]) -> Words | None:
    if not parts:
        return None
    attributions = np.sum([share * np.array(words.attributions) for share, words in parts], 0).tolist()
    change, steps = sum(share * words.change for share, words in parts), max(words.steps for _, words in parts)
    return Words(parts[0][1].words, attributions, change, steps)
