"""Figures for a paper, drawn from a run's files alone."""

from nas.reporting.plots.charts import plot_bars, plot_scatter, plot_series
from nas.reporting.plots.runs import plot_genotype, plot_run

__all__ = ["plot_bars", "plot_genotype", "plot_run", "plot_scatter", "plot_series"]
