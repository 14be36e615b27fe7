"""Gathers one recording's explanation from the branches of each member, averaged over seeds and folds."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from experiments.console import say
from experiments.corpus.recording import heard_seconds
from experiments.features.store import Features
from experiments.inference.ensemble import fitted, predict
from experiments.runs.model_folder import ModelFolder
from experiments.runs.reference import read_reference
from experiments.training.learner import Response
from experiments.training.runtime import Runtime
from nas.explanation.markers import Reading, readings
from search_spaces.branches.base import Branch
from search_spaces.branches.findings import Probe, Words
from search_spaces.branches.sources import Input
from search_spaces.branches.text.explanation import Reader, explain_together, shared_encoder
from search_spaces.families import adds_up, families_of

ATTENTION = {"speech": "time", "text": "tokens"}  # the fusion's weights over each modality's sequence

Contrast = Callable[[Tensor], Tensor]  # from the logits or the score [batch, outputs] to what is explained [batch]


class Contribution(NamedTuple):
    """How far one ``family`` of an ensemble, with this share of the ``weight``, moved the output: by ``amount``."""

    family: str
    weight: float
    amount: float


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
            weights over ``time``, ``tokens``, ``layers`` and ``modalities``, and the effects of a branch's measures.
        titles: The titles of the maps of measures.
        members: Where the genotype has several members, each one's share of the weight and its own explanation. If
            the members add up, those that share a text encoder are explained together and have no words of their own.
        markers: The recording's markers and columns, beside their range among the training speakers.
        families: Where the members add up, what each family adds to ``start``, with the largest first.
        start: The output of a model that knows only the training speakers' classes or scores, if that was stored.
        value: The value of what is explained, for a member or for members that add up.
        chunk_seconds: The length of each of the ``chunks`` but the last.
        automatic: Whether a speech recogniser wrote the words.
        warnings: The reasons to doubt the output, as ``predict`` gives them.
    """

    prediction: dict[str, float]
    output: str
    seconds: float
    spectrogram: np.ndarray | None = None
    words: Words | None = None
    maps: dict[str, np.ndarray] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    members: tuple[tuple[float, Explanation], ...] = ()
    markers: tuple[Reading, ...] = ()
    families: tuple[Contribution, ...] = ()
    start: float | None = None
    value: float = 0.0
    chunk_seconds: float = 0.0
    automatic: bool = False
    warnings: tuple[str, ...] = ()


def explain(folder: ModelFolder, features: Features, runtime: Runtime) -> Explanation:
    """Explain a trained model's output for one recording.

    Args:
        folder: The trained model.
        features: The one recording, read as the model's training recordings were.
        runtime: Where the model runs.
    """
    genotype = folder.recipe.genotype(folder.genotype.provenance)  # with the encoders as they can be loaded here
    (recording,), reference = features.recordings, read_reference(folder.path)
    prediction = predict(folder, features, runtime).drop(columns="id").iloc[0].to_dict()
    output, contrast = _explained(folder.names, list(prediction.values()), adds_up(genotype))
    whole, members = Explanation(prediction, output, heard_seconds(recording)), []
    readers, effects = defaultdict[Hashable, list[Reader]](list), defaultdict[str, float](float)
    for number, share in enumerate(folder.recipe.shares):
        probes, attention = _probes(folder, number, features, contrast, runtime)
        with torch.no_grad():
            own = replace(whole, maps=_arrays(attention), value=float(probes[0][1].output(probes[0][1].inputs)))
        for branch, probe in probes:
            if adds_up(genotype) and (encoder := shared_encoder(branch, probe)):
                readers[encoder].append(Reader(share, branch, probe))  # type: ignore[arg-type]
                continue
            own = _with_branch(own, branch, probe)
            for name, effect in zip(getattr(branch, "columns", ()), own.maps.get(branch.name, ()), strict=False):
                effects[f"{branch.name}.{name}"] += share * float(effect)
        members.append((share, own))
    markers = readings(genotype, features, effects, reference)
    if len(members) == 1:
        return replace(members[0][1], markers=markers)
    words = [(share, one.words) for share, one in members] + [(1.0, explain_together(one)) for one in readers.values()]
    whole = replace(whole, words=_summed(words), members=tuple(members), markers=markers)
    if not adds_up(genotype):
        return whole
    start = float(contrast(torch.tensor([reference.prior], dtype=torch.float64))) if reference else None
    families = tuple(sorted(_contributions(folder, members, start or 0), key=lambda one: -abs(one.amount)))
    value = sum(share * one.value for share, one in members)
    return _with_chunks(replace(whole, start=start, value=value, families=families))


def _explained(names: Sequence[str], predicted: list[float], linear: bool) -> tuple[str, Contrast]:
    """Return what is explained, in words and as a function, which must be ``linear`` if members are to add up."""
    if len(names) == 1:
        return f"the {names[0]}", lambda outputs: outputs[:, 0]
    if len(names) == 2:
        return f"the log-odds of {names[1]}", partial(_log_odds, 1, [0])
    top, *others = np.argsort(-np.array(predicted), kind="stable").tolist()
    if not linear:
        return f"the log-odds of {names[top]}", partial(_log_odds, top, others)
    ill = top or others[0]
    return f"the log-odds of {names[ill]} against {names[0]}", partial(_log_odds, ill, [0])


def _log_odds(label: int, others: list[int], outputs: Tensor) -> Tensor:
    return outputs[:, label] - outputs[:, others].logsumexp(1)


def _probes(
    folder: ModelFolder, number: int, features: Features, contrast: Contrast, runtime: Runtime
) -> tuple[list[tuple[Branch, Probe]], dict[str, Tensor]]:
    """Return each branch of member ``number`` with its probe, and the weights of the member's fusion."""
    learners = [learner.snapshot() for learner in fitted(folder, number, features, runtime)]
    inputs, probes = learners[0].data.batch(np.arange(1)).inputs, []
    with torch.no_grad():
        weights = [learner.attention(inputs) for learner in learners]
    attention = {name: torch.stack([one[name] for one in weights]).mean(0) for name in weights[0]}
    for name, branch in learners[0].member.architecture.branches.items():
        responses = [learner.response(name, inputs) for learner in learners]
        probe = Probe(
            features,
            inputs[name],
            [partial(_output, response, contrast) for response in responses],
            [response.module for response in responses if response.module is not None],
            torch.stack([response.typical for response in responses]).mean(0),
            attention.get(ATTENTION.get(branch.modality, "")),
            say,
        )
        probes.append((branch, probe))
    return probes, attention


def _output(response: Response, contrast: Contrast, given: Input) -> Tensor:
    return contrast(response.outputs(given))


def _arrays(maps: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: values.detach().cpu().numpy() for name, values in maps.items()}


def _with_branch(member: Explanation, branch: Branch, probe: Probe) -> Explanation:
    found = branch.explain(probe)
    return replace(
        member,
        spectrogram=found.spectrogram if member.spectrogram is None else member.spectrogram,
        words=_summed([(1.0, member.words), (1.0, found.words)]),
        maps=member.maps | _arrays(found.maps),
        titles=member.titles | found.titles,
        chunk_seconds=getattr(branch, "chunk_seconds", member.chunk_seconds),
    )


def _contributions(
    folder: ModelFolder, members: Sequence[tuple[float, Explanation]], start: float
) -> Iterator[Contribution]:
    for family in families_of(folder.genotype):
        amount = sum(share * (members[number][1].value - start) for number, share in family.shares.items())
        yield Contribution(family.name, family.weight, amount)


def _with_chunks(whole: Explanation) -> Explanation:
    """Add the ensemble's output for each chunk. A member that cuts other chunks than most do hears the whole."""
    by_length = defaultdict(list)
    for share, one in whole.members:
        if "chunks" in one.maps:
            by_length[one.chunk_seconds].append((share, one.maps["chunks"] - one.value))
    if not by_length:
        return whole
    seconds = max(by_length, key=lambda length: sum(share for share, _ in by_length[length]))
    chunks = whole.value + np.sum([share * change for share, change in by_length[seconds]], 0)
    return replace(whole, maps={"chunks": chunks}, chunk_seconds=seconds)


def _summed(weighted: Sequence[tuple[float, Words | None]]) -> Words | None:
    if not (parts := [(share, words) for share, words in weighted if words]):
        return None
    attributions = np.sum([share * np.array(words.attributions) for share, words in parts], 0).tolist()
    change, steps = sum(share * words.change for share, words in parts), max(words.steps for _, words in parts)
    return Words(parts[0][1].words, attributions, change, steps)
