"""A dimension of a search space: the values that one setting may take. Loads without torch."""

from typing import Any, Self

from pydantic import model_validator

from search_spaces.spec import Spec

Value = str | int | float | bool


class Range(Spec):
    """The numbers from ``low`` to ``high``, both included. Two whole numbers give whole numbers."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must not exceed high, and must be above 0 on a log scale")
        return self


Dimension = Range | tuple[Value, ...]
Space = dict[str, Dimension]


def extremes(dimension: Dimension) -> tuple[Any, ...]:
    """Return the choices of ``dimension``, or the two ends of its range."""
    return (dimension.low, dimension.high) if isinstance(dimension, Range) else dimension


def including(dimension: Dimension, value: Any) -> Dimension:
    """Return ``dimension``, widened if need be to hold ``value``."""
    if isinstance(dimension, Range):
        return Range(low=min(dimension.low, value), high=max(dimension.high, value), log=dimension.log)
    return dimension if value in dimension else (*dimension, value)


def nearest(dimension: Dimension, value: Any) -> Any:
    """Return ``value`` if ``dimension`` holds it, and otherwise the range's nearer end or the first choice."""
    if isinstance(dimension, Range):
        return dimension.high if value == "all" else min(max(value, dimension.low), dimension.high)
    return value if value in dimension else dimension[0]
