"""What a run folder remembers of its recordings, so that it can say which of them have changed."""

from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, RootModel

from experiments.corpus.listing import some
from experiments.corpus.sample import Sample
from experiments.corpus.splits import target
from experiments.features import cache
from experiments.files import write_json
from experiments.runs import paths
from search_spaces.errors import InputError
from search_spaces.spec import load_json, validated

Digests = dict[str, dict[str, str]]  # by the recording's id, and then by what was digested


class Splits(BaseModel):
    """The content of splits.json: the ids of the recordings on each side."""

    train: list[str]
    test: list[str]

    @property
    def sides(self) -> dict[str, str]:
        """The side of each recording, by its id."""
        return dict.fromkeys(self.train, "training") | dict.fromkeys(self.test, "test")


def read_splits(folder: Path) -> Splits:
    """Return the ids of the training and test recordings of the run in ``folder``."""
    return validated(Splits, load_json(folder / paths.SPLITS), folder / paths.SPLITS)


def write_recordings(folder: Path, sample: Sample, task: str) -> None:
    """Store in ``folder`` the split of ``sample``, and digests of all that a model of the ``task`` learns from."""
    write_json(folder / paths.SPLITS, sample.splits())
    write_json(folder / paths.RECORDINGS, _digests(sample, task))


def changed_recordings(folder: Path, sample: Sample, task: str, *, training_only: bool) -> list[str]:
    """Return a line for each way in which recordings differ from those that a run began with.

    Args:
        folder: The run folder.
        sample: The recordings as they are now.
        task: The task, which says what a recording's label is.
        training_only: Whether the run never reads its test recordings, so that their changes do not matter.
    """
    try:
        splits = read_splits(folder)
    except InputError as error:
        return [f"the recordings differ, and cannot be named: {error}"]
    try:
        stored = validated(RootModel[Digests], load_json(folder / paths.RECORDINGS), paths.RECORDINGS).root
    except InputError:  # version 0.2 did not write it
        stored = {}
    before, now, digests = splits.sides, Splits(**sample.splits()).sides, _digests(sample, task)
    changes = defaultdict(list)
    for name in before | now:
        old, new = before.get(name), now.get(name)
        if training_only and "training" not in (old, new):
            continue
        if old != new:
            changes["added" if not old else "removed" if not new else f"moved from {old} to {new}"].append(name)
        for what, digest in digests.get(name, {}).items():
            if stored.get(name, {}).get(what, digest) != digest:
                changes[f"whose {what} changed"].append(name)
    if changes:
        return [f"recordings {change}: {some(names)}" for change, names in changes.items()]
    if list(before) != list(now):
        return ["the recordings are listed in another order"]
    unknown = "" if stored else ". This folder holds only their ids, so it cannot say which"
    return [f"the audio, transcript, time marks, speaker or label of some recordings changed{unknown}"]


def are_among(folder: Path, sample: Sample, task: str) -> bool:
    """Return whether ``sample`` has every recording of the run in ``folder``, with the same outcome for ``task``."""
    stored, ours = load_json(folder / paths.RECORDINGS), _digests(sample, task)
    compared = "audio", "speaker", "label", "score"  # the others depend on the modalities that were read
    return all(name in ours and all(one.get(k) == ours[name].get(k) for k in compared) for name, one in stored.items())


def _digests(sample: Sample, task: str) -> Digests:
    found = {}
    for one in sample.train + sample.test:
        facts: dict[str, object] = {
            "audio": one.digest if one.audio else None,
            "transcript": one.text,
            "time marks": one.keep,
            "speaker": one.speaker,
            "score" if task == "mmse" else "label": target(one, task),
        }
        facts |= {"value in a column": sorted(one.values.items())} if one.values else {}
        found[one.id] = {what: cache.digest(value)[:12] for what, value in facts.items()}
    return found
