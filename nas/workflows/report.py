"""The workflow of ``dementia-nas report``, which writes a run as one HTML page."""

from collections.abc import Sequence
from pathlib import Path

from experiments.files import write_bytes
from experiments.runs.paths import REPORT
from experiments.stamps import check_replaceable, stamped
from nas.reporting.report import render_report
from nas.workflows.purpose import prevalence_of
from search_spaces.errors import InputError


def run(folder: Path, out: Path | None, by: Sequence[str] = (), prevalence: float | None = None) -> Path:
    """Write the report, and return its path.

    Args:
        folder: The run folder.
        out: An .html file, or a folder for report.html. Without it, the page goes into the run folder.
        by: The columns by which results are given, beside sex and age.
        prevalence: The share of cases at which predictive values are given, if not the run's own.
    """
    path = out or folder
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        path /= REPORT
    check_replaceable(path)
    page = render_report(folder, by, prevalence_of(prevalence))
    try:
        write_bytes(path, stamped(page.encode()), public=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    return path
