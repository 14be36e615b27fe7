"""The rules that a setting carries on its field: what it means, when it applies, and how it can be searched.

The search plan, the error messages and the settings reference are all made from these. Loads without torch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field
from pydantic.fields import FieldInfo

Values = Mapping[str, Any]  # flat settings, by dotted keys such as fusion.operator


@dataclass(frozen=True)
class Condition:
    """Something that must be true of the other settings.

    Attributes:
        text: The condition in words, for the settings reference.
        fault: A function of the flat settings and of the setting's own section. It returns why the condition does not
            hold, or None if it does.
    """

    text: str
    fault: Callable[[Values, str], str | None]


def whole_key(key: str, section: str) -> str:
    """Return ``key`` in full. A key that starts with a dot lies in ``section``."""
    return section + key if key.startswith(".") else key


def one_of(key: str, *allowed: Any) -> Condition:
    """Return the condition that the setting ``key`` has one of the ``allowed`` values."""
    return _on_value(key, lambda value: value in allowed, "is", allowed)


def none_of(key: str, *barred: Any) -> Condition:
    """Return the condition that the setting ``key`` has none of the ``barred`` values."""
    return _on_value(key, lambda value: value not in barred, "is not", barred)


def _on_value(key: str, holds: Callable[[Any], bool], verb: str, listed: Sequence[Any]) -> Condition:
    def fault(values: Values, section: str) -> str | None:
        value = values[whole := whole_key(key, section)]
        return None if holds(value) else f"{whole} is {value}"

    names = [f"`{str(value).lower()}`" for value in listed]
    either = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return Condition(f"`{key.lstrip('.')}` {verb} {either}", fault)


def first_fault(conditions: Sequence[Condition], values: Values, section: str) -> str | None:
    """Return why the first of ``conditions`` fails for a setting of ``section`` among ``values``, or None."""
    return next(filter(None, (condition.fault(values, section) for condition in conditions)), None)


GRADIENT = one_of("learner", "gradient")


@dataclass(frozen=True)
class Rules:
    """How one setting behaves in a search.

    Attributes:
        applies: The conditions under which the setting has an effect.
        search: Whether a search may draw it from "any" dimension, only from a list of "choices", or "never", because
            every trial must be scored in the same way.
        decides: Whether other settings' rules read this one. Such settings are drawn first.
        relax: The conditions under which a supernet can choose it in place of the sampler. If None, it never can.
        relax_with: Values that other searched settings take when the supernet chooses this one.
        costly: Combinations of values that are not drawn together while the space leaves another choice.
        bulky: Combinations that would fill the cache. They count as costly unless the user names one of their settings.
        at_most: A function of the flat settings and the section, which returns how high a range may reach.
        names_model: Whether the value is a pretrained model's name or folder.
    """

    applies: Sequence[Condition] = ()
    search: Literal["any", "choices", "never"] = "any"
    decides: bool = False
    relax: Sequence[Condition] | None = None
    relax_with: Mapping[str, Any] = field(default_factory=dict, hash=False)
    costly: Sequence[Mapping[str, tuple[Any, ...]]] = field(default=(), hash=False)
    bulky: Sequence[Mapping[str, tuple[Any, ...]]] = field(default=(), hash=False)
    at_most: Callable[[Values, str], int] | None = None
    names_model: bool = False


def setting(default: Any, meaning: str, *applies: Condition, **details: Any) -> Any:
    """Declare a setting as a field of a ``Spec``.

    Args:
        default: The value that it has unless it is set.
        meaning: One or two sentences for the settings reference.
        applies: The conditions under which it has an effect.
        details: The other attributes of ``Rules``, and pydantic's limits such as ``ge`` and ``le``.
    """
    own = {name: details.pop(name) for name in list(details) if name in Rules.__dataclass_fields__}
    if "multiple_of" in details:  # a range would draw the numbers in between
        own.setdefault("search", "choices")
    info = Field(default=default, description=meaning, **details)
    info.metadata.append(Rules(applies, **own))
    return info


def rules_of(info: FieldInfo) -> Rules:
    """Return the rules on the field ``info``. A plain field always applies, and can be searched freely."""
    return next((item for item in info.metadata if isinstance(item, Rules)), Rules())
