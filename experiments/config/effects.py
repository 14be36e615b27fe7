"""Which settings have an effect, given the others. Loads without torch."""

from collections.abc import Mapping
from typing import Any

from experiments.config.settings import LEARNED, NNI, OURS, searches_cells

# The settings that belong to a branch whose name they do not begin with.
_BRANCH = {
    **dict.fromkeys(("training.speech_rate", "training.augment", "training.mask_share", "training.crops"), "speech"),
    "head.speech_weight": "speech",
    "training.text_rate": "text",
}
_IMAGES = "speech.kind", ("cells", "timm")
# key: the setting that decides whether it has an effect, and the values at which it has
_NEEDS: dict[str, tuple[str, tuple[Any, ...]]] = {
    **{
        f"{branch}.{key}": (f"{branch}.{decider}", (value,))
        for branch in ("speech", "ssl")
        for key, decider, value in (
            ("last_layers", "layer_mix", "last"),
            ("layer", "layer_mix", "single"),
            ("attention_width", "pooling", "attentive"),
        )
    },
    **dict.fromkeys(("training.augment", "training.crops", "head.speech_weight", "ssl_branch"), _IMAGES),
    "training.mask_share": ("training.augment", (True,)),
    "training.step_epochs": ("training.schedule", ("step",)),
    "training.step_factor": ("training.schedule", ("step",)),
    "training.folds": ("training.protocol", ("average", "vote", "kfold")),
    **dict.fromkeys(("search.epochs", "search.reruns"), ("search.strategy", OURS + NNI)),
    **dict.fromkeys(("search.settle", "search.selection", "search.redraw", "search.rank"), ("search.strategy", OURS)),
    **dict.fromkeys(("search.alpha_decay", "search.beta_decay"), ("search.strategy", LEARNED)),
    "search.alpha_rate": ("search.strategy", (*LEARNED, "nni-darts", "nni-gumbel")),
    "search.warmup": ("search.strategy", LEARNED + NNI),
    "search.most_skips": ("search.strategy", (*OURS, "draw")),
}
_OF_STUDIES = ("search.trials", "search.sampler", "search.prune", "search.folds", "search.one_shot")
_OF_CELLS = ("search.most_skips", "search.rank", "search.rank_epochs")


def idle(key: str, values: Mapping[str, Any]) -> str | None:
    """Why ``key`` has no effect among the flat settings ``values``, or None if it has one."""
    section, modalities, ssl = _BRANCH.get(key, key.partition(".")[0]), values["modalities"], values["ssl_branch"]
    modality = "speech" if section in ("ssl", "ssl_branch") else section
    if modality in ("speech", "text", "fusion") and modalities not in ("both", modality):
        return f"modalities is {modalities}"
    if (section, ssl) in (("ssl", "off"), ("speech", "instead")):
        return f"ssl_branch is {ssl}"
    if key not in values:
        return f"speech.kind is {values['speech.kind']}"
    cells = searches_cells(values)
    if section == "search" and key not in _OF_STUDIES and not cells:
        if key in _OF_CELLS or not values["search.one_shot"]:
            return "no cells are searched"
        if modalities == "text":
            return "modalities is text"
    if key in _NEEDS and values[decider := _NEEDS[key][0]] not in _NEEDS[key][1]:
        return f"{decider} is {values[decider]}"
    if key in (f"training.{name}_rate" for name in ("speech", "text")) and not values.get(f"{section}.tuned_layers"):
        return f"no layer of a pretrained {section} encoder is tuned"
    operator = values["fusion.operator"]
    if (key, operator) in (("fusion.width", "concat"), ("fusion.out", "at_fusion"), ("fusion.out", "gmu")):
        return f"fusion.operator is {operator}"
    if key == "training.crops" and not values["speech.image.window"]:
        return "speech.image.window is 0"
    if key == "head.speech_weight" and modalities == "speech" and ssl == "off":
        return "the images are all that the model reads"
    if key == "search.rank_epochs" and values["search.rank"] == "supernet" and values["search.strategy"] in OURS:
        return "search.rank is supernet"
    if key == "search.folds" and cells:
        return "cells are ranked on one validation split"
    if key == "training.valid_fraction" and not cells and values["training.protocol"] != "holdout":
        return f"training.protocol is {values['training.protocol']}"
    return None
