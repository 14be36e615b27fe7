"""An architecture: the branches that a model reads, how they are fused, and its head. Loads without torch."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, SerializeAsAny, ValidationError, field_validator, model_validator

from search_spaces.branches import BRANCHES, OWN_BRANCHES
from search_spaces.branches.base import MODALITIES, Branch
from search_spaces.branches.choosing import IMAGES, RIVALLED
from search_spaces.darts.topology import Cells
from search_spaces.rules import GRADIENT, Condition, none_of, one_of, setting
from search_spaces.spec import Spec, among, faults_of

OWN_OPERATORS = (
    "concat", "tucker", "mfb", "mfh", "block", "mutan", "at_fusion", "gmu", "cross_attention", "sequence_attention",
)  # fmt: skip
ADDED_OPERATORS: list[str] = []  # by plug-ins

OperatorName = Annotated[str, AfterValidator(lambda name: among(name, [*OWN_OPERATORS, *ADDED_OPERATORS]))]
Task = Literal["binary", "three-class", "mmse"]
OUTPUTS: dict[str, int] = {"binary": 2, "three-class": 3, "mmse": 1}


class Fusion(Spec):
    """How the speech vector and the text vector become one."""

    applies: ClassVar[tuple[Condition, ...]] = (one_of("modalities", "both"), GRADIENT)

    operator: OperatorName = setting(
        "block",
        f"The fusion operator: {', '.join(f'`{name}`' for name in OWN_OPERATORS)}.",
        decides=True,
        relax=[none_of(".operator", "sequence_attention")],  # it reads frames, where the others read one vector
    )
    width: int = setting(
        32, "The operator's inner width.", none_of(".operator", "concat"), ge=8, le=1024, multiple_of=8
    )
    out: int = setting(16, "The width of the fused vector.", none_of(".operator", "at_fusion", "gmu"), ge=1, le=4096)
    mine_weight: float = setting(
        0, "λ, the weight of the MINE loss, which raises the mutual information of speech and text.", ge=0, le=100
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.operator == "tucker" and self.width > 256:
            raise ValueError("a Tucker core has width cubed parameters, so its width is limited to 256")
        return self


class RelaxedFusion(Fusion):
    """The fusion of a supernet, which mixes several operators. It is never stored."""

    operators: tuple[str, ...]


class Head(Spec):
    """The layers that turn the fused vector into a prediction."""

    applies: ClassVar[tuple[Condition, ...]] = (GRADIENT,)

    width: int = setting(0, "The width of a hidden layer. At 0 there is none.", ge=0, le=4096)
    dropout: float = setting(0, "The dropout before the last layer.", ge=0, lt=1)
    speech_weight: float = setting(
        0,
        "The weight of a second loss from the images alone, which keeps another branch from taking all the signal.",
        IMAGES, RIVALLED, ge=0, le=100,
    )  # fmt: skip


class Architecture(Spec):
    """A whole model without its weights. The vectors of one modality's branches are joined before the fusion."""

    task: Task = "binary"
    branches: dict[str, SerializeAsAny[Branch]]
    fusion: Fusion | None = None
    head: Head = Head()

    @field_validator("branches", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        found = {}
        for name, values in given.items():
            try:
                found[name] = BRANCHES[among(name, BRANCHES)].model_validate(values)
            except ValidationError as error:
                raise ValueError(faults_of(error, name)) from None
            except ValueError as error:
                raise ValueError(f"the branch '{name}' {error}") from None
        # The order decides which weights read which branch, so it must not depend on how a file was written.
        order = sorted(found, key=lambda n: (found[n].modality, found[n].optional, BRANCHES[n] not in OWN_BRANCHES, n))
        return {name: found[name] for name in sorted(order, key=lambda name: name == "columns")}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.branches:
            raise ValueError("a model needs a branch")
        if not getattr(self.branches.get("columns"), "names", True):
            raise ValueError("the columns branch needs the names of its columns")
        if self.fusion and self.modalities != "both":
            raise ValueError("fusion goes only with both speech and text")
        for modality in MODALITIES:
            if len(joined := self.of(modality)) < 2:
                continue
            names = " and ".join(joined)
            if self.reads_sequences:
                raise ValueError(f"sequence_attention reads one {modality} branch, and there are {names}")
            if any(branch.tunes or not branch.optional for branch in list(joined.values())[1:]):
                raise ValueError(f"of the branches {names}, all but the first must be optional and frozen")
        return self

    def of(self, modality: str) -> dict[str, Branch]:
        """Return the branches of ``modality``, by name."""
        return {name: branch for name, branch in self.branches.items() if branch.modality == modality}

    @property
    def modalities(self) -> str:
        """What the model reads: "speech", "text" or "both", with or without columns, or "columns" alone."""
        found = [modality for modality in MODALITIES if self.of(modality)]
        return "both" if len(found) > 1 else found[0] if found else "columns"

    @property
    def sections(self) -> dict[str, Branch]:
        """The branches by the sections of their settings and their weights, where the first of speech is "speech"."""
        main = next(iter(self.of("speech")), None)
        return {"speech" if name == main else name: branch for name, branch in self.branches.items()}

    @property
    def cells(self) -> Cells | None:
        """The DARTS cells, if the model has any and they have been chosen."""
        return getattr(self.sections.get("speech"), "cells", None)

    @property
    def reads_sequences(self) -> bool:
        """Whether the fusion attends to frames and tokens, so that branches must pass those on."""
        return self.fusion is not None and self.fusion.operator == "sequence_attention"

    def with_branch(self, branch: Branch) -> Self:
        """Return a copy in which ``branch`` replaces the one of its name."""
        return self.model_copy(update={"branches": self.branches | {branch.name: branch}})

    def as_trained(self) -> Self:
        """Return the architecture without what only its training needs, such as a teacher."""
        return self.model_copy(update={"branches": {name: one.as_trained() for name, one in self.branches.items()}})
