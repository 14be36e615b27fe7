"""A whole model as a block diagram, with a row of blocks for each member."""

import textwrap

from matplotlib.figure import Figure

from nas.reporting.plots.diagram import INNER, INPUT, OUTPUT, arrow, box, sheet
from nas.reporting.plots.style import BLACK, styled
from search_spaces.genotype import Genotype, Member

SIZE, GAP, MARGIN = (2.1, 1.25), 0.45, 0.12
TASKS = {"binary": "two classes", "three-class": "three classes", "mmse": "MMSE"}
MOST_MEMBERS = 12  # that are drawn, the heaviest first


def _stages(member: Member) -> list[tuple[str, list[list[str]]]]:
    """Return the columns of one member's row: a colour, and the lines of each box."""
    model, network = member.architecture, member.learner.kind == "gradient"
    branches = [
        [branch.modality.capitalize(), *branch.describe()]
        + [f"projected to {branch.projection}"] * bool(network and branch.projection)
        for branch in model.branches.values()
    ]
    stages = [(INPUT, branches)]
    if fusion := model.fusion:
        mine = [f"MINE, λ = {fusion.mine_weight:.3g}"] * bool(fusion.mine_weight)
        stages.append((INNER, [["Fusion", fusion.operator, f"width {fusion.width}, out {fusion.out}", *mine]]))
    hidden = f"hidden layer of {model.head.width}" if model.head.width else "linear"
    head = ["Head", hidden] + [f"dropout {model.head.dropout:.2g}"] * bool(model.head.dropout)
    linear = ["Ridge regression" if model.task == "mmse" else "Logistic regression"]
    return [*stages, (OUTPUT, [[*(head if network else linear), TASKS[model.task]]])]


@styled()
def architecture_figure(genotype: Genotype, note: str) -> Figure:
    """Draw the members of ``genotype``, with ``note`` beneath them."""
    members, total = list(enumerate(genotype.members, 1)), sum(member.weight for member in genotype.members)
    if len(members) > MOST_MEMBERS:
        note = f"The {MOST_MEMBERS} heaviest of {len(members)} members. {note}"
        members = sorted(members, key=lambda pair: -pair[1].weight)[:MOST_MEMBERS]
    rows = [_stages(member) for _, member in members]
    for (number, member), stages in zip(members, rows, strict=True) if len(rows) > 1 else ():
        stages[-1][1][0].append(f"member {number}, weight {member.weight / total:.2f}")
    step, columns = SIZE[1] + MARGIN, max(map(len, rows))
    heights = [len(stages[0][1]) * step + MARGIN for stages in rows]
    figure, axes = sheet(columns * (SIZE[0] + GAP) - GAP + 2 * MARGIN, sum(heights), note)
    for place, stages in enumerate(rows):
        middle = sum(heights[:place]) + heights[place] / 2
        for column, (colour, boxes) in enumerate(stages):
            right = MARGIN + column * (SIZE[0] + GAP) + SIZE[0]
            for row, lines in enumerate(boxes):
                offset = (row - (len(boxes) - 1) / 2) * step
                wrapped = (textwrap.fill(line, 28, max_lines=2, placeholder="…") for line in lines)
                box(axes, (right - SIZE[0] / 2, middle + offset), SIZE, "\n".join(wrapped), colour, 8.5)
                if column < len(stages) - 1:
                    end = right + GAP, middle + offset / 3
                    arrow(axes, (right, middle + offset), (right, right + GAP - 0.12), end, BLACK)
    return figure
