"""``dementia-nas fetch``: download now what a command will need on a node without internet."""

from pathlib import Path

from experiments.console import say
from experiments.runs.model_folder import open_model
from nas.study.plan import Plan
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError
from search_spaces.genotype import TimmSpeech, read_genotype


def run(path: Path | None, plan: Plan | None, more: list[str]) -> None:
    names = list(plan.models()) if plan else []
    speech = plan.settings.architecture.speech if plan else None
    if path:
        architecture = open_model(path).settings.architecture if path.is_dir() else read_genotype(path).architecture
        names, speech = [spec.model for spec in architecture.encoders.values()], architecture.speech
    if isinstance(speech, TimmSpeech) and speech.pretrained:
        names.append(f"timm/{speech.model}")
    if not names + more:
        raise InputError("there is nothing to fetch: this model has no pretrained part")
    if plan and plan.preset.endswith("-demo"):
        say("Without --data these are the demo's models, and a corpus's may differ.")
    for name in dict.fromkeys(names + more):
        print(f"{name}: {pretrained.locate(name, '--speech-model, --text-model or --model')}")
