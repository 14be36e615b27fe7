"""What mattered in a search of the auto space, as the sentences and tables of the terminal and the report."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from experiments.evaluation.groups import SMALLEST_GROUP
from experiments.evaluation.tables import HEADINGS, MISSING, Table, figure
from experiments.runs.search_files import EnsembleFiles

WIDTH = 100  # of the terminal's lines
MEASURES = {"g": "Hedges' g", "r": "Pearson's r"}
TRAINING = "These figures come from the training speakers. They flatter the model, and are not a test result."
OPTIMISTIC = "The top of a leaderboard is optimistic, because the luckiest of many candidates rise to it."
UNCORRECTED = "The intervals are not corrected for the number of markers: about 1 in 20 leaves out 0 by chance."
ADDS = "Adds is how far the ensemble's loss falls when the family joins the others. Small differences are noise."


def verdict(found: EnsembleFiles, corpus: str = "") -> list[str]:
    """Return the sentences that say how good the ensemble in ``found`` is, and name its ``corpus`` if one is given."""
    scores, weights = found.scores, found.leaderboard["weight"]
    loss, chance = f"{scores['loss']:.3f}", f"{scores['chance_loss']:.3f}"
    chosen = f"{(weights > 0).sum()} of {len(weights)} candidates{f' on {corpus}' * bool(corpus)}"
    among = f"among {scores['speakers']} training speakers"
    if found.found_signal:
        metric = f"{HEADINGS[found.metric]} is {figure(found.metric, scores[found.metric])}"
        sentences = [
            f"The ensemble weighs {chosen}. Its held-out loss {among} is {loss}, against {chance} for knowing "
            f"nothing, and its {metric}."
        ]
    else:
        sentences = [
            f"The search found nothing. The ensemble weighs {chosen}, but its held-out loss {among} is {loss}, "
            f"against {chance} for knowing nothing, and shuffled labels often do as well. Its weights and rankings "
            "may be mere chance."
        ]
    if found.dropped:
        sentences.append(f"Encoders that added too little and were dropped: {', '.join(found.dropped)}.")
    return sentences


def families_table(found: EnsembleFiles) -> Table:
    """Tabulate the weight of each family in ``found``, its scores alone, and the ensemble's with and without it."""
    metric, name = found.metric, HEADINGS[found.metric]
    rows = [
        [row["family"], weight_cell(row["weight"], row["family"] in found.dropped)]
        + [figure(metric, row[f"{metric}_{side}"]) for side in ("alone", "with", "without")]
        + [f"{round(row['loss_without'] - row['loss_with'], 3) + 0.0:+.3f}"]
        for row in found.families.to_dict("records")
    ]
    columns = ["Family", "Weight", f"{name} alone", f"{name} with", f"{name} without", "Adds"]
    return Table("What each family adds", columns, rows, [f"With and without are the ensemble's scores. {ADDS}"])


def weight_cell(weight: float, dropped: bool = False) -> str:
    """Format a ``weight`` as a percentage, or say that its encoder was ``dropped``."""
    return "dropped" if dropped else "<1%" if 0 < weight < 0.005 else f"{weight:.0%}"


def leaderboard_table(found: EnsembleFiles, count: int) -> Table:
    """Tabulate the ``count`` best candidates in ``found``."""
    rows = [
        [row["candidate"], f"{row['loss']:.3f}", figure(found.metric, row[found.metric]), weight_cell(row["weight"])]
        for row in found.leaderboard.head(count).to_dict("records")
    ]
    title = f"The best {len(rows)} of {len(found.leaderboard)} candidates"
    return Table(title, ["Candidate", "Loss", HEADINGS[found.metric], "Weight"], rows, [OPTIMISTIC])


def layers_table(found: EnsembleFiles) -> Table:
    """Tabulate the layer of least loss, the last layer and all layers, for each encoder and pooling in ``found``."""
    rows, name = [], HEADINGS[found.metric]
    for (family, pooling), group in found.layers.groupby(["family", "pooling"]):
        single, whole = group[group["layer"] != "all"], group[group["layer"] == "all"]
        best = single.nsmallest(1, "loss")
        cells = [figure(found.metric, next(iter(one[found.metric]), None)) for one in (best, single.tail(1), whole)]
        cells[1] = cells[1] if len(single) > 1 else MISSING  # a layer that was fixed need not be the last
        rows.append([family, pooling, next(iter(best["layer"]), MISSING), *cells])
    columns = ["Encoder", "Pooling", "Best layer", f"Its {name}", "Last layer", "All layers"]
    return Table("The score by layer", columns, rows, ["The best layer is that of least loss, and is optimistic too."])


def markers_table(found: EnsembleFiles, count: int, means: bool = True) -> Table:
    """Tabulate the ``count`` largest effects of the markers in ``found``, with or without the groups' ``means``."""
    known, rows = found.markers.dropna(subset="effect"), []
    measure, several = next(iter(known["measure"]), "g"), found.markers["contrast"].nunique() > 1
    averages = {"mean": "Mean", "reference_mean": "Controls' mean"} if means and measure == "g" else {}
    for row in known.head(count).to_dict("records"):
        effect = f"{row['effect']:+.2f} [{row['low']:+.2f}, {row['high']:+.2f}]"
        cells = [f"{row['title']} ({row['unit']})", *[row["contrast"]] * several, effect]
        rows.append(cells + [f"{row[key]:.3g}" for key in averages])
    columns = ["Marker", *["Contrast"] * several, f"{MEASURES[measure]} [95% interval]", *averages.values()]
    what = "by class" if several else "with the " * (measure == "r") + next(iter(known["contrast"]), "")
    clear = ((known["low"] > 0) | (known["high"] < 0)).sum()
    notes = [f"Each speaker counts once. Of {len(known)} intervals, {clear} leave out 0. {UNCORRECTED}"]
    if undefined := len(found.markers) - len(known):
        notes.append(
            f"{undefined} more are undefined: constant, or known in under {SMALLEST_GROUP} speakers of a group."
        )
    return Table(f"The markers that {'correlate' if measure == 'r' else 'differ'} most, {what}", columns, rows, notes)


def weights_table(weights: pd.DataFrame) -> Table:
    """Tabulate how each family's column of ``weights`` varies over the outer folds, which are its rows."""
    rows = [
        [str(family), *map(weight_cell, (own.mean(), own.min(), own.max())), f"{(own > 0).sum()} of {len(own)}"]
        for family, own in weights.items()
    ]
    note = "Each fold's search chose its own weights. A weight that varies widely says little about its family."
    return Table("The families' weights over the folds", ["Family", "Mean", "Least", "Most", "Kept in"], rows, [note])


def tables(found: EnsembleFiles) -> Iterator[Table]:
    """Yield the report's tables of what mattered in ``found``."""
    every = families_table(found), leaderboard_table(found, 10), layers_table(found), markers_table(found, 12)
    yield from (table for table in every if table.rows)


def summary(found: EnsembleFiles, corpus: str = "") -> str:
    """Return what mattered in ``found`` as a short text for a terminal, which names the ``corpus`` if one is given."""
    parts = [_filled(" ".join(verdict(found, corpus))), for_terminal(families_table(found))]
    parts.append(for_terminal(leaderboard_table(found, 3)))
    best = found.leaderboard[found.leaderboard["layer"].notna() & (found.leaderboard["layer"] != "all")]
    layers = [
        f"{row['candidate']} ({figure(found.metric, row[found.metric])})"
        for row in best.drop_duplicates("family").to_dict("records")
    ]
    if layers:
        parts.append(_filled(f"Each encoder's best layer ({HEADINGS[found.metric]}): {'; '.join(layers)}."))
    if (markers := markers_table(found, 5, means=False)).rows:
        parts.append(for_terminal(replace(markers, notes=markers.notes[:1])))
    return "\n\n".join([*parts, TRAINING])


def for_terminal(table: Table) -> str:
    """Return ``table`` as plain aligned text within ``WIDTH`` columns. Its first column is shortened if need be."""
    rows = [table.columns, *table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    first = min(first, WIDTH - 2 - sum(width + 2 for width in widths))
    lines = [
        "  ".join(["", shortened(name, first).ljust(first), *map(str.rjust, cells, widths, strict=True)])
        for name, *cells in rows
    ]
    return "\n".join([f"{table.title}:", *lines, *map(_filled, table.notes)])


def shortened(name: str, width: int) -> str:
    """Return ``name`` in at most ``width`` characters. It loses its middle, since names often differ at the end."""
    return name if len(name) <= width else f"{name[: width // 2 - 1]}…{name[width // 2 - width :]}"


def _filled(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)
