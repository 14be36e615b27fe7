"""The tables and figures of the papers, each as a list of overrides on a preset. Loads without torch."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class System:
    """One row of a table, as changes to the paper's preset."""

    name: str  # as in the published figures
    changes: dict[str, Any] = field(default_factory=dict)
    # How speech.layer is chosen: by chance, or as the one at which another system does best on validation.
    # Under the kfold protocol, each fold makes that choice for itself.
    layer: Literal["random"] | System | None = None
    transcripts: str | None = None  # the source that it must have; None is the one that the paper mostly uses


@dataclass(frozen=True)
class Exhibit:
    """One table or figure of a paper, and the systems that it shows."""

    title: str
    systems: tuple[System, ...]
    kind: Literal["table", "wer", "cells", "depth", "layers", "scatter", "bars", "weights"] = "table"
    published: str | None = None  # the published table, if it is not this one


def _vary(key: str, values: dict[str, Any], **shared: Any) -> tuple[System, ...]:
    return tuple(System(name, {**shared, key: value}) for name, value in values.items())


_BILINEAR = {"MFB": "mfb", "MFH": "mfh", "BLOCK": "block"}
_DARTS_FUSIONS = {"Tucker": "tucker", **_BILINEAR, "Concatenation": "concat"}
_MINE = System("HuBERT-MINE")

_CONCAT = {"fusion.operator": "concat"}
_SINGLE = {"speech.layer_mix": "single"}
# The paper's acoustic-only classifier is not a fine-tuned network, and its eight epochs would not fit a linear one.
_BY_LAYER = System(
    "Acoustic only", {**_SINGLE, "modalities": "speech", "speech.standardize": True, "training.epochs": 30}
)
_FUSED_BY_LAYER = System("Layer-wise", _SINGLE | _CONCAT)
_ACOUSTIC = System(_BY_LAYER.name, _BY_LAYER.changes, _BY_LAYER)
_LINGUISTIC = System("Linguistic only", {"modalities": "text", "text.pooling": "cls"})
_WEIGHTED = System("Weighted", {**_CONCAT, "speech.layer_mix": "weighted"})
_RECOGNISERS = {"Classic ASR": "classic", "w2v ASR": "w2v"}

EXHIBITS: dict[str, dict[str, Exhibit]] = {
    "darts-bert": {
        "1": Exhibit(
            "Fusion methods and single modalities",
            (
                *_vary("modalities", {"BERT": "text", "DARTS": "speech"}),
                *_vary("fusion.operator", {f"DARTS+BERT+{name}": value for name, value in _DARTS_FUSIONS.items()}),
            ),
        ),
        "fig2": Exhibit("The first and the best cells", (System("DARTS+BERT+BLOCK"),), "cells", published="1"),
        "fig3": Exhibit(
            "Accuracy by depth", _vary("speech.depth", {f"{n} cells": n for n in (*range(4, 29, 4), 30)}), "depth"
        ),
    },
    "hubert-mine": {
        "1": Exhibit("The proposed model", (_MINE,)),
        "2": Exhibit("Against BERT alone", (System("BERT", {"modalities": "text", "head.width": 128}), _MINE)),
        "3": Exhibit("Pooling", (*_vary("speech.pooling", {"Mean pooling": "mean", "Max pooling": "max"}), _MINE)),
        "4": Exhibit(
            "Speech encoders",
            (
                *_vary(
                    "speech.model",
                    {"wav2vec 2.0": "facebook/wav2vec2-base-960h", "XLS-R": "facebook/wav2vec2-xls-r-300m"},
                ),
                _MINE,
            ),
        ),
        "5": Exhibit(
            "The weight of MINE", _vary("fusion.mine_weight", {f"λ = {x}": x for x in (0, 0.1, 0.2, 0.25, 0.3)})
        ),
        "6": Exhibit(
            "Fusion methods",
            (
                System("Concatenation", {**_CONCAT, "fusion.out": 128}),
                System("GMU", {"fusion.operator": "gmu"}),
                *(
                    System(name, {"fusion.operator": value, "fusion.out": 128})
                    for name, value in {"MUTAN": "mutan", **_BILINEAR}.items()
                ),
                _MINE,
            ),
        ),
        "7": Exhibit("Layers summed", _vary("speech.last_layers", {"3 layers": 3, "2 layers": 2, "1 layer": 1})),
    },
    "tsac-att": {
        "5": Exhibit("Word error rates", tuple(System(name, transcripts=s) for name, s in _RECOGNISERS.items()), "wer"),
        "6": Exhibit(
            "Transcript sources",
            tuple(
                System(name, _LINGUISTIC.changes, transcripts=source)
                for name, source in {**_RECOGNISERS, "Manual": "manual"}.items()
            ),
        ),
        "7": Exhibit(
            "Choosing and combining layers",
            (
                System("Random", _FUSED_BY_LAYER.changes, "random"),
                System("Last-layer", {**_CONCAT, "speech.layer_mix": "last", "speech.last_layers": 1}),
                System("Acoustic-select", _FUSED_BY_LAYER.changes, _BY_LAYER),
                System("Layer-wise", _FUSED_BY_LAYER.changes, _FUSED_BY_LAYER),
                _WEIGHTED,
                System("TSAC", _CONCAT),
            ),
        ),
        "8": Exhibit("With cross-attention", (System("TSAC-ATT"),)),
        "9": Exhibit("Speech alone", (_ACOUSTIC,)),
        "10": Exhibit("Text alone", (_LINGUISTIC,)),
        "fig3": Exhibit("F-score by layer, speech alone", (_ACOUSTIC,), "layers", published="9"),
        "fig4": Exhibit(
            "Each layer alone and fused",
            (_ACOUSTIC, System("Layer-wise", _FUSED_BY_LAYER.changes, _FUSED_BY_LAYER)),
            "scatter",
            published="7",
        ),
        "fig5": Exhibit("Modalities", (_ACOUSTIC, _LINGUISTIC, System("TSAC-ATT")), "bars"),
        "fig6": Exhibit("Learned layer weights", (_WEIGHTED, System("TSAC", _CONCAT)), "weights", published="7"),
    },
}
