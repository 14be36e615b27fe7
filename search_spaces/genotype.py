"""The genotype: a weighted list of members, how to retrain them, and where they came from. Loads without torch."""

from pathlib import Path
from typing import Any, Final, Literal, Self

from pydantic import Field, model_validator

from search_spaces.architecture import Architecture, Task
from search_spaces.errors import InputError
from search_spaces.learners import Gradient, LearnerSettings, Protocol
from search_spaces.migration import from_format_1
from search_spaces.provenance import Provenance
from search_spaces.spec import Spec, load_json, validated

FORMAT: Final = 2
MOST_MEMBERS = 1000

MeanOf = Literal["probabilities", "logits"]


class Member(Spec):
    """One architecture with its learner. Its output counts by its share of the members' total ``weight``."""

    weight: float = Field(default=1, gt=0)
    architecture: Architecture
    learner: LearnerSettings = Gradient()

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.learner.check(self.architecture)
        return self


class Genotype(Spec):
    """A whole model, whose output is the weighted mean of its members'. A paper's model is a list of one.

    ``mean_of`` says whether the mean is taken of the members' probabilities or of their logits. A score has no such
    choice.
    """

    format: Literal[2] = FORMAT
    members: tuple[Member, ...] = Field(max_length=MOST_MEMBERS)
    mean_of: MeanOf = "probabilities"
    training: Protocol = Protocol()
    provenance: Provenance = Provenance()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.members:  # as a limit of the field, this would be reported beside any fault in an only member
            raise ValueError("a genotype needs a member")
        if len({member.architecture.task for member in self.members}) > 1:
            raise ValueError("every member must have the same task")
        if any(getattr(m.architecture.sections.get("speech"), "cells", ...) is None for m in self.members):
            raise ValueError("the cells of the speech branch are missing")
        return self

    @property
    def task(self) -> Task:
        """What the model predicts."""
        return self.members[0].architecture.task

    @property
    def has_cells(self) -> bool:
        """Whether any member has DARTS cells."""
        return any(member.architecture.cells for member in self.members)


def parse_genotype(values: Any, source: object) -> Genotype:
    """Return the genotype that the JSON ``values`` describe, in any released format. Errors name ``source``."""
    version = values.get("format") if isinstance(values, dict) else None
    if type(version) is not int:
        strange = sorted(values.keys() - {"architecture", *Genotype.model_fields}) if isinstance(values, dict) else []
        faults = ["it has no format number", *(f"{key}: unknown key" for key in strange[:3])]
        raise InputError(f"{source}: not a genotype: {'; '.join(faults)}")
    if version > FORMAT:
        raise InputError(f"{source}: genotype format {version} needs a newer dementia-nas")
    return validated(Genotype, from_format_1(values, source) if version == 1 else values, source)


def read_genotype(path: Path) -> Genotype:
    """Read the genotype in the file at ``path``."""
    return parse_genotype(load_json(path), path)
