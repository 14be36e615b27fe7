"""The workflow of ``dementia-nas plot``, which draws the figures of a genotype or a run."""

from pathlib import Path

from experiments.console import say
from experiments.runs.saved import open_run
from nas.reporting.plots import plot_genotype, plot_run
from search_spaces.genotype import read_genotype


def run(path: Path, out: Path | None) -> list[Path]:
    """Write the figures, and return their paths.

    Args:
        path: A genotype or a run folder.
        out: The folder for the figures. Without it, they go into the run folder or beside the genotype.
    """
    if not path.is_dir():
        return plot_genotype(read_genotype(path), out or path.parent)
    open_run(path).verify()
    if not (written := plot_run(path, out)):
        say(f"{path}: nothing to draw: it has no genotype, and too few labelled test speakers")
    return written
