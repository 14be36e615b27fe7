"""Renders an explanation as one HTML page."""

from importlib.resources import files

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from experiments.runs.export import NOTICE
from nas.explanation.explain import Explanation
from nas.reporting.plots.style import BLUE, GREY, RED, chart, styled, whole_ticks
from nas.reporting.report.page import embedded
from search_spaces.genotype import Genotype

TITLES = {
    "chunks": "The output from each chunk of speech alone",
    "time": "Attention over time",
    "tokens": "Attention over the transcript's tokens",
    "layers": "Weights of the speech encoder's layers",
    "modalities": "The fusion's weights for the modalities",
}


@styled()
def _figure(found: Explanation, source: str) -> Figure | None:
    titles = TITLES | found.titles
    panels = [name for name in dict.fromkeys([*titles, *found.maps]) if name in found.maps and name != "grad_cam"]
    heights = [2, 2] * (found.spectrogram is not None) + [0.9 if name == "modalities" else 1.4 for name in panels]
    if not heights:
        return None
    figure = chart(9, 0.5 + sum(heights), "", f"A model trained on {source}. Time is that of the audio that it heard.")
    rows = iter(figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0])
    if found.spectrogram is not None:
        how = {"origin": "lower", "aspect": "auto", "extent": (0, found.seconds, 0, len(found.spectrogram))}
        cam, plain, marked = found.maps["grad_cam"], next(rows), next(rows)
        floor, reach = found.spectrogram.max() - 70, np.abs(cam).max() or 1
        figure.colorbar(plain.imshow(found.spectrogram, cmap="magma", vmin=floor, **how), label="dB")
        marked.imshow(found.spectrogram, cmap="gray", vmin=floor, **how)
        figure.colorbar(marked.imshow(cam, cmap="RdBu_r", vmin=-reach, vmax=reach, alpha=0.65, **how), label="Grad-CAM")
        plain.set(title="Log-Mel spectrogram", ylabel="Mel band")
        marked.set(
            title=f"Grad-CAM: red raises {found.output}, and blue lowers it", ylabel="Mel band", xlabel="Seconds"
        )
    for name, axes in zip(panels, rows, strict=True):
        values = found.maps[name]
        axes.set_title(titles.get(name, name))
        if name == "modalities":
            axes.bar_label(axes.barh(["text", "speech"], values[::-1], color=GREY), fmt="%.2f", padding=3)
            axes.set_xlim(0, 1)
        elif name == "chunks":
            starts, width = np.linspace(0, found.seconds, len(values), endpoint=False, retstep=True)
            axes.bar(starts, values, 0.97 * width, align="edge", color=[RED if v > 0 else BLUE for v in values])
            axes.set(xlabel="Seconds", xlim=(0, found.seconds))
        elif name == "time":
            axes.stairs(values * len(values), np.linspace(0, found.seconds, len(values) + 1), fill=True, color=GREY)
            axes.set(xlabel="Seconds", ylabel="Times uniform", xlim=(0, found.seconds))
        else:
            axes.bar(np.arange(len(values)) + 1, values, color=GREY)
            whole_ticks(axes.xaxis)
    return figure


def render_explanation(found: Explanation, name: str, source: str, genotype: Genotype) -> str:
    """Return the page for one recording.

    Args:
        found: The recording's explanation.
        name: The recording's id.
        source: What the model was trained on.
        genotype: The model.
    """
    parts = []
    for number, ((share, part), member) in enumerate(zip(found.members or [(1, found)], genotype.members, strict=True)):
        figure, fusion, names = (
            _figure(part, source),
            member.architecture.fusion,
            ", ".join(member.architecture.branches),
        )
        parts.append(
            {
                "title": f"Member {number + 1} ({names}), {share:.0%} of the weight"
                if found.members
                else "Speech and attention",
                "image": figure and embedded(figure, "The spectrogram, Grad-CAM and attention", "png"),
                "unweighted": fusion.operator if fusion and "modalities" not in part.maps else None,
            }
        )
    reach = max(map(abs, found.words.attributions), default=0) or 1 if found.words else 1
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = files("nas.explanation").joinpath("explanation.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        found=found, name=name, source=source, notice=NOTICE, parts=parts, reach=reach
    )
