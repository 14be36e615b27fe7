"""One search inside a trial: from settings with open choices to the choices made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from experiments.config.settings import NNI, Settings
from experiments.corpus.splits import hold_out
from experiments.features.batches import Features
from experiments.training.runtime import Runtime
from experiments.training.trainer import Epoch, Trainer
from nas.oneshot.diagnostics import CELLS, decisiveness, skips
from nas.oneshot.nni_bridge import run_nni
from nas.oneshot.selection import selected
from nas.oneshot.strategies import STRATEGIES, FirstOrder
from nas.oneshot.trained import Trained
from search_spaces.darts.derivation import derive
from search_spaces.genotype import EDGES, OPERATIONS, Architecture
from search_spaces.supernet.relaxed import PartialCells, RelaxedFusion, RelaxedSsl


@dataclass(frozen=True)
class Supernet:
    """``options`` are those of each open choice. Weights and alphas learn from halves of ``train``."""

    settings: Settings
    options: Mapping[str, tuple[Any, ...]]
    features: Features
    train: np.ndarray
    valid: np.ndarray
    seed: int

    @property
    def architecture(self) -> Architecture:
        settings, options = self.settings, self.options
        architecture, parts = settings.architecture, dict[str, Any]()
        if CELLS in options and settings.search.strategy == "pc-darts":
            parts["speech"] = PartialCells(**dict(settings.speech))
        if "fusion.operator" in options:
            parts["fusion"] = RelaxedFusion(**dict(settings.fusion), operators=options["fusion.operator"])
        for section in ("speech", "ssl"):
            poolings, layers = (options.get(f"{section}.{name}", ()) for name in ("pooling", "layer"))
            if poolings or layers:
                spec = RelaxedSsl(**dict(getattr(settings, section)), section=section, poolings=poolings, layers=layers)
                parts["ssl" if architecture.ssl else "speech"] = spec
        return architecture.model_copy(update=parts)

    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        return hold_out(self.features.recordings, self.train, self.settings.task, 0.5, self.seed)

    def strategy(self, runtime: Runtime) -> FirstOrder:
        search, architecture, (train, alpha_rows) = self.settings.search, self.architecture, self.halves()
        # The loss is often lowest before the alphas have moved, and cells derived then would be a random draw.
        settle = search.warmup + (1 - search.warmup) * search.settle
        own = {"epochs": search.epochs, "patience": 0, "settle": settle, "keep": "best"}
        training = self.settings.training.model_copy(update=own)
        data = self.features.to(runtime.device).dataset(architecture)
        trainer = Trainer(architecture, training, data, train, (self.seed, 0), runtime)
        return STRATEGIES[search.strategy](trainer, alpha_rows, self.settings)

    def run(self, runtime: Runtime, checkpoint: Path, on_epoch: Callable[[Epoch], None], number: int) -> Trained:
        """``number`` seeds the strategy that only draws, so that each trial draws anew."""
        name = self.settings.search.strategy
        if name == "draw":
            generator = np.random.default_rng([self.seed, number])
            shapes = {key: (2, len(EDGES)) * (key == CELLS) + (len(values),) for key, values in self.options.items()}
            return Trained({key: generator.random(shape) for key, shape in shapes.items()}, {}, [], 0)
        if name in NNI:
            return run_nni(self, runtime, checkpoint, on_epoch)
        strategy = self.strategy(runtime)
        fit = strategy.trainer.fit(self.valid, strategy, on_epoch, checkpoint)
        traces = {choice.key: np.stack(t) for choice, t in zip(strategy.choices, strategy.traces, strict=True)}
        return Trained(selected(strategy), traces, fit.history, fit.best["epoch"])

    def chosen(self, trained: Trained) -> dict[str, Any]:
        """The value of each open setting, as JSON."""
        return {
            key: (trained.cells or derive(weights, self.settings.search.most_skips)).model_dump(mode="json")
            if key == CELLS
            else self.options[key][int(weights.argmax())]
            for key, weights in trained.weights.items()
        }

    def summary(self, trained: Trained) -> dict[str, Any]:
        """What a genotype's provenance says of this search."""
        chosen, best = self.chosen(trained), trained.best_epoch
        diagnostics: dict[str, dict[str, Any]] = {key: {} for key in chosen}
        for key, trace in trained.traces.items():
            diagnostics[key] |= decisiveness(trace[best], key == CELLS)
            if key != CELLS:
                diagnostics[key]["weights"] = dict(zip(map(str, self.options[key]), trace[best].tolist(), strict=True))
        found: dict[str, Any] = {"diagnostics": diagnostics}
        if CELLS in chosen:
            diagnostics[CELLS]["skips"] = skips(chosen[CELLS])
        if CELLS in trained.traces:
            top = trained.traces[CELLS].max(-1).mean((1, 2)).tolist()
            found |= {"top_weight": top[best], "last_top_weight": top[-1], "operations": len(OPERATIONS)}
        if trained.history:
            found |= {"best_epoch": best, "supernet_loss": trained.history[best - 1]["valid_loss"]}
        return found
