"""The branch that reads the user's own columns of the manifest, such as age or education. Loads without torch."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import field_validator

from search_spaces.branches.base import Modality
from search_spaces.branches.vector import VectorBranch
from search_spaces.rules import GRADIENT, setting

if TYPE_CHECKING:
    from search_spaces.branches.sources import FeatureStore, Source

OTHER = "(other)"  # the category that stands for all those that are too rare to be stored by name

Value = float | str | None  # a cell that has been read: a number, a category, or nothing


class ColumnsBranch(VectorBranch):
    """[Columns of the manifest](corpora.md#your-own-columns) that you name. A network joins them after the fusion."""

    name: ClassVar[str] = "columns"
    modality: ClassVar[Modality] = "columns"
    optional: ClassVar[bool] = False

    projection: int = setting(
        0, "The width that the columns are projected to. At 0 they are passed on as they are.", GRADIENT, ge=0, le=4096
    )
    names: tuple[str, ...] = setting(
        (), "The columns to read, in which `*` and `?` are wildcards. Naming one turns the branch on.", search="never"
    )
    categories: tuple[str, ...] = setting(
        (),
        "The columns that hold categories, even if these look like numbers. A run finds the others itself, and "
        "replaces the list with a `COLUMN=CATEGORY` for each category of its training speakers.",
        search="never",
    )

    @field_validator("names", "categories", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        """Accept one name in place of a list."""
        return (value,) if isinstance(value, str) else value

    def categories_of(self, name: str) -> list[str]:
        """Return the categories of the column ``name``. A column of numbers has none."""
        return [entry.removeprefix(f"{name}=") for entry in self.categories if entry.startswith(f"{name}=")]

    @property
    def columns(self) -> tuple[str, ...]:
        """The name of each output: a column of numbers has one, and each category one that reads ``sex=f``."""
        return tuple(
            output for name in self.names for output in [f"{name}={one}" for one in self.categories_of(name)] or [name]
        )

    @property
    def width(self) -> int:
        """How many outputs a recording has."""
        return len(self.columns)

    def featurise(self, store: FeatureStore, sequences: bool) -> Source[Any]:
        """Return the outputs [rows, width] for ``store``, which are the same with and without ``sequences``.

        An empty cell gives NaN, and so does a category that the training speakers did not have.
        """
        import torch

        from search_spaces.branches.sources import Stacked

        def encoded() -> torch.Tensor:
            blocks = [_encoded(store.column(name), self.categories_of(name)) for name in self.names]
            return torch.cat([torch.tensor(block, dtype=torch.float32) for block in blocks], 1).to(store.device)

        values = store.keep((self.name, self.names, self.categories), encoded)
        return Stacked(values, values)

    def describe(self) -> list[str]:
        """Return the first of the columns' names."""
        return [", ".join(self.names[:4]) + f" and {len(self.names) - 4} more" * (len(self.names) > 4)]


def _encoded(values: list[Value], categories: list[str]) -> list[list[Any]]:
    """Return a row for each value, which holds its number, or 1 for its own category and 0 for the others."""
    if not categories:
        return [[math.nan if value is None else value] for value in values]
    known = (value if value is None or value in categories else OTHER for value in values)
    return [[value == one if value in categories else math.nan for one in categories] for value in known]
