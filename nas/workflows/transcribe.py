"""dementia-nas transcribe: transcripts and a new manifest for a corpus that has only audio."""

import re
from pathlib import Path

from experiments.config.data import DataOptions
from experiments.console import duration, progress, say
from experiments.corpus.formats.audio import waveform
from experiments.corpus.formats.tables import write_table
from experiments.corpus.formats.transcripts import joined, read_transcript
from experiments.corpus.listing import some
from experiments.corpus.loading import load_corpus
from experiments.corpus.recording import Recording
from experiments.files import write_text
from experiments.transcription.folder import Folder
from experiments.transcription.speech import transcribe
from experiments.transcription.wer import word_errors
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError


def run(
    path: Path | None, options: DataOptions, *, out: Path | None, model: str, language: str | None, device: str
) -> None:
    """Transcribe every recording, those with a transcript too: a mix of sources could leak the label."""
    if idle := options.changed("test_fraction", "split_seed"):
        raise InputError(f"data.{idle[0]} does not apply to transcribe, which makes no split")
    corpus = load_corpus(path, options, audio=True, text=False, labels=False)
    for note in corpus.notes:
        say(note)
    folder = Folder(out or Path("runs", re.sub(r"[^\w-]+", "-", f"transcribed-{corpus.name}")))

    from experiments.training.runtime import choose_runtime
    from experiments.transcription.recognisers import OPTION, recogniser

    recognise = recogniser(model, language, choose_runtime(device).device)
    folder.claim({"model": model, "revision": pretrained.revision(model, OPTION), "language": language})
    waiting = [one for one in corpus.recordings if not folder.transcript(one).exists()]
    seconds, wordless = sum(one.seconds or 0 for one in waiting), []
    say(f"Transcribing {len(waiting)} of {len(corpus.recordings)} recordings ({duration(seconds)}) with {model}.")
    with progress("Transcribing", seconds) as advance:
        for one in waiting:
            if text := transcribe(waveform(one), recognise):
                write_text(folder.transcript(one), f"{text}\n")
            else:
                wordless.append(one.id)
            advance(one.seconds or 0)
    folder.finish(corpus)
    print(f"Wrote {folder.manifest}" + " (synthetic demo)" * corpus.synthetic)
    _score([one for one in corpus.recordings if one.text], folder)
    if wordless:
        raise InputError(f"{model} heard no words in {some(wordless)}. The manifest gives them no transcript.")


def _score(manual: list[Recording], folder: Folder) -> None:
    """Word error rates against the manual transcripts."""
    if not manual:
        return
    rows = []
    for one in manual:
        file = folder.transcript(one)
        heard = joined(read_transcript(file), participant=True) if file.exists() else None
        errors, words = word_errors(one.text or "", heard or "")
        rows.append((one.id, one.label, errors, words, round(errors / max(words, 1), 4)))
    table = folder.path / "wer.csv"
    write_table(table, ("id", "label", "errors", "words", "wer"), rows)
    for name, labels in (("all", (0, 1, None)), ("label 0", (0,)), ("label 1", (1,))):
        if chosen := [row for row in rows if row[1] in labels]:
            rate = sum(row[2] for row in chosen) / max(sum(row[3] for row in chosen), 1)
            print(f"Word error rate (WER), {name}: {rate:.1%} over {len(chosen)} manual transcripts")
    print(f"Wrote {table}")
