"""What a genotype records of its corpus, and how a retraining finds the same speakers again."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from experiments.config.data import DataOptions, names
from experiments.config.presets import PRESETS, WITHOUT_TEST_SPLIT
from experiments.config.settings import Settings
from experiments.console import say
from experiments.corpus.carrying import (
    SPLIT,
    every_row,
    is_path,
    without,
)
from experiments.corpus.leaks.copies import copies_among
from experiments.corpus.leaks.recognition import has_lengths, people_of
from experiments.corpus.leaks.roster import Role, Roster, entry_of, sealed
from experiments.corpus.listing import some
from experiments.corpus.loading import LoadedCorpus
from experiments.corpus.recording import Recording
from experiments.corpus.sample import Sample, divide, load_sample, marks, read_corpus
from experiments.corpus.sources import DEMO, MANIFESTS, list_corpus
from experiments.corpus.splits import has_test_split, target, with_test_split
from experiments.corpus.tracing import Trace, is_named, trace
from search_spaces.errors import InputError
from search_spaces.provenance import Provenance

PRIVATE = ("exclude", "participant")  # the data.* settings whose values can name people


def origin_of(data: Path | None, options: DataOptions, searched: Sequence[Recording]) -> dict[str, Any]:
    """Return the fields of a ``Provenance`` that describe the corpus.

    Args:
        data: The corpus's path, or None for the demo.
        options: The settings that it was read with.
        searched: The recordings that the search saw.
    """
    changed = options.model_dump(mode="json", exclude_defaults=True)
    public = {name: str(Path(v).resolve()) if is_path(v) else v for name, v in changed.items() if name not in PRIVATE}
    private = {name: value for name, value in changed.items() if name in PRIVATE}
    entries = [entry_of("searched", one, one.digest) for one in searched]
    # A corpus that was moved while the search ran must not cost its result. The others will then count as new.
    with suppress(InputError):
        cohort, done = {row.id for row in list_corpus(data, options).rows}, {one.id for one in searched}
        for row in every_row(data, options):
            if row.id not in done:
                role: Role = "held" if row.id in cohort else "excluded" if is_named(row, options.exclude) else "outside"
                entries.append(entry_of(role, row))
    return {
        "data": str(data.resolve()) if data else None,
        "data_options": public,
        "withheld": tuple(private),
        "searched": marks(searched),
        "lengths": tuple(sorted(round(one.seconds, 4) for one in searched if one.seconds)),
        **sealed(Roster(sorted(entries, key=lambda entry: entry.id), private), searched),
    }


def without_ids(origin: Provenance, data: Path | None, options: DataOptions, sample: Sample) -> Provenance:
    """Return the provenance that a retraining keeps: the search's, with any ids that version 0.2.0 wrote encrypted.

    Args:
        origin: The provenance of the genotype that is retrained.
        data: The corpus that the user named, if any.
        options: The settings that it was read with.
        sample: The retraining's sample.
    """
    if not (private := tuple(name for name in origin.data_options if name in PRIVATE)):
        return origin
    searched = [one for one in sample.train if one.digest in origin.searched]
    if searched and marks(searched) == origin.searched:
        return origin.model_copy(
            update=origin_of(data or (Path(origin.data) if origin.data else None), options, searched)
        )
    public = {name: value for name, value in origin.data_options.items() if name not in PRIVATE}
    return origin.model_copy(update={"data_options": public, "withheld": private})


def sample_after_search(
    file: Path,
    origin: Provenance,
    data: Path | None,
    settings: Settings,
    changes: Mapping[str, Any],
    modalities: Collection[str],
) -> tuple[Settings, Sample]:
    """Load the corpus that a genotype is retrained on, with nobody whom its search saw among the test speakers.

    The search's own corpus, wherever it now lies, keeps the search's cohort and test speakers. Another corpus is read
    with the user's settings alone.

    Args:
        file: The genotype's path, for messages.
        origin: The genotype's provenance.
        data: The corpus that the user named, or None for the search's.
        settings: The genotype's settings, with ``changes`` applied.
        changes: The settings that the user gave, by their dotted keys.
        modalities: The modalities that some model will read.

    Returns:
        The settings that are in effect, and the sample.
    """
    if data is None and origin.data is not None and not (data := Path(origin.data)).exists():
        raise InputError(f"{file} was searched on {data}, which is not there now. Name the corpus with --data.")
    given = {key[5:]: getattr(settings.data, key[5:]) for key in changes if key.startswith("data.")}
    in_place = _place(data) == _place(origin.data)
    found = trace(file, origin, data, given) if origin.searched else None
    if found and (in_place or found.is_searched_corpus(origin, data)):
        settings, sample = _on_searched_corpus(found, origin, data, settings, given, modalities)
        settings = _testing_unseen(settings, origin, changes)
        say(sample.summary(everyone=settings.training.protocol == "kfold"))
        return settings, sample
    if not in_place:
        own = DataOptions(audio=settings.data.audio).model_copy(update=given)
        settings = settings.model_copy(update={"data": own})
        if found:
            unused = [
                f"data.{name}" for name in (*origin.data_options, *origin.withheld) if name not in (*given, "audio")
            ]
            but = f", so the search's {', '.join(unused)} will not be used" if unused else ""
            say(f"{data} is not the corpus that the search saw{but}.")
    return settings, load_sample(data, settings, modalities, origin.searched)


def _on_searched_corpus(
    found: Trace,
    origin: Provenance,
    data: Path | None,
    settings: Settings,
    given: Mapping[str, Any],
    modalities: Collection[str],
) -> tuple[Settings, Sample]:
    for name in SPLIT:
        if name in given and given[name] != getattr(DataOptions(**origin.data_options), name):
            raise InputError(
                f"data.{name} has no effect, because the search has already set the test speakers aside. To train on "
                "everyone, use --final."
            )
    source = data or "the demo"
    if not found.roster and (lost := [name for name in origin.withheld if name not in given]):
        raise InputError(
            f"{source}: the genotype keeps the search's data.{lost[0]} encrypted, and no file here is as the search "
            f"saw it, so that cannot be read. Give it again with --set data.{lost[0]}=..., or search again."
        )
    options = found.options.model_copy(update=given)
    if found.roster and "exclude" in given:  # the user cannot see whom the search left out, so they stay out
        both = dict.fromkeys(names(found.options.exclude) + names(options.exclude))
        if len(both) > len(names(options.exclude)):
            options = options.model_copy(update={"exclude": ",".join(both)})
    if unused := [f"data.{name}" for name in found.needless if name not in given]:
        say(f"This form of the corpus does not need the search's {', '.join(unused)}.")
    settings = settings.model_copy(update={"data": options})
    corpus = read_corpus(data, settings, modalities)
    own_split = has_test_split(corpus.recordings)
    if own_split:
        settings = settings.model_copy(update={"data": without(settings.data, SPLIT)})
    heard = found.heard
    if corpus.recordings != found.recordings:
        again = copies_among(corpus.recordings, origin.searched, by_sound=settings.data.duplicates == "sound")
        heard = {digest: heard.get(digest, set()) | again.get(digest, set()) for digest in heard | again}
    if not found.roster:
        cohort_lost = [name for name in found.altered if name not in given]
        seen = _seen_by_files(origin, corpus, settings, heard, cohort_lost, source)
        unseen = {one.speaker for one in corpus.recordings if one.split == "train"} - seen
        return settings, divide(corpus, settings, source, seen, set() if own_split else unseen)

    people = people_of(found.roster, found.matching, heard, corpus.recordings, source)
    # Training speakers without a score were not searched, but they were not held out either.
    scored = {one.speaker for one in corpus.recordings if target(one, settings.task) is not None}
    idle = set() if own_split else {one.speaker for one in _first_training(corpus, settings)} - scored
    sample = divide(corpus, settings, source, people.seen | people.revisits | idle, people.held)
    if not own_split:
        tested, trained = ({one.speaker for one in rows} for rows in (sample.test, sample.train))
        if added := sorted(tested - people.held):
            known = len(people.held)
            say(f"Tested on, beside {known} known by name as held out: {len(added)} speakers ({some(added)}).")
        if added := sorted(trained - people.seen - people.revisits):
            say(f"Trained on, beside those that the search saw: {len(added)} speakers ({some(added)}).")
        if people.revisits:
            say(f"Trained on, since their names are like those of searched speakers: {some(sorted(people.revisits))}.")
    return settings, sample


def _seen_by_files(
    origin: Provenance,
    corpus: LoadedCorpus,
    settings: Settings,
    heard: Mapping[str, set[str]],
    cohort_lost: Sequence[str],
    source: object,
) -> set[str]:
    """Return the searched speakers where there is no roster, or stop unless every searched recording is found."""
    seen = set().union(*heard.values())
    trained = [one for one in _first_training(corpus, settings) if target(one, settings.task) is not None]
    if missing := set(origin.searched) - heard.keys():
        if not has_lengths(trained, origin.lengths, only=True):
            raise InputError(
                f"{source}: {len(missing)} of the {len(origin.searched)} recordings that the search saw have been "
                "changed or removed, and the genotype cannot tell whose they were, so their speakers could be among "
                "the test speakers. Restore the files, or search again on the corpus as it is now."
            )
        return seen | {one.speaker for one in trained}
    if cohort_lost and {one.speaker for one in trained} != seen:
        raise InputError(
            f"{source}: the search's data.{cohort_lost[0]} does not apply here, and without it the cohort is not the "
            f"search's. Name the same people with --set data.{cohort_lost[0]}=..., or retrain on the searched corpus."
        )
    return seen


def _first_training(corpus: LoadedCorpus, settings: Settings) -> list[Recording]:
    """Return the recordings that a new search of ``corpus`` would train on."""
    own_split = has_test_split(corpus.recordings)
    divided = corpus.recordings if own_split else with_test_split(corpus.recordings, settings.data, set())
    return [one for one in divided if one.split == "train"]


def _testing_unseen(settings: Settings, origin: Provenance, changes: Mapping[str, Any]) -> Settings:
    """Replace a paper's cross-validation over everyone where some of those speakers chose among several trials."""
    default = WITHOUT_TEST_SPLIT.get(str(origin.preset), {}).get("training.protocol")
    if "training.protocol" in changes or not (
        origin.roster and origin.trials > 1 and settings.training.protocol == default
    ):
        return settings
    protocol = PRESETS[str(origin.preset)].settings.training.protocol
    say(
        f"The training speakers chose this genotype among {origin.trials} trials, so it is scored on the held-out "
        f"speakers alone, by the {protocol} protocol and not by {default}."
    )
    return settings.changed({"training.protocol": protocol})


def _place(path: Path | str | None) -> Path:
    """Return where a corpus lies, whether it was named by its folder or by the manifest in it."""
    whole = Path(path or DEMO).resolve()
    return whole.parent if whole.name.lower() in MANIFESTS else whole
