"""A trained model, as the commands and the Python interface use it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from os.path import exists
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.console import say
from experiments.corpus.carrying import SPLIT
from experiments.corpus.loading import WARNING
from experiments.files import write_bytes
from experiments.inference.onnx_file import check_exportable, onnx_bytes
from experiments.runs.export import export
from experiments.runs.inputs import is_automatic
from experiments.runs.model_card import NOTICE
from experiments.runs.model_folder import ModelFolder
from experiments.stamps import check_replaceable, stamped
from nas.extras import require
from nas.workflows.given import Corpus, Place, is_frame, located, optional_path, path_of
from search_spaces.errors import InputError
from search_spaces.genotype import Genotype

if TYPE_CHECKING:
    import pandas as pd

    from experiments.features.store import Features
    from experiments.training.runtime import Runtime
    from nas.explanation.explain import Explanation

UNPOOLED = (
    "The model was scored, and any threshold was set, on the mean of a visit's recordings. One recording alone is less "
    "sure. Give a manifest with --by-person to pool them."
)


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

    def _recordings(
        self,
        files: ExitStack,
        audio: Any,
        text: Any,
        sample_rate: int | None,
        settings: Mapping[str, Any] | None,
        **how: Any,
    ) -> tuple[Features, Runtime, dict[str, str]]:
        from experiments.corpus.sources import DEMO
        from experiments.inference.in_memory import as_files
        from experiments.inference.recordings import prepared, read_for
        from experiments.training.runtime import choose_runtime

        runtime = choose_runtime(self.device)
        how |= {name: optional_path(how[name]) for name in ("transcript", "segmentation")}
        if text is not None and how["transcript"]:
            raise InputError("give the words either as text= or in the file transcript=")
        if isinstance(audio, str) and " " in audio and not (Path(audio[-20:]).suffix[1:].isalnum() or exists(audio)):
            raise InputError("the audio is a string that names no file. To predict from words, give them as text=.")
        corpus = isinstance(audio, Corpus) or is_frame(audio)
        if text is None and sample_rate is None and (corpus or isinstance(audio, str | PathLike)):
            path, settings = located(audio, settings)
            if isinstance(audio, Corpus):  # what divided or grouped it for training has no part here
                unused = [
                    *SPLIT,
                    "duplicates",
                    "audio",
                    *([] if how.get("by_person") else ["speaker", "visit", "name"]),
                ]
                settings = {key: value for key, value in settings.items() if key.removeprefix("data.") not in unused}
        elif corpus:
            raise InputError("text= and sample_rate= have no effect on a corpus, which names its own files")
        else:
            path, words = files.enter_context(as_files(audio, sample_rate, text))
            how["transcript"] = how["transcript"] or words
        found = read_for(self.folder, path or DEMO, changes=settings, **how).recordings
        features, foreign = prepared(found, self.folder, how["recogniser"], runtime.device)
        if not self.warned:
            self.warned = True
            say(f"{NOTICE} The model was trained on {self.source}.")
        return features, runtime, foreign

    def predict(
        self,
        audio: Any = None,
        transcript: Place | None = None,
        *,
        text: str | Sequence[str] | None = None,
        sample_rate: int | None = None,
        by_person: bool = False,
        show_transcript: bool = False,
        segmentation: Place | None = None,
        recogniser: str | None = None,
        settings: Mapping[str, Any] | None = None,
        columns: Mapping[str, object] | Place | None = None,
    ) -> pd.DataFrame:
        """Return a row for each recording, with the mean output of the models and the class that they decide on.

        Anything that makes the result doubtful is said, and listed in the table's ``attrs["warnings"]``.
        ``attrs["row_warnings"]`` has a list for each row. A recording without speech is refused.

        Args:
            audio: One audio file or transcript; an array of samples; a list of files or of arrays; or a corpus, as a
                manifest, a folder, a DataFrame or what ``load_corpus`` returned.
            transcript: The transcript of that one audio file.
            text: The participant's words in place of a transcript, or a list with those of each recording.
            sample_rate: The rate of the samples, in hertz.
            by_person: Whether the recordings of one person's visit are pooled into one row.
            show_transcript: Whether the table also holds the words that the model read, and says who wrote them.
            segmentation: The file that says who speaks when in that one audio file.
            recogniser: The speech recogniser for a recording that has no transcript.
            settings: The ``data.*`` settings with which the recordings are read.
            columns: The value of each column that the model reads, or a manifest that holds them.
        """
        from experiments.inference.ensemble import decided
        from experiments.limits.judging import doubts_of, sentences

        if show_transcript and ("text" not in self.folder.recipe.modalities or by_person):
            cause = "--by-person pools several recordings" if by_person else "this model reads no text"
            raise InputError(f"--show-transcript has no effect, because {cause}")
        how = {"transcript": transcript, "segmentation": segmentation, "recogniser": recogniser, "columns": columns}
        with ExitStack() as files:
            features, runtime, foreign = self._recordings(
                files, audio, text, sample_rate, settings, by_person=by_person, **how
            )
            table = decided(self.folder, features, runtime, by_person)
            recordings, doubts = features.recordings, doubts_of(self.folder, features, foreign)
            if show_transcript:
                sources = ["automatic" if is_automatic(one) else "given" for one in recordings]
                table = table.assign(transcript=[one.text for one in recordings], transcript_source=sources)
        facts, by_row = self.folder.card.facts, defaultdict[str, dict[str, list[str]]](dict)
        shared = [UNPOOLED] * bool(facts and facts.pooled and not any(one.visit for one in recordings))
        for one in recordings:
            by_row[one.visit or one.id if by_person else one.id][one.id] = doubts[one.id]
        table.attrs["warnings"] = shared + sentences(doubts)
        table.attrs["row_warnings"] = [shared + sentences(by_row[name]) for name in table["id"]]
        for warning in table.attrs["warnings"]:
            say(WARNING + warning)
        return table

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
    ) -> Explanation:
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
        from experiments.limits.judging import doubts_of, sentences
        from nas.explanation.explain import explain
        from nas.explanation.page import render_explanation

        if not is_one_recording(path_of(audio)):
            raise InputError(f"{audio}: explain takes one audio file or transcript")
        if (page := optional_path(out)) and page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--out {page}: the explanation is a page, so its name must end in .html")
        if page:
            check_replaceable(page)
        how = {"transcript": transcript, "segmentation": segmentation, "recogniser": recogniser, "columns": columns}
        features, runtime, foreign = self._recordings(ExitStack(), audio, None, None, settings, **how)
        (recording,), found = features.recordings, explain(self.folder, features, runtime)
        warnings = sentences(doubts_of(self.folder, features, foreign))
        automatic = "text" in self.folder.recipe.modalities and is_automatic(recording)
        found = replace(found, automatic=automatic, warnings=tuple(warnings))
        for warning in warnings:
            say(WARNING + warning)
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
        export(self.folder, folder := path_of(out), onnx_bytes if onnx else None)
        return folder
