"""Makes transcripts, and a new manifest that lists them, for a corpus that has only audio."""

from dataclasses import dataclass
from pathlib import Path

from experiments.config.data import DataOptions
from experiments.console import duration, progress, say
from experiments.corpus.formats.tables import write_table
from experiments.corpus.formats.transcripts import joined, read_transcript
from experiments.corpus.listing import some
from experiments.corpus.loading import load_corpus
from experiments.corpus.recording import Recording
from experiments.files import write_text
from experiments.runs.paths import made_from
from experiments.transcription.folder import Folder
from experiments.transcription.wer import word_errors
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError


@dataclass(frozen=True)
class Transcription:
    """What ``transcribe`` made."""

    manifest: Path
    synthetic: bool
    language: str | None  # Such as "English (en)". A CTC model does not state one.
    error_rates: dict[str, tuple[float, int]]  # For all and for each label: the rate, and its number of transcripts.
    error_table: Path | None
    problems: list[str]  # Why some recordings have no transcript.


def run(
    path: Path | None, options: DataOptions, *, out: Path | None, model: str, language: str | None, device: str
) -> Transcription:
    """Transcribe every recording, even one that has a transcript, since a mix of sources could leak the label.

    Args:
        path: The corpus, or None for the synthetic demo.
        options: How the corpus is read.
        out: The folder for the transcripts. A folder that was begun earlier is resumed.
        model: A Whisper or CTC model's name on the hub, or its folder.
        language: The language that Whisper writes, or several joined by commas. With None, it is detected.
        device: Where the model runs.
    """
    if idle := options.changed("test_fraction", "split_seed"):
        raise InputError(f"data.{idle[0]} does not apply to transcribe, which makes no split")
    corpus = load_corpus(path, options, audio=True, text=False, labels=False)
    for note in corpus.notes:
        say(note)
    folder = Folder(out or made_from("transcribed", corpus.name))

    from experiments.training.runtime import choose_runtime
    from experiments.transcription.languages import spelt
    from experiments.transcription.recognisers import OPTION, recogniser

    recognise = recogniser(model, language, choose_runtime(device).device)
    transcriber = folder.claim(corpus.recordings, recognise, model, pretrained.revision(model, OPTION))
    waiting = [one for one in corpus.recordings if not folder.transcript(one).exists()]
    seconds, wordless = sum(one.seconds or 0 for one in waiting), []
    say(f"Transcribing {len(waiting)} of {len(corpus.recordings)} recordings ({duration(seconds)}) with {model}.")
    if transcriber.detected and waiting:
        say(f"The language was detected as {spelt(transcriber.languages)}. --language names another.")
    with progress("Transcribing", seconds) as advance:
        for one in waiting:
            if text := transcriber(one):
                write_text(folder.transcript(one), f"{text}\n")
            elif one.id not in transcriber.foreign:
                wordless.append(one.id)
            advance(one.seconds or 0)
    folder.finish(corpus)
    problems = [transcriber.mixture()] if transcriber.foreign else []
    if wordless:
        problems.append(f"{model} heard no words in {some(wordless)}. The manifest gives them no transcript.")
    table = folder.errors
    rates = _score([one for one in corpus.recordings if one.text], folder, table)
    written = spelt(transcriber.languages) or None
    return Transcription(folder.manifest, corpus.synthetic, written, rates, table if rates else None, problems)


def _score(manual: list[Recording], folder: Folder, table: Path) -> dict[str, tuple[float, int]]:
    """Write each recording's word errors against its manual transcript, and return the rates by label."""
    rows = []
    for one in manual:
        file = folder.transcript(one)
        heard = joined(read_transcript(file), participant=True) if file.exists() else None
        errors, words = word_errors(one.text or "", heard or "")
        rows.append((one.id, one.label, errors, words, round(errors / max(words, 1), 4)))
    if rows:
        write_table(table, ("id", "label", "errors", "words", "wer"), rows)
    return {
        name: (sum(row[2] for row in chosen) / max(sum(row[3] for row in chosen), 1), len(chosen))
        for name, labels in (("all", (0, 1, None)), ("label 0", (0,)), ("label 1", (1,)))
        if (chosen := [row for row in rows if row[1] in labels])
    }
