"""The workflows of ``dementia-nas predict`` and ``explain``."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nas.workflows.trained import TrainedModel

if TYPE_CHECKING:
    import pandas as pd

    from nas.explanation.explain import Explanation


@dataclass(frozen=True)
class Predictions:
    """A model's output for each recording that it was given."""

    table: pd.DataFrame
    single: bool  # whether one recording was named, and not a corpus
    synthetic: bool  # whether the model was trained on the demo


def predict(model: TrainedModel, audio: Path, how: dict[str, Any]) -> Predictions:
    """Apply ``model`` to ``audio``, a recording or a corpus. ``how`` holds the options of ``TrainedModel.predict``."""
    from experiments.inference.recordings import is_one_recording

    return Predictions(model.predict(audio, **how), is_one_recording(audio), model.folder.card.synthetic)


def explain(model: TrainedModel, audio: Path, out: Path | None, how: dict[str, Any]) -> tuple[Explanation, Path]:
    """Explain one recording on a page, and return the explanation with the page's path.

    Args:
        model: The trained model.
        audio: The recording.
        out: The page. Without it, one in the current folder that is named after the recording.
        how: The other options of ``TrainedModel.explain``.
    """
    out = out or Path(f"{audio.stem}-explanation.html")
    return model.explain(audio, out=out, **how), out
