"""From a preset, a config file and options to a plan. Loads without torch.

They are first merged, then resolved into dimensions, and then checked.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from experiments.config.changes import SPEECH_MODEL, TEACHER, UNLABELLED, whole_path
from experiments.config.presets import Preset, default_preset, preset_named
from experiments.config.search import STRATEGIES
from experiments.config.settings import Settings, catalogue, inactive
from nas.ensemble.pool import Pool
from nas.extras import require
from nas.study.config_file import read_config
from nas.study.plan import Plan
from search_spaces.architecture import ADDED_OPERATORS
from search_spaces.branches import BRANCHES, OWN_BRANCHES
from search_spaces.branches.choosing import KIND, in_use, sections, switch_of
from search_spaces.dimensions import Dimension, Range, Space, extremes, including, nearest
from search_spaces.errors import InputError
from search_spaces.rules import first_fault, whole_key
from search_spaces.spaces import SPACES
from search_spaces.spec import unknown

# A dimension's place seeds its draws and is part of a run's record, so a stored study resumes only in this order.
_DRAWN_IN_ORDER = (
    "ssl.model", "ssl.pooling", "ssl.layer_mix", "speech.model", "speech.pooling", "speech.layer_mix",
    "speech.tuned_layers", "text.tuned_layers", "fusion.operator", "training.schedule", "training.augment",
    "speech.image.window", "search.strategy",
)  # fmt: skip
MOST_TRIALS = 1000  # of a search that only --minutes limits


class _Request(NamedTuple):
    """What the user asked for, on top of a preset."""

    name: str  # of the preset
    preset: Preset
    settings: Settings
    fixed: frozenset[str]  # the keys that were set, which leave the space
    custom: Space  # the config file's dimensions
    source: object  # what an error in them names


def make_plan(
    space: str | None,
    preset: str | None,
    demo: bool,
    changes: Mapping[str, Any],
    config: Path | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    corpus: Path | None = None,
) -> Plan:
    """Plan a search, or refuse options that cannot work or that would have no effect.

    Args:
        space: The search space. Without it, the preset's is used, or else auto for a corpus and darts_speech for the
            demo. Settings that only darts_speech has choose that space.
        preset: The starting point. Without it, the space's usual one is used.
        demo: Whether the corpus is the synthetic demo, whose presets are smaller.
        changes: Settings that are fixed, and so leave the space. The two encoders' may be lists. The teacher and
            the unlabelled recordings may be given under the names of their options.
        config: A file of more such settings, and of dimensions.
        epochs: The most epochs for any model that the search trains.
        minutes: How long the auto space may train networks.
        corpus: The path of the corpus, whose modalities the auto space then reads.
    """
    models = {key: _several(changes[key]) for key in (SPEECH_MODEL, "text.model") if key in changes}
    changes = {**changes, **{key: named[0] for key, named in models.items()}}
    teaching = _teaching(changes.pop(TEACHER, None), changes.pop(UNLABELLED, None))
    if teaching is not None and space is None and preset is None:
        space = "darts_speech"
    several = any(len(named) > 1 for named in models.values())
    if space is None and preset is None and (not demo or several or minutes is not None):
        suits = several or minutes is not None or _fits("auto", changes, config) or not _fits(None, changes, config)
        space = "auto" if suits else None
    if (space or preset_named(preset or "darts-demo").space) == "auto":
        request = _merged(space, preset, demo, changes, config)
        return _auto(request, models, epochs, minutes, corpus, teaching or {})
    if teaching:
        preset = _taught_preset(space, preset, demo)
    elif teaching is not None and (space == "fusion" or (preset and preset_named(preset).settings.kind != "cells")):
        raise InputError("--teacher none goes only with a space or a preset whose cells can learn from the labels")
    request = _merged(space, preset, demo, changes | (teaching or {}), config)
    if several or minutes is not None:
        raise InputError(f"only --space auto takes {'several encoders of one modality' if several else '--minutes'}")
    plan = _resolved(_with_ridge(request))
    _check(plan, request)
    return _trimmed(plan, epochs)


def _teaching(teacher: Any, unlabelled: Any) -> dict[str, Any] | None:
    """Return the settings of taught cells, which are empty for the teacher "none", or None if neither is given."""
    if str(teacher).lower() == "none" and teacher is not None:
        if unlabelled:
            raise InputError("--unlabelled has no effect, because without a teacher the cells learn from labels alone")
        return {}
    return {f"taught.{name}": v for name, v in (("teacher", teacher), ("unlabelled", unlabelled)) if v} or None


def _taught_preset(space: str | None, preset: str | None, demo: bool) -> str:
    if space == "fusion" or (preset and preset_named(preset).settings.kind != "taught"):
        where = f"the preset {preset}" if preset else "the fusion space"
        raise InputError(f"--teacher and --unlabelled are for taught cells, and {where} has none")
    return preset or default_preset(str(space), demo, taught=True)


def _several(named: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(whole_path(str(one)) for one in (named if isinstance(named, list | tuple) else [named])))


def _fits(space: str | None, changes: Mapping[str, Any], config: Path | None) -> bool:
    """Return whether the ``space``, or else darts_speech, has a use for all of these settings."""
    try:
        make_plan(space or "darts_speech", None, False, {"search.trials": 1, **changes}, config)
    except InputError:
        return False
    return True


def _auto(
    request: _Request,
    models: Mapping[str, tuple[str, ...]],
    epochs: int | None,
    minutes: float | None,
    corpus: Path | None,
    teaching: dict[str, Any],
) -> Plan:
    """Return the plan of the auto space, which runs trials only if it is given their number or their time."""
    settings, fixed, trains = request.settings, request.fixed, bool(minutes) or "search.trials" in request.fixed
    if settings.kind != "ssl" or settings.search.one_shot:
        raise InputError("the auto space has no cells or supernet. Use --space darts_speech, fusion or joint for them.")
    if unsettable := sorted((fixed | request.custom.keys()) & {"learner", "ridge.sharpness"}):
        raise InputError(f"{unsettable[0]} has no effect, because the auto space chooses it")
    if not trains and ((epochs is not None and not teaching) or request.custom):
        raise InputError(
            f"{f'the space of {request.source}' if request.custom else '--epochs'} has no effect, because the auto "
            "space trains networks only with --minutes or --trials. To search for cells, add --space darts_speech."
        )
    own = (settings.branch("ssl").model,) if "speech.model" in fixed else request.preset.speech_models
    speech, text = models.get(SPEECH_MODEL, own), models.get("text.model", (settings.branch("text").model,))
    changes: dict[str, Any] = {"speech.model": speech[0]}
    changes |= {"search.trials": MOST_TRIALS} if minutes and "search.trials" not in fixed else {}
    changes |= {} if trains else {"learner": "ridge"}
    unfixed = [switch_of(name) for name in settings.switches if not settings.branch(name).fixed]
    changes |= {switch: "off" for switch in unfixed if not trains and switch not in fixed}  # plug-ins' networks
    changes |= {} if trains or "training.protocol" in fixed else {"training.protocol": "holdout"}
    if corpus and "modalities" not in fixed and (found := _modalities_of(corpus, settings)) != "both":
        changes["modalities"], fixed = found, fixed | {"modalities"}
    request = request._replace(settings=settings.changed(changes), fixed=fixed)
    encoders: Space = {key: named for key, named in (("speech.model", speech), ("text.model", text)) if len(named) > 1}
    declared = _declared(request) | encoders if trains else {}
    plan = _plan(request._replace(fixed=fixed - encoders.keys()), declared, one_shot=False)
    plan = replace(plan, pool=Pool(speech, text, trains, minutes or None))
    _check(plan, request)
    if not teaching:
        return _trimmed(plan, epochs)
    if plan.settings.modalities not in ("both", "speech"):
        raise InputError(f"--teacher has no effect, because modalities is {plan.settings.modalities}")
    own_changes = {"seed": settings.seed, "task": settings.task, "modalities": "speech", "search.trials": 1, **teaching}
    member = make_plan(None, "darts-taught", False, own_changes, epochs=epochs)
    member = replace(member, settings=member.settings.model_copy(update={"data": settings.data}))
    return replace(_trimmed(plan, epochs if trains else None), member=member)


def _modalities_of(corpus: Path, settings: Settings) -> str:
    """Return what the corpus has. Where only some recordings have a modality, reading them will say which lack it."""
    from experiments.corpus.sources import list_corpus

    rows = list_corpus(corpus, settings.data).rows
    speech, text = any(row.audio for row in rows), any(row.transcript for row in rows)
    return "both" if speech == text else "speech" if speech else "text"


def _merged(
    space: str | None, preset: str | None, demo: bool, changes: Mapping[str, Any], config: Path | None
) -> _Request:
    if space is not None and space not in SPACES:
        raise unknown("space", space, list(SPACES))
    name = preset or default_preset(space or "darts_speech", demo)
    chosen = preset_named(name)
    if space not in (None, chosen.space):
        raise InputError(f"the preset {name} lies in the space {chosen.space}, not in {space}")
    filed, custom = read_config(config) if config else ({}, {})
    if KIND in custom:
        raise _unsearchable(KIND, config)
    source, places = config or "options", [config.parent] if config else []
    # What selects the branches comes first, since it decides what the other keys mean.
    joins = (filed | dict(changes)).get("fusion.operator") != "sequence_attention"  # which reads one branch a modality
    tried = {switch_of(branch.name): "beside" for branch in _added_branches(chosen) if joins}
    selecting = {key: value for key, value in (tried | filed | dict(changes)).items() if key == KIND or key in tried}
    selecting |= {key: value for key, value in (filed | dict(changes)).items() if key.endswith("_branch")}
    if switch_of(str(selecting.get(KIND))) in tried.keys() - filed.keys() - changes.keys():
        del selecting[switch_of(selecting[KIND])]
    start = chosen.settings.changed(selecting, "options" if selecting.keys() & changes.keys() else source)
    filed, custom, changes = (start.addressed(part) for part in (filed, custom, changes))
    if both := sorted(filed.keys() & custom.keys()):
        raise InputError(f"{config}: {both[0]} is both fixed and in the space")
    rest = {key: value for key, value in filed.items() if key not in selecting}
    settings = start.changed(rest, source).with_whole_paths(*places).changed(changes, "options").with_whole_paths()
    custom = {key: _typed(key, dimension, settings, source, places) for key, dimension in custom.items()}
    return _Request(name, chosen, settings, frozenset({*filed, *changes}), custom, source)


def _added_branches(preset: Preset) -> list[Any]:
    """Return the plug-ins' branches, which join every space. A paper's preset stays the paper's."""
    return [branch for branch in BRANCHES.values() if branch not in OWN_BRANCHES and not preset.paper]


def _unsearchable(key: str, source: object) -> InputError:
    return InputError(f"{source}: {key} cannot be searched, because it must be the same in every trial")


def _typed(key: str, dimension: Dimension, settings: Settings, source: object, places: list[Path]) -> Dimension:
    """Return a config file's dimension with its values validated, or refuse a setting that cannot be searched so."""
    found = catalogue(settings.kind).get(key)
    if found and found.rules.search == "never":
        raise _unsearchable(key, source)
    typed = [settings.changed({key: value}, source).flat()[key] for value in extremes(dimension)]
    assert found is not None
    if not isinstance(dimension, Range):
        return tuple(dict.fromkeys(whole_path(value, *places) if found.rules.names_model else value for value in typed))
    if found.rules.search == "choices" or not all(type(value) in (int, float) for value in typed):
        raise InputError(f"{source}: {key} takes only certain multiples or values, so give it a list of choices")
    return Range(low=typed[0], high=typed[-1], log=dimension.log)


def _with_ridge(request: _Request) -> _Request:
    """Return the request with the ridge learner, if taught cells are all that it reads and so nothing needs fusing."""
    settings = request.settings
    alone = settings.kind == "taught" and settings.modalities == "speech" and "learner" not in request.fixed
    if not (alone and _may_be_ridge(request)):
        return request
    protocol = {} if request.fixed & {"training.protocol", "training.folds"} else {"training.protocol": "holdout"}
    return request._replace(settings=settings.changed({"learner": "ridge", **protocol}))


def _resolved(request: _Request) -> Plan:
    """Return the plan with all its dimensions, and with a supernet for them where one was asked for and can be had."""
    declared = _declared(request)
    plain = _plan(request, declared, one_shot=False)
    if not request.settings.search.one_shot or _nni(plain):
        return plain
    # A dimension is narrowed to what a supernet can hold only if the supernet then chooses it.
    candidates = [key for key in declared if plain.rules(key).relax is not None]
    relaxed = _plan(request, _narrowed(declared, candidates, plain, request.preset), one_shot=True).relaxed
    return _plan(request, _narrowed(declared, relaxed, plain, request.preset), one_shot=True) if relaxed else plain


def _declared(request: _Request) -> Space:
    """Return the dimensions of the space, the preset and the plug-ins that the user has left open."""
    settings, flat = request.settings, request.settings.flat()
    declared = SPACES[request.preset.space] | request.preset.dimensions
    declared["fusion.operator"] = (*extremes(declared["fusion.operator"]), *ADDED_OPERATORS)
    for branch in _added_branches(request.preset):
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


def _may_be_ridge(request: _Request) -> bool:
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


def _plan(request: _Request, declared: Space, one_shot: bool) -> Plan:
    """Return the plan of these dimensions and the config file's, in which settings that decide come first."""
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


def _check(plan: Plan, request: _Request) -> None:
    if plan.settings.kind == "taught" and (_nni(plan) or request.settings.search.one_shot):
        raise InputError(f"{_nni(plan) or '--one-shot'} learns from the labels, so it needs --teacher none")
    if nni := _nni(plan):
        require("nni", f"--strategy {nni}", "nni", "pytorch_lightning", "tianshou", "gym")
    if "search.one_shot" in request.fixed and request.settings.search.one_shot and not plan.relaxed:
        if nni:
            raise InputError(f"{nni} searches only cells, and cannot be combined with --one-shot")
        raise InputError("--one-shot has no effect: no fusion operator, pooling or layer is left for it to choose")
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


def _trimmed(plan: Plan, epochs: int | None) -> Plan:
    """Return the plan within ``epochs``, and without the dimensions that no trial reads."""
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
