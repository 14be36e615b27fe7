"""Measures how clearly a supernet favours its choices, and how far other seeds agree. Loads without torch."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from search_spaces.darts.topology import NODES, OPERATIONS

CELLS = "speech.cells"


def decisiveness(weights: np.ndarray, cells: bool) -> dict[str, float]:
    """Return the mean entropy of a choice's weights, and the mean margin between the top two options.

    Args:
        weights: The weights [..., options]. The entropy is scaled so that it is 1 where they are uniform.
        cells: Whether the options are a cell's operations, whose first, "none", is left out of the margin.
    """
    entropy = -(weights * np.log(weights.clip(1e-30))).sum(-1).mean() / np.log(weights.shape[-1])
    second, top = np.moveaxis(np.sort(weights[..., int(cells) :])[..., -2:], -1, 0)  # "none" is never chosen
    return {"entropy": float(entropy), "margin": float((top - second).mean())}


def skips(cells: Mapping[str, Sequence[Sequence[Any]]]) -> dict[str, int]:
    """Return the number of skip connections in each of ``cells``, which maps a cell's name to its edges."""
    return {name: sum(operation == "skip_connect" for operation, _ in cell) for name, cell in cells.items()}


def agreement(key: str, results: Sequence[Any], options: int) -> dict[str, float]:
    """Return the mean share of decisions that two seeds have in common, and the share that chance would give.

    Args:
        key: The setting that was searched. For cells, each edge with its operation is one decision.
        results: The value that each seed chose.
        options: The number of options, or of operations.
    """

    def decisions(value: Any) -> set[Any]:
        if key != CELLS:
            return {value}
        return {(name, n // 2, *edge) for name, cell in value.items() for n, edge in enumerate(cell)}

    shared = [len(a & b) / len(a) for a, b in combinations(map(decisions, results), 2)]
    chance = np.mean([2 / sources for sources in range(2, NODES + 2)]) / (options - 1) if key == CELLS else 1 / options
    return {"agreement": float(np.mean(shared)), "chance": float(chance), "seeds": len(results)}


def sentences(found: Mapping[str, Any]) -> list[str]:
    """Return the diagnostics in ``found``, a genotype's ``provenance.search``, as sentences for the user."""
    lines, uniform = [], 1 / found.get("operations", len(OPERATIONS))
    if student := found.get("student"):
        lines.append(
            f"The student has {student['parameters']:,} parameters, and takes {student['multiply_adds']:.1f} million "
            f"multiply-adds for a second of speech. After a short teaching it missed {student['loss']:.1%} of the "
            "teacher's variance on other speakers, which is the trial's loss."
        )
    if "label_loss" in found:
        lines.append(f"The rest of the model was chosen by its cross-validated loss, {found['label_loss']:.4f}.")
    if "top_weight" in found and "alpha_rate" in found:
        lines.append(
            f"Alphas: an edge's top operation had a mean weight of {found['top_weight']:.3f} in the best epoch, "
            f"{found['best_epoch']}, and {found['last_top_weight']:.3f} in the last; uniform is {uniform:.3f}."
        )
        if found["top_weight"] < 1.1 * uniform:
            lines[-1] += (
                " They barely moved, so these cells are close to a random draw. Raise --epochs or search.alpha_rate."
            )
    for key, figures in found.get("diagnostics", {}).items():
        parts = []
        if "entropy" in figures:
            parts.append(f"entropy {figures['entropy']:.2f} (uniform is 1), top-two margin {figures['margin']:.3f}")
        if figures.get("undecided"):
            parts.append("no option led clearly, so it kept its starting value")
        if counts := figures.get("skips"):
            parts.append(f"skip connections: {counts['normal']} normal and {counts['reduce']} reduction, of 8 each")
        if "agreement" in figures:
            parts.append(
                f"agreement between {figures['seeds']} seeds {figures['agreement']:.0%} "
                f"(chance is {figures['chance']:.0%})"
            )
        if parts:
            lines.append(f"{'Cells' if key == CELLS else key}: {'; '.join(parts)}.")
    return lines
