"""The files that ``transcribe`` and ``diarize`` make of a corpus, beside which they write its manifest anew."""

import re
from collections.abc import Sequence
from pathlib import Path

from experiments.console import say
from experiments.corpus.manifest import write_manifest
from experiments.corpus.recording import Recording, Row
from experiments.corpus.survey import file_digest
from experiments.features import cache

TRANSCRIPTION = "transcription.json"  # Beside the manifest, it says which recogniser wrote the transcripts.


def file_name(recording: Recording, spans: object) -> str:
    """Return the stem of a file that is made of these ``spans`` of ``recording``. Replaced audio gets a new one."""
    safe = re.sub(r"[^\w-]", "_", recording.id)[:60]
    return f"{safe}-{cache.digest(recording.id, recording.digest, spans)[:8]}"


def replace_manifest(path: Path, rows: Sequence[Row], corpus: str | None) -> None:
    """Write the ``rows`` of ``corpus`` as the manifest at ``path``. An earlier one that differs is kept beside it."""
    write_manifest(new := path.with_name(".manifest.csv"), rows, corpus)
    if path.exists() and path.read_bytes() not in (new.read_bytes(), b""):
        kept = path.replace(path.with_name(f"manifest-before-{file_digest(path)[:8]}.csv"))
        say(f"The earlier manifest differs, and is kept as {kept}.")
    new.replace(path)
