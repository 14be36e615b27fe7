"""The shape of a DARTS cell, and the pair of cells that a search chooses. Loads without torch.

A cell is a small graph that a network repeats. Each of its nodes sums two edges, and each edge applies one operation
to an earlier node or to one of the cell's two inputs. A reduction cell halves the image, and a normal cell does not.
"""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from search_spaces.spec import Spec, among

NODES = 4  # with the two inputs and the output, a cell has 7

DARTS_OPERATIONS = (
    "none", "max_pool_3x3", "avg_pool_3x3", "skip_connect",
    "sep_conv_3x3", "sep_conv_5x5", "dil_conv_3x3", "dil_conv_5x5",
)  # fmt: skip
OPERATIONS = list(DARTS_OPERATIONS)  # the columns of the alphas; plug-ins add theirs
EDGES = tuple((source, node) for node in range(2, NODES + 2) for source in range(node))  # their rows

Operation = Annotated[str, AfterValidator(lambda name: among(name, OPERATIONS[1:]))]


def reductions(depth: int) -> set[int]:
    """Return the places of the reduction cells in a stack of this ``depth``: a third and two thirds of the way up."""
    return {depth // 3, 2 * depth // 3}


class Cells(Spec):
    """Two (operation, source) pairs for each node. Sources 0 and 1 are the cell's inputs, and 2 is its first node."""

    normal: tuple[tuple[Operation, int], ...]
    reduce: tuple[tuple[Operation, int], ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, cell in (("normal", self.normal), ("reduce", self.reduce)):
            if len(cell) != 2 * NODES:
                raise ValueError(f"the {name} cell has {len(cell)} edges and needs {2 * NODES}")
            for edge, (_, source) in enumerate(cell):
                if not 0 <= source < edge // 2 + 2:
                    raise ValueError(f"edge {edge} of the {name} cell reads state {source}, which does not precede it")
        return self
