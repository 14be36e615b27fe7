"""Tables of results as Markdown, CSV and LaTeX. A cell's text is escaped, so that it never acts as markup."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from experiments.corpus.formats.spreadsheet import csv_text
from experiments.files import write_text

MISSING = "-"
HEADINGS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "accuracy": "Accuracy",
    "specificity": "Specificity",
    "auc": "AUC",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "macro_f1": "Macro F1",
    "weighted_precision": "Weighted precision",
    "weighted_recall": "Weighted recall",
    "weighted_f1": "Weighted F1",
    "uar": "UAR",
    "rmse": "RMSE",
    "mae": "MAE",
    "wer": "WER",
}
DECIMALS = {"auc": 3, "rmse": 2, "mae": 2}  # every other metric is a percentage

# Only what could act as markup, so that "sep_conv_3x3", "p < 0.05" and "[71.0, 91.2]" stay readable in a terminal.
MARKUP = re.compile(r"[\\|`*~$]|<(?=\S)|&(?=#?\w+;)|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])")
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"±": r"$\pm$", "λ": r"$\lambda$", "α": r"$\alpha$", "≥": r"$\geq$", "≤": r"$\leq$", "−": "$-$"}
)


def figure(metric_name: str, value: float | None, sign: str = "", more: int = 0) -> str:
    """Format one value of a metric. AUC, RMSE and MAE are shown as they are, and the others as percentages.

    Args:
        metric_name: The metric's key, such as "auc".
        value: The value, or None if it is undefined.
        sign: "+" to show the sign of a positive value too.
        more: The number of decimals to add to the metric's usual ones.
    """
    if value is None:
        return MISSING
    scale = 1 if metric_name in DECIMALS else 100
    return f"{scale * value + 0.0:{sign}.{DECIMALS.get(metric_name, 1) + more}f}"


def _signed(metric_name: str, value: float) -> str:
    """Format a difference with as many decimals as it takes to show on which side of zero it lies."""
    texts = (figure(metric_name, value, "+", more) for more in count())
    return next(text for text in texts if float(text) or not value)


def _interval(metric_name: str, entry: Mapping[str, Any], show: Callable[[str, float], str] = figure) -> str:
    if entry.get("low") is None or entry.get("high") is None:
        return ""
    return f" [{show(metric_name, entry['low'])}, {show(metric_name, entry['high'])}]"


def cell(metric_name: str, entry: Mapping[str, Any] | None, interval: bool = True) -> str:
    """Format a metric's result, as in "83.3 ± 1.3 [71.0, 91.2]". A single seed has no standard deviation to show.

    Args:
        metric_name: The metric's key, such as "auc".
        entry: The metric's entry in the result of `score`.
        interval: Whether to show the interval.
    """
    if not entry or entry.get("mean") is None:
        return MISSING
    text = figure(metric_name, entry["mean"])
    if entry.get("std") is not None and len(entry.get("seeds", ())) != 1:
        text += f" ± {figure(metric_name, entry['std'])}"
    return text + _interval(metric_name, entry) if interval else text


def difference_cell(metric_name: str, entry: Mapping[str, Any] | None) -> str:
    """Format a difference and its interval, as in "+4.2 [-3.1, +11.8]". Only zero is printed as zero.

    Args:
        metric_name: The metric's key, such as "auc".
        entry: The metric's entry in the result of `paired`.
    """
    if not entry or entry.get("difference") is None:
        return MISSING
    return _signed(metric_name, entry["difference"]) + _interval(metric_name, entry, _signed)


def p_cell(p: float | None) -> str:
    """Format the p-value ``p`` with three decimals. A value below 0.05 is never rounded up to 0.050."""
    if p is None:
        return MISSING
    return "< 0.001" if p < 0.001 else f"{min(p, 0.049) if p < 0.05 else p:.3f}"


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text).strip()


def _markdown(text: str) -> str:
    return MARKUP.sub(lambda match: f"\\{match[0]}", _one_line(text))


def _latex(text: str) -> str:
    return _one_line(text).translate(LATEX)


@dataclass
class Table:
    """A table of text, with a title, the columns' headings, the rows, and notes that go underneath."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        """Return the table as Markdown, with columns that are aligned for reading in a terminal."""
        header, *body = rows = [[_markdown(text) for text in row] for row in (self.columns, *self.rows)]
        widths = [max(3, *map(cell_len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "".join(f"| {text}{' ' * (width - cell_len(text))} " for text, width in zip(row, widths, strict=True)) + "|"
            for row in (header, ["-" * width for width in widths], *body)
        ]
        return "\n\n".join([f"### {_markdown(self.title)}", "\n".join(lines), *map(_markdown, self.notes)]) + "\n"

    def csv(self) -> str:
        """Return the headings and rows as CSV, without the title and notes, so that any CSV reader can load them."""
        return csv_text([self.columns, *self.rows])

    def latex(self) -> str:
        """Return a floating LaTeX table that shrinks to fit the line. It needs the booktabs and graphicx packages."""
        header, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (self.columns, *self.rows))
        lines = [
            r"% needs \usepackage{booktabs,graphicx}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(self.title)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(self.columns)}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            *(rf"\par\smallskip{{\footnotesize {_latex(note)}\par}}" for note in self.notes),
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def write(self, stem: Path) -> None:
        """Write the table to the path ``stem`` with each of the suffixes .md, .csv and .tex added."""
        for suffix, text in (("md", self.markdown()), ("csv", self.csv()), ("tex", self.latex())):
            write_text(stem.with_name(f"{stem.name}.{suffix}"), text)
