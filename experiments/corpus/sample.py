"""A corpus made ready for one task: who trains, who tests, and why anyone is left out. Loads without torch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from experiments.config.settings import Settings
from experiments.console import say
from experiments.corpus.leaks.copies import speakers_among
from experiments.corpus.listing import some
from experiments.corpus.loading import load_corpus
from experiments.corpus.recording import Recording
from experiments.corpus.splits import check_learnable, target, with_test_split
from experiments.features import cache
from search_spaces.errors import InputError


@dataclass(frozen=True)
class Sample:
    train: tuple[Recording, ...]
    test: tuple[Recording, ...]
    name: str
    synthetic: bool = False
    own_split: bool = True  # False if the test speakers were set aside here
    audio: Literal["marked", "whole"] = "whole"  # the data.audio that treats new recordings as these were treated

    def summary(self) -> str:
        counts = [
            f"{len(rows)} recordings of {len({r.speaker for r in rows})} speakers" for rows in (self.train, self.test)
        ]
        origin = "" if self.own_split else ", set aside here"
        return f"Data: {self.name}. Training: {counts[0]}. Test: {counts[1]}{origin}."

    def splits(self) -> dict[str, list[str]]:
        return {"train": [r.id for r in self.train], "test": [r.id for r in self.test]}


def marks(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """What lets a later run recognise these recordings, without naming anyone."""
    return tuple(sorted({recording.digest for recording in recordings}))


def fingerprint(recordings: Sequence[Recording], task: str) -> str:
    """Changes with anything about the recordings that a model could learn from."""
    return cache.digest([(r.id, r.speaker, r.digest, r.keep, r.text, target(r, task)) for r in recordings])


def load_sample(
    path: Path | None, settings: Settings, modalities: Collection[str], searched: Collection[str] = ()
) -> Sample:
    """``modalities`` are those that some model will read, and ``searched`` the marks of what chose the model."""
    needs_audio, needs_text = (bool({"both", name} & set(modalities)) for name in ("speech", "text"))
    corpus = load_corpus(path, settings.data, audio=needs_audio, text=needs_text)
    for note in corpus.notes:
        say(note)
    recordings, source, task = list(corpus.recordings), path or corpus.name, settings.task
    seen = speakers_among(recordings, searched, by_sound=settings.data.duplicates == "sound")
    own_split = any(r.split == "test" for r in recordings)
    if not own_split:
        recordings = with_test_split(recordings, settings.data, seen)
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
    sample = Sample(tuple(train), tuple(test), corpus.name, corpus.synthetic, own_split, corpus.audio)
    say(sample.summary())
    return sample
