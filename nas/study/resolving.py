"""Resolves a request into the dimensions of a plan, and checks that plan. Loads without torch."""

from dataclasses import replace
from typing import Any

from experiments.config.presets import Preset
from experiments.config.search import STRATEGIES
from experiments.config.settings import catalogue, inactive
from nas.extras import require
from nas.study.plan import Plan
from nas.study.request import Request, added_branches
from search_spaces.architecture import ADDED_OPERATORS
from search_spaces.branches.choosing import in_use, sections, switch_of
from search_spaces.dimensions import Range, Space, extremes, including, nearest
from search_spaces.errors import InputError
from search_spaces.rules import first_fault, whole_key
from search_spaces.spaces import SPACES

# A dimension's place seeds its draws and is part of a run's record, so a stored study resumes only in this order.
_DRAWN_IN_ORDER = (
    "ssl.model", "ssl.pooling", "ssl.layer_mix", "speech.model", "speech.pooling", "speech.layer_mix",
    "speech.tuned_layers", "text.tuned_layers", "fusion.operator", "training.schedule", "training.augment",
    "speech.image.window", "search.strategy",
)  # fmt: skip


def with_ridge(request: Request) -> Request:
    """Return ``request`` with the ridge learner, if taught cells are all that it reads and so nothing needs fusing."""
    settings = request.settings
    alone = settings.kind == "taught" and settings.modalities == "speech" and "learner" not in request.fixed
    if not (alone and _may_be_ridge(request)):
        return request
    protocol = {} if request.fixed & {"training.protocol", "training.folds"} else {"training.protocol": "holdout"}
    return request._replace(settings=settings.changed({"learner": "ridge", **protocol}))


def resolved(request: Request) -> Plan:
    """Return the plan of ``request``, with a supernet for its dimensions where one was asked for and can be had."""
    declared = open_dimensions(request)
    plain = plan_of(request, declared, one_shot=False)
    if not request.settings.search.one_shot or _nni(plain):
        return plain
    # A dimension is narrowed to what a supernet can hold only if the supernet then chooses it.
    candidates = [key for key in declared if plain.rules(key).relax is not None]
    relaxed = plan_of(request, _narrowed(declared, candidates, plain, request.preset), one_shot=True).relaxed
    return plan_of(request, _narrowed(declared, relaxed, plain, request.preset), one_shot=True) if relaxed else plain


def open_dimensions(request: Request) -> Space:
    """Return the dimensions of the space, the preset and the plug-ins that ``request`` leaves open."""
    settings, flat = request.settings, request.settings.flat()
    declared = SPACES[request.preset.space] | request.preset.dimensions
    declared["fusion.operator"] = (*extremes(declared["fusion.operator"]), *ADDED_OPERATORS)
    for branch in added_branches(request.preset):
        declared |= {switch_of(branch.name): ("beside", "off")} if branch.name in settings.switches else {}
        declared |= {f"{branch.name}.{name}": dimension for name, dimension in branch.space.items()}
    if "learner" in declared and not _may_be_ridge(request):
        del declared["learner"]
    if request.preset.space != "joint":  # a space's encoder dimensions are for its main branch, unless it joins two
        declared = {key: d for key, d in declared.items() if not key.startswith("ssl.") or settings.kind == "ssl"}
    if settings.kind == "ssl":
        declared.pop(switch_of("ssl"), None)
    open_ones = {
        key: d for key, d in settings.addressed(declared).items() if d and key in flat and key not in request.fixed
    }
    return {key: including(dimension, flat[key]) for key, dimension in open_ones.items()}


def _may_be_ridge(request: Request) -> bool:
    """Return whether some trials may be ridge regression, which must not pass over anything that was asked for."""
    settings, asked = request.settings, request.fixed | request.custom.keys()
    flat = settings.flat()
    if request.preset.paper or settings.search.one_shot or any(key.endswith(".tuned_layers") for key in request.custom):
        return False
    if any(inactive(key, flat | {"learner": "ridge"}) and not inactive(key, flat) for key in asked):
        return False
    return all(settings.branch(branch.name).fixed for branch in in_use(flat).values())


def _narrowed(declared: Space, keys: Any, plan: Plan, preset: Preset) -> Space:
    """Return the dimensions as a supernet needs them in order to choose ``keys``.

    The first trial's own values, and what a paper states, are never given up for that.
    """
    narrowed, stated = dict(declared), plan.settings.addressed(preset.paper)
    for key in (key for key in keys if key in declared):
        rules, section, dimension = plan.rules(key), key.partition(".")[0], declared[key]
        if first_fault(conditions := rules.relax or (), plan.first, section):
            continue
        if not isinstance(dimension, Range):
            narrowed[key] = tuple(v for v in dimension if not first_fault(conditions, plan.first | {key: v}, section))
        needed = {whole_key(other, section): (value,) for other, value in rules.relax_with.items()}
        narrowed |= {other: value for other, value in needed.items() if other in declared and other not in stated}
    return narrowed


def plan_of(request: Request, declared: Space, one_shot: bool) -> Plan:
    """Return the plan of ``request`` with the ``declared`` dimensions and its own, and as ``one_shot`` or not.

    Settings that decide whether others apply are drawn first.
    """
    dimensions, known = declared | request.custom, catalogue(request.settings.kind)
    deciding = [key for key, setting in known.items() if setting.rules.decides and key not in _DRAWN_IN_ORDER]
    if not isinstance(dimensions.get("text.tuned_layers"), Range):  # whose end is all that the text model decides
        deciding.remove("text.model")
    order = ["modalities", "ssl_branch", *deciding, *_DRAWN_IN_ORDER, *dimensions]
    keys, flat = sorted(dimensions.keys() - request.fixed, key=order.index), request.settings.flat()
    first = {key: nearest(dimensions[key], flat[key]) for key in keys} | {"search.one_shot": one_shot}
    return Plan(
        request.preset.space,
        request.name,
        request.settings.changed(first, request.source),
        {key: dimensions[key] for key in keys},
        request.fixed | {f"space.{key}" for key in request.custom},
    )


def _nni(plan: Plan) -> str | None:
    return next((name for name in plan.values("search.strategy") if STRATEGIES[name].supernet == "nni"), None)


def check(plan: Plan, request: Request) -> None:
    """Refuse a ``plan`` that cannot work, or in which something of the ``request`` has no effect."""
    if plan.settings.kind == "taught" and (_nni(plan) or request.settings.search.one_shot):
        raise InputError(f"{_nni(plan) or '--one-shot'} learns from the labels, so it needs --teacher none")
    if nni := _nni(plan):
        require("nni", f"--strategy {nni}", "nni", "pytorch_lightning", "tianshou", "gym")
    if "search.one_shot" in request.fixed and request.settings.search.one_shot and not plan.relaxed:
        if nni:
            raise InputError(f"{nni} searches only cells, and cannot be combined with --one-shot")
        raise InputError("--one-shot has no effect: no fusion operator, pooling or layer is left for it to choose")
    if "search.clear_lead" in request.fixed and plan.values("search.selection") == ("perturbation",):
        raise InputError("search.clear_lead has no effect, because search.selection is perturbation")
    for name in plan.values("search.strategy"):
        if STRATEGIES[name].partial and plan.relaxed and not plan.searches_cells:
            raise InputError(f"{name} divides the channels of cells, and no cells are searched")
    for key in sorted(request.fixed | request.custom.keys()):
        if (reason := plan.inactive(key)) and not _of_other_modality(key, plan):
            raise InputError(f"{key} has no effect, because {reason}")
    plan.settings.checked(request.source)


def _of_other_modality(key: str, plan: Plan) -> bool:
    """A script that compares modalities may name both models every time. The printed plan says which are read."""
    branch = sections(plan.settings.kind).get(key.partition(".")[0])
    return bool(branch and key.endswith(".model") and not {"both", branch.modality} & set(plan.values("modalities")))


def trimmed(plan: Plan, epochs: int | None) -> Plan:
    """Return the ``plan`` within ``epochs``, and without the dimensions that no trial reads."""
    limits = {} if epochs is None else _limits(plan, epochs)
    dimensions = {key: d for key, d in plan.dimensions.items() if key not in limits and not plan.inactive(key)}
    settings = plan.settings.changed(limits, "--epochs")
    return replace(plan, settings=settings, dimensions=dimensions, given=plan.given | limits.keys())


def _limits(plan: Plan, epochs: int) -> dict[str, int]:
    limits = {} if plan.inactive("search.epochs") else {"search.epochs": epochs}
    if plan.teaching and not plan.pool:
        lengths = ("speech.teaching_epochs", "training.epochs")
        limits |= {
            key: min(epochs, plan.first[key]) for key in lengths if not (plan.inactive(key) or key in plan.given)
        }
    if not plan.searches_cells:
        if reason := plan.inactive("training.epochs"):
            raise InputError(f"--epochs has no effect, because {reason}")
        limits["training.epochs"] = epochs
    elif not plan.inactive("search.rank_epochs") and "search.rank_epochs" not in plan.given:
        limits["search.rank_epochs"] = min(epochs, plan.settings.search.rank_epochs) if limits else epochs
    return limits
