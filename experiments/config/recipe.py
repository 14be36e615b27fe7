"""A genotype as settings that can be changed, and back again. Loads without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from experiments.config.data import DataOptions
from experiments.config.settings import Settings, Training, catalogue, inactive
from search_spaces.branches.base import Branch
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype, MeanOf, Member
from search_spaces.learners import Gradient, Protocol
from search_spaces.provenance import Provenance
from search_spaces.spec import validated


class Encoder(NamedTuple):
    """A pretrained encoder in a recipe: the number of its member, the section of its settings, and its branch."""

    member: int
    section: str
    branch: Branch

    @property
    def model(self) -> str:
        """The model's name or folder."""
        return str(self.branch.encoder)


@dataclass(frozen=True)
class Recipe:
    """What a retraining trains: the settings of each member, and the members' weights.

    The seed, the task, the protocol and the corpus's options are the same in every member.
    """

    members: tuple[Settings, ...]
    weights: tuple[float, ...] = (1.0,)
    mean_of: MeanOf = "probabilities"

    @property
    def shared(self) -> Settings:
        """The first member's settings, for those that all members share."""
        return self.members[0]

    @property
    def shares(self) -> list[float]:
        """The weights, scaled to sum to 1."""
        return [weight / sum(self.weights) for weight in self.weights]

    @property
    def modalities(self) -> set[str]:
        """Which of "speech" and "text" some member reads."""
        return {branch.modality for member in self.members for branch in member.architecture.branches.values()}

    def label(self, number: int, name: str) -> str:
        """Return ``name`` as a record spells it for the member ``number``, which is as it is if there is only one."""
        return name if len(self.members) == 1 else f"member{number + 1}-{name}"

    @property
    def encoders(self) -> dict[str, Encoder]:
        """The members' pretrained encoders, each by the label under which a run records its revision."""
        return {
            self.label(number, section): Encoder(number, section, branch)
            for number, member in enumerate(self.members)
            for section, branch in member.architecture.sections.items()
            if branch.encoder
        }

    def with_models(self, models: Mapping[str, str]) -> Recipe:
        """Return a copy whose encoders are ``models``, which are keyed as ``encoders`` is."""
        members, encoders = list(self.members), self.encoders
        for label, model in models.items():
            number, section, _ = encoders[label]
            members[number] = members[number].changed({f"{section}.model": model})
        return replace(self, members=tuple(members))

    def changed(self, changes: Mapping[str, Any], source: object = "options") -> Recipe:
        """Return a copy with each of ``changes`` made to every member that has that setting.

        A change that has no effect on any member is an error, as is one that leaves no model. Errors name ``source``.
        """
        members, faults = [], {key: list[str | None]() for key in changes}
        for before in self.members:
            keys = dict(zip(changes, _addresses(before, changes), strict=True))
            known = catalogue(str(before.addressed(_selecting(changes)).get("speech.kind", before.kind)))
            own = {keys[key]: value for key, value in changes.items() if keys[key] in known}
            after = before.changed(own, source).with_whole_paths()
            if after.searches_cells:
                raise InputError(f"{source}: this genotype has no cells to train. Search for them first.")
            members.append(after.checked(source))
            for key in (key for key in changes if keys[key] in known):
                reason = (
                    "retraining searches nothing" if key.startswith("search.") else inactive(keys[key], after.flat())
                )
                faults[key].append(reason and f"{keys[key]} has no effect, because {reason}")
        for key, found in faults.items():
            if not found:
                members[0].changed({key: changes[key]}, source)  # which says that there is no such setting
            if all(found):
                raise InputError(found[0])
        return replace(self, members=tuple(members))

    def within(self, epochs: int) -> dict[str, int]:
        """Return the changes by which networks train for so many ``epochs``, and cells are taught for no more."""
        taught = [member.branch("taught").teaching_epochs for member in self.members if member.kind == "taught"]
        trains = not taught or any(member.learner == "gradient" for member in self.members)
        limits = {"training.epochs": epochs} if trains else {}
        return limits | ({"taught.teaching_epochs": min(epochs, *taught)} if taught else {})

    def record(self) -> dict[str, Any]:
        """Return the settings as a retraining records them: the shared ones once, and each member's under its label."""
        found: dict[str, Any] = {"mean of": self.mean_of} if len(self.members) > 1 else {}
        for number, member in enumerate(self.members):
            own = member.record() | ({"weight": self.weights[number]} if len(self.members) > 1 else {})
            found |= {self._key(number, key): value for key, value in own.items() if not key.startswith("search.")}
        return found

    def unread(self) -> list[str]:
        """Return the keys of the members' settings that have no effect, spelled as ``record`` spells them."""
        flats = [member.flat() for member in self.members]
        return [self._key(number, key) for number, flat in enumerate(flats) for key in flat if inactive(key, flat)]

    def _key(self, number: int, key: str) -> str:
        shared = key in ("seed", "task", *(f"training.{name}" for name in Protocol.model_fields))
        return key if shared or key.startswith("data.") else self.label(number, key)

    def sharing(self, settings: Settings) -> Recipe:
        """Return a copy in which every member has the corpus's options and the protocol of ``settings``."""
        protocol = {f"training.{name}": value for name, value in settings.protocol}
        members = (member.model_copy(update={"data": settings.data}).changed(protocol) for member in self.members)
        return replace(self, members=tuple(members))

    def genotype(self, provenance: Provenance) -> Genotype:
        """Return the genotype of these members, with ``provenance``."""
        pairs = zip(self.members, self.weights, strict=True)
        members = tuple(settings.member.model_copy(update={"weight": weight}) for settings, weight in pairs)
        return Genotype(members=members, mean_of=self.mean_of, training=self.shared.protocol, provenance=provenance)


def _selecting(changes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in changes.items() if key == "speech.kind" or key.endswith("_branch")}


def _addresses(settings: Settings, changes: Mapping[str, Any]) -> list[str]:
    selecting = _selecting(changes)
    return [key if key in selecting else [*settings.addressed(selecting | {key: None})][-1] for key in changes]


def recipe_of(genotype: Genotype) -> Recipe:
    """Return the settings of each member of ``genotype``."""
    origin = genotype.provenance
    data = validated(DataOptions, origin.data_options, "the genotype's provenance", "data_options")
    members = tuple(_settings_of(member, genotype.training, origin.seed, data) for member in genotype.members)
    return Recipe(members, tuple(member.weight for member in genotype.members), genotype.mean_of)


def _settings_of(member: Member, protocol: Protocol, seed: int, data: DataOptions) -> Settings:
    architecture, learner = member.architecture, member.learner
    kind = next(iter(architecture.of("speech")), "cells")
    switches = {name: "beside" for name, branch in architecture.branches.items() if branch.optional and name != kind}
    if "text" not in architecture.branches:
        switches |= dict.fromkeys(architecture.of("text"), "instead")
    values = {
        "seed": seed,
        "task": architecture.task,
        "modalities": architecture.modalities,
        "learner": learner.kind,
        "kind": kind,
        "switches": switches,
        "branches": architecture.branches,
        "head": architecture.head,
        "data": data,
        "training": Training(**dict(protocol), **(dict(learner) if isinstance(learner, Gradient) else {})),
        **({} if isinstance(learner, Gradient) else {str(learner.kind): learner}),
        **({"fusion": architecture.fusion} if architecture.fusion else {}),
    }
    return validated(Settings, values, "the genotype")
