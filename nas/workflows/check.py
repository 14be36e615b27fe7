"""dementia-nas check: what is read from a corpus, and every problem in it."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, pstdev

from experiments.config.data import DataOptions
from experiments.console import say
from experiments.corpus.formats.marks import length
from experiments.corpus.loading import LoadedCorpus, examine
from experiments.corpus.manifest import write_manifest
from experiments.corpus.recording import Recording
from experiments.corpus.sources import list_corpus
from experiments.evaluation.tables import MISSING, Table
from search_spaces.errors import InputError
from search_spaces.genotype import Text

FIELDS = ("id", "speaker", "label", "split", "score", "seconds", "text", "diagnosis", "age", "sex", "keep")
COLUMNS = ["Split", "Class", "People", "Recordings", "Hours", "Mean seconds", "Age", "Female", "Male", "Score"]


def run(path: Path | None, options: DataOptions, *, as_json: bool, manifest: Path | None, text_model: str) -> None:
    """Print what can be read, and then raise an error if there are problems."""
    if manifest and os.path.lexists(manifest):
        raise InputError(f"{manifest} exists. Name a new file with --manifest.")
    listing = list_corpus(path, options)
    rows = listing.rows
    # What some rows have, all must have. A corpus with no text or no labels at all is fit for other uses.
    audio, text = any(row.audio for row in rows), any(row.transcript for row in rows)
    labels = any(row.group or row.score is not None for row in rows)
    corpus = examine(listing, options, audio=audio or not text, text=text, labels=labels)
    if as_json:
        print(json.dumps([{name: getattr(one, name) for name in FIELDS} for one in corpus.recordings], indent=2))
    elif rows:
        print(_summary(corpus).markdown(), end="")
    for note in (*corpus.notes, *_fitness(corpus.recordings, options), *_lengths(corpus.recordings, text_model)):
        (say if as_json else print)(note)
    if manifest:
        write_manifest(manifest, corpus.recordings, corpus.origin)
        say(f"Wrote {manifest}")
    listing.refuse()
    if not as_json:
        print("No problems found.")


def _summary(corpus: LoadedCorpus) -> Table:
    def cell(one: Recording) -> tuple[str, str]:
        label = "no label" if one.label is None else str(one.label)
        return one.split or MISSING, f"{label} ({one.diagnosis})" if one.diagnosis else label

    recordings = corpus.recordings
    cells = sorted({cell(one) for one in recordings}, key=lambda pair: (pair[0] == "test", pair))
    rows = [[*pair, *_figures([one for one in recordings if cell(one) == pair])] for pair in cells]
    return Table(corpus.name, COLUMNS, [*rows, ["all", "all", *_figures(recordings)]])


def _figures(recordings: Sequence[Recording]) -> list[str]:
    def spread(values: list[float]) -> str:
        return f"{fmean(values):.1f} ± {pstdev(values):.1f}" if values else MISSING

    seconds = [one.seconds for one in recordings if one.seconds]
    sexes = Counter(sex for _, sex in {(one.speaker, one.sex) for one in recordings})
    return [
        str(len({one.speaker for one in recordings})),
        str(len(recordings)),
        *([f"{sum(seconds) / 3600:.2f}", f"{fmean(seconds):.1f}"] if seconds else [MISSING] * 2),
        spread([one.age for one in recordings if one.age is not None]),
        *(str(sexes[sex]) if sexes.keys() - {None} else MISSING for sex in ("f", "m")),
        spread([one.score for one in recordings if one.score is not None]),
    ]


def _fitness(recordings: Sequence[Recording], options: DataOptions) -> list[str]:
    """What the corpus can and cannot be used for."""
    notes = []
    classes = {one.label for one in recordings if one.split != "test"} - {None}
    if len(classes) < 2:
        held = "only one class" if classes else "no labels"
        notes.append(f"The training rows have {held}, so no classifier can be trained on them.")
    if all(one.split is None for one in recordings):
        share = f"{options.test_fraction:.0%} (seed {options.split_seed})"
        notes.append(f"There is no test split. A search sets {share} of the speakers aside.")
    if not any(one.transcript for one in recordings):
        notes.append("There are no transcripts. `dementia-nas transcribe` makes them.")
    if cut := [(length(one.keep), one.seconds) for one in recordings if one.keep and one.seconds]:
        kept = sum(heard for heard, _ in cut) / sum(whole for _, whole in cut)
        notes.append(f"The interviewer is cut out of {len(cut)} recordings, which leaves {kept:.0%} of their audio.")
    return notes


def _lengths(recordings: Sequence[Recording], text_model: str) -> list[str]:
    spec = Text(model=text_model)
    texts = [one.text for one in recordings if one.text]
    if not texts:
        return []
    usual = text_model == Text().model
    # A token holds at least one byte, so short texts need no tokenizer, which takes seconds to import.
    doubtful = [text for text in texts if not usual or len(text.encode()) > spec.max_tokens - 2]
    over = 0
    if doubtful:
        from search_spaces.encoders.text import tokenize

        try:
            over = sum(len(tokenize(spec, text).lengths) > 1 for text in doubtful)
        except InputError as error:
            return [f"Tokens were not counted: {error}"]
    advice = " They are read in windows, or truncated by the paper presets." if over else ""
    return [f"{over} of {len(texts)} transcripts exceed the token limit of {text_model}.{advice}"]
