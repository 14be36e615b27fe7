"""A whole model as a block diagram."""

import re
import textwrap

from matplotlib.figure import Figure

from nas.reporting.plots.diagram import INNER, INPUT, OUTPUT, arrow, box, sheet
from nas.reporting.plots.style import BLACK, styled
from search_spaces.genotype import Architecture, CellsSpeech, Image, SslSpeech, Text, TimmSpeech

SIZE, GAP, MARGIN = (2.1, 1.25), 0.45, 0.12
TASKS = {"binary": "two classes", "three-class": "three classes", "mmse": "MMSE"}


def without_folders(name: str) -> str:
    """A model may be named by a local path, which a figure that is shared must not give away."""
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1]


def _image(image: Image) -> str:
    return f"log-Mel windows of {image.window}" if image.window else "log-Mel image"


def _branch(branch: CellsSpeech | SslSpeech | TimmSpeech | Text) -> list[str]:
    if isinstance(branch, CellsSpeech):
        lines = [_image(branch.image), f"{branch.depth} cells, {branch.channels} channels"]
    elif isinstance(branch, TimmSpeech):
        lines = [_image(branch.image), without_folders(branch.model)]
    else:
        tuned = {0: "frozen", "all": "fine-tuned"}.get(branch.tuned_layers, f"top {branch.tuned_layers} tuned")
        lines = [without_folders(branch.model), f"{tuned}, {branch.pooling} pooling"]
    if isinstance(branch, SslSpeech):
        last = "last layer" if branch.last_layers == 1 else f"sum of the last {branch.last_layers} layers"
        mixes = {"last": last, "single": f"layer {branch.layer}", "weighted": "learned layer weights"}
        lines.append(mixes.get(branch.layer_mix, "TSAC over the layers"))
    return lines + [f"projected to {branch.projection}"] * bool(branch.projection)


def _stages(model: Architecture) -> list[tuple[str, list[list[str]]]]:
    """The diagram's columns: a colour, and the lines of each box."""
    branches = [("Speech", model.speech), ("Speech", model.ssl), ("Text", model.text)]
    stages = [(INPUT, [[name, *_branch(branch)] for name, branch in branches if branch is not None])]
    if fusion := model.fusion:
        mine = [f"MINE, λ = {fusion.mine_weight:.3g}"] * bool(fusion.mine_weight)
        stages.append((INNER, [["Fusion", fusion.operator, f"width {fusion.width}, out {fusion.out}", *mine]]))
    hidden = f"hidden layer of {model.head.width}" if model.head.width else "linear"
    dropout = [f"dropout {model.head.dropout:.2g}"] * bool(model.head.dropout)
    return [*stages, (OUTPUT, [["Head", hidden, *dropout, TASKS[model.task]]])]


@styled()
def architecture_figure(model: Architecture, note: str) -> Figure:
    stages = _stages(model)
    step, height = SIZE[1] + MARGIN, len(stages[0][1]) * (SIZE[1] + MARGIN) + MARGIN
    figure, axes = sheet(len(stages) * (SIZE[0] + GAP) - GAP + 2 * MARGIN, height, note)
    for column, (colour, boxes) in enumerate(stages):
        right = MARGIN + column * (SIZE[0] + GAP) + SIZE[0]
        for row, lines in enumerate(boxes):
            offset = (row - (len(boxes) - 1) / 2) * step
            wrapped = (textwrap.fill(line, 28, max_lines=2, placeholder="…") for line in lines)
            box(axes, (right - SIZE[0] / 2, height / 2 + offset), SIZE, "\n".join(wrapped), colour, 8.5)
            if column < len(stages) - 1:
                end = right + GAP, height / 2 + offset / 3
                arrow(axes, (right, height / 2 + offset), (right, right + GAP - 0.12), end, BLACK)
    return figure
