"""dementia-nas plot: the figures of a genotype or a run."""

from pathlib import Path

from experiments.console import say
from nas.reporting.plots import plot_genotype, plot_run
from search_spaces.genotype import read_genotype


def run(path: Path, out: Path | None) -> None:
    """Write the figures into ``out``, or else into the run folder or beside the genotype, and print their paths."""
    written = plot_run(path, out) if path.is_dir() else plot_genotype(read_genotype(path), out or path.parent)
    if not written:
        say(f"{path}: nothing to draw: it has no genotype, and too few labelled test speakers")
    for file in written:
        print(file)
