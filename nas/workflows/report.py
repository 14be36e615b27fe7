"""dementia-nas report: a run as one HTML page."""

from pathlib import Path

from experiments.files import write_text
from nas.reporting.report import render_report
from search_spaces.errors import InputError


def run(folder: Path, out: Path | None) -> None:
    """Write the page and print its path. ``out`` is an .html file or a folder, by default the run's own."""
    page, path = render_report(folder), out or folder
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        path /= "report.html"
    try:
        write_text(path, page)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    print(path)
