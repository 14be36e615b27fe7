"""Lays tables and sentences out within the terminal's width."""

import os
import shutil
import sys
import textwrap
from itertools import zip_longest

from rich.cells import cell_len, set_cell_size

from experiments.evaluation.tables import Table, one_line

WIDTH = 120  # where the output is not a terminal
LEAST_NAME = 26  # the characters to which the first column may be wrapped
GAP = 2


def in_terminal() -> bool:
    """Return whether the output has a width to keep to."""
    return sys.stdout.isatty() or "COLUMNS" in os.environ


def _width() -> int:
    return max(shutil.get_terminal_size((WIDTH, 0)).columns, 40)


def wrapped(text: str) -> str:
    """Return ``text`` in lines that fit a terminal. Elsewhere it stays one line."""
    return textwrap.fill(one_line(text), _width(), break_on_hyphens=False) if in_terminal() else one_line(text)


def shown(table: Table) -> str:
    """Return ``table`` fitted to a terminal, and as Markdown where the output goes elsewhere."""
    return fitted(table) if in_terminal() else table.markdown()


def fitted(table: Table) -> str:
    """Return ``table`` as aligned text. To fit, later columns lose their intervals, and then the last ones go."""
    return "\n".join(map(_fitted, table.by_source()))


def _fitted(table: Table) -> str:
    rows, width = [list(map(one_line, row)) for row in (table.columns, *table.rows)], _width()
    headings = [row.pop(1) for row in rows][1:] if "Source" in table.columns else [""] * len(table.rows)
    count, longest = len(rows[0]), max(cell_len(row[0]) for row in rows)

    def widths() -> list[int]:
        return [max(map(cell_len, column)) for column in list(zip(*rows, strict=True))[1:]]

    def room() -> int:
        return width - sum(GAP + one for one in widths())

    for mark in (" [", " ±"):
        if room() < min(longest, LEAST_NAME):
            rows = [[*row[:2], *(text.partition(mark)[0] for text in row[2:])] for row in rows]
    while room() < min(longest, LEAST_NAME) and len(rows[0]) > 2:
        rows = [row[:-1] for row in rows]
    sizes, lines = [max(min(longest, room()), 8), *widths()], [wrapped(table.title)]
    for row, heading, before in zip(rows, ["", *headings], ["", "", *headings], strict=False):
        lines += [wrapped(f"{heading}:")] * (heading != before)
        for cells in zip_longest(textwrap.wrap(row[0], sizes[0], subsequent_indent="  "), *zip(row[1:]), fillvalue=""):
            lines.append((" " * GAP).join(map(set_cell_size, cells, sizes, strict=True)).rstrip())
        lines += ["-" * (sum(sizes) + GAP * (len(sizes) - 1))] * (row is rows[0])
    notes = table.notes + ["A wider terminal shows more columns."] * (len(rows[0]) < count)
    return "\n".join([*lines, *map(wrapped, notes)]) + "\n"
