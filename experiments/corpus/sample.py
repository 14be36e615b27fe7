"""A corpus made ready for one task: who trains, who tests, and why anyone is left out. Loads without torch."""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from experiments.config.settings import Settings
from experiments.console import say
from experiments.corpus.leaks.copies import copies_among
from experiments.corpus.listing import some
from experiments.corpus.loading import LoadedCorpus, load_corpus
from experiments.corpus.recording import Recording
from experiments.corpus.splits import all_train, check_learnable, has_test_split, target, with_test_split
from experiments.features import cache
from search_spaces.errors import InputError


@dataclass(frozen=True)
class Sample:
    """The training and test recordings of a corpus, which share no speaker."""

    train: tuple[Recording, ...]
    test: tuple[Recording, ...]
    name: str
    synthetic: bool = False
    own_split: bool = True  # False if the test speakers were set aside here
    audio: Literal["marked", "whole"] = "whole"  # the data.audio that treats new recordings as these were treated

    def summary(self, everyone: bool = False) -> str:
        """Say in one line who trains and who is tested, or that a run cross-validates over ``everyone``."""
        train, test, both = (
            f"{len(rows)} recordings of {len({r.speaker for r in rows})} speakers"
            for rows in (self.train, self.test, self.train + self.test)
        )
        if everyone:
            counted = f" That takes in the test set ({test}), and counts as a scoring of it." if self.test else ""
            return f"Data: {self.name}. Cross-validating over all {both}.{counted}"
        if not self.test:
            return f"Data: {self.name}. Training: {train}. Nobody is set aside for testing."
        return f"Data: {self.name}. Training: {train}. Test: {test}{'' if self.own_split else ', set aside here'}."

    def splits(self) -> dict[str, list[str]]:
        """Return the ids of the training and of the test recordings."""
        return {"train": [r.id for r in self.train], "test": [r.id for r in self.test]}


def marks(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """Return the content digests of ``recordings``, by which a later run knows them without naming anyone."""
    return tuple(sorted({recording.digest for recording in recordings}))


def fingerprint(recordings: Sequence[Recording], task: str) -> str:
    """Return a digest of all that a model could learn from ``recordings`` for ``task``. Run folders store it."""
    return cache.digest(
        [(r.id, r.speaker, r.digest, r.keep, r.text, target(r, task), *sorted(r.values.items())) for r in recordings]
    )


def load_sample(
    path: Path | None, settings: Settings, modalities: Collection[str], searched: Collection[str] = ()
) -> Sample:
    """Read a corpus, divide it into training and test recordings, and say how many there are of each.

    Args:
        path: A manifest or a corpus folder, or None for the demo.
        settings: The task and the ``data.*`` settings.
        modalities: The modalities that some model will read.
        searched: The ``marks`` of the recordings that chose the model, whose speakers must not be tested on.
    """
    corpus = read_corpus(path, settings, modalities)
    copies = copies_among(corpus.recordings, searched, by_sound=settings.data.duplicates == "sound")
    sample = divide(corpus, settings, path, set().union(*copies.values()))
    say(sample.summary(everyone=bool(searched) and settings.training.protocol == "kfold"))
    return sample


def read_corpus(path: Path | None, settings: Settings, modalities: Collection[str]) -> LoadedCorpus:
    """Load the corpus at ``path`` with ``settings``, require the files of ``modalities``, and print its notes."""
    needs_audio, needs_text = (bool({"both", name} & set(modalities)) for name in ("speech", "text"))
    corpus = load_corpus(path, settings.data, audio=needs_audio, text=needs_text)
    for note in corpus.notes:
        say(note)
    return corpus


def divide(
    corpus: LoadedCorpus,
    settings: Settings,
    source: object,
    seen: Set[str] = frozenset(),
    held: Set[str] = frozenset(),
) -> Sample:
    """Divide a corpus by its own split or, if it has none, set test speakers aside.

    Args:
        corpus: The loaded corpus.
        settings: The task and the ``data.*`` settings.
        source: The corpus's path, for messages, or None to use its name.
        seen: The speakers whom a search saw. A split that tests on one of them is refused.
        held: The speakers whom that search held out, who stay test speakers in a corpus without a split.
    """
    recordings, source, task = list(corpus.recordings), source or corpus.name, settings.task
    own_split = has_test_split(recordings) or (all_train(recordings, settings.data) and not held)
    if not own_split:
        recordings = with_test_split(recordings, settings.data, seen, held)
    elif changed := settings.data.changed("test_fraction", "split_seed"):
        raise InputError(f"{source}: data.{changed[0]} has no effect, because the corpus has its own test split")
    train, test = ([r for r in recordings if r.split == split] for split in ("train", "test"))
    if leaked := [r.id for r in test if r.speaker in seen]:
        raise InputError(
            f"{source}: the search that chose this genotype saw the speakers of the test recordings {some(leaked)}, "
            "so their scores would be too high. Keep the search's split, or search again with this one."
        )
    if blank := [r.id for r in train if target(r, task) is None]:
        if task != "mmse":
            needed = "a label of HC, MCI or dementia" if task == "three-class" else "a label"
            raise InputError(f"{source}: the {task} task needs {needed}, and there is none for {some(blank)}")
        say(f"Left out of training, having no score: {len(blank)} recordings ({some(blank)}).")
        train = [r for r in train if r.score is not None]
    check_learnable(train, task, source)
    return Sample(tuple(train), tuple(test), corpus.name, corpus.synthetic, own_split, corpus.audio)
