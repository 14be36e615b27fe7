"""Baselines, on the same splits as the model that they are set beside. Loads without torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.config.presets import PRESETS
from experiments.config.settings import Settings
from search_spaces.genotype import CellsSpeech, SslSpeech
from search_spaces.spec import unknown

if TYPE_CHECKING:
    import pandas as pd

    from experiments.features.batches import Features
    from experiments.training.protocols import Part
    from experiments.training.runtime import Runtime

TITLES = {
    "tfidf": "TF-IDF with logistic regression",
    "probe": "frozen speech probe",
    "bert": "fine-tuned BERT",
    "timm": "pretrained timm CNN",
    "darts_v2": "DARTS_V2 cells",
    "random_cells": "random cells",
}
MODALITY = {
    "tfidf": "text",
    "bert": "text",
    "probe": "speech",
    "timm": "speech",
    "darts_v2": "speech",
    "random_cells": "speech",
}


def chosen_baselines(option: str | None) -> list[str]:
    names = list(TITLES) if option == "all" else [name.strip() for name in (option or "").split(",") if name.strip()]
    for name in names:
        if name not in TITLES:
            raise unknown("baseline", name, [*TITLES, "all"])
    return names


def cheap_baselines(settings: Settings, has_text: bool) -> list[str]:
    """Those that cost seconds. The probe does only if the model has filled the speech cache anyway."""
    speech = settings.architecture.speech
    return ["tfidf"] * has_text + ["probe"] * (isinstance(speech, SslSpeech) and speech.tuned_layers != "all")


def baseline_settings(name: str, settings: Settings, models: dict[str, str], seed: int = 0) -> Settings:
    """``models`` may name the model of a baseline. The protocol, and so the splits, stay those of ``settings``."""
    from search_spaces.darts.derivation import DARTS_V2, random_cells

    speech, changes = settings.architecture.speech, dict[str, Any]()
    if name in ("darts_v2", "random_cells"):
        changes = {"speech.cells": (DARTS_V2 if name == "darts_v2" else random_cells(seed)).model_dump()}
        if isinstance(speech, CellsSpeech):  # the same model in all but its cells
            return settings.changed(changes)
    if name in ("darts_v2", "random_cells", "timm"):
        changes |= {"speech.kind": "timm" if name == "timm" else "cells", "modalities": "speech"}
        changes |= {key: value for key, value in settings.flat().items() if key.startswith("speech.image.")}
        changes |= {"training.rate": 5e-4} if name == "timm" else {}  # its weights are pretrained
    elif name == "bert":
        changes = {"modalities": "text", "text.model": settings.text.model, "text.tuned_layers": "all"}
        changes |= {
            "text.standardize": False,
            "text.projection": 0,
            "training.epochs": min(8, settings.training.epochs),
            "training.keep": "best",
        }
    else:
        changes = {"modalities": "speech", "speech.kind": "ssl"}
        changes |= {
            f"speech.{key}": getattr(speech, key) for key in ("model", "chunk_seconds") if isinstance(speech, SslSpeech)
        }
    if name in models:
        changes[f"{MODALITY[name]}.model"] = models[name]
    alike = "epochs", "keep", "protocol", "valid_fraction", "folds", "seeds"
    shared = {"task", "seed", *(f"training.{key}" for key in alike)}
    return PRESETS["darts-practical"].settings.changed(
        {k: v for k, v in settings.flat().items() if k in shared} | changes
    )


def run_baseline(
    name: str,
    settings: Settings,
    models: dict[str, str],
    features: "Features",
    parts: Sequence["Part"],
    folder: Path,
    runtime: "Runtime",
) -> "pd.DataFrame":
    import pandas as pd

    from experiments.evaluation.simple_models import linear_model
    from experiments.features import cache
    from experiments.training.jobs import complete
    from experiments.training.retraining import retrain, retraining_jobs

    recordings, task = features.recordings, settings.task
    if name == "tfidf":
        return linear_model(recordings, task, parts, texts=[r.text or "" for r in recordings])
    if name == "probe":
        spec = baseline_settings(name, settings, models).speech
        assert isinstance(spec, SslSpeech)
        return linear_model(recordings, task, parts, numbers=features.pooled(spec)[:, 0].cpu().numpy())
    runs = []
    for seed in sorted({part.seed for part in parts}):  # each seed draws its own random cells
        mine = baseline_settings(name, settings, models, seed)
        place = folder / "baselines" / f"{name}-{cache.digest(mine.architecture.model_dump())[:8]}"
        runs.append((mine, features, [part for part in parts if part.seed == seed], place))
    complete({path: job for run in runs for path, job in retraining_jobs(*run).items()}, runtime, TITLES[name])
    return pd.concat([retrain(*run, runtime, title=TITLES[name]).predictions for run in runs], ignore_index=True)
