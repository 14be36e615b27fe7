import csv
import html
import io
import re

from markdown_it import MarkdownIt

from experiments.evaluation.metrics import METRICS
from experiments.evaluation.tables import HEADINGS, Table, cell, difference_cell, p_cell

ENTRY = {"mean": 0.8333, "std": 0.0132, "low": 0.71, "high": 0.912, "seeds": [0.82, 0.846]}
AWKWARD = ["a|b", "<b>x</b>", "*x* _y_ `z`", "[a](b)", "&amp; \\", "=1+1", "50% #1 {x}", "λ = 0.1", "sep_conv_3x3"]
TABLE = Table("A & B", ["System", "F1"], [[name, "83.3 ± 1.3 [71.0, 91.2]"] for name in AWKWARD], ["p < 0.05"])


def test_cells():
    assert cell("accuracy", ENTRY) == "83.3 ± 1.3 [71.0, 91.2]"
    assert cell("auc", ENTRY, interval=False) == "0.833 ± 0.013"
    assert cell("rmse", ENTRY | {"seeds": [0.8333], "low": None}) == "0.83"
    assert cell("auc", ENTRY | {"mean": None}) == "-"
    assert difference_cell("f1", {"difference": 0.042, "low": -0.031, "high": 0.118}) == "+4.2 [-3.1, +11.8]"
    assert [p_cell(p) for p in (0.00025, 0.0312, None)] == ["< 0.001", "0.031", "-"]
    assert {name for names in METRICS.values() for name in names} <= set(HEADINGS)


def test_markdown_is_aligned_and_renders_as_the_same_text():
    text = TABLE.markdown()
    assert len({len(line) for line in text.splitlines() if line.startswith("|")}) == 1
    assert all(plain in text for plain in ("sep_conv_3x3", "[71.0, 91.2]", "p < 0.05", "A & B"))
    cells = re.findall("<td>([^<]*)</td>", MarkdownIt().enable("table").render(text))
    assert [html.unescape(found) for found in cells] == [value for row in TABLE.rows for value in row]
    assert "| a b |" in Table("t", ["c"], [["a\nb"]]).markdown()


def test_csv_holds_no_formula():
    rows = list(csv.reader(io.StringIO(TABLE.csv())))
    assert [row[0] for row in rows] == ["System", *("'=1+1" if name == "=1+1" else name for name in AWKWARD)]


def test_latex_escapes_what_it_would_run():
    text = TABLE.latex()
    assert text.isascii()
    for escaped in (r"\caption{A \& B}", r"50\% \#1 \{x\}", r"\&amp; \textbackslash{}", r"$\lambda$", "\n{[}a{]}(b) &"):
        assert escaped in text


def test_write_keeps_dots_in_the_stem(tmp_path):
    TABLE.write(tmp_path / "new" / "table-0.1")
    written = {path.name: path.read_text(encoding="utf-8") for path in (tmp_path / "new").iterdir()}
    assert written == {"table-0.1.md": TABLE.markdown(), "table-0.1.csv": TABLE.csv(), "table-0.1.tex": TABLE.latex()}
