"""Drawing a trial's settings from a space."""

from contextlib import suppress
from typing import Any

import numpy as np
import optuna

from experiments.config.settings import inactive
from experiments.features.store import Features
from nas.study.plan import Plan
from search_spaces.branches.base import Branch
from search_spaces.branches.choosing import sections
from search_spaces.dimensions import Dimension, Range
from search_spaces.errors import InputError
from search_spaces.rules import Values

GRID_POINTS = 3  # on a range of real numbers


class _Grid(optuna.samplers.BruteForceSampler):
    def after_trial(self, study: optuna.Study, *arguments: Any, **keywords: Any) -> None:
        try:
            super().after_trial(study, *arguments, **keywords)
        except RuntimeError:  # how Study.stop, which ends a finished grid, answers outside Study.optimize
            study.set_user_attr("exhausted", True)


def _sampler(name: str, *key: int) -> optuna.samplers.BaseSampler:
    """Seeded for each draw, so that a resumed study neither repeats its draws nor differs from an unbroken one."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    if name == "tpe":
        return optuna.samplers.TPESampler(seed=seed, multivariate=False)
    return _Grid(seed=seed) if name == "grid" else optuna.samplers.RandomSampler(seed=seed)


def _grid(dimension: Range, first: Any) -> tuple[Any, ...]:
    """Every whole number of a short range; else a few points, of which the nearest gives way to ``first``."""
    low, high = dimension.low, dimension.high
    if isinstance(low, int) and high - low <= 48:
        return tuple(range(low, int(high) + 1))
    points = (np.geomspace if dimension.log else np.linspace)(low, high, GRID_POINTS).astype(type(low))
    points[np.abs(np.log(points / first) if dimension.log else points - first).argmin()] = first
    return tuple(dict.fromkeys(points.tolist()))


def _affordable(plan: Plan, key: str, dimension: Dimension, decided: Values) -> Dimension:
    """Return the values of ``dimension`` that make no costly combination with what is decided, or all if each would."""
    combinations = [one for one in plan.costly if key in one]
    if not combinations or (choices := _listed(dimension)) is None:
        return dimension

    def costly(point: Values) -> bool:
        return any(all(point.get(name) in values for name, values in one.items()) for one in combinations)

    cheap = tuple(choice for choice in choices if not costly({**decided, key: choice}))
    return cheap if 0 < len(cheap) < len(choices) else dimension


def _listed(dimension: Dimension) -> tuple[Any, ...] | None:
    if not isinstance(dimension, Range):
        return dimension
    return tuple(range(dimension.low, int(dimension.high) + 1)) if isinstance(dimension.low, int) else None


def announce(plan: Plan, features: Features) -> None:
    """Tell ``features`` all that some trial of ``plan`` may read, so that no encoder has to run twice."""
    features.expect(plan.settings.architecture)
    fixed = {key: value for key, value in plan.first.items() if key not in plan.dimensions}
    for section, branch in sections(plan.settings.kind).items():
        if branch.announce is Branch.announce or plan.inactive(f"{section}.model"):
            continue
        points = [dict[str, Any]()]
        used = next(point for point in plan.points if not inactive(f"{section}.model", point))
        for key in (key for key in plan.dimensions if key.startswith(f"{section}.") or key == "fusion.operator"):
            points = [
                drawn | {key: value}
                for drawn in points
                for value in (
                    not inactive(key, used | drawn)
                    and _listed(_affordable(plan, key, plan.dimension(key, used | drawn), fixed | drawn))
                )
                or [used[key]]
            ]
        for point in (used | drawn for drawn in points):
            own = branch.model_construct(**{name: point[f"{section}.{name}"] for name in branch.model_fields})
            with suppress(InputError):  # such a trial fails by itself
                own.announce(features, point["fusion.operator"] == "sequence_attention")


def draw(trial: optuna.Trial, plan: Plan) -> dict[str, Any]:
    """Return the value of ``trial`` in each dimension of ``plan`` that applies to it and that no supernet chooses."""
    first, drawn, sampler = plan.first, dict[str, Any](), plan.settings.search.sampler
    decided = {key: value for key, value in first.items() if key not in plan.dimensions}
    for place, key in enumerate(plan.dimensions):
        if key in plan.relaxed or inactive(key, first | drawn):
            continue
        trial.study.sampler = _sampler(sampler, plan.settings.seed, trial.number, place)
        dimension = plan.dimension(key, first | drawn)
        if isinstance(dimension, Range) and sampler == "grid":
            dimension = _grid(dimension, first[key])
        choices = _affordable(plan, key, dimension, decided | drawn) if trial.number else dimension
        if isinstance(choices, Range):
            suggest: Any = trial.suggest_int if isinstance(choices.low, int) else trial.suggest_float
            drawn[key] = suggest(key, choices.low, choices.high, log=choices.log)
        else:  # Optuna wants a name's choices to be the same in every trial
            drawn[key] = trial.suggest_categorical(key if choices == dimension else f"{key} of {choices}", choices)
    return drawn
