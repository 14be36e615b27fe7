"""A trained model, as the commands and the Python interface use it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.console import say
from experiments.corpus.recording import Recording
from experiments.files import write_bytes
from experiments.inference.onnx_file import check_exportable, onnx_bytes
from experiments.runs.export import NOTICE, export
from experiments.runs.model_folder import ModelFolder
from experiments.stamps import check_replaceable, stamped
from nas.extras import require
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype

if TYPE_CHECKING:
    import pandas as pd

    from experiments.training.runtime import Runtime
    from nas.explanation.explain import Explanation

Place = str | Path


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place).expanduser()


@dataclass(eq=False)
class TrainedModel:
    """The models of every seed and fold of one retraining, used together."""

    folder: ModelFolder
    device: str = "auto"
    warned: bool = False

    @property
    def genotype(self) -> Genotype:
        """The genotype that was trained."""
        return self.folder.genotype

    @property
    def source(self) -> str:
        """The name of the corpus that the model was trained on."""
        return "the synthetic demo" if self.folder.card.synthetic else self.folder.card.corpus

    def _recordings(self, path: Place, **how: Any) -> tuple[list[Recording], "Runtime"]:
        from experiments.inference.recordings import prepared
        from experiments.training.runtime import choose_runtime

        runtime = choose_runtime(self.device)
        how |= {name: _path(how[name]) for name in ("transcript", "segmentation")}
        recordings = prepared(self.folder, Path(path).expanduser(), runtime.device, **how)
        if not self.warned:
            self.warned = True
            say(f"{NOTICE} The model was trained on {self.source}.")
        return recordings, runtime

    def predict(
        self,
        audio: Place,
        transcript: Place | None = None,
        *,
        segmentation: Place | None = None,
        recogniser: str | None = None,
        settings: Mapping[str, Any] | None = None,
        columns: Mapping[str, object] | Place | None = None,
    ) -> "pd.DataFrame":
        """Return a row for each recording, with the mean output of the models.

        Args:
            audio: One audio file or transcript, a manifest or a corpus folder.
            transcript: The transcript of that one audio file.
            segmentation: The file that says who speaks when in that one audio file.
            recogniser: The speech recogniser for a recording that has no transcript.
            settings: The ``data.*`` settings with which the recordings are read.
            columns: The value of each column that the model reads, or a manifest that holds them.
        """
        from experiments.inference.ensemble import predict

        how = {"transcript": transcript, "segmentation": segmentation, "recogniser": recogniser, "changes": settings}
        return predict(self.folder, *self._recordings(audio, columns=columns, **how))

    def explain(
        self,
        audio: Place,
        transcript: Place | None = None,
        *,
        out: Place | None = None,
        segmentation: Place | None = None,
        recogniser: str | None = None,
        settings: Mapping[str, Any] | None = None,
        columns: Mapping[str, object] | Place | None = None,
    ) -> "Explanation":
        """Return which words, sounds and moments gave one recording its output.

        Args:
            audio: One audio file or transcript.
            transcript: The transcript of that one audio file.
            out: An HTML file for the explanation. It holds the words, so only its user can read it.
            segmentation: The file that says who speaks when in that one audio file.
            recogniser: The speech recogniser for a recording that has no transcript.
            settings: The ``data.*`` settings with which the recordings are read.
            columns: The value of each column that the model reads, or a manifest that holds them.
        """
        require("explain", "explain", "captum")
        from experiments.inference.recordings import is_one_recording
        from nas.explanation.explain import explain
        from nas.explanation.page import render_explanation

        if not is_one_recording(Path(audio)):
            raise InputError(f"{audio}: explain takes one audio file or transcript")
        if (page := _path(out)) and page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--out {page}: the explanation is a page, so its name must end in .html")
        if page:
            check_replaceable(page)
        how = {"transcript": transcript, "segmentation": segmentation, "recogniser": recogniser, "changes": settings}
        (recording,), runtime = self._recordings(audio, columns=columns, **how)
        found = explain(self.folder, recording, runtime)
        if page:
            html = render_explanation(found, recording.id, self.source, self.genotype)
            write_bytes(page, stamped(html.encode()))
        return found

    def export(self, out: Place, *, onnx: bool = False) -> Path:
        """Write the new folder ``out``, which ``load_model`` accepts on another machine, and return its path.

        With ``onnx``, a speech-only model of cells is also written there as model.onnx, which takes a waveform.
        """
        if onnx:
            check_exportable(self.folder)
            require("onnx", "--onnx", "onnx")
        export(self.folder, folder := Path(out).expanduser(), onnx_bytes if onnx else None)
        return folder
