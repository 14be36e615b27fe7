"""A whole model as a block diagram, with a row of blocks for each member, or for each family of an ensemble."""

import textwrap

from matplotlib.figure import Figure

from nas.reporting.plots.diagram import INNER, INPUT, OUTPUT, arrow, box, sheet
from nas.reporting.plots.style import BLACK, styled
from search_spaces.families import Family, families_of, how_combined, reads_by_family
from search_spaces.genotype import Genotype, Member

SIZE, GAP, MARGIN = (2.1, 1.25), 0.45, 0.12
TASKS = {"binary": "two classes", "three-class": "three classes", "mmse": "a score"}
FAMILY_WIDTH, LINE, MOST_LINES = 4.4, 0.17, 6  # the last is of members that a family's box lists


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
    linear = ["Ridge regression" if model.task == "mmse" or member.learner.kind == "ridge" else "Logistic regression"]
    return [*stages, (OUTPUT, [[*(head if network else linear), TASKS[model.task]]])]


def _listed(family: Family) -> list[str]:
    lines = [textwrap.shorten(line, 70, placeholder="…") for line in family.lines]
    if len(lines) <= MOST_LINES:
        return lines
    rest = list(family.shares.values())[MOST_LINES - 1 :]
    return [*lines[: MOST_LINES - 1], f"and {len(rest)} more ({sum(rest):.0%})"]


def _by_family(genotype: Genotype, note: str) -> Figure:
    """Draw a box for each family, with an arrow to the output that is as thick as the family is heavy."""
    families, left = families_of(genotype), MARGIN + FAMILY_WIDTH + 1.5
    heights = [(len(_listed(family)) + 1) * LINE + 0.16 for family in families]
    height = max(sum(heights) + MARGIN * len(heights), SIZE[1] + MARGIN) + MARGIN
    (figure, axes), top, right = sheet(left + SIZE[0] + MARGIN, height, note), MARGIN, MARGIN + FAMILY_WIDTH
    for place, (family, own) in enumerate(zip(families, heights, strict=True)):
        box(axes, (MARGIN + FAMILY_WIDTH / 2, top + own / 2), (FAMILY_WIDTH, own), "", INPUT, 8.5)
        axes.text(MARGIN + 0.1, top + 0.17, family.name[:45], va="center", weight="bold", zorder=4)
        axes.text(right - 0.1, top + 0.17, f"{family.weight:.0%}", va="center", ha="right", weight="bold", zorder=4)
        for row, line in enumerate(_listed(family), 1):
            axes.text(MARGIN + 0.1, top + 0.17 + row * LINE, line, va="center", fontsize=8, zorder=4)
        end = left, height / 2 + ((place + 0.5) / len(families) - 0.5) * (SIZE[1] - 0.15)
        arrow(axes, (right, top + own / 2), (right, left - 0.2), end, BLACK, 0.4 + 4 * family.weight)
        top += own + MARGIN
    lines = [*textwrap.wrap(how_combined(genotype), 26), f"({TASKS[genotype.task]})"]
    box(axes, (left + SIZE[0] / 2, height / 2), SIZE, "\n".join(lines), OUTPUT, 9)
    return figure


@styled()
def architecture_figure(genotype: Genotype, note: str) -> Figure:
    """Draw the members of ``genotype``, with ``note`` beneath them."""
    if reads_by_family(genotype):
        return _by_family(genotype, note)
    members, total = list(enumerate(genotype.members, 1)), sum(member.weight for member in genotype.members)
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
