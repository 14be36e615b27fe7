"""Presets: a starting point in a search space. A paper is a preset. Loads without torch."""

from dataclasses import dataclass, field
from typing import Any

from experiments.config.settings import Settings
from search_spaces.dimensions import Range, Space
from search_spaces.spaces import SPACES
from search_spaces.spec import unknown


@dataclass(frozen=True)
class Preset:
    """A starting point in a search space.

    Attributes:
        space: The name of the space.
        ours: The values that we chose.
        paper: The values that a paper states.
        dimensions: Dimensions that replace or join the space's own. An empty one takes its setting out of the space.
        speech_models: The speech encoders of the `auto` space.
    """

    space: str
    ours: dict[str, Any]
    paper: dict[str, Any] = field(default_factory=dict)
    dimensions: Space = field(default_factory=dict)
    speech_models: tuple[str, ...] = ()

    @property
    def settings(self) -> Settings:
        """The settings of the first trial."""
        return Settings().changed(self.ours | self.paper)


_DARTS = {
    "search.trials": 20,
    "search.epochs": 30,
    "search.strategy": "drnas",
    "search.alpha_rate": 2e-2,
    "search.warmup": 0.25,
    "search.beta_decay": 1,
    "search.most_skips": 2,
    "search.redraw": True,
    "search.rank": "derived",
    "cells.depth": 4,
    "text.pooling": "cls",
    "head.speech_weight": 1.0,
    "training.epochs": 100,
    "training.rate": 3e-3,
    "training.settle": 0.5,
    "training.keep": "mean",
    "training.augment": True,
    "training.protocol": "average",
    "training.folds": 3,
}
_DARTS_SPACE: Space = {"head.speech_weight": (1.0, 0.0)}
_DEMO = {
    "search.trials": 5,
    "search.epochs": 20,
    "search.alpha_rate": 4e-2,
    "search.warmup": 0,  # its alphas have only 40 steps in which to move
    "search.beta_decay": 0,
    "training.epochs": 40,
    "training.protocol": "holdout",
    "training.folds": 5,
}
_DEMO_SPACE: Space = {**_DARTS_SPACE, "cells.depth": (4, 6), "search.alpha_rate": Range(low=2e-2, high=1e-1, log=True)}
_DEMO_ENCODER = "facebook/wav2vec2-base-960h"
_JOINT = {"ssl_branch": "beside", "ssl.layer_mix": "single", "search.one_shot": True}
_FUSION = {
    "speech.kind": "ssl",
    "ssl.projection": 0,
    "text.projection": 0,
    "text.pooling": "mean",
    "fusion.operator": "gmu",
    "training.rate": 3e-4,
    "training.weight_decay": 1e-2,
    "training.epochs": 20,
    "training.patience": 4,
    "training.protocol": "average",
    "search.trials": 50,
    "search.rank": "derived",
}
# A network's out-of-fold outputs are fair beside ridge regression's only if that fold did not choose its epoch.
_AUTO = _FUSION | {"training.patience": 0, "training.keep": "mean", "training.settle": 0.5, "training.seeds": 1}
_WHISPER = "openai/whisper-base"
_TAUGHT = {
    "speech.kind": "taught",
    "taught.depth": 2,
    "taught.channels": 24,
    "taught.window": 256,
    "search.trials": 3,
    "search.epochs": 6,
    "search.strategy": "darts",
    "search.alpha_rate": 3e-2,
    "search.alpha_decay": 0,
    "search.warmup": 0.15,
    "search.most_skips": 2,
    "search.shortlist": 2,
    "search.rank_epochs": 3,
    "text.pooling": "cls",
    "training.seeds": 3,
    **{
        f"training.{name}": _FUSION[f"training.{name}"]
        for name in ("rate", "weight_decay", "epochs", "patience", "protocol")
    },
}
_TAUGHT_SPACE: Space = {
    "taught.depth": (2, 3),
    "taught.channels": (16, 24),
    "taught.stride": (2, 4),
    "taught.window": (64, 128, 256),
    "search.alpha_rate": (),
    **{key: SPACES["fusion"][key] for key in ("training.rate", "training.weight_decay")},
}
_TAUGHT_DEMO = {
    "taught.depth": 3,
    "taught.channels": 16,
    "taught.teaching_epochs": 6,
    "search.trials": 2,
    "search.epochs": 5,
    "search.rank_epochs": 2,
    "search.label_trials": 4,
}
_TAUGHT_JOINT = _JOINT | {"search.one_shot": False, "search.label_trials": 30}
# What the papers' silence most likely means: no standardising, no windows, and the recordings as distributed.
_PLAIN = {"text.standardize": False, "text.overflow": "truncate", "data.audio": "whole"}

PRESETS: dict[str, Preset] = {
    "auto-practical": Preset("auto", _AUTO, speech_models=("facebook/hubert-base-ls960", _WHISPER)),
    "auto-demo": Preset("auto", _AUTO, speech_models=(_DEMO_ENCODER, _WHISPER)),
    "darts-practical": Preset("darts_speech", _DARTS, dimensions=_DARTS_SPACE),
    "darts-demo": Preset("darts_speech", _DARTS | _DEMO, dimensions=_DEMO_SPACE),
    "fusion-practical": Preset("fusion", _FUSION),
    "fusion-demo": Preset("fusion", _FUSION | {"ssl.model": _DEMO_ENCODER, "search.trials": 20}),
    "joint-practical": Preset("joint", _DARTS | _JOINT, dimensions=_DARTS_SPACE),
    "joint-demo": Preset("joint", _DARTS | _DEMO | _JOINT | {"ssl.model": _DEMO_ENCODER}, dimensions=_DEMO_SPACE),
    "darts-taught": Preset("darts_speech", _TAUGHT, dimensions=_TAUGHT_SPACE),
    "darts-taught-demo": Preset("darts_speech", _TAUGHT | _TAUGHT_DEMO, dimensions=_TAUGHT_SPACE),
    "joint-taught": Preset("joint", _TAUGHT | _TAUGHT_JOINT, dimensions=_TAUGHT_SPACE),
    "joint-taught-demo": Preset(
        "joint", _TAUGHT | _TAUGHT_JOINT | _TAUGHT_DEMO | {"ssl.model": _DEMO_ENCODER}, dimensions=_TAUGHT_SPACE
    ),
    "darts-bert": Preset(
        "darts_speech",
        paper={
            "cells.depth": 8,
            "cells.projection": 64,
            "cells.image.bands": 224,
            "cells.image.hop": 1024,
            "cells.image.size": 224,
            "text.model": "google-bert/bert-base-uncased",
            "text.tuned_layers": "all",
            "text.pooling": "cls",
            "text.projection": 64,
            "text.max_tokens": 512,
            "text.overflow": "truncate",
            "fusion.operator": "block",
            "fusion.out": 16,
            "training.batch_size": 8,
            "training.epochs": 50,
            "training.seeds": 5,
            "search.epochs": 50,
            "search.settle": 0,
            "search.sampler": "random",
        },
        ours={
            **_PLAIN,
            "cells.channels": 16,
            "cells.image.n_fft": 2048,
            "fusion.width": 32,
            "training.rate": 1e-3,
            "training.text_rate": 2e-5,
            "training.weight_decay": 3e-4,
            "training.schedule": "cosine",
            "training.valid_fraction": 0.2,
            "search.trials": 20,
            "search.strategy": "darts",
            "search.alpha_rate": 1e-2,
        },
        dimensions={"cells.depth": (4, 8, 12, 16, 20, 24, 28, 30)},
    ),
    "hubert-mine": Preset(
        "fusion",
        paper={
            "speech.kind": "ssl",
            "ssl.chunk_seconds": 10,
            "ssl.tuned_layers": "all",
            "ssl.layer_mix": "last",
            "ssl.last_layers": 2,
            "ssl.pooling": "attentive",
            "text.tuned_layers": "all",
            "text.pooling": "cls",
            "fusion.operator": "at_fusion",
            "fusion.mine_weight": 0.25,
            "head.width": 0,
            "training.batch_size": 8,
            "training.patience": 8,
            "training.schedule": "step",
            "training.step_epochs": 4,
            "training.step_factor": 0.1,
            "training.protocol": "holdout",
            "training.valid_fraction": 0.35,
            "training.seeds": 5,
        },
        ours={
            **_PLAIN,
            "ssl.model": "facebook/hubert-base-ls960",
            "ssl.standardize": False,
            "ssl.attention_width": 32,
            "ssl.projection": 0,
            "text.model": "google-bert/bert-base-uncased",
            "text.projection": 0,
            "fusion.width": 128,
            "training.epochs": 30,
            "training.rate": 1e-3,
            "training.speech_rate": 2e-5,
            "training.text_rate": 2e-5,
            "training.weight_decay": 3e-4,
        },
    ),
    "tsac-att": Preset(
        "fusion",
        paper={
            "speech.kind": "ssl",
            "ssl.model": "facebook/wav2vec2-large-960h-lv60-self",
            "ssl.layer_mix": "tsac",
            "ssl.pooling": "mean",
            "ssl.projection": 0,
            "text.tuned_layers": "all",
            "text.pooling": "mean",
            "text.projection": 0,
            "text.max_tokens": 256,
            "fusion.operator": "cross_attention",
            "fusion.width": 512,
            "fusion.out": 256,
            "training.batch_size": 4,
            "training.epochs": 8,
            "training.protocol": "vote",
            "training.folds": 9,
        },
        ours={
            **_PLAIN,
            "ssl.tuned_layers": 0,
            "ssl.chunk_seconds": 10,
            "ssl.standardize": False,
            "text.model": "google-bert/bert-base-uncased",
            "training.seeds": 1,
            "training.schedule": "constant",
            "training.rate": 1e-4,
            "training.text_rate": 2e-5,
            "training.weight_decay": 3e-4,
        },
    ),
}

# TSAC-ATT votes where a corpus has a test split, and cross-validates where it has none.
WITHOUT_TEST_SPLIT = {"tsac-att": {"training.protocol": "kfold", "training.folds": 10}}


def preset_named(name: str) -> Preset:
    """Return the preset ``name``, or refuse a mistyped one."""
    if name not in PRESETS:
        raise unknown("preset", name, list(PRESETS))
    return PRESETS[name]


def default_preset(space: str, demo: bool, taught: bool = False) -> str:
    """Return the name of the usual preset of ``space``, on the ``demo`` or a real corpus, and with ``taught`` cells."""
    return space.partition("_")[0] + "-taught" * taught + ("-demo" if demo else "-practical" * (not taught))
