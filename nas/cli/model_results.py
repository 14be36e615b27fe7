"""Prints the results of ``predict`` and ``explain``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from experiments.corpus.formats.spreadsheet import csv_text
from experiments.evaluation.tables import one_line

if TYPE_CHECKING:
    from nas.explanation.explain import Explanation
    from nas.workflows.predict import Predictions


def print_predictions(result: Predictions, as_json: bool) -> None:
    """Print ``result`` as a line for one recording and as CSV for a corpus, or else ``as_json``."""
    rows = result.table.to_dict("records")
    about: dict[str, object] = {"synthetic": True} if result.synthetic else {}
    if as_json:
        rows = [
            row | {name: row.get(name) for name in ("decision", "threshold")} | about | {"warnings": own}
            for row, own in zip(rows, result.table.attrs["row_warnings"], strict=True)
        ]
        print(json.dumps(rows[0] if result.single else rows, indent=2))
    elif result.single:
        (row,) = rows
        values = [f"{name} {value:.3f}" for name, value in row.items() if name.startswith(("probab", "prediction"))]
        at = f" at a threshold of {row['threshold']:.3g}" if "threshold" in row else ""
        values += [f"so {one_line(row['class_name'])}{at}"] if "class_name" in row else []
        print(f"{row['id']}: {', '.join(values)}{' (synthetic demo)' * result.synthetic}")
        if "transcript" in row:
            print(f"Transcript ({row['transcript_source']}): {one_line(row['transcript'])}")
    else:
        print(csv_text([list(result.table), *(map(str, row.values()) for row in rows)]), end="")


def print_explanation(found: Explanation, page: Path, as_json: bool) -> None:
    """Print the path of the ``page``, or else the whole explanation ``found`` too, ``as_json``."""
    if not as_json:
        print(page)
        return
    about = {"warnings": found.warnings, "automatic_text": found.automatic, "page": str(page)}
    print(json.dumps({**found.prediction, "output": found.output, **_findings(found), **about}, indent=2))


def _findings(found: Explanation) -> dict[str, object]:
    maps = {name: values.tolist() for name, values in found.maps.items() if name != "grad_cam"}
    listed = {
        "families": [one._asdict() for one in found.families],
        "measures": [
            one._asdict() | {"range": one.range and one.range.model_dump(), "position": one.position}
            for one in found.markers
        ],
        "members": [{"weight": share, **_findings(member)} for share, member in found.members],
    }
    total = {"start": found.start, "value": found.value} if found.families else {}
    return (found.words._asdict() if found.words else {}) | maps | total | {k: v for k, v in listed.items() if v}
