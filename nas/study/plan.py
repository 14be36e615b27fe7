"""What a search will do: its first trial's settings, and the dimensions of its space. Loads without torch."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

from experiments.config.presets import WITHOUT_TEST_SPLIT
from experiments.config.recipe import Recipe, recipe_of
from experiments.config.settings import Settings, catalogue, inactive
from experiments.runs.revisions import revision
from nas.ensemble.pool import Pool
from search_spaces.branches.choosing import searches_cells, sections, switch_of
from search_spaces.branches.taught import TaughtBranch
from search_spaces.darts.topology import DARTS_OPERATIONS, OPERATIONS
from search_spaces.dimensions import Dimension, Range, Space, extremes
from search_spaces.encoders.pretrained import NO_MODEL
from search_spaces.genotype import Genotype
from search_spaces.rules import Rules, Values, first_fault, whole_key


@dataclass(frozen=True)
class Plan:
    """A search.

    Attributes:
        space: The name of its space.
        preset: The name of its preset.
        settings: The settings of the first trial.
        dimensions: The values that other trials may take, by key, in the order in which they are drawn.
        given: The keys that the user set and, as ``space.KEY``, those that the user made dimensions.
        pool: The candidates, if the space is `auto`. The trials then add trained ones, if there are any.
        member: The search for the taught cells that join that pool, if they are yet to be chosen.
        untaught: The search that the same options ask for with ``--teacher none``, if they name no teacher.
    """

    space: str
    preset: str
    settings: Settings
    dimensions: Space
    given: frozenset[str] = frozenset()
    pool: Pool | None = None
    member: Plan | None = None
    untaught: Plan | None = None

    @cached_property
    def first(self) -> dict[str, Any]:
        """The flat settings of the first trial."""
        return self.settings.flat()

    def rules(self, key: str) -> Rules:
        """Return the rules of the setting ``key``."""
        return catalogue(self.settings.kind)[key].rules

    def values(self, key: str) -> tuple[Any, ...]:
        """Return the choices of the setting ``key``, or the ends of its range."""
        return extremes(self.dimensions[key]) if key in self.dimensions else (self.first[key],)

    def dimension(self, key: str, values: Values) -> Dimension:
        """Return the dimension ``key`` for a trial's flat settings ``values``, whose encoder limits its layers."""
        dimension, at_most = self.dimensions[key], self.rules(key).at_most
        if at_most is None or not isinstance(dimension, Range):
            return dimension
        most = at_most(values, key.partition(".")[0])
        return Range(low=min(dimension.low, most), high=min(dimension.high, most), log=dimension.log)

    @cached_property
    def points(self) -> list[dict[str, Any]]:
        """The flat settings for every combination of the dimensions that decide whether others apply."""
        keys = [key for key in self.dimensions if self.rules(key).decides]
        trials = [self.first | dict(zip(keys, values, strict=True)) for values in product(*map(self.values, keys))]
        return (
            trials if self.pool is None else [*self.pool.points(self.settings, self.given), *trials * self.pool.trains]
        )

    @cached_property
    def costly(self) -> list[dict[str, tuple[Any, ...]]]:
        """The combinations of values, by key, that are not drawn while the space leaves another choice."""
        named, found = {key.removeprefix("space.") for key in self.given}, []
        for owner in self.first:
            rules, section = self.rules(owner), owner.partition(".")[0]
            for combination in (*rules.costly, *rules.bulky):
                whole = {whole_key(name, section): values for name, values in combination.items()}
                found += [whole] if combination in rules.costly or not named & whole.keys() else []
        return found

    def inactive(self, key: str) -> str | None:
        """Return why the setting ``key`` has no effect in any trial, or None if it has one in some."""
        if self.pool and not self.pool.trains and key.startswith("search."):
            return "the auto space runs trials only with --minutes or --trials"
        return inactive(key, self.points[0]) if all(inactive(key, point) for point in self.points) else None

    @cached_property
    def searches_cells(self) -> bool:
        """Whether any trial searches for cells."""
        return any(map(searches_cells, self.points))

    @cached_property
    def teaching(self) -> Plan | None:
        """The search for taught cells that comes first, if there is one. It reads no labels."""
        if self.pool or self.settings.kind != TaughtBranch.name or not self.searches_cells:
            return self.member
        dimensions = {key: d for key, d in self.dimensions.items() if key.startswith(("speech.", "search."))}
        alone = {"modalities": "speech"} | {switch_of(name): "off" for name in self.settings.switches}
        return replace(self, settings=self.settings.changed(alone), dimensions=dimensions)

    def after_teaching(self, chosen: dict[str, Any]) -> Plan:
        """Return the search that is left once ``teaching`` has ``chosen`` the cells and their other settings."""
        assert self.teaching is not None
        if self.pool:
            taught = self.teaching.settings.changed(chosen).branch(TaughtBranch.name)
            return replace(self, pool=replace(self.pool, taught=taught), member=None)
        settings = self.settings.changed(chosen | {"search.trials": self.settings.search.label_trials})
        rest = {key: d for key, d in self.dimensions.items() if key not in self.teaching.dimensions}
        return replace(self, settings=settings, dimensions=rest)

    @cached_property
    def relaxed(self) -> tuple[str, ...]:
        """The dimensions that a supernet chooses, in place of the sampler."""

        def relaxes(key: str) -> bool:
            conditions, section = self.rules(key).relax, key.partition(".")[0]
            if conditions is None or not (points := [point for point in self.points if not inactive(key, point)]):
                return False
            return not any(first_fault(conditions, point, section) for point in points)

        return tuple(filter(relaxes, self.dimensions)) if self.settings.search.one_shot else ()

    @property
    def has_one_trial(self) -> bool:
        """Whether a second trial would only repeat the first."""
        return self.dimensions.keys() <= set(self.relaxed) and self.settings.search.supports.supernet is not None

    def models(self) -> dict[str, str]:
        """Return the pretrained encoders that some trial may read, each with its role."""
        if self.pool:
            families = self.pool.families(self.settings, self.given).values()
            teacher = self.member.models() if self.member else {}
            return teacher | {branch.encoder: branch.role() for branch in families if branch.encoder}
        branches = sections(self.settings.kind)
        keys = [key for key in self.first if self.rules(key).names_model and not self.inactive(key)]
        roles = {key: branches[key.partition(".")[0]].role() for key in keys}
        return {model: role for key, role in roles.items() for model in self.values(key) if model != NO_MODEL}

    def encoders(self) -> dict[str, str]:
        """Return the first of those encoders for each modality, which the baselines read too."""
        found = {role: model for model, role in reversed(self.models().items())}
        return ({"speech": found.pop("teacher")} if "teacher" in found else {}) | found

    def recipe(self) -> Recipe:
        """Return the model that the baselines are made for: the first trial's, or a member of each family."""
        if self.pool is None:
            return Recipe((self.settings,))
        members = {one.family: one.member for one in self.pool.candidates(self.settings, self.given)}
        return recipe_of(Genotype(members=tuple(members.values()), training=self.settings.protocol))

    def revisions(self) -> dict[str, str]:
        """Return the revisions of those encoders as a run records them, and fetch any that is not on disk."""
        return {f"revision of {model}": revision(modality, model) for model, modality in self.models().items()}

    def record(self) -> dict[str, Any]:
        """Return the plan as a run folder records it."""
        space = {f"space.{key}": d.model_dump() if isinstance(d, Range) else d for key, d in self.dimensions.items()}
        added = OPERATIONS[len(DARTS_OPERATIONS) :] if self.searches_cells else []
        families = self.pool.families(self.settings, self.given) if self.pool else {}
        read = [*self.dimensions, *(switch_of(branch.name) for branch in families.values())]
        written = self.settings.record(read) | ({"added operations": added} if added else {})
        written |= {"families": list(families), "minutes": self.pool.minutes} if self.pool else {}
        written |= {"taught cells": self.member.record()} if self.member else {}
        return {"preset": self.preset, **written, "space": list(self.dimensions), **space}

    @property
    def digest(self) -> str:
        """Names the search whatever its corpus and seed, so that its winner can be matched with its evaluation."""
        from experiments.features import cache  # it loads NumPy, which a refusal should not wait for

        free = {"seed", "search.reruns", *self.unread()}
        return cache.digest(
            sorted(item for item in self.record().items() if item[0] not in free and item[0][:5] != "data.")
        )

    def unread(self) -> list[str]:
        """Return the recorded settings that no trial reads, which therefore do not tell one run from another."""
        return list(filter(self.inactive, self.first))

    def for_corpus(self, own_split: bool) -> Plan:
        """Return the plan for a corpus that has its ``own_split`` into training and test speakers, or has none."""
        changes = {} if own_split or "training.protocol" in self.given else WITHOUT_TEST_SPLIT.get(self.preset, {})
        return replace(self, settings=self.settings.changed({k: v for k, v in changes.items() if k not in self.given}))
