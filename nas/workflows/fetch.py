"""The workflow of ``dementia-nas fetch``, which downloads what a command will need on a node without internet."""

from collections.abc import Iterator
from pathlib import Path

from experiments.console import say
from experiments.diarization import segments
from experiments.diarization.voices import can_tell_voices
from experiments.runs.model_folder import open_model
from nas.study.plan import Plan
from search_spaces.branches.base import Branch
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError
from search_spaces.genotype import read_genotype


def run(path: Path | None, plan: Plan | None, more: list[str]) -> Iterator[tuple[str, Path]]:
    """Download pretrained models, and yield the name and the folder of each.

    Args:
        path: A genotype or a trained model whose models are wanted.
        plan: A search whose models are wanted.
        more: The names of other models.
    """
    names, branches = list(plan.models()) if plan else [], list[Branch]()
    if plan and not plan.pool:
        branches += plan.settings.architecture.branches.values()
    if path and path.is_dir():
        members = open_model(path).recipe.members
        branches += [branch.as_trained() for member in members for branch in member.architecture.branches.values()]
    elif path:
        branches += [branch for one in read_genotype(path).members for branch in one.architecture.branches.values()]
    names += [name for branch in branches for name in branch.downloads] + more
    if not (names or can_tell_voices()):
        raise InputError("there is nothing to fetch: this model has no pretrained part")
    if plan and plan.preset.endswith("-demo"):
        say("Without --data these are the demo's models, and a corpus's may differ.")
    for name in dict.fromkeys(names):
        yield name, pretrained.locate(name, "--speech-model, --text-model or --model")
    if can_tell_voices():  # retrain and predict then listen for a second voice
        yield segments.MODEL, segments.model_file().parent
