"""The folder that transcription fills. Nothing in it is ever overwritten, so it resumes and keeps corrections."""

import json
import re
from dataclasses import replace
from pathlib import Path

from experiments.console import say
from experiments.corpus.formats.marks import write_segmentation
from experiments.corpus.formats.reading import read_text
from experiments.corpus.loading import LoadedCorpus
from experiments.corpus.manifest import write_manifest
from experiments.corpus.recording import Recording
from experiments.corpus.survey import file_digest
from experiments.features import cache
from experiments.files import write_json
from search_spaces.errors import InputError


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.manifest, self.settings = path, path / "manifest.csv", path / "transcription.json"
        if path.suffix.lower() == ".csv" or path.is_file():
            raise InputError(f"--out {path}: name a folder, which will hold the transcripts and manifest.csv")
        if self.manifest.exists() and not self.settings.exists():
            raise InputError(f"{self.manifest} exists and is not transcribe's own. Name another folder with --out.")

    def claim(self, settings: dict[str, str | None]) -> None:
        """Record the settings, or check that they are those that the folder was begun with."""
        if not self.settings.exists():
            try:
                write_json(self.settings, settings)
            except OSError as error:
                raise InputError(f"--out {self.path}: cannot write there: {error.strerror}") from None
        try:
            before = dict(json.loads(read_text(self.settings, 10**6)))
        except (ValueError, TypeError):
            raise InputError(f"{self.settings} is damaged. Name another folder with --out.") from None
        if changed := [
            f"{key} was {before.get(key)}, not {new}" for key, new in settings.items() if before.get(key) != new
        ]:
            raise InputError(
                f"{self.path} was begun with other settings: {'; '.join(changed)}. Name another folder with --out."
            )

    def transcript(self, recording: Recording) -> Path:
        """Named for the audio too, so that a replaced recording is transcribed again."""
        return self.path / "transcripts" / f"{_name(recording, recording.keep)}.txt"

    def finish(self, corpus: LoadedCorpus) -> None:
        """Write the manifest. Time marks move into segmentations, since the new transcripts have none."""
        rows = []
        for one in corpus.recordings:
            text, marks = self.transcript(one), None
            if one.interviewer is not None and one.seconds:
                marks = self.path / "segmentation" / f"{_name(one, one.interviewer)}.csv"
                if not marks.exists():
                    write_segmentation(marks, one.interviewer, one.seconds)
            rows.append(replace(one, transcript=text if text.exists() else None, segmentation=marks))
        new = self.path / ".manifest.csv"
        write_manifest(new, rows, corpus.origin)
        if self.manifest.exists() and self.manifest.read_bytes() not in (new.read_bytes(), b""):
            kept = self.manifest.replace(self.path / f"manifest-before-{file_digest(self.manifest)[:8]}.csv")
            say(f"The earlier manifest differs, and is kept as {kept}.")
        new.replace(self.manifest)


def _name(recording: Recording, spans: object) -> str:
    safe = re.sub(r"[^\w-]", "_", recording.id)[:60]
    return f"{safe}-{cache.digest(recording.id, recording.digest, spans)[:8]}"
