"""Every setting of a run, addressed by dotted keys such as ``fusion.operator``. Loads without torch."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from experiments.data.options import DataOptions
from search_spaces.errors import InputError
from search_spaces.genotype import (
    Architecture,
    CellsSpeech,
    Fusion,
    Genotype,
    Head,
    Rate,
    Spec,
    Speech,
    SslSpeech,
    Task,
    Text,
    TimmSpeech,
    Training,
    unknown,
    validated,
)

SPEECH_KINDS: dict[str, type[Spec]] = {"cells": CellsSpeech, "ssl": SslSpeech, "timm": TimmSpeech}


class Search(Spec):
    trials: int = Field(default=1, ge=1, le=100_000)
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    prune: bool = True
    folds: int = Field(default=5, ge=2, le=100)  # that rank a trial without a supernet
    epochs: int = Field(default=40, ge=1, le=10_000)  # this and the rest are the supernet's
    strategy: Literal["darts", "darts2"] = "darts"
    settle: float = Field(default=0.5, ge=0, lt=1)  # the share of its epochs that are too early to be the best
    alpha_rate: Rate = 1e-2
    alpha_decay: float = Field(default=1e-3, ge=0, le=100)


class Settings(Spec):
    seed: int = Field(default=0, ge=0, lt=2**31)
    task: Task = "binary"
    modalities: Literal["speech", "text", "both"] = "both"
    speech: Speech = CellsSpeech()
    text: Text = Text()
    fusion: Fusion = Fusion()
    head: Head = Head()
    training: Training = Training()
    search: Search = Search()
    data: DataOptions = DataOptions()

    @property
    def architecture(self) -> Architecture:
        return Architecture(
            task=self.task,
            speech=None if self.modalities == "text" else self.speech,
            text=None if self.modalities == "speech" else self.text,
            fusion=self.fusion if self.modalities == "both" else None,
            head=self.head,
        )

    @property
    def has_supernet(self) -> bool:
        return self.modalities != "text" and isinstance(self.speech, CellsSpeech) and self.speech.cells is None

    def flat(self) -> dict[str, Any]:
        return flatten(self.model_dump(mode="json"))

    def changed(self, changes: Mapping[str, Any], source: object = "settings") -> "Settings":
        """A copy with ``changes``. Another ``speech.kind`` starts from that kind's defaults."""
        values = self.model_dump(mode="json")
        kind = str(changes.get("speech.kind", self.speech.kind))
        if kind not in SPEECH_KINDS:
            raise unknown("speech.kind", kind, list(SPEECH_KINDS))
        if kind != self.speech.kind:
            values["speech"] = SPEECH_KINDS[kind]().model_dump(mode="json")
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


def settings_of(genotype: Genotype) -> Settings:
    architecture = genotype.architecture
    parts = {name: part for name in ("speech", "text", "fusion") if (part := getattr(architecture, name))}
    return validated(
        Settings,
        {
            "seed": genotype.provenance.seed,
            "task": architecture.task,
            "modalities": "both" if architecture.fusion else next(iter(parts)),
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


_SUPERNET = ("search.epochs", "search.settle", "search.strategy", "search.alpha_rate", "search.alpha_decay")
# key: the setting that decides whether it has an effect, and the values at which it has
_NEEDS: dict[str, tuple[str, tuple[Any, ...]]] = {
    "speech.last_layers": ("speech.layer_mix", ("last",)),
    "speech.layer": ("speech.layer_mix", ("single",)),
    "speech.attention_width": ("speech.pooling", ("attentive",)),
    "training.augment": ("speech.kind", ("cells", "timm")),
    "training.step_epochs": ("training.schedule", ("step",)),
    "training.step_factor": ("training.schedule", ("step",)),
    "training.folds": ("training.protocol", ("average", "vote", "kfold")),
}


def idle(key: str, values: Mapping[str, Any]) -> str | None:
    """Why ``key`` has no effect among the flat settings ``values``, or None if it has one."""
    section, modalities = key.partition(".")[0], values["modalities"]
    section = {"training.speech_rate": "speech", "training.augment": "speech", "training.text_rate": "text"}.get(
        key, section
    )
    if section in ("speech", "text", "fusion") and modalities not in ("both", section):
        return f"modalities is {modalities}"
    if key not in values:
        return f"speech.kind is {values['speech.kind']}"
    if key in _NEEDS and values[decider := _NEEDS[key][0]] not in _NEEDS[key][1]:
        return f"{decider} is {values[decider]}"
    if key in (f"training.{name}_rate" for name in ("speech", "text")) and not values.get(f"{section}.tuned_layers"):
        return f"no layer of a pretrained {section} encoder is tuned"
    operator = values["fusion.operator"]
    if (key, operator) in (("fusion.width", "concat"), ("fusion.out", "at_fusion"), ("fusion.out", "gmu")):
        return f"fusion.operator is {operator}"
    supernet = modalities != "text" and values.get("speech.cells", ...) is None
    if key in _SUPERNET and not supernet:
        return "no cells are searched"
    if key == "search.folds" and supernet:
        return "a supernet is ranked on one validation split"
    if key == "training.valid_fraction" and not supernet and values["training.protocol"] != "holdout":
        return f"training.protocol is {values['training.protocol']}"
    return None
