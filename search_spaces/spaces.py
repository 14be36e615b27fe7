"""The search spaces, as data: each setting's dotted key, and the values that it may take. Loads without torch."""

from search_spaces.dimensions import Range, Space

EVERY_LAYER = Range(low=1, high=10_000)  # cut to the encoder's depth when the search starts

SPACES: dict[str, Space] = {
    "darts_speech": {
        "cells.depth": (4, 8, 12),
        "fusion.operator": ("concat", "tucker", "mfb", "mfh", "block"),
        "fusion.width": (16, 32, 64),
        "training.rate": Range(low=1e-3, high=8e-3, log=True),
        "search.alpha_rate": Range(low=1e-2, high=5e-2, log=True),
        "training.text_rate": Range(low=5e-6, high=5e-5, log=True),
        "training.weight_decay": Range(low=1e-5, high=1e-2, log=True),
    },
    "fusion": {
        "modalities": ("both", "speech", "text"),
        "learner": ("gradient", "ridge"),
        "ssl.pooling": ("mean", "max", "statistics", "attentive"),
        "ssl.layer_mix": ("last", "single", "weighted", "tsac"),
        "ssl.last_layers": Range(low=1, high=4),
        "ssl.layer": EVERY_LAYER,
        "text.pooling": ("cls", "mean"),
        "fusion.operator": ("concat", "tucker", "mfb", "mfh", "block", "mutan", "at_fusion", "gmu", "cross_attention"),
        "fusion.width": (16, 32, 64),
        "fusion.mine_weight": (0.0, 0.1, 0.2, 0.25, 0.3),
        "head.width": (0, 32, 128),
        "head.dropout": (0.0, 0.2, 0.5),
        "training.rate": Range(low=1e-4, high=3e-3, log=True),
        "training.speech_rate": Range(low=5e-6, high=5e-5, log=True),
        "training.text_rate": Range(low=5e-6, high=5e-5, log=True),
        "training.weight_decay": Range(low=1e-4, high=1.0, log=True),
    },
}

# The trained members of the auto space. Its ridge members are all scored, and not drawn.
SPACES["auto"] = {key: dimension for key, dimension in SPACES["fusion"].items() if key != "learner"}

SPACES["joint"] = {
    "modalities": ("both", "speech", "text"),
    "ssl_branch": ("beside", "off", "instead"),
    "ssl.pooling": ("mean", "max", "statistics"),
    "ssl.layer": EVERY_LAYER,
    **SPACES["darts_speech"],
    **{key: SPACES["fusion"][key] for key in ("fusion.operator", "fusion.mine_weight")},
}
