"""Who a model was trained on, so that it is never scored on them. Loads without torch."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from experiments.config.data import DataOptions
from experiments.corpus.formats.reading import folded
from experiments.corpus.leaks.copies import LEAST_WORDS, copies_among
from experiments.corpus.listing import some
from experiments.corpus.recording import Recording
from experiments.corpus.sample import marks
from experiments.features import cache
from experiments.runs import paths
from experiments.runs.damage import verify
from experiments.runs.recordings import read_splits
from search_spaces.errors import InputError
from search_spaces.genotype import read_genotype
from search_spaces.spec import Spec, load_json, validated


class TrainedOn(Spec):
    """The content of trained.json, which names people and so stays in the run folder.

    Attributes:
        data: The corpus's path, or None for the demo.
        options: The ``data.*`` settings that it was read with.
        recordings: The content digest of each training recording, by its id.
        names: The speakers' names.
        digests: The content digests of the recordings that trained the model or chose it.
    """

    data: str | None = None
    options: dict[str, Any] = {}
    recordings: dict[str, str] = {}
    names: tuple[str, ...]
    digests: tuple[str, ...]


def trained_on(
    recordings: Sequence[Recording], data: Path | None, options: DataOptions, others: Collection[str]
) -> TrainedOn:
    """Describe a model's training speakers.

    Args:
        recordings: The training recordings.
        data: Their corpus, or None for the demo.
        options: The settings that it was read with.
        others: The digests of recordings that its search or its teaching heard too.
    """
    return TrainedOn(
        data=str(data.resolve()) if data else None,
        options=options.model_dump(mode="json", exclude_defaults=True),
        recordings={one.id: one.digest for one in recordings},
        names=tuple(sorted({one.speaker for one in recordings})),
        digests=tuple(sorted({*marks(recordings), *others})),
    )


def read_trained_on(folder: Path) -> TrainedOn | None:
    """Return who the model in ``folder`` was trained on, or None for an exported model."""
    if (path := folder / paths.TRAINED).exists():
        verify(path)
        return validated(TrainedOn, load_json(path), path)
    if (folder / paths.CARD).exists():
        return None
    # A run of version 0.2.0 kept only the recordings' ids, and what its search saw.
    searched = read_genotype(folder / paths.GENOTYPE).provenance.searched
    return TrainedOn(names=tuple(read_splits(folder).train), digests=searched)


def tag(digest: str) -> str:
    """Return the form of a recording's ``digest`` that an exported model holds, which no other file of ours does."""
    return cache.digest("trained on", digest)[:12]


def refuse_trained(
    recordings: Sequence[Recording], known: TrainedOn | None, tags: Collection[str], source: object, other_people: bool
) -> None:
    """Stop if a cohort holds anyone whom a model was trained on, or may do so.

    Args:
        recordings: The cohort.
        known: The model's training speakers, if it lies in its run folder.
        tags: The ``tag`` of each training recording, if it was exported.
        source: The cohort's path, for messages.
        other_people: Whether the user has said that people with the same names are different people.
    """
    telling = [one for one in recordings if one.seconds or len((one.text or "").split()) >= LEAST_WORDS]
    copied = {one.speaker for one in telling if tag(one.digest) in tags}
    copied = copied.union(*copies_among(telling, known.digests if known else (), by_sound=True).values())
    advice = "Leave them out with --set data.exclude=IDS or --set data.only=COLUMN=VALUE."
    if copied:
        raise InputError(f"{source}: the model was trained on recordings of {some(sorted(copied))}. {advice}")
    names = set(map(folded, known.names if known else ()))
    same = sorted({one.speaker for one in recordings if names & {folded(one.speaker), folded(one.id)}})
    if same and not other_people:
        raise InputError(
            f"{source}: the model was trained on speakers called {some(same)}. {advice} If this cohort only numbers "
            "other people in the same way, add --other-people."
        )
    if other_people and not same:
        raise InputError("--other-people has no effect, because no speaker has the name of a training speaker")
