"""Adding a branch, a speech encoder family, a cell operation or a fusion operator from outside the package."""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING

from search_spaces.architecture import ADDED_OPERATORS, OWN_OPERATORS
from search_spaces.branches import BRANCHES, OWN_BRANCHES
from search_spaces.branches.base import MODALITIES, Branch
from search_spaces.darts.topology import DARTS_OPERATIONS, OPERATIONS
from search_spaces.encoders.families import FAMILIES, OWN_FAMILIES, SpeechFamily
from search_spaces.errors import InputError

if TYPE_CHECKING:
    from torch import nn

    from fusion.operators import Operator

REGISTRATIONS: list[Callable[[], None]] = []  # which each worker repeats

# A branch's name is a section of the settings and a part of the network, so it cannot be one of theirs.
_TAKEN = [
    "speech", "seed", "task", "modalities", "learner", "fusion", "head", "training", "linear", "search", "data",
    "space", "architecture", "mine", "mine_weight", "score", "speech_head", "speech_weight", "branches", "streams",
    "decide", "predict", "choices", "alphas",
]  # fmt: skip


def add_branch(branch: type[Branch]) -> None:
    """Add ``branch``, a subclass of ``Branch`` or ``VectorBranch``, which every search then tries beside the others."""
    name = getattr(branch, "name", "")
    _check(name, [*_TAKEN, *(own.name for own in OWN_BRANCHES)])
    if getattr(branch, "modality", None) not in MODALITIES or not branch.optional:
        raise InputError(f"the branch '{name}' must be optional, and have the modality speech or text")
    if strange := branch.space.keys() - branch.model_fields.keys():
        raise InputError(f"the space of the branch '{name}' names {min(strange)}, which is not one of its settings")
    BRANCHES[name] = branch
    REGISTRATIONS.append(partial(add_branch, branch))


def add_speech_family(model_type: str, family: type[SpeechFamily]) -> None:
    """Let ``--speech-model`` name models whose configuration has this ``model_type``, which ``family`` will run."""
    if model_type in OWN_FAMILIES:
        raise InputError(f"a plug-in cannot replace the {model_type} family")
    FAMILIES[model_type] = family
    REGISTRATIONS.append(partial(add_speech_family, model_type, family))


def add_cell_operation(name: str, build: Callable[[int, int], nn.Module]) -> None:
    """Add an operation that the edges of a cell can choose.

    Args:
        name: What genotypes call it.
        build: A function of the channels and the stride. Its module keeps the channels, and divides the height and
            width by the stride, rounding up.
    """
    from search_spaces.darts.operations import ADDED

    _check(name, DARTS_OPERATIONS)
    OPERATIONS.extend([name] * (name not in ADDED))
    ADDED[name] = build
    REGISTRATIONS.append(partial(add_cell_operation, name, build))


def add_fusion_operator(name: str, build: Callable[[int, int, int, int], Operator]) -> None:
    """Add a fusion operator to every search space.

    Args:
        name: What genotypes call it.
        build: A function of the speech width, the text width, ``fusion.width`` and ``fusion.out``. Its operator maps
            two streams to [batch, its ``out_width``].
    """
    from fusion.operators import OPERATORS

    _check(name, OWN_OPERATORS)
    ADDED_OPERATORS.extend([name] * (name not in OPERATORS))
    OPERATORS[name] = build
    REGISTRATIONS.append(partial(add_fusion_operator, name, build))


def _check(name: str, own: Collection[str]) -> None:
    if name in own or not re.fullmatch(r"[a-z][a-z0-9_]{0,19}", name):
        raise InputError(f"a plug-in cannot be called '{name}': it needs a new name of up to 20 of a-z, 0-9 and _")
