"""Every setting of a run, addressed by dotted keys such as ``fusion.operator``. Loads without torch."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from experiments.config.data import DataOptions
from search_spaces.errors import InputError
from search_spaces.genotype import (
    NODES,
    Architecture,
    CellsSpeech,
    Fusion,
    Genotype,
    Head,
    Rate,
    Speech,
    SslSpeech,
    Task,
    Text,
    TimmSpeech,
    Training,
    sparse,
)
from search_spaces.spec import Spec, unknown, validated

SPEECH_KINDS: dict[str, type[Spec]] = {"cells": CellsSpeech, "ssl": SslSpeech, "timm": TimmSpeech}
Strategy = Literal[
    "darts", "darts2", "pc-darts", "gdas", "drnas", "random", "draw", "nni-darts", "nni-gumbel", "nni-enas"
]
LEARNED = ("darts", "darts2", "pc-darts", "gdas", "drnas")  # the strategies that learn our supernet's alphas
OURS = (*LEARNED, "random")  # those that train our supernet
NNI = ("nni-darts", "nni-gumbel", "nni-enas")


class SearchSettings(Spec):
    trials: int = Field(default=1, ge=1, le=100_000)
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    prune: bool = True
    folds: int = Field(default=5, ge=2, le=100)  # that rank a trial without cells to search
    one_shot: bool = sparse(False)  # whether the supernet also chooses the fusion operator, pooling and layer
    rank: Literal["supernet", "derived"] = sparse("supernet")  # whose validation loss ranks a trial with cells
    rank_epochs: int = sparse(20, ge=1, le=10_000)  # of the derived network
    reruns: int = sparse(1, ge=0, le=100)  # of the winner's supernet with other seeds, to see whether they agree
    epochs: int = Field(default=40, ge=1, le=10_000)  # this and the rest are the supernet's
    strategy: Strategy = "darts"
    settle: float = Field(default=0.5, ge=0, lt=1)  # the share of its epochs that are too early to be the best
    alpha_rate: Rate = 1e-2
    alpha_decay: float = Field(default=1e-3, ge=0, le=100)
    warmup: float = sparse(0, ge=0, lt=1)  # the share of the epochs in which only the weights learn
    beta_decay: float = sparse(0, ge=0, le=1000)
    most_skips: int = sparse(2 * NODES, ge=0, le=2 * NODES)  # in a cell
    selection: Literal["magnitude", "perturbation"] = sparse("magnitude")
    redraw: bool = sparse(False)  # whether each epoch divides the speakers between weights and alphas anew

    @property
    def warmup_epochs(self) -> int:
        """The alphas always get one at least."""
        return min(math.ceil(self.warmup * self.epochs), self.epochs - 1)


class Settings(Spec):
    seed: int = Field(default=0, ge=0, lt=2**31)
    task: Task = "binary"
    modalities: Literal["speech", "text", "both"] = "both"
    speech: Speech = CellsSpeech()
    ssl_branch: Literal["off", "beside", "instead"] = sparse("off")  # where ``ssl`` stands to the images' branch
    ssl: SslSpeech = sparse(SslSpeech())
    text: Text = Text()
    fusion: Fusion = Fusion()
    head: Head = Head()
    training: Training = Training()
    search: SearchSettings = SearchSettings()
    data: DataOptions = DataOptions()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ssl_branch != "off" and (self.speech.kind == "ssl" or self.ssl.tuned_layers):
            raise ValueError("ssl_branch adds a frozen encoder to a speech.kind of cells or timm")
        if self.ssl_branch == "beside" and self.modalities == "both" and self.fusion.operator == "sequence_attention":
            raise ValueError("sequence_attention reads one speech branch, and ssl_branch=beside gives two")
        return self

    @property
    def architecture(self) -> Architecture:
        hears = self.modalities != "text"
        images = hears and self.speech.kind != "ssl" and self.ssl_branch != "instead"
        rivalled = images and (self.modalities == "both" or self.ssl_branch == "beside")
        return Architecture(
            task=self.task,
            speech=(self.ssl if self.ssl_branch == "instead" else self.speech) if hears else None,
            ssl=self.ssl if hears and self.ssl_branch == "beside" else None,
            text=None if self.modalities == "speech" else self.text,
            fusion=self.fusion if self.modalities == "both" else None,
            head=self.head if rivalled else self.head.model_copy(update={"speech_weight": 0}),
        )

    @property
    def searches_cells(self) -> bool:
        return searches_cells(self.flat())

    def flat(self) -> dict[str, Any]:
        return flatten(_complete(self))

    def written(self) -> dict[str, Any]:
        """``flat``, less the sparse settings that are at their default."""
        return flatten(self.model_dump(mode="json"))

    def addressed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """``changes``, with ``speech.model`` meaning the encoder beside the cells where there is one."""
        beside = changes.get("ssl_branch", self.ssl_branch) != "off"
        cells = changes.get("speech.kind", self.speech.kind) == "cells"
        return {"ssl.model" if beside and cells and key == "speech.model" else key: v for key, v in changes.items()}

    def changed(self, changes: Mapping[str, Any], source: object = "settings") -> "Settings":
        """A copy with ``changes``. Another ``speech.kind`` starts from that kind's defaults."""
        values = _complete(self)
        kind = str(changes.get("speech.kind", self.speech.kind))
        if kind not in SPEECH_KINDS:
            raise unknown("speech.kind", kind, list(SPEECH_KINDS))
        if kind != self.speech.kind:
            values["speech"] = _complete(SPEECH_KINDS[kind]())
        known = list(flatten(values))
        for key, value in changes.items():
            if key not in known:
                if key.removeprefix("speech.") in {
                    name for spec in SPEECH_KINDS.values() for name in spec.model_fields
                }:
                    raise InputError(f"{source}: there is no {key} when speech.kind is {kind}")
                raise InputError(f"{source}: {unknown('setting', key, known)}")
            *sections, name = key.split(".")
            section = values
            for part in sections:
                section = section[part]
            section[name] = value
        return validated(Settings, values, source)


def _complete(spec: Spec) -> dict[str, Any]:
    plain = spec.model_dump(mode="json")
    return {
        name: _complete(value) if isinstance(value, Spec) and name != "cells" else plain.get(name, value)
        for name, value in spec
    }


def settings_of(genotype: Genotype) -> Settings:
    architecture = genotype.architecture
    parts = {name: part for name in ("speech", "ssl", "text", "fusion") if (part := getattr(architecture, name))}
    return validated(
        Settings,
        {
            "seed": genotype.provenance.seed,
            "task": architecture.task,
            "modalities": "both" if architecture.fusion else next(iter(parts)),
            "ssl_branch": "beside" if architecture.ssl else "off",
            "head": architecture.head,
            "training": genotype.training,
            "data": genotype.provenance.data_options,
            **parts,
        },
        "the genotype's provenance",
    )


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for name, value in values.items():
        if isinstance(value, Mapping) and name != "cells":
            flat.update(flatten(value, f"{prefix}{name}."))
        else:
            flat[f"{prefix}{name}".removeprefix("architecture.")] = value
    return flat


def parse_changes(pairs: list[str] | None) -> dict[str, Any]:
    """The KEY=VALUE words of ``--set``. Values stay text for validation to convert, so that the id 001 stays 001."""
    changes: dict[str, Any] = {}
    for pair in pairs or []:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set needs KEY=VALUE, and got '{pair}'")
        try:
            changes[key.removeprefix("architecture.")] = json.loads(value) if value.startswith(("[", "{")) else value
        except ValueError as error:
            raise InputError(f"--set {key}: the value is not valid JSON: {error}") from None
    return changes


def data_changes(changes: Mapping[str, Any], *also: str) -> dict[str, Any]:
    if other := [key for key in changes if not key.startswith("data.") and key not in also]:
        raise InputError(f"only data.* settings apply here, and {other[0]} is not one")
    return dict(changes)


def with_whole_paths(changes: Mapping[str, Any]) -> dict[str, Any]:
    """A model's folder is recorded in full, since a genotype may be retrained from another one."""
    folders = {key: Path(str(value)).expanduser() for key, value in changes.items() if key.endswith(".model")}
    return {**changes, **{key: str(folder.resolve()) for key, folder in folders.items() if folder.is_dir()}}


def searches_cells(values: Mapping[str, Any]) -> bool:
    hears_images = values["modalities"] != "text" and values["ssl_branch"] != "instead"
    return hears_images and values.get("speech.cells", ...) is None
