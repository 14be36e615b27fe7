"""What a retraining is for, beside its settings: a final model, a threshold, a learning curve. Loads without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from experiments.config.recipe import Recipe
from experiments.config.settings import Settings
from experiments.console import say
from experiments.corpus.naming import outcome_names
from experiments.corpus.sample import Sample
from experiments.corpus.splits import speakers_by_class, target
from experiments.evaluation.thresholds import Aim, aim_of, share_of
from search_spaces.errors import InputError


def prevalence_of(value: float | None, task: str | None = None) -> float | None:
    """Return the ``value`` of --prevalence as a share, or refuse it if the ``task`` has no predictive values."""
    if value is not None and task not in (None, "binary"):
        raise InputError(f"--prevalence has no effect, because the task is {task}")
    return None if value is None else share_of("--prevalence", value)


@dataclass(frozen=True)
class Purpose:
    """The options of a retraining that are not settings of its genotype.

    Attributes:
        final: Whether the test speakers train too.
        sensitivity: The sensitivity for which the threshold is set.
        specificity: Or else the specificity.
        prevalence: The share of cases at which predictive values are given.
        learning_curve: Whether the model is also cross-validated on shares of the training speakers.
        estimate: The evaluation that a final model's card quotes, if it is not found by itself.
    """

    final: bool = False
    sensitivity: float | None = None
    specificity: float | None = None
    prevalence: float | None = None
    learning_curve: bool = False
    estimate: Path | None = None

    @property
    def aim(self) -> Aim | None:
        """What the threshold is set for."""
        return aim_of(self.sensitivity, self.specificity)

    def record(self) -> dict[str, Any]:
        """Return those of the options that decide the model, as a run folder records them."""
        return ({"final": True} if self.final else {}) | ({self.aim.metric: self.aim.level} if self.aim else {})

    def applied(
        self, sample: Sample, recipe: Recipe, settings: Settings, changes: Mapping[str, Any]
    ) -> tuple[Purpose, Sample, Settings]:
        """Return the purpose, the sample and the settings as they are used, or refuse options that cannot work.

        Args:
            sample: The corpus, with its test speakers.
            recipe: The model.
            settings: Its shared settings.
            changes: Those that the user gave.
        """
        task, protocol = settings.task, settings.training.protocol
        untested = not sample.test and protocol != "kfold" and (sample.own_split or not settings.data.test_fraction)
        purpose = replace(self, final=self.final or untested, prevalence=prevalence_of(self.prevalence, task))
        if purpose.final:
            sample, settings = _everyone(sample, task), _fitting_all(recipe, settings, changes)
        if purpose.final and self.prevalence is not None:
            raise InputError("--prevalence has no effect, because a final model has no test set. Give it to `score`.")
        if self.estimate and not purpose.final:
            raise InputError("--estimate has no effect without --final, because the model has its own test score")
        if settings.training.protocol == "kfold" and (self.aim or self.learning_curve):
            raise InputError(
                "a threshold or a learning curve needs training speakers who are never tested, and the kfold protocol "
                "has none. Add --final, or --set training.protocol=average."
            )
        if aim := self.aim:
            if task != "binary":
                raise InputError(f"--{aim.metric} has no effect, because the task is {task}")
            if (count := speakers_by_class(sample.train, task)[aim.label]) < aim.fewest:
                raise InputError(
                    f"--{aim.metric} {aim.level:g} needs {aim.fewest} training speakers of the class "
                    f"{outcome_names(sample.train, task)[aim.label]}, and there are {count}. Ask for "
                    f"{100 * count // (count + 1) / 100:g} or less."
                )
        return purpose, sample, settings


def _everyone(sample: Sample, task: str) -> Sample:
    known = tuple(one for one in sample.test if target(one, task) is not None)
    whole = replace(sample, train=sample.train + known, test=())
    rest = f" {len(sample.test) - len(known)} test recordings are left out, since their outcome is unknown."
    say(
        f"Final model: all {len({one.speaker for one in whole.train})} speakers train it, so it has no test score."
        + rest * (len(known) < len(sample.test))
    )
    return whole


def _fitting_all(recipe: Recipe, settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Return the ``settings`` with a protocol under which every speaker trains some model."""
    protocol, networks = settings.training.protocol, any(member.learner == "gradient" for member in recipe.members)
    if "training.protocol" in changes:
        if protocol == "kfold":
            raise InputError("--final cannot be combined with the kfold protocol, which tests on every speaker")
        return settings
    if networks and protocol in ("holdout", "kfold"):
        say("Each network needs some speakers to validate on, so one is trained for each fold and they are averaged.")
        return settings.changed({"training.protocol": "average"})
    return settings.changed({"training.protocol": "holdout"}) if protocol == "kfold" else settings
