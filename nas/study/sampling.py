"""Drawing a trial's settings from a space."""

from typing import Any

import numpy as np
import optuna

from experiments.config.settings import inactive
from nas.study.plan import Plan
from search_spaces.dimensions import Range
from search_spaces.rules import Values, whole_key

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


def _affordable(plan: Plan, key: str, choices: tuple[Any, ...], decided: Values) -> tuple[Any, ...]:
    """Return the choices that make no costly combination with what is decided, or all if each would."""
    combinations = [
        {whole_key(name, owner.partition(".")[0]): values for name, values in combination.items()}
        for owner in plan.first
        for combination in plan.rules(owner).costly
    ]

    def costly(point: Values) -> bool:
        return any(
            key in one and all(point.get(name) in values for name, values in one.items()) for one in combinations
        )

    return tuple(choice for choice in choices if not costly({**decided, key: choice})) or choices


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
        if isinstance(dimension, Range):
            suggest: Any = trial.suggest_int if isinstance(dimension.low, int) else trial.suggest_float
            drawn[key] = suggest(key, dimension.low, dimension.high, log=dimension.log)
        else:
            choices = _affordable(plan, key, dimension, decided | drawn) if trial.number else dimension
            # Optuna wants a name's choices to be the same in every trial.
            drawn[key] = trial.suggest_categorical(key if choices == dimension else f"{key} of {choices}", choices)
    return drawn
