"""Reads the recordings without labels that cells may also be taught on. Loads without torch."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from experiments.config.data import DataOptions
from experiments.config.settings import Settings
from experiments.console import say
from experiments.corpus.formats.reading import folded
from experiments.corpus.leaks.copies import copies_among
from experiments.corpus.listing import some
from experiments.corpus.loading import examine
from experiments.corpus.recording import Recording
from experiments.corpus.sample import marks
from experiments.corpus.sources import list_corpus
from experiments.features import cache
from search_spaces.branches.taught import TaughtBranch
from search_spaces.errors import InputError

Unlabelled = dict[str, tuple[Recording, ...]]  # by the path that a branch names


def unlabelled_of(members: Iterable[Settings], corpus: Sequence[Recording], tested: Sequence[Recording]) -> Unlabelled:
    """Read the unlabelled recordings that some model names, and refuse any that would leak a test speaker.

    Args:
        members: The settings of each model.
        corpus: The labelled recordings, of which none may be among the unlabelled ones.
        tested: Those whose speakers will be tested on.
    """
    named = {
        path: member.data
        for member in members
        if member.kind == TaughtBranch.name and (path := member.branch(member.kind).unlabelled)
    }
    return {path: _read(Path(path), options, corpus, tested) for path, options in named.items()}


def recorded(unlabelled: Unlabelled) -> dict[str, str]:
    """Return what a run folder records of the ``unlabelled`` recordings, so that it resumes only with the same."""
    heard = [(one.digest, one.keep) for recordings in unlabelled.values() for one in recordings]
    return {"unlabelled data": cache.digest(heard)} if heard else {}


def _read(
    path: Path, options: DataOptions, corpus: Sequence[Recording], tested: Sequence[Recording]
) -> tuple[Recording, ...]:
    options = DataOptions(**options.model_dump(include={"audio", "participant", "duplicates"}))
    listing = list_corpus(path, options, people=False)
    found = examine(listing, options, audio=True, text=False, labels=False).recordings
    listing.refuse()
    if copies := copies_among(found, marks(corpus), by_sound=options.duplicates == "sound"):
        raise InputError(
            f"{path}: the unlabelled recordings of {some(sorted(set().union(*copies.values())))} are copies of the "
            f"corpus's {some(one.id for one in corpus if one.digest in copies)}. Cells must not be taught on speakers "
            "who are tested, and the training speakers teach already, so remove these."
        )
    people = {folded(name) for one in tested for name in (one.speaker, one.id)}
    if same := [one.id for one in found if people & _names(one)]:
        raise InputError(
            f"{path}: the unlabelled recordings {some(same)} are named like speakers who are tested. Remove them if "
            "they are the same people, and rename them if they are not."
        )
    say(f"Unlabelled: {len(found)} recordings, {sum(one.seconds or 0 for one in found) / 3600:.1f} hours.")
    return found


def _names(recording: Recording) -> set[str]:
    """Return all that may name the speaker: the file's folder, and each start of a name, such as S1 of S1_a."""
    assert recording.audio is not None
    wholes = recording.speaker, recording.id, recording.audio.stem
    starts = (whole[: end.end()] for whole in wholes for end in re.finditer(r"[^\W_]+", whole))
    return set(map(folded, (*wholes, *starts, recording.audio.parent.name)))
