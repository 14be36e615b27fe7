"""Converts cells to and from NNI's architecture dictionaries and the ``Genotype(...)`` text of other DARTS code."""

import ast
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from search_spaces.darts.topology import NODES, Cells
from search_spaces.errors import InputError
from search_spaces.spec import validated

KINDS = ("normal", "reduce")
FIELDS = ("normal", "normal_concat", "reduce", "reduce_concat")  # of DARTS's named tuple
CONCAT = list(range(2, NODES + 2))
_SLOTS = [f"{node}_{slot}" for node in CONCAT for slot in range(2)]


def to_nni(cells: Cells) -> dict[str, Any]:
    """Return ``cells`` as an architecture dictionary, which NNI's ``model_context`` takes for its ``DARTS`` space."""
    sample: dict[str, Any] = {}
    for kind in KINDS:
        for slot, (operation, source) in zip(_SLOTS, getattr(cells, kind), strict=True):
            sample |= {f"{kind}/op_{slot}": operation, f"{kind}/input_{slot}": [source]}
    return sample


def from_nni(sample: Mapping[str, Any], origin: object) -> Cells:
    """Return the cells in NNI's architecture dictionary ``sample``. Errors name ``origin`` as its source."""

    def edge(kind: str, slot: str) -> tuple[Any, Any]:
        try:
            operation, source = sample[f"{kind}/op_{slot}"], sample[f"{kind}/input_{slot}"]
        except KeyError as error:
            raise InputError(f"{origin}: the architecture dictionary has no {error.args[0]}") from None
        return operation, source[0] if isinstance(source, list | tuple) and len(source) == 1 else source

    known = {f"{kind}/{part}_{slot}" for kind in KINDS for part in ("op", "input") for slot in _SLOTS}
    if other := sorted(sample.keys() - known):
        raise InputError(f"{origin}: {other[0]} is not part of a DARTS cell of {NODES} nodes")
    return validated(Cells, {kind: [edge(kind, slot) for slot in _SLOTS] for kind in KINDS}, origin)


def to_text(cells: Cells) -> str:
    """Return ``cells`` as the ``Genotype(...)`` text that the original DARTS code reads."""
    fields = (f"{kind}={list(getattr(cells, kind))}, {kind}_concat={CONCAT}" for kind in KINDS)
    return f"Genotype({', '.join(fields)})"


def from_text(text: str, origin: object) -> Cells:
    """Return the cells that a ``Genotype(...)`` or an NNI dictionary describes.

    Args:
        text: The description, alone, in an assignment or in a log line. It is parsed and never run.
        origin: The file or other source that errors name.
    """
    if (count := text.count("Genotype(")) > 1:
        raise InputError(f"{origin}: there are {count} genotypes. Keep only the one to convert.")
    try:
        if not count:
            sample = ast.literal_eval(text[text.index("{") : text.rindex("}") + 1])
            if not isinstance(sample, dict):
                raise ValueError
            return from_nni(sample, origin)
        rest = text.partition("Genotype(")[2]
        end = list(accumulate((letter == "(") - (letter == ")") for letter in rest)).index(-1)
        call: Any = ast.parse(f"Genotype({rest[:end]})", mode="eval").body
        nodes = dict(zip(FIELDS, call.args, strict=False)) | {word.arg: word.value for word in call.keywords}
        values = {name: _literal(node) for name, node in nodes.items()}
    except InputError:
        raise
    except ValueError, SyntaxError, TypeError, AttributeError, RecursionError, MemoryError:
        raise InputError(
            f"{origin}: expected a genotype.json, an NNI architecture dictionary, or Genotype(normal=[...], ...) "
            "with nothing but literals and range()"
        ) from None
    for kind in KINDS:
        joined = values.pop(f"{kind}_concat", CONCAT)
        if not isinstance(joined, list | tuple) or list(joined) != CONCAT:
            raise InputError(f"{origin}: {kind}_concat is {joined}, and our cells join the nodes {CONCAT}")
    return validated(Cells, values, origin)


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "range":
        return list(range(*map(ast.literal_eval, node.args))[:100])
    return ast.literal_eval(node)
