"""Train the systems of a paper's tables. A system that several tables share is trained once."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.config.recipe import Recipe, recipe_of
from experiments.config.settings import Settings
from experiments.console import say
from experiments.corpus.origin import origin_of
from experiments.corpus.sample import Sample, fingerprint
from experiments.evaluation.metrics import point_metrics
from experiments.evaluation.predictions import write_predictions
from experiments.features import cache
from experiments.features.store import Features
from experiments.files import write_json
from experiments.papers.exhibits import System
from experiments.runs import paths
from experiments.runs.migration import folder_for
from experiments.runs.revisions import revisions
from experiments.training import protocols
from experiments.training.retraining import Refit, Retrained
from experiments.training.runtime import Runtime
from nas.study.objective import Objective
from nas.study.plan import Plan
from nas.study.planning import make_plan
from nas.study.winner import search
from nas.workflows.reproduction.job import Job
from search_spaces.darts.derivation import DARTS_V2
from search_spaces.encoders.families import family_of
from search_spaces.errors import ModelUnavailable
from search_spaces.provenance import Provenance

F_SCORE = "weighted_f1"  # TSAC-ATT's, by which it chooses layers


class NotRun(Exception):
    """A system cannot be trained, for lack of a model or of transcripts. The message says which."""


@contextmanager
def _needing_models() -> Iterator[None]:
    try:
        yield
    except ModelUnavailable as error:
        raise NotRun(str(error).partition("\n")[0]) from None


def _merit(validation: pd.DataFrame) -> tuple[float, float]:
    """Rank by the F-score. One fold's few speakers often tie on it, and the lower squared error then wins."""
    error = float(((validation["probability"] - validation["label"]) ** 2).mean())
    return point_metrics(validation, "binary")[F_SCORE] or 0, -error


@dataclass(frozen=True)
class SystemResult:
    """A trained system. If its layer was chosen in each fold, ``folder`` holds only the folds' joined predictions."""

    folder: Path
    settings: Settings
    parts: list[protocols.Part]
    result: Retrained
    fold_layers: tuple[int, ...] = ()  # the layer of each part, where each fold chose its own


class Runner:
    """Trains systems on demand, and remembers their results.

    Args:
        job: The paper and the user's changes.
        samples: The same recordings with the transcripts of each source, by the source's name.
        folder: The run folder.
        runtime: The device and the workers.
        data: The corpus's path, for the genotypes' provenance.
    """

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
            models = revisions(Recipe((settings,)))
        data = fingerprint(sample.train, "binary")
        folder = folder_for(
            settings, lambda *model: paths.system_folder(self.folder, cache.digest(*model, data, models))
        )
        return settings, source, folder

    def _plan(self, system: System) -> Plan:
        # The user's changes were checked against the whole table, and some may be inactive in this row.
        changes = self.job.changes_of(system)
        plan = make_plan(None, self.job.paper, False, {})
        fixed = changes.keys() | {"fusion.operator"}  # each row names its fusion, or means the paper's best
        plan = replace(plan, settings=self.job.settings(system))
        return replace(
            plan, dimensions={k: d for k, d in plan.dimensions.items() if k not in fixed and not plan.inactive(k)}
        )

    def layers(self, system: System) -> dict[int, System]:
        """Return ``system`` at each layer of its speech encoder."""
        model = self._prepare(system)[0].flat()["speech.model"]
        depth = family_of(model).depth
        return {
            n: System(f"{system.name}, layer {n}", system.changes | {"speech.layer": n}) for n in range(1, depth + 1)
        }

    def _candidates(self, system: System) -> list[System]:
        """Return all that must be trained to give ``system``, with a stand-in for a layer that is not yet chosen."""
        if system.layer is None:
            return [system]
        chooser = list(self.layers(system.layer).values()) if isinstance(system.layer, System) else []
        return [*chooser, self._at_random_layer(system)]

    def _at_random_layer(self, system: System) -> System:
        options = list(self.layers(system).values())
        return options[np.random.default_rng(self.job.settings(system).seed).integers(len(options))]

    def seconds(self) -> float:
        """Estimate the seconds for all that is not yet trained, from one timed step of each kind of system."""
        waiting, timed = dict[Path, tuple[System, Settings, str]](), dict[Any, float]()
        for system in (s for exhibit in self.job.exhibits.values() if exhibit.kind != "wer" for s in exhibit.systems):
            with suppress(NotRun, ModelUnavailable):
                for candidate in self._candidates(system):
                    settings, source, folder = self._prepare(candidate)
                    if not (folder / paths.PREDICTIONS).exists():
                        self.features[source].expect(settings.architecture)  # before any encoder runs
                        waiting.setdefault(folder, (candidate, settings, source))
        total = 0.0
        for folder, (candidate, settings, source) in waiting.items():
            kind = cache.digest({k: v for k, v in settings.flat().items() if k != "speech.layer"})
            with suppress(NotRun, ModelUnavailable):
                if kind not in timed:
                    timed[kind] = self._seconds(candidate, settings, source, folder)
                total += timed[kind]
        return total

    def _seconds(self, system: System, settings: Settings, source: str, folder: Path) -> float:
        sample, features, total = self.samples[source], self.features[source], 0.0
        if settings.searches_cells:
            trials = Objective(self._plan(system), features, np.arange(len(sample.train)), folder)
            total = trials.seconds(settings, self.runtime) * settings.search.trials
            settings = settings.changed({"speech.cells": DARTS_V2.model_dump()})
        return total + Refit(Recipe((settings,)), features, protocols.plan(sample, settings), folder).seconds(
            self.runtime
        )

    def by_layer(self, system: System) -> dict[int, SystemResult]:
        """Train ``system`` at each layer of its speech encoder, and return the results by layer."""
        return {layer: self.run(one) for layer, one in self.layers(system).items()}

    def run(self, system: System) -> SystemResult:
        """Train ``system``, first choosing its layer if it has to, or return its result if it is trained already."""
        if isinstance(system.layer, System):
            if self._prepare(system)[0].training.protocol == "kfold":
                return self._with_layers_by_fold(system, system.layer)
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

    def _with_layers_by_fold(self, system: System, chooser: System) -> SystemResult:
        """Give each fold the layer at which its own model of ``chooser`` did best on its own validation rows.

        The other folds have no say, because their models trained or validated on this fold's test speakers.
        """
        candidates = self.by_layer(chooser)
        parts = next(iter(candidates.values())).parts
        layers = tuple(
            max(candidates, key=lambda n: _merit(self._of_part(chooser, candidates[n], part).validation))
            for part in parts
        )
        chosen = [self.run(self.layers(system)[layer]) for layer in layers]
        folds = [self._of_part(system, outcome, part) for outcome, part in zip(chosen, parts, strict=True)]
        result = folds[0]._replace(
            **{
                name: pd.concat([getattr(fold, name) for fold in folds], ignore_index=True)
                for name in ("predictions", "history", "validation")
            }
        )
        folder = paths.system_folder(self.folder, cache.digest([outcome.folder.name for outcome in chosen]))
        write_predictions(folder / paths.PREDICTIONS, result.predictions)
        write_json(folder / paths.LAYERS, {part.name: layer for part, layer in zip(parts, layers, strict=True)})
        return SystemResult(folder, chosen[0].settings, parts, result, layers)

    def _of_part(self, system: System, outcome: SystemResult, part: protocols.Part) -> Retrained:
        """Read back the result of one part of a trained system."""
        features = self.features[system.transcripts or self.usual]
        return Refit(Recipe((outcome.settings,)), features, [part], outcome.folder).run(self.runtime, system.name)

    def _train(self, system: System, settings: Settings, source: str, folder: Path) -> SystemResult:
        sample, features = self.samples[source], self.features[source]
        if not (folder / paths.PREDICTIONS).exists():
            say(f"Training {system.name}")
        if settings.searches_cells:
            rows, title = np.arange(len(sample.train)), f"{system.name}: search"
            genotype = search(
                self._plan(system), features, rows, folder, self.runtime, self.data, title=title, inner=True
            )
            settings = recipe_of(genotype).shared
        else:
            origin = origin_of(self.job.transcripts.get(source, self.data), settings.data, sample.train)
            provenance = Provenance(**origin, preset=self.job.paper, seed=settings.seed)
            write_json(folder / paths.GENOTYPE, Recipe((settings,)).genotype(provenance).model_dump(mode="json"))
        parts = protocols.plan(sample, settings)
        result = Refit(Recipe((settings,)), features, parts, folder).run(self.runtime, system.name)
        write_predictions(folder / paths.PREDICTIONS, result.predictions)
        return SystemResult(folder, settings, parts, result)
