"""Renders an explanation as one HTML page."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from experiments.runs.model_card import NOTICE
from experiments.runs.reference import FEWEST_SPEAKERS
from nas.explanation.explain import Explanation
from nas.explanation.markers import Reading
from nas.reporting.plots.style import BLUE, GREY, RED, chart, styled, whole_ticks
from nas.reporting.report.page import embedded
from search_spaces.genotype import Genotype, Member

LEADING = 6  # the markers of largest effect, which are shown before the folded tables of all
STRONG = 0.5  # in log-odds or points: the least effect that is drawn at full strength
TITLES = {
    "chunks": "The output from each chunk of speech alone",
    "time": "Attention over time",
    "tokens": "Attention over the transcript's tokens",
    "layers": "Weights of the speech encoder's layers",
    "modalities": "The fusion's weights for the modalities",
}
ITEMS = {"tokens": "Token", "layers": "Layer"}


def _sentence(text: str) -> str:
    return text.removeprefix("the ")[0].upper() + text.removeprefix("the ")[1:]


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
            axes.set(xlim=(0, 1), xlabel="Weight")
        elif name == "chunks":
            starts, level = np.arange(len(values)) * found.chunk_seconds, found.value if found.families else 0
            widths, colours = np.diff(starts, append=found.seconds), [RED if v > level else BLUE for v in values]
            axes.bar(starts, values - level, 0.97 * widths, level, align="edge", color=colours)
            axes.set(xlabel="Seconds", ylabel=textwrap.fill(_sentence(found.output), 18), xlim=(0, found.seconds))
            low, high = axes.get_ylim()
            axes.set_ylim(min(low, level - STRONG), max(high, level + STRONG))
            if found.families:
                axes.axhline(level, color=GREY, lw=0.8)
                axes.set_title("The output if the speech encoders hear one chunk alone, against that for all of them")
        elif name == "time":
            axes.stairs(values * len(values), np.linspace(0, found.seconds, len(values) + 1), fill=True, color=GREY)
            axes.set(xlabel="Seconds", ylabel="Times uniform", xlim=(0, found.seconds))
        else:
            axes.bar(np.arange(len(values)) + 1, values, color=GREY)
            axes.set(xlabel=ITEMS.get(name, "Measure"), ylabel="Weight" if name in ITEMS else "Effect")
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
    largest = max(map(abs, found.words.attributions), default=0) if found.words else 0
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"number": _number, "signed": _signed, "place": _place}
    template = files("nas.explanation").joinpath("explanation.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        _markers(found.markers),
        found=found,
        name=name,
        source=source,
        notice=NOTICE,
        parts=list(_parts(found, source, genotype)),
        largest=largest,
        strong=STRONG,
        group="training speakers" if genotype.task == "mmse" else "controls",
    )


def _parts(found: Explanation, source: str, genotype: Genotype) -> Iterator[dict[str, Any]]:
    """Yield the sections that hold figures. Members that add up share one, and what else they have is folded away."""

    def part(title: str, own: Explanation, member: Member | None, folded: bool = False) -> dict[str, Any]:
        model = member.architecture if member else None
        tabled = [name for name, branch in model.branches.items() if hasattr(branch, "columns")] if model else []
        maps = {name: values for name, values in own.maps.items() if name not in tabled + ["chunks"] * folded}
        figure, fusion = _figure(replace(own, maps=maps), source), model.fusion if model else None
        return {
            "title": title,
            "image": figure and embedded(figure, "The model's response over time, and its attention", "png"),
            "unweighted": fusion.operator if fusion and "modalities" not in maps else None,
            "folded": folded,
        }

    if not found.members:
        yield part("Speech and attention", found, genotype.members[0])
    elif len(found.maps.get("chunks", ())) > 1:
        yield part("Speech over time", found, None)
    for number, ((share, own), member) in enumerate(zip(found.members, genotype.members, strict=False), 1):
        title = f"Member {number} ({', '.join(member.architecture.branches)}), {share:.0%} of the weight"
        yield part(title, own, member, folded=bool(found.families))


def _markers(markers: tuple[Reading, ...]) -> dict[str, Any]:
    """Return what the page says of the ``markers``."""
    by_family: dict[str, list[Reading]] = {}
    for one in markers:
        by_family.setdefault(one.family, []).append(one)
    moving = sorted((one for one in markers if one.value is not None and one.effect), key=lambda m: -abs(m.effect or 0))
    positions = [one.position for one in markers if one.position]
    speakers = max((one.range.speakers for one in markers if one.range), default=0)
    return {
        "by_family": by_family,
        "leading": moving[:LEADING] if len(markers) > 2 * LEADING else [],
        "ranged": speakers > 0,
        "speakers": speakers,
        "compared": len(positions),
        "outside": len(positions) - positions.count("within"),
        "fewest": FEWEST_SPEAKERS,
    }


def _number(value: float | str) -> str:
    """Return a category as it is, and a number in three significant digits, without an exponent or a lost unit."""
    if isinstance(value, str):
        return value
    return f"{value:.0f}" if abs(value) >= 1000 else np.format_float_positional(value, 3, False, False, "-")


def _signed(value: float) -> str:
    return f"{round(value, 2) + 0.0:+.2f}"


def _place(marker: Reading) -> float:
    """Return where the value of ``marker`` lies on its bar, which is 120 wide and has the range from 40 to 80."""
    assert marker.range and isinstance(marker.value, float)
    if marker.range.high == marker.range.low:
        return {"below": 4, "within": 60, "above": 116}[str(marker.position)]
    return round(np.clip(40 + 40 * (marker.value - marker.range.low) / (marker.range.high - marker.range.low), 4, 116))
