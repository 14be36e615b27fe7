"""Check a corpus: what is read from it, what may make results wrong, and what stops a run."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, pstdev

import numpy as np

from experiments.config.data import DataOptions
from experiments.corpus.formats.marks import length
from experiments.corpus.listing import Listing
from experiments.corpus.loading import WARNING, LoadedCorpus, examine
from experiments.corpus.manifest import write_manifest
from experiments.corpus.recording import DIAGNOSES, Recording
from experiments.corpus.sources import list_corpus
from experiments.corpus.splits import FEWEST_SPEAKERS, all_train, check_learnable, has_test_split, hold_out, target
from experiments.evaluation.tables import MISSING, Table
from experiments.features.vocabulary import check_vocabulary
from search_spaces.branches.text import TextBranch
from search_spaces.errors import InputError

COLUMNS = ["Split", "Class", "People", "Recordings", "Hours", "Mean seconds", "Age", "Female", "Male", "Score"]
FEWEST_TESTED = 2  # speakers of a class in a test split that the corpus defines


@dataclass(frozen=True)
class Findings:
    """The result of checking a corpus.

    Attributes:
        recordings: What could be read.
        summary: People, hours, age, sex and score, by split and class.
        notes: Facts about the corpus that call for no action.
        warnings: What may make results wrong, or limits what the corpus can be used for.
        problems: What makes other commands refuse the corpus.
        source: The manifest, folder or file that was checked.
        manifest: The manifest that was written, if one was asked for.
    """

    recordings: tuple[Recording, ...]
    summary: Table
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    problems: tuple[str, ...]
    source: Path
    manifest: Path | None

    def refuse(self) -> None:
        """Raise one ``InputError`` that lists the problems, if there are any."""
        Listing(self.source, self.source.name, problems=list(self.problems)).refuse()


def run(
    path: Path | None, options: DataOptions, *, manifest: Path | None, text_model: str, listen: bool = True
) -> Findings:
    """Read all of a corpus that can be read. Its problems are returned, not raised.

    Args:
        path: A manifest, a corpus folder, one file, or None for the demo.
        options: The ``data.*`` settings.
        manifest: A new file to which what was read is written as a manifest, or None.
        text_model: The model whose tokenizer the transcripts are tried on.
        listen: Whether recordings are tested for speech, for a second voice, and for being unlike the rest.
    """
    if manifest and os.path.lexists(manifest):
        raise InputError(f"{manifest} exists. Name a new file with --manifest.")
    listing = list_corpus(path, options)
    rows = listing.rows
    # What some rows have, all must have. A corpus with no text or no labels at all is fit for other uses.
    audio, text = any(row.audio for row in rows), any(row.transcript for row in rows)
    labels = any(row.group or row.score is not None for row in rows)
    corpus = examine(listing, options, audio=audio or not text, text=text, labels=labels)
    recordings = corpus.recordings
    notes, warnings = [note for note in corpus.notes if not note.startswith(WARNING)], list(corpus.warnings)
    if recordings:
        notes += _uses(recordings, options) + _lengths(recordings, text_model)
        warnings += _class_warnings(recordings, options) + _vocabulary_warnings(recordings, text_model)
    if recordings and listen and not listing.problems:
        from experiments.limits.judging import in_corpus

        remarks, doubts = in_corpus(recordings)
        notes, warnings = notes + remarks, warnings + doubts
    if manifest:
        write_manifest(manifest, recordings, corpus.origin)
    problems = tuple(listing.problems)
    return Findings(recordings, _summary(corpus), tuple(notes), tuple(warnings), problems, listing.source, manifest)


def _summary(corpus: LoadedCorpus) -> Table:
    def cell(one: Recording) -> tuple[str, str]:
        label = "no label" if one.label is None else str(one.label)
        return (
            one.split or MISSING,
            f"{label} ({one.class_name})" if one.class_name and one.label is not None else label,
        )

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


def _uses(recordings: Sequence[Recording], options: DataOptions) -> list[str]:
    notes = []
    if _scores_only(recordings):
        notes.append("The training rows have scores in place of classes, so train with --task mmse.")
    if all_train(recordings, options) or not (options.test_fraction or has_test_split(recordings)):
        notes.append("Everyone trains, and nobody is set aside. `dementia-nas evaluate` estimates a model's score.")
    elif all(one.split is None for one in recordings):
        share = f"{options.test_fraction:.0%} (seed {options.split_seed})"
        notes.append(f"There is no test split. A search sets {share} of the speakers aside.")
    if not any(one.transcript for one in recordings):
        notes.append("There are no transcripts. `dementia-nas transcribe` makes them.")
    if cut := [(length(one.keep), one.seconds) for one in recordings if one.keep and one.seconds]:
        kept = sum(heard for heard, _ in cut) / sum(whole for _, whole in cut)
        notes.append(f"The interviewer is cut out of {len(cut)} recordings, which leaves {kept:.0%} of their audio.")
    return notes


def _scores_only(recordings: Sequence[Recording]) -> bool:
    training = [one for one in recordings if one.split != "test"]
    try:
        check_learnable([one for one in training if one.score is not None], "mmse", "")
    except InputError:
        return False
    return all(one.label is None for one in training)


def _class_warnings(recordings: Sequence[Recording], options: DataOptions) -> list[str]:
    """Warn where the labels are missing, or a class has too few speakers to train on or to test."""
    train, test = ([one for one in recordings if (one.split == "test") == tested] for tested in (False, True))
    classes = {one.label for one in train} - {None}
    if len(classes) < 2:
        held = "only one class" if classes else "no labels"
        return [f"The training rows have {held}, so no classifier can be trained."] * (not _scores_only(recordings))
    three = {one.diagnosis for one in train} >= set(DIAGNOSES)
    aside = ""
    if not test and options.test_fraction and not all_train(train, options):
        rest, _ = hold_out(train, np.arange(len(train)), "binary", options.test_fraction, options.split_seed)
        train, aside = [train[row] for row in rest], " once the test speakers are set aside"

    def few(rows: Sequence[Recording], task: str, fewest: int) -> str:
        counts = Counter(value for _, value in {(one.speaker, target(one, task)) for one in rows})
        names = DIAGNOSES if task == "three-class" else ("label 0", "label 1")
        return ", ".join(f"{name} has {counts[value]}" for value, name in enumerate(names) if counts[value] < fewest)

    warnings = []
    if short := few(train, "binary", FEWEST_SPEAKERS):
        warnings.append(f"Too few speakers to train on{aside}: {short}, and each class needs {FEWEST_SPEAKERS}.")
    elif three and (short := few(train, "three-class", FEWEST_SPEAKERS)):
        warnings.append(f"Too few speakers for --task three-class{aside}: {short}, and each needs {FEWEST_SPEAKERS}.")
    if any(one.label is not None for one in test) and (short := few(test, "binary", FEWEST_TESTED)):
        warnings.append(f"Too few speakers to test on: {short} in the test split.")
    return warnings


def _vocabulary_warnings(recordings: Sequence[Recording], text_model: str) -> list[str]:
    try:
        check_vocabulary(recordings, text_model)
    except InputError as error:
        return [str(error)[:1].upper() + str(error)[1:]]
    return []


def _lengths(recordings: Sequence[Recording], text_model: str) -> list[str]:
    spec = TextBranch(model=text_model)
    texts = [one.text for one in recordings if one.text]
    if not texts:
        return []
    usual = text_model == TextBranch().model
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
