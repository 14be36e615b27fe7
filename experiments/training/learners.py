"""The learners, by the kind that a member's settings name."""

from experiments.features.store import Features
from experiments.training.gradient import GradientLearner
from experiments.training.learner import Learner
from experiments.training.runtime import Runtime
from experiments.training.teaching.learner import TaughtLearner
from search_spaces.branches.taught import TaughtBranch
from search_spaces.genotype import Member


def learner_of(member: Member, features: Features, runtime: Runtime) -> Learner:
    """Return the learner of ``member``, not yet fitted, for the recordings of ``features`` in ``runtime``."""
    learner = _by_kind(member, features, runtime)
    return TaughtLearner(learner, features) if TaughtBranch.name in member.architecture.branches else learner


def _by_kind(member: Member, features: Features, runtime: Runtime) -> Learner:
    if member.learner.kind == "gradient":
        return GradientLearner(member, features, runtime)
    from experiments.training.closed_form import RidgeLearner  # scikit-learn is slow to import
    from experiments.training.linear import LinearLearner

    return (RidgeLearner if member.learner.kind == "ridge" else LinearLearner)(member, features, runtime)
