"""Every setting of one member and of its run, addressed by dotted keys such as ``fusion.operator``.

The main speech branch's keys are written ``speech.*``, and every other branch's start with its name. A branch's name
is accepted for the main one too, so ``ssl.*`` means the speech encoder in every space. Loads without torch.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import SerializeAsAny, ValidationError, model_validator
from pydantic.fields import FieldInfo

from experiments.config.changes import SPEECH_MODEL, flatten, whole_path
from experiments.config.data import DataOptions
from experiments.config.search import SearchSettings
from search_spaces.architecture import Architecture, Fusion, Head, Task
from search_spaces.branches import BRANCHES
from search_spaces.branches.base import Branch
from search_spaces.branches.choosing import KIND, in_use, searches_cells, sections, switch_of, why_unused
from search_spaces.errors import InputError
from search_spaces.genotype import Member
from search_spaces.learners import Gradient, Linear, Protocol, Ridge
from search_spaces.rules import Condition, Rules, Values, first_fault, rules_of, setting
from search_spaces.spec import Spec, faults_of, unknown, validated

Switch = Literal["off", "beside", "instead"]


class Training(Protocol, Gradient):
    """The section ``training``, which holds the gradient learner's settings and the protocol."""


class Setting(NamedTuple):
    """One key: its field, its rules, and all the conditions under which it has an effect."""

    info: FieldInfo
    rules: Rules
    conditions: tuple[Condition, ...]


class Settings(Spec):
    """The settings of one member, of the search that chooses it, and of the corpus.

    Attributes:
        kind: The name of the main speech branch.
        switches: The switch of each optional branch that is not off.
        branches: The settings of each branch that has been changed, by its name.
    """

    seed: int = setting(0, "Seeds the splits, the weights and the sampler.", search="never", ge=0, lt=2**31)
    task: Task = setting(
        "binary",
        "What is predicted: the label (`binary`), HC, MCI or dementia (`three-class`), or the score (`mmse`).",
        search="never",
    )
    modalities: Literal["speech", "text", "both", "columns"] = setting(
        "both", "What the model reads beside any named columns. At `columns` it reads those alone.", decides=True
    )
    learner: Literal["gradient", "linear", "ridge"] = setting(
        "gradient",
        "Whether the model is a network, or a linear model of fixed vectors: logistic (`linear`) or `ridge`.",
        decides=True,
        costly=[  # which cannot be, since ridge regression trains nothing but itself
            {"learner": ("ridge",), "speech.pooling": ("attentive",)},
            {"learner": ("ridge",), "speech.layer_mix": ("weighted", "tsac")},
        ],
    )
    kind: str = "cells"
    switches: dict[str, Switch] = {}
    branches: dict[str, SerializeAsAny[Branch]] = {}
    fusion: Fusion = Fusion()
    head: Head = Head()
    training: Training = Training()
    linear: Linear = Linear()
    ridge: Ridge = Ridge()
    search: SearchSettings = SearchSettings()
    data: DataOptions = DataOptions()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind in self.switches:
            raise ValueError(f"{switch_of(self.kind)} adds a branch to the main one, and {KIND} is {self.kind}")
        return self

    def branch(self, name: str) -> Any:
        """Return the settings of the branch ``name``, whether or not the model uses it."""
        return self.branches.get(name) or BRANCHES[name]()

    def flat(self) -> dict[str, Any]:
        """Return every setting by its dotted key, as JSON would hold it."""
        values = {name: getattr(self, name) for name in _TOP} | {KIND: self.kind}
        values |= {switch_of(name): self.switches.get(name, "off") for name in _optional()}
        parts = {section: self.branch(branch.name) for section, branch in sections(self.kind).items()}
        parts |= {name: getattr(self, name) for name in _SECTIONS}
        return values | flatten({name: part.model_dump(mode="json", exclude={"kind"}) for name, part in parts.items()})

    def record(self, searched: Collection[str] = ()) -> dict[str, Any]:
        """Return ``flat`` as a run records it: without the branches that are off, unless their switch is ``searched``.

        A run therefore stays the same run when a plug-in or a later version adds a branch. The corpus's name, which
        changes no result, is left out too.
        """
        off = [name for name in _optional() if name not in self.switches and switch_of(name) not in searched]
        absent = {*off, *map(switch_of, off), *["columns"] * (not self.branch("columns").names)}
        absent |= {"data.name", *(f"data.{name}" for name in _RECORDED_IF_SET if getattr(self.data, name) is None)}
        return {key: value for key, value in self.flat().items() if not absent & {key, key.partition(".")[0]}}

    @property
    def architecture(self) -> Architecture:
        """The model that these settings describe."""
        flat = self.flat()
        branches = {branch.name: self.branch(branch.name) for branch in in_use(flat).values()}
        fusion = None if inactive("fusion.operator", flat) else self.fusion
        head = self.head.model_copy(update={"speech_weight": 0} if inactive("head.speech_weight", flat) else {})
        return Architecture(task=self.task, branches=branches, fusion=fusion, head=head)

    @property
    def member(self) -> Member:
        """The architecture with its learner."""
        gradient = Gradient(**self.training.model_dump(include=set(Gradient.model_fields)))
        learner = gradient if self.learner == "gradient" else getattr(self, self.learner)
        return Member(architecture=self.architecture, learner=learner)

    @property
    def protocol(self) -> Protocol:
        """How a retraining divides the rows."""
        return Protocol(**self.training.model_dump(include=set(Protocol.model_fields)))

    @property
    def searches_cells(self) -> bool:
        """Whether the model has cells that are yet to be chosen."""
        return searches_cells(self.flat())

    def addressed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return ``changes`` under the keys that ``flat`` has once they are made."""
        kind = str(changes.get(KIND, self.kind))
        if kind not in (kinds := speech_kinds()):
            raise unknown(KIND, kind, kinds)
        switched = {name: changes.get(switch_of(name), self.switches.get(name, "off")) for name in kinds}
        joined = [name for name in kinds if switched[name] != "off"]
        known = catalogue(kind)

        def whole(key: str) -> str:
            section, dot, name = key.partition(".")
            if key == SPEECH_MODEL:  # the speech encoder, wherever there is one
                places = [*(f"{other}.model" for other in joined), "speech.model"]
                return next((place for place in places if place in known), "speech.model")
            if dot and section == kind:
                return f"speech.{name}"
            if section == "speech" and key not in known:
                return next((f"{other}.{name}" for other in joined if f"{other}.{name}" in known), key)
            return key

        found: dict[str, Any] = {}
        for key, value in changes.items():
            if found.setdefault(whole(key), value) != value:
                raise InputError(f"{whole(key)} is given two values, one of them as {key}")
        return found

    def changed(self, changes: Mapping[str, Any], source: object = "settings") -> Settings:
        """Return a copy with ``changes``, which map dotted keys to values. Errors name ``source``."""
        changes = self.addressed(changes)
        kind = str(changes.pop(KIND, self.kind))
        changes = {**(BRANCHES[kind].suggests if kind != self.kind else {}), **changes}
        known, places, switches = catalogue(kind), sections(kind), {switch_of(name): name for name in _optional()}
        values: dict[str, Any] = dict(self, kind=kind, switches=dict(self.switches), branches=dict(self.branches))
        edited: dict[str, dict[str, Any]] = {}
        for key, value in changes.items():
            value = str(value) if isinstance(value, Path) else value
            if key not in known:
                raise InputError(f"{source}: {_no_such(key, kind)}")
            section, *path = key.split(".")
            if key in switches:
                if value not in ("off", "beside", "instead"):
                    raise InputError(f"{source}: {key}: must be off, beside or instead (got {value!r})")
                values["switches"][switches[key]] = value
            elif not path:
                values[key] = value
            else:
                before = self.branch(places[section].name) if section in places else values[section]
                part = edited.setdefault(section, before.model_dump())
                for name in path[:-1]:
                    part = part[name]
                part[path[-1]] = value
        for section, part in edited.items():
            if section in places:
                values["branches"][places[section].name] = validated(places[section], part, source, section)
            else:
                values[section] = validated(_SECTIONS[section], part, source, section)
        values["switches"] = {name: switch for name, switch in values["switches"].items() if switch != "off"}
        return validated(Settings, values, source)

    def with_whole_paths(self, *places: Path) -> Settings:
        """Return a copy in which each model that is a folder, here or in one of ``places``, has its full path."""
        flat = self.flat()
        keys = [key for key, found in catalogue(self.kind).items() if found.rules.names_model]
        return self.changed({key: path for key in keys if (path := whole_path(flat[key], *places)) != flat[key]})

    def checked(self, source: object) -> Self:
        """Return these settings if they make a model, and otherwise raise an error that names ``source``."""
        if self.modalities == "columns" and not self.branch("columns").names:
            raise InputError(f"{source}: modalities is columns, so name at least one with --column")
        try:
            _ = self.member
        except ValidationError as error:
            raise InputError(f"{source}: {faults_of(error)}") from None
        return self


_RECORDED_IF_SET = "only", "label_column", "score_column", "visit"
_TOP = "seed", "task", "modalities", "learner"
_SECTIONS: dict[str, type[Spec]] = {
    "fusion": Fusion,
    "head": Head,
    "training": Training,
    "linear": Linear,
    "ridge": Ridge,
    "search": SearchSettings,
    "data": DataOptions,
}


def speech_kinds() -> list[str]:
    """Return the names of the branches that read speech."""
    return [name for name, branch in BRANCHES.items() if branch.modality == "speech"]


def _optional() -> list[str]:
    return [name for name, branch in BRANCHES.items() if branch.optional]


def _no_such(key: str, kind: str) -> object:
    elsewhere = (key in catalogue(other) or key.partition(".")[0] == other != kind for other in speech_kinds())
    if key.partition(".")[0] not in sections(kind).keys() - {"speech"} and any(elsewhere):
        return f"there is no {key} when {KIND} is {kind}"
    return unknown("setting", key, list(catalogue(kind)))


def catalogue(kind: str) -> dict[str, Setting]:
    """Return every setting by its key, when the main speech branch is ``kind``. Deciding ones come first."""
    return _catalogue(kind, tuple(BRANCHES.values()))


@cache
def _catalogue(kind: str, branches: tuple[type[Branch], ...]) -> dict[str, Setting]:
    def heard(modality: str) -> Condition:
        def fault(values: Values, _: str) -> str | None:
            return None if values["modalities"] in ("both", modality) else f"modalities is {values['modalities']}"

        return Condition(f"the model reads {modality}", fault)

    fields = {name: Settings.model_fields[name] for name in _TOP}
    for branch in (branch for branch in branches if branch.optional):
        meaning = f"Whether `{branch.name}` is `off`, `beside` the main {branch.modality} branch, or `instead` of it."
        fields[switch_of(branch.name)] = setting("off", meaning, heard(branch.modality), decides=True)
    main = Condition("no other stands instead of it", lambda values, _: why_unused("speech", values))
    meaning = "The main speech branch: `cells`, `taught`, `timm`, `ssl`, `markers` or a plug-in's."
    fields[KIND] = setting("cells", meaning, main, search="never")
    found = {key: Setting(info, rules_of(info), tuple(rules_of(info).applies)) for key, info in fields.items()}
    used = Condition("", lambda values, section: why_unused(section, values))
    for section, branch in sections(kind).items():
        found |= dict(_fields(branch, section, (used,)))
    found["columns.names"] = found["columns.names"]._replace(conditions=())  # it is what turns its branch on
    for section, spec in _SECTIONS.items():
        found |= dict(_fields(spec, section, ()))
    return found


def _fields(spec: type[Spec], prefix: str, outer: tuple[Condition, ...]) -> Iterator[tuple[str, Setting]]:
    for name, info in spec.model_fields.items():
        if isinstance(info.default, Spec):
            yield from _fields(type(info.default), f"{prefix}.{name}", outer)
        elif name != "kind":
            # A section that joins two groups gives each setting the conditions of the group that declared it.
            owner = next(group for group in reversed(spec.__mro__) if name in getattr(group, "model_fields", ()))
            group_needs = getattr(owner, "applies", ())
            yield f"{prefix}.{name}", Setting(info, rules_of(info), (*outer, *group_needs, *rules_of(info).applies))


def inactive(key: str, values: Values) -> str | None:
    """Return why the setting ``key`` has no effect among the flat settings ``values``, or None if it has one."""
    if (found := catalogue(values[KIND]).get(key)) is None:
        return f"{KIND} is {values[KIND]}"
    return first_fault(found.conditions, values, key.partition(".")[0])
