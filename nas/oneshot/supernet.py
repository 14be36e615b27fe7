"""One search inside a trial: from settings with open choices to the choices made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from experiments.config.settings import Settings
from experiments.corpus.splits import hold_out
from experiments.features.store import Features
from experiments.training.learner import Epoch
from experiments.training.runtime import Runtime
from experiments.training.trainer import Trainer
from nas.oneshot.diagnostics import CELLS, decisiveness, skips
from nas.oneshot.nni_bridge import run_nni
from nas.oneshot.selection import selected
from nas.oneshot.strategies import HOOKS, FirstOrder
from nas.oneshot.trained import Trained
from search_spaces.architecture import Architecture, RelaxedFusion
from search_spaces.branches.choosing import sections
from search_spaces.darts.derivation import derive
from search_spaces.darts.topology import EDGES, OPERATIONS


@dataclass(frozen=True)
class Supernet:
    """A network that holds every option of each open choice, and learns a weight for each, called its alpha.

    Attributes:
        settings: The trial's settings.
        options: The options of each open choice, by the key of its setting.
        features: The recordings.
        train: The training rows. Half train the network's weights, and half the alphas.
        valid: The rows on which the supernet is scored after each epoch.
        seed: The seed of the halves and of the weights.
    """

    settings: Settings
    options: Mapping[str, tuple[Any, ...]]
    features: Features
    train: np.ndarray
    valid: np.ndarray
    seed: int

    @property
    def architecture(self) -> Architecture:
        """The trial's architecture with its choices left open."""
        settings, architecture = self.settings, self.settings.architecture
        for section, kind in sections(settings.kind).items():
            mine = {key.partition(".")[2]: v for key, v in self.options.items() if key.partition(".")[0] == section}
            if mine:
                mine |= {"partial": (True,)} if settings.search.supports.partial else {}
                architecture = architecture.with_branch(settings.branch(kind.name).relaxed(section, mine))
        if operators := self.options.get("fusion.operator"):
            return architecture.model_copy(
                update={"fusion": RelaxedFusion(**dict(settings.fusion), operators=operators)}
            )
        return architecture

    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that train the weights, and the rows that train the alphas."""
        return hold_out(self.features.recordings, self.train, self.settings.task, 0.5, self.seed)

    def scored(self) -> np.ndarray:
        """Return the rows of the trainer's data on which the supernet is scored."""
        return self.valid

    def strategy(self, runtime: Runtime) -> FirstOrder:
        """Return the strategy, with a fresh supernet in ``runtime`` for it to train."""
        search, architecture, (train, alpha_rows) = self.settings.search, self.architecture, self.halves()
        # The loss is often lowest before the alphas have moved, and cells derived then would be a random draw.
        settle = search.warmup + (1 - search.warmup) * search.settle
        own = {"epochs": search.epochs, "patience": 0, "settle": settle, "keep": "best"}
        training = self.settings.training.model_copy(update=own)
        data = self.features.to(runtime.device).dataset(architecture)
        trainer = Trainer(architecture, training, data, train, (self.seed, 0), runtime)
        return HOOKS[search.strategy](trainer, alpha_rows, self.settings)

    def run(self, runtime: Runtime, checkpoint: Path, on_epoch: Callable[[Epoch], None], number: int) -> Trained:
        """Train the supernet, and score every option.

        Args:
            runtime: Where it runs.
            checkpoint: Where unfinished work is kept and continued from.
            on_epoch: Called with each epoch's losses.
            number: The trial's number, which seeds the strategy that only draws, so that each trial draws anew.
        """
        whose = self.settings.search.supports.supernet
        if whose is None:
            generator = np.random.default_rng([self.seed, number])
            shapes = {key: (2, len(EDGES)) * (key == CELLS) + (len(values),) for key, values in self.options.items()}
            return Trained({key: generator.random(shape) for key, shape in shapes.items()}, {}, [], 0)
        if whose == "nni":
            return run_nni(self, runtime, checkpoint, on_epoch)
        strategy = self.strategy(runtime)
        fit = strategy.trainer.fit(self.scored(), strategy, on_epoch, checkpoint)
        traces = {choice.key: np.stack(t) for choice, t in zip(strategy.choices, strategy.traces, strict=True)}
        return Trained(selected(strategy), traces, fit.history, fit.best["epoch"])

    def chosen(self, trained: Trained) -> dict[str, Any]:
        """Return the value that ``trained`` gives each open setting, as JSON would hold it."""
        return {
            key: (trained.cells or derive(weights, self.settings.search.most_skips)).model_dump(mode="json")
            if key == CELLS
            else self.settings.flat()[key]
            if self._undecided(key, trained)
            else self.options[key][int(weights.argmax())]
            for key, weights in trained.weights.items()
        }

    def _undecided(self, key: str, trained: Trained) -> bool:
        """Return whether the alphas of the choice ``key`` favour no option, so that the trial keeps its own value."""
        search = self.settings.search
        if key == CELLS or not search.supports.learns or search.selection != "magnitude":
            return False
        second, top = np.sort(trained.weights[key])[-2:]
        return bool(top < search.clear_lead * second)

    def summary(self, trained: Trained) -> dict[str, Any]:
        """Return what a genotype's provenance says of the supernet ``trained``."""
        chosen, best = self.chosen(trained), trained.best_epoch
        diagnostics: dict[str, dict[str, Any]] = {key: {} for key in chosen}
        for key, trace in trained.traces.items():
            diagnostics[key] |= decisiveness(trace[best], key == CELLS)
            if key != CELLS:
                diagnostics[key]["weights"] = dict(zip(map(str, self.options[key]), trace[best].tolist(), strict=True))
                diagnostics[key] |= {"undecided": True} if self._undecided(key, trained) else {}
        found: dict[str, Any] = {"diagnostics": diagnostics}
        if CELLS in chosen:
            diagnostics[CELLS]["skips"] = skips(chosen[CELLS])
        if CELLS in trained.traces:
            top = trained.traces[CELLS].max(-1).mean((1, 2)).tolist()
            found |= {"top_weight": top[best], "last_top_weight": top[-1], "operations": len(OPERATIONS)}
        if trained.history:
            found |= {"best_epoch": best, "supernet_loss": trained.history[best - 1]["valid_loss"]}
        return found
