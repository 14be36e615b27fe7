"""Adding a cell operation or a fusion operator from outside the package."""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING

from search_spaces.errors import InputError
from search_spaces.genotype import ADDED_OPERATORS, DARTS_OPERATIONS, OPERATIONS, OWN_OPERATORS

if TYPE_CHECKING:
    from torch import nn

    from fusion.operators import Operator

REGISTRATIONS: list[Callable[[], None]] = []  # which each worker repeats


def add_cell_operation(name: str, build: Callable[[int, int], "nn.Module"]) -> None:
    """``build(channels, stride)`` keeps the channels, and divides the height and width by the stride, rounding up."""
    from search_spaces.darts.operations import ADDED

    _check(name, DARTS_OPERATIONS)
    OPERATIONS.extend([name] * (name not in ADDED))
    ADDED[name] = build
    REGISTRATIONS.append(partial(add_cell_operation, name, build))


def add_fusion_operator(name: str, build: Callable[[int, int, int, int], "Operator"]) -> None:
    """``build(speech_width, text_width, width, out)`` maps two streams to [batch, its ``out_width``]."""
    from fusion.operators import OPERATORS

    _check(name, OWN_OPERATORS)
    ADDED_OPERATORS.extend([name] * (name not in OPERATORS))
    OPERATORS[name] = build
    REGISTRATIONS.append(partial(add_fusion_operator, name, build))


def _check(name: str, own: Collection[str]) -> None:
    if name in own or not re.fullmatch(r"[a-z][a-z0-9_]{0,19}", name):
        raise InputError(f"a plug-in cannot be called '{name}': it needs a new name of up to 20 of a-z, 0-9 and _")
