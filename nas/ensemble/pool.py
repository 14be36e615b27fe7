"""The candidates of the `auto` space, in families. Loads without torch.

A candidate is ridge regression on one fixed vector. A family holds the candidates that come from one source, such as
every layer and pooling of an encoder.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from experiments.config.settings import Settings
from search_spaces.architecture import Architecture
from search_spaces.branches import BRANCHES, OWN_BRANCHES
from search_spaces.branches.base import Branch, without_folders
from search_spaces.branches.choosing import switch_of
from search_spaces.branches.markers.catalogue import SPEECH_FAMILIES
from search_spaces.encoders import pretrained
from search_spaces.encoders.families import family_of
from search_spaces.genotype import Member
from search_spaces.learners import Ridge

SPEECH_POOLINGS = ("mean", "statistics", "max")
TEXT_POOLINGS = ("mean", "cls")


class Candidate(NamedTuple):
    """One model that may join the ensemble.

    Attributes:
        family: The name of its family.
        member: Its architecture and learner.
        layer: The layer that it reads, which is a number or "all", if it reads an encoder.
        pooling: How that layer is pooled.
        trial: The number of its trial, if it is a trained network.
    """

    family: str
    member: Member
    layer: int | str | None = None
    pooling: str | None = None
    trial: int | None = None

    @property
    def broad(self) -> bool:
        """Whether it reads the whole of its family: all layers under the usual pooling, or all the markers."""
        usual = "statistics" if self.member.architecture.modalities == "speech" else "mean"
        return self.name == "markers, all" or (self.layer == "all" and self.pooling == usual)

    @property
    def name(self) -> str:
        """The candidate in a few words."""
        if self.trial is not None:
            return f"trial {self.trial}"
        if markers := self.member.architecture.branches.get("markers"):
            return f"markers, {markers.family}"  # type: ignore[attr-defined]
        layer = "all layers" if self.layer == "all" else f"layer {self.layer}"
        return self.family if self.layer is None else f"{self.family}, {layer}, {self.pooling}"


@dataclass(frozen=True)
class Pool:
    """What an `auto` search reads.

    Attributes:
        speech_models: The speech encoders.
        text_models: The text encoders.
        trains: Whether trials of the `fusion` space add trained networks.
        minutes: How long those trials may take, or None if only their number limits them.
        taught: The taught cells that are a family, if there are any.
    """

    speech_models: tuple[str, ...]
    text_models: tuple[str, ...]
    trains: bool = False
    minutes: float | None = None
    taught: Branch | None = None

    def families(self, settings: Settings, given: Collection[str]) -> dict[str, Branch]:
        """Return the branch of each family by its name, under the ``settings`` of which the user set ``given``."""

        def varied(name: str, **changes: Any) -> Branch:
            return settings.branch(name).model_copy(update=changes)  # type: ignore[no-any-return]

        added = [settings.branch(name) for name, branch in BRANCHES.items() if branch not in OWN_BRANCHES]
        names = _names([*self.speech_models, *self.text_models])
        found = {  # Text comes first, since it is quick and its faults should not wait for a speech encoder.
            **({"columns": settings.branch("columns")} if settings.branch("columns").names else {}),
            **{names[model]: varied("text", model=model, tuned_layers=0) for model in self.text_models},
            "tfidf": settings.branch("tfidf"),
            "language": settings.branch("language"),
            **{branch.name: branch for branch in added if branch.fixed},
            "markers": settings.branch("markers"),
            **{names[model]: varied("ssl", model=model, tuned_layers=0) for model in self.speech_models},
            **({self.taught.name: self.taught} if self.taught else {}),
        }
        heard = {"columns", *(("speech", "text") if settings.modalities == "both" else (settings.modalities,))}
        off = {name for name in BRANCHES if switch_of(name) in given and name not in settings.switches}
        return {name: branch for name, branch in found.items() if branch.modality in heard and branch.name not in off}

    def points(self, settings: Settings, given: Collection[str]) -> Iterator[dict[str, Any]]:
        """Yield the flat ``settings`` of a candidate of each family, which show whether those ``given`` are read."""
        flat = settings.flat() | {switch_of(name): "off" for name in settings.switches}
        flat |= {"learner": "ridge", "speech.tuned_layers": 0, "text.tuned_layers": 0}
        flat |= {} if "speech.layer_mix" in given else {"speech.layer_mix": "single"}
        for branch in self.families(settings, given).values():
            switch = {switch_of(branch.name): "instead"} if branch.optional and branch.name != "ssl" else {}
            yield flat | {"modalities": branch.modality} | switch

    def candidates(self, settings: Settings, given: Collection[str]) -> list[Candidate]:
        """Return every candidate under ``settings``. A layer or a pooling among those ``given`` is the only one."""
        return [
            Candidate(family, _ridge(variant, settings), layer, pooling)
            for family, branch in self.families(settings, given).items()
            for variant, layer, pooling in _variants(branch, given)
        ]


def _names(models: list[str]) -> dict[str, str]:
    """Return a short name for each model that gives away no local path, and is no other family's."""
    taken, names = {*BRANCHES, "trained"}, {}
    for model in models:
        short = without_folders(model)
        names[model] = next(name for n in range(len(taken) + 1) if (name := short + f"-{n + 1}" * bool(n)) not in taken)
        taken.add(names[model])
    return names


def _ridge(branch: Branch, settings: Settings) -> Member:
    return Member(architecture=Architecture(task=settings.task, branches={branch.name: branch}), learner=Ridge())


def _variants(branch: Any, given: Collection[str]) -> list[tuple[Branch, int | str | None, str | None]]:
    """Return the branch at each layer and pooling, with those two. A branch without layers is its only variant."""
    layers: list[tuple[Any, dict[str, Any]]]
    if branch.name == "ssl":
        section, poolings = "speech", list(SPEECH_POOLINGS)
        each = [branch.layer] if "speech.layer" in given else range(family_of(branch.model).depth + 1)
        layers = [(n, {"layer_mix": "single", "layer": n}) for n in each]
        layers += [] if "speech.layer" in given else [("all", {"layer_mix": "all"})]
        if "speech.layer_mix" in given and branch.layer_mix == "last":
            layers = [("last", {})]
        elif "speech.layer_mix" in given:
            layers = [one for one in layers if one[1]["layer_mix"] == branch.layer_mix] or layers
    elif branch.name == "text":
        section, poolings = "text", list(TEXT_POOLINGS)
        depth = pretrained.config(branch.model, "--text-model").num_hidden_layers
        layers = [(n, {"layer": n}) for n in ([branch.layer] if "text.layer" in given else [*range(depth + 1), "all"])]
    elif branch.name == "markers" and "markers.family" not in given:
        return [(branch.model_copy(update={"family": family}), None, None) for family in ("all", *SPEECH_FAMILIES)]
    else:
        return [(branch, None, None)]
    if f"{section}.pooling" in given and branch.pooling in poolings:
        poolings = [branch.pooling]
    return [
        (branch.model_copy(update={"pooling": pooling, **changes}), layer, pooling)
        for pooling, (layer, changes) in product(poolings, layers)
        if (layer, pooling) != (0, "cls")  # which is the same vector for every transcript
    ]
