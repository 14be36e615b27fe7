"""The teacher's loss of every student that a search tried, against its cost."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments.runs.saved import read_log
from nas.reporting.plots.style import BLACK, COLOURS, GREY, MARKERS, ORANGE, chart, styled


@styled()
def students_figure(path: Path, note: str) -> Figure:
    """Draw the students.csv at ``path``, above ``note``."""
    students = read_log(path, ["trial"], ["multiply_adds", "loss"]).sort_values("multiply_adds")
    note += ". Each point is a pair of cells after a short teaching, scored on speakers who did not teach."
    figure = chart(6.6, 3.9, "Loss against cost", note)
    axes = figure.subplots()
    axes.step(students["multiply_adds"], students["loss"].cummin(), GREY, where="post", lw=1, label="Best at that cost")
    for place, (trial, rows) in enumerate(students.groupby("trial")):
        marker, colour = MARKERS[place % len(MARKERS)], COLOURS[place % len(COLOURS)]
        label = f"Trial {trial}" if students["trial"].nunique() <= len(MARKERS) else None
        axes.plot(rows["multiply_adds"], rows["loss"], marker, color=colour, label=label)
    best = students.loc[students["loss"].idxmin()]
    axes.plot(best["multiply_adds"], best["loss"], "*", color=ORANGE, mec=BLACK, mew=0.6, ms=13, label="Chosen")
    axes.set(xlabel="Millions of multiply-adds for a second of speech", ylabel="Teacher's loss")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
