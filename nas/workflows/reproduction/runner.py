"""Trains the systems of a paper's tables. A system that several tables share is trained once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from experiments.config.settings import Settings, settings_of
from experiments.console import say
from experiments.corpus.sample import Sample, fingerprint
from experiments.evaluation.metrics import point_metrics
from experiments.evaluation.predictions import write_predictions
from experiments.features import cache
from experiments.features.batches import Features
from experiments.files import write_json
from experiments.papers.exhibits import System
from experiments.runs.revisions import revisions
from experiments.training import protocols
from experiments.training.retraining import Retrained, retrain, retraining_seconds
from experiments.training.runtime import Runtime
from nas.study.objective import Trials
from nas.study.plan import Plan, make_plan
from nas.study.winner import search
from nas.workflows.reproduction.job import Job
from search_spaces.darts.derivation import DARTS_V2
from search_spaces.encoders.speech_stack import speech_config
from search_spaces.errors import ModelUnavailable
from search_spaces.genotype import FORMAT, Genotype
from search_spaces.provenance import Provenance

F_SCORE = "weighted_f1"  # TSAC-ATT's, by which it chooses layers


class NotRun(Exception):
    pass


@contextmanager
def _needing_models() -> Iterator[None]:
    try:
        yield
    except ModelUnavailable as error:
        raise NotRun(str(error).partition("\n")[0]) from None


@dataclass(frozen=True)
class SystemResult:
    folder: Path
    settings: Settings
    parts: list[protocols.Part]
    result: Retrained


class Runner:
    """``samples`` are the same recordings with the transcripts of each source."""

    def __init__(self, job: Job, samples: dict[str, Sample], folder: Path, runtime: Runtime, data: Path | None) -> None:
        self.job, self.samples, self.folder, self.runtime, self.data = job, samples, folder, runtime, data
        self.features = {name: Features(s.train + s.test, runtime.device) for name, s in samples.items()}
        self.usual = "w2v" if "w2v" in samples else "manual"
        self.done: dict[Path, SystemResult] = {}

    def _prepare(self, system: System) -> tuple[Settings, str, Path]:
        source = system.transcripts or self.usual
        if source not in self.samples:
            raise NotRun(f"it needs --transcripts {source}=MANIFEST")
        sample = self.samples[source]
        settings = self.job.settings(system, sample.own_split)
        with _needing_models():
            models = revisions(settings.architecture)
        key = (
            settings.architecture.model_dump(),
            settings.training.model_dump(),
            fingerprint(sample.train, "binary"),
            models,
        )
        return settings, source, self.folder / "systems" / cache.digest(*key)[:12]

    def _plan(self, system: System) -> Plan:
        # The user's changes were checked against the whole table, and some may be idle in this row.
        changes = self.job.changes_of(system)
        plan = make_plan(None, self.job.paper, False, {})
        fixed = changes.keys() | {"fusion.operator"}  # each row names its fusion, or means the paper's best
        plan = replace(plan, settings=self.job.settings(system))
        return replace(
            plan, dimensions={k: d for k, d in plan.dimensions.items() if k not in fixed and not plan.idle(k)}
        )

    def layers(self, system: System) -> dict[int, System]:
        """``system`` at each layer of its speech encoder."""
        model = self._prepare(system)[0].flat()["speech.model"]
        depth = speech_config(model).num_hidden_layers
        return {
            n: System(f"{system.name}, layer {n}", system.changes | {"speech.layer": n}) for n in range(1, depth + 1)
        }

    def _candidates(self, system: System) -> list[System]:
        """All that must be trained to give ``system``, with a stand-in for a layer that is not yet chosen."""
        if system.layer is None:
            return [system]
        chooser = list(self.layers(system.layer).values()) if isinstance(system.layer, System) else []
        return [*chooser, self._at_random_layer(system)]

    def _at_random_layer(self, system: System) -> System:
        options = list(self.layers(system).values())
        return options[np.random.default_rng(self.job.settings(system).seed).integers(len(options))]

    def seconds(self) -> float:
        """An estimate for all that is not yet trained, from one timed step of each kind of system."""
        seen, timed, total = set(), dict[Any, float](), 0.0
        for system in (s for exhibit in self.job.exhibits.values() if exhibit.kind != "wer" for s in exhibit.systems):
            try:
                for candidate in self._candidates(system):
                    settings, source, folder = self._prepare(candidate)
                    if folder not in seen and not (folder / "predictions.csv").exists():
                        seen.add(folder)
                        kind = cache.digest({k: v for k, v in settings.flat().items() if k != "speech.layer"})
                        if kind not in timed:
                            timed[kind] = self._seconds(candidate, settings, source, folder)
                        total += timed[kind]
            except (NotRun, ModelUnavailable):
                continue
        return total

    def _seconds(self, system: System, settings: Settings, source: str, folder: Path) -> float:
        sample, features, total = self.samples[source], self.features[source], 0.0
        if settings.searches_cells:
            trials = Trials(self._plan(system), features, np.arange(len(sample.train)), folder)
            total = trials.seconds(settings, self.runtime) * settings.search.trials
            settings = settings.changed({"speech.cells": DARTS_V2.model_dump()})
        return total + retraining_seconds(settings, features, protocols.plan(sample, settings), folder, self.runtime)

    def by_layer(self, system: System) -> dict[int, SystemResult]:
        return {layer: self.run(one) for layer, one in self.layers(system).items()}

    def run(self, system: System) -> SystemResult:
        if isinstance(system.layer, System):
            scores = {
                n: point_metrics(o.result.validation, "binary")[F_SCORE] or 0
                for n, o in self.by_layer(system.layer).items()
            }
            return self.run(self.layers(system)[max(scores, key=scores.__getitem__)])
        if system.layer:
            return self.run(self._at_random_layer(system))
        settings, source, folder = self._prepare(system)
        if folder not in self.done:
            with _needing_models():
                self.done[folder] = self._train(system, settings, source, folder)
        return self.done[folder]

    def _train(self, system: System, settings: Settings, source: str, folder: Path) -> SystemResult:
        sample, features = self.samples[source], self.features[source]
        if not (folder / "predictions.csv").exists():
            say(f"Training {system.name}")
        if settings.searches_cells:
            rows, title = np.arange(len(sample.train)), f"{system.name}: search"
            genotype = search(
                self._plan(system), features, rows, folder, self.runtime, self.data, title=title, inner=True
            )
            settings = settings_of(genotype)
        else:
            provenance = Provenance(
                data=str(self.job.transcripts.get(source, self.data).resolve()) if self.data else None,
                data_options=settings.data.model_dump(exclude_defaults=True),
                preset=self.job.paper,
                seed=settings.seed,
            )
            genotype = Genotype(
                format=FORMAT, architecture=settings.architecture, training=settings.training, provenance=provenance
            )
            write_json(folder / "genotype.json", genotype.model_dump(mode="json"))
        parts = protocols.plan(sample, settings)
        result = retrain(settings, features, parts, folder, self.runtime, title=system.name)
        write_predictions(folder / "predictions.csv", result.predictions)
        return SystemResult(folder, settings, parts, result)
