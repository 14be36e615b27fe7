"""From a command's options to a plan, in the space and from the preset that they imply. Loads without torch."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from experiments.config.changes import SPEECH_MODEL, TEACHER, UNLABELLED, whole_path
from experiments.config.presets import default_preset, preset_named
from experiments.config.settings import Settings, catalogue
from nas.ensemble.pool import Pool
from nas.study.config_file import read_config
from nas.study.plan import Plan
from nas.study.request import Request, merged
from nas.study.resolving import check, open_dimensions, plan_of, resolved, trimmed, with_ridge
from search_spaces.branches.choosing import switch_of
from search_spaces.dimensions import Space
from search_spaces.errors import InputError

MOST_TRIALS = 1000  # of a search that only --minutes limits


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
        preset: The starting point. Without it, the space's usual one is used. Cells are taught if a teacher is named.
            The demo's are taught anyway, unless some setting is only for cells that learn from the labels.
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
        request = merged(space, preset, demo, changes, config)
        return _auto(request, models, epochs, minutes, corpus, teaching or {})
    if several or minutes is not None:
        raise InputError(f"only --space auto takes {'several encoders of one modality' if several else '--minutes'}")

    def planned(name: str | None) -> Plan:
        request = merged(space, name, demo, {**changes, **(teaching or {})}, config)
        check(plan := resolved(with_ridge(request)), request)
        return trimmed(plan, epochs)

    if demo and teaching is None and preset is None and space in (None, "darts_speech", "joint"):
        keys = {*changes, *(key for part in (read_config(config) if config else ()) for key in part)}
        return _taught_if_possible(planned, default_preset(space or "darts_speech", demo, taught=True), keys)
    if teaching == {} and (space == "fusion" or (preset and preset_named(preset).settings.kind != "cells")):
        raise InputError("--teacher none goes only with a space or a preset whose cells can learn from the labels")
    return planned(_taught_preset(space, preset, demo) if teaching else preset)


def _taught_if_possible(planned: Callable[[str | None], Plan], preset: str, keys: set[str]) -> Plan:
    """Return the plan from the ``preset`` of taught cells, unless the options, which set ``keys``, need other cells."""
    try:
        taught = planned(preset)
    except InputError as error:
        try:
            return planned(None)
        except InputError:
            own = catalogue("taught").keys() - catalogue("cells").keys()
            if any(key in own or key.startswith("taught.") for key in keys):
                raise error from None
            raise
    if not taught.teaching:
        return planned(None)
    with suppress(InputError):
        return replace(taught, untaught=planned(None))
    return taught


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
    request: Request,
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
    declared = open_dimensions(request) | encoders if trains else {}
    plan = plan_of(request._replace(fixed=fixed - encoders.keys()), declared, one_shot=False)
    plan = replace(plan, pool=Pool(speech, text, trains, minutes or None))
    check(plan, request)
    if not teaching:
        return trimmed(plan, epochs)
    if plan.settings.modalities not in ("both", "speech"):
        raise InputError(f"--teacher has no effect, because modalities is {plan.settings.modalities}")
    own_changes = {"seed": settings.seed, "task": settings.task, "modalities": "speech", "search.trials": 1, **teaching}
    member = make_plan(None, "darts-taught", False, own_changes, epochs=epochs)
    member = replace(member, settings=member.settings.model_copy(update={"data": settings.data}))
    return replace(trimmed(plan, epochs if trains else None), member=member)


def _modalities_of(corpus: Path, settings: Settings) -> str:
    """Return what the corpus has. Where only some recordings have a modality, reading them will say which lack it."""
    from experiments.corpus.sources import list_corpus

    rows = list_corpus(corpus, settings.data).rows
    speech, text = any(row.audio for row in rows), any(row.transcript for row in rows)
    return "both" if speech == text else "speech" if speech else "text"
