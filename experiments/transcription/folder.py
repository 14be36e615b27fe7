"""The folder that transcription fills. No transcript in it is overwritten, so it resumes and keeps corrections."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.config.data import names
from experiments.console import say
from experiments.corpus.derived import TRANSCRIPTION, file_name, replace_manifest
from experiments.corpus.formats.marks import write_segmentation
from experiments.corpus.formats.reading import read_text
from experiments.corpus.listing import some
from experiments.corpus.loading import LoadedCorpus
from experiments.corpus.recording import Recording
from experiments.files import make_private, write_json
from search_spaces.errors import InputError

if TYPE_CHECKING:
    from experiments.transcription.recognisers import Ctc, Whisper
    from experiments.transcription.transcriber import Transcriber


class Folder:
    """The folder at ``path``, with its transcripts, its manifest and the settings that they were made with."""

    def __init__(self, path: Path) -> None:
        self.path, self.manifest, self.settings = path, path / "manifest.csv", path / TRANSCRIPTION
        self.errors = path / "wer.csv"
        if path.suffix.lower() == ".csv" or path.is_file():
            raise InputError(f"--out {path}: name a folder, which will hold the transcripts and manifest.csv")
        if self.manifest.exists() and not self.settings.exists():
            raise InputError(f"{self.manifest} exists and is not transcribe's own. Name another folder with --out.")

    def claim(
        self, recordings: Sequence[Recording], recognise: Whisper | Ctc, model: str, revision: str
    ) -> Transcriber:
        """Check that the folder was begun with the same model and language, and record them in transcription.json.

        Args:
            recordings: The corpus. Its language is detected if neither the user nor the folder gives it.
            recognise: The recogniser, with any languages that the user named.
            model: The recogniser's name.
            revision: The recogniser's commit, or the digest of its files.

        Returns:
            A transcriber that writes the folder's language.
        """
        from experiments.transcription.recognisers import Whisper
        from experiments.transcription.transcriber import Transcriber

        now = {"model": model, "revision": revision}
        before = self._stored() or now
        done = [one for one in recordings if self.transcript(one).exists()]
        changed = [f"{key} was {before.get(key)}, not {new}" for key, new in now.items() if before.get(key) != new]
        stored, named = names(before.get("language")), list[str]()
        if isinstance(recognise, Whisper) and not changed:
            stored, named = recognise.codes(before.get("language")), recognise.languages
        detected = bool(before.get("language_detected"))
        # Under a detected language nothing was translated, so more languages may be named later.
        widened = detected and set(stored) <= set(named)
        if stored and done and not widened and named != stored and (named or not isinstance(recognise, Whisper)):
            changed.append(f"language was {','.join(stored)}, not {','.join(named) or None}")
        if changed:
            raise InputError(
                f"{self.path} was begun with other settings: {'; '.join(changed)}. Name another folder with --out."
            )
        # One corpus is written in one style, so a folder that was begun without favouring fillers goes on so.
        verbatim = bool(before.get("verbatim", not done))
        if isinstance(recognise, Whisper):
            recognise.verbatim = verbatim
        transcriber = Transcriber(recognise, named or stored, detected and not named)
        if len(done) < len(recordings):
            transcriber.detect(recordings)
        older = before.get("older_transcripts", [self.transcript(one).name for one in done])
        if older := [self.transcript(one).name for one in done if self.transcript(one).name in older]:
            say(
                f"{len(older)} transcripts in {self.path} are kept from version 0.2 or earlier ({some(older, 3)}). It "
                "could take noise for words, and without --language it chose a language for each 30 s. To have them "
                "made like the rest, delete those that you have not corrected, or name another folder with --out."
            )
        language = {"language": ",".join(transcriber.languages) or None, "language_detected": transcriber.detected}
        try:
            write_json(self.settings, now | language | {"verbatim": verbatim, "older_transcripts": older})
        except OSError as error:
            raise InputError(f"--out {self.path}: cannot write there: {error.strerror}") from None
        self._make_private()
        return transcriber

    def _make_private(self) -> None:
        """Close to other users what version 0.2 left open. The folder itself may be the user's, and stays as it is."""
        for pattern in ("transcripts", "transcripts/*", "segmentation", "segmentation/*", "manifest-before-*.csv"):
            for path in self.path.glob(pattern):
                make_private(path)
        make_private(self.manifest)
        make_private(self.errors)

    def _stored(self) -> dict[str, Any]:
        try:
            return dict(json.loads(read_text(self.settings, 10**7))) if self.settings.exists() else {}
        except ValueError, TypeError:
            raise InputError(f"{self.settings} is damaged. Name another folder with --out.") from None

    def transcript(self, recording: Recording) -> Path:
        """Return the transcript's path for ``recording``. Replaced audio gets a new path, and is transcribed again."""
        return self.path / "transcripts" / f"{file_name(recording, recording.keep)}.txt"

    def finish(self, corpus: LoadedCorpus) -> None:
        """Write the manifest of ``corpus``. Time marks move into segmentations, since the new transcripts have none."""
        rows = []
        for one in corpus.recordings:
            text, marks = self.transcript(one), None
            if one.interviewer is not None and one.seconds:
                marks = self.path / "segmentation" / f"{file_name(one, one.interviewer)}.csv"
                if not marks.exists():
                    write_segmentation(marks, one.interviewer, one.seconds)
            rows.append(replace(one, transcript=text if text.exists() else None, segmentation=marks))
        replace_manifest(self.manifest, rows, corpus.origin)
