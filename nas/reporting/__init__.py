"""Figures and the HTML report, drawn from the files of a run."""
