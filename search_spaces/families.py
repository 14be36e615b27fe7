"""Groups a genotype's members into families, by which a large ensemble is described. Loads without torch.

A family holds the members that read one source, such as every layer of an encoder. The trained networks are one more.
"""

from collections import Counter
from typing import NamedTuple

from search_spaces.branches.base import Branch, EncoderBranch, without_folders
from search_spaces.genotype import Genotype, Member

TRAINED = "trained"
FEW_MEMBERS = 6  # that can be described one by one


class Family(NamedTuple):
    """The members of a genotype that read one source.

    Attributes:
        name: A short name that gives away no local path.
        shares: Each member's share of the genotype's weight, by its number from 0, with the heaviest first.
        parts: Each of those members in a few words, in the same order.
    """

    name: str
    shares: dict[int, float]
    parts: list[str]

    @property
    def weight(self) -> float:
        """The family's share of the genotype's weight."""
        return sum(self.shares.values())

    @property
    def lines(self) -> list[str]:
        """A line for each member, with its weight if there are several."""
        pairs = zip(self.parts, self.shares.values(), strict=True)
        return self.parts if len(self.parts) == 1 else [f"{part} ({share:.0%})" for part, share in pairs]


def adds_up(genotype: Genotype) -> bool:
    """Return whether ``genotype`` is an ensemble whose log-odds, or score, is a weighted sum of its members'."""
    return len(genotype.members) > 1 and (genotype.mean_of == "logits" or genotype.task == "mmse")


def reads_by_family(genotype: Genotype) -> bool:
    """Return whether ``genotype`` is better described by its families than member by member."""
    count = len(genotype.members)
    return count > FEW_MEMBERS or (count > 1 and genotype.mean_of == "logits")


def how_combined(genotype: Genotype) -> str:
    """Say in a sentence how the members of ``genotype`` give its output."""
    averaged = "scores" if genotype.task == "mmse" else genotype.mean_of
    kind = "ridge regressions" if all(member.learner.kind == "ridge" for member in genotype.members) else "members"
    return f"The output is the weighted mean of the {averaged} of {len(genotype.members)} {kind}."


def families_of(genotype: Genotype) -> list[Family]:
    """Return the families of ``genotype``, with the heaviest first."""
    members, found = genotype.members, dict[str, Family]()
    total, branches = sum(one.weight for one in members), [b for m in members for b in m.architecture.branches.values()]
    names = _names(branches)
    for number, member in sorted(enumerate(members), key=lambda pair: -pair[1].weight):
        sources = " + ".join(names[_source(branch)] for branch in member.architecture.branches.values())
        name = TRAINED if member.learner.kind == "gradient" else sources
        family = found.setdefault(name, Family(name, {}, []))
        family.shares[number] = member.weight / total
        family.parts.append(_described(member, sources))
    return sorted(found.values(), key=lambda family: -family.weight)


def _source(branch: Branch) -> tuple[str, str]:
    """Return a short name for what ``branch`` reads, and the encoder's whole name if it reads one."""
    return (without_folders(branch.model), branch.model) if isinstance(branch, EncoderBranch) else (branch.name, "")


def _names(branches: list[Branch]) -> dict[tuple[str, str], str]:
    """Return the name of each source. Encoders whose folders have the same last name are told apart by letters."""
    sources = list(dict.fromkeys(map(_source, branches)))
    counts, seen, names = Counter(short for short, _ in sources), Counter[str](), {}
    for short, model in sources:
        shared = bool(model) and (counts[short] > 1 or short == TRAINED)
        names[short, model] = f"{short} ({chr(ord('a') + seen[short])})" if shared else short
        seen[short] += shared
    return names


def _described(member: Member, sources: str) -> str:
    model = member.architecture
    if member.learner.kind == "gradient":
        return f"a network on {sources}" + (f", {model.fusion.operator} fusion" if model.fusion else "")
    parts = []
    for branch in model.branches.values():
        lines = branch.describe()
        if isinstance(branch, EncoderBranch):  # whose first line is the family's name
            lines = [line.removeprefix("frozen, ") for line in reversed(lines[1:])]
        parts.append(", ".join(lines))
    return " + ".join(parts)
