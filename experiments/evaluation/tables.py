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
    "sensitivity": "Sensitivity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "net_benefit": "Net benefit",
}
DECIMALS = {"auc": 3, "rmse": 2, "mae": 2}  # every other metric is a percentage
DECIMALS |= {"brier": 3, "calibration_slope": 2, "calibration_intercept": 2, "net_benefit": 3}
MAIN = {"binary": "auc", "three-class": "macro_f1", "mmse": "rmse"}  # the metric of each task that verdicts use

# Only what could act as markup, so that "sep_conv_3x3", "p < 0.05" and "[71.0, 91.2]" stay readable in a terminal.
MARKUP = re.compile(r"[\\|`*~$]|<(?=\S)|&(?=#?\w+;)|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])")
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"±": r"$\pm$", "λ": r"$\lambda$", "α": r"$\alpha$", "≥": r"$\geq$", "≤": r"$\leq$", "−": "$-$"}
)


def figure(metric_name: str, value: float | None, sign: str = "", more: int = 0) -> str:
    """Format one value of a metric. Those of ``DECIMALS`` are shown as they are, and the others as percentages.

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


def one_line(text: str) -> str:
    """Return ``text`` without line breaks and the other characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text).strip()


def escaped(text: str) -> str:
    """Return ``text`` so that Markdown shows it as it is."""
    return MARKUP.sub(lambda match: f"\\{match[0]}", one_line(text))


def _latex(text: str) -> str:
    return one_line(text).translate(LATEX)


@dataclass
class Table:
    """A table of text, with a title, the columns' headings, the rows, and notes that go underneath."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        """Return the table as Markdown, with columns that are aligned for reading in a terminal."""
        header, *body = rows = [[escaped(text) for text in row] for row in (self.columns, *self.rows)]
        widths = [max(3, *map(cell_len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "".join(f"| {text}{' ' * (width - cell_len(text))} " for text, width in zip(row, widths, strict=True)) + "|"
            for row in (header, ["-" * width for width in widths], *body)
        ]
        return "\n\n".join([f"### {escaped(self.title)}", "\n".join(lines), *map(escaped, self.notes)]) + "\n"

    def by_source(self) -> list[Table]:
        """Return a table of our own rows and one of any published ones, each with its main metric first."""
        if "Source" not in self.columns:
            return [self]
        first = {HEADINGS[one]: rank for rank, one in enumerate((*MAIN.values(), "recall", "specificity"))}
        place = self.columns.index("Source")
        metrics = sorted(range(place + 1, len(self.columns)), key=lambda n: first.get(self.columns[n], len(first)))
        theirs = [row for row in self.rows if row[place].startswith("published")]
        ours = [row for row in self.rows if row not in theirs]

        def part(title: str, rows: list[list[str]], places: list[int], notes: list[str]) -> Table:
            return Table(title, [self.columns[n] for n in places], [[row[n] for n in places] for row in rows], notes)

        stated = [n for n in metrics if any(row[n] != MISSING for row in theirs)]
        published = part("Published results", theirs, [0, place, *stated], self.notes[1:])
        return [part(self.title, ours, [0, *metrics], self.notes[:1]), *[published] * bool(theirs)]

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

    def write(self, stem: Path, latex: Table | None = None) -> None:
        """Write the table to the path ``stem`` with .md, .csv and .tex added. The last holds ``latex``, if given."""
        for suffix, text in (("md", self.markdown()), ("csv", self.csv()), ("tex", (latex or self).latex())):
            write_text(stem.with_name(f"{stem.name}.{suffix}"), text)
