"""After a search, whatever happens to the corpus, the same people are tested on or the retraining stops."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from experiments.config.settings import Settings
from experiments.corpus.formats.audio import decode
from experiments.corpus.leaks.recognition import has_lengths
from experiments.corpus.loading import load_corpus
from experiments.corpus.manifest import write_manifest
from experiments.corpus.origin import origin_of, sample_after_search, without_ids
from experiments.corpus.recording import Recording
from experiments.corpus.sample import load_sample, marks
from search_spaces.errors import InputError
from search_spaces.provenance import Provenance
from tests import tiny

COHORT = {"data.cases": "dementia", "data.exclude": "004", "data.split_seed": 3, "data.test_fraction": 0.4}


def edit(manifest, change):
    """Rewrite each row of a manifest. A row for which ``change`` gives None is deleted."""
    return tiny.write_rows(manifest, [new for row in tiny.read_rows(manifest) if (new := change(row))])


def without(*columns):
    return lambda row: {key: value for key, value in row.items() if key not in columns}


def rename(name):
    return lambda row: row | {"id": name(row["id"]), "speaker": name(row["speaker"])}


def rerecord(manifest, name, text=True):
    generator = np.random.default_rng(list(name.encode()))
    tiny.write_wav(manifest.parent / f"{name}.wav", 0.1 * generator.standard_normal(generator.integers(9000, 30000)))
    if text:
        (manifest.parent / f"{name}.txt").write_text(" ".join(generator.choice(tiny.WORDS[:11], 15)))


def add(manifest, name, **cells):
    rerecord(manifest, name)
    rows = tiny.read_rows(manifest)
    new = {"id": name, "speaker": name, "audio": f"{name}.wav", "transcript": f"{name}.txt"}
    tiny.write_rows(manifest, [*rows, rows[0] | new | cells])


def ids(rows):
    return [row.id for row in rows]


class Searched:
    """A corpus, with the provenance that a search of it writes or, if ``old``, that version 0.2.0 wrote."""

    def __init__(self, path, changes=(), old=False):
        self.path, self.settings = path, Settings().changed(dict(changes))
        sample = load_sample(path, self.settings, [])
        self.train, self.test = ids(sample.train), ids(sample.test)
        fields = origin_of(path, self.settings.data, sample.train)
        if old:
            options = self.settings.data.model_dump(exclude_defaults=True)
            fields = {"data": fields["data"], "data_options": options, "searched": marks(sample.train)}
        self.origin = Provenance.model_validate_json(Provenance(**fields).model_dump_json())

    def retrain(self, data=None, changes=()):
        stored = {f"data.{name}": value for name, value in self.origin.data_options.items()}
        settings = Settings().changed({"task": self.settings.task} | stored | dict(changes))
        self.used, sample = sample_after_search(Path("g.json"), self.origin, data, settings, dict(changes), [])
        return sample

    def assert_same(self, data=None, changes=()):
        sample = self.retrain(data, changes)
        assert (ids(sample.train), ids(sample.test)) == (self.train, self.test)


@pytest.fixture
def split(tiny_manifest, tmp_path):
    return shutil.copytree(tiny_manifest.parent, tmp_path / "corpus") / "manifest.csv"


@pytest.fixture
def manifest(split):
    return edit(split, without("split"))


@pytest.fixture
def move(tmp_path, monkeypatch):
    """Move the corpus as if to another machine."""

    def run():
        monkeypatch.setenv("DEMENTIA_NAS_CACHE", str(tmp_path / "empty"))
        return (tmp_path / "corpus").rename(tmp_path / "moved") / "manifest.csv"

    return run


@pytest.mark.parametrize("old", [False, True])
def test_a_moved_corpus_keeps_its_cohort_and_test_speakers(manifest, move, old):
    searched = Searched(manifest.parent, COHORT, old)
    assert len(searched.train + searched.test) == 17
    searched.assert_same()
    assert searched.used.data == searched.settings.data
    searched.assert_same(manifest)
    moved = move()
    for path in (moved, moved.parent):
        searched.assert_same(path)
    searched.assert_same(moved, {"data.split_seed": 3})
    with pytest.raises(InputError, match="data.split_seed has no effect"):
        searched.retrain(moved, {"data.split_seed": 4})


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("with_options", [False, True])
def test_a_written_manifest_keeps_the_cohort(manifest, tmp_path, old, with_options):
    edit(manifest, lambda row: row | {"label": row["label"].replace("dementia", "AD")})
    searched = Searched(manifest, COHORT | {"data.cases": "AD"}, old)
    options = (searched.settings if with_options else Settings()).data
    write_manifest(written := tmp_path / "all.csv", load_corpus(manifest, options, audio=True, text=True).recordings)
    if old and not with_options:  # nothing tells AD from MCI there, and the genotype does not know who was left out
        with pytest.raises(InputError, match="data.cases does not apply here"):
            searched.retrain(written)
    else:
        searched.assert_same(written)


def test_groups_called_0_and_1_are_not_swapped_twice(manifest, tmp_path):
    edit(manifest, lambda row: row | {"label": int(row["label"] == "HC")})
    searched = Searched(manifest, {"data.cases": "0", "data.controls": "1"})
    recordings = load_corpus(manifest, searched.settings.data, audio=True, text=True).recordings
    write_manifest(written := tmp_path / "all.csv", recordings)
    for path in (manifest, written):
        assert all(one.label == int(one.id) % 2 for one in searched.retrain(path).train)


def test_the_participants_code_is_carried_but_not_to_a_recognisers_text(manifest, move):
    for file in manifest.parent.glob("*.txt"):
        file.write_text(f"Doctor: what do you see\nMargaret: {file.read_text()}\n")
    searched = Searched(manifest, {"data.participant": "Margaret"})
    assert "margaret" not in searched.origin.model_dump_json().lower()
    moved = move()
    assert not any("what" in one.text for one in searched.retrain(moved).train)
    (heard := moved.parent / "heard").mkdir()
    (heard / "transcription.json").write_text("{}")
    (heard / "words.txt").write_text("the girl takes water")
    rows = load_corpus(moved, searched.settings.data, audio=True, text=True).recordings
    write_manifest(heard / "manifest.csv", [replace(one, transcript=heard / "words.txt") for one in rows])
    searched.assert_same(heard)


@pytest.mark.parametrize("term", ["column:household", "transcript:1-2"])
def test_the_setting_that_says_who_is_who_is_carried(manifest, move, term):
    def paired(row):
        person, name = (n := int(row["id"])) // 8 * 4 + n % 4, row["id"]
        file = manifest.with_name(f"{name}.txt").rename(manifest.with_name(f"h{person}_{name}.txt"))
        return without("speaker")(row) | {"id": file.stem, "household": f"h{person}", "transcript": file.name}

    searched = Searched(edit(manifest, paired), {"data.speaker": term})
    assert len(searched.test) == 8
    searched.assert_same(moved := move())
    rows = load_corpus(moved, searched.settings.data, audio=True, text=True).recordings
    write_manifest(written := moved.with_name("written.csv"), rows)
    assert len({one.speaker for one in searched.retrain(written).test}) == 4
    searched.assert_same(written)


def test_lengths_identify_a_corpus_even_under_a_time_limit():
    def corpus(seed, padding=0):
        drawn = np.random.default_rng(seed).normal(60, 15, 80)
        return [Recording("", "", seconds=min(seconds, 60) + padding) for seconds in drawn]

    lengths = sorted(one.seconds for one in corpus(0)[:56])
    assert has_lengths(corpus(0, padding=0.01), lengths) and not has_lengths(corpus(1), lengths)


def test_a_label_table_moves_with_the_corpus(manifest, tmp_path, move):
    rows, folder = tiny.read_rows(manifest), manifest.parent / "PROCESS"
    for row in rows:
        (person := folder / f"Process-rec-{row['id']}").mkdir(parents=True)
        for task in ("CTD", "PFT"):
            rerecord(manifest, row["id"] + task)
            (manifest.parent / f"{row['id']}{task}.wav").rename(person / f"{person.name}__{task}.wav")
    table = [{"Record-ID": f"Process-rec-{row['id']}", "Class": row["label"]} for row in rows]
    labels = tiny.write_rows(manifest.with_name("groups.csv"), table)
    searched = Searched(folder, {"data.labels": labels, "data.task": "PFT"})
    moved = move().with_name("PROCESS")
    searched.assert_same(moved)
    assert searched.used.data.labels == str(moved.with_name("groups.csv"))
    write_manifest(tmp_path / "all.csv", load_corpus(moved, searched.used.data, audio=True, text=False).recordings)
    searched.assert_same(tmp_path / "all.csv")
    other_task = searched.retrain(moved, {"data.task": "CTD"})
    assert ids(other_task.test) == [name.replace("PFT", "CTD") for name in searched.test]
    moved.with_name("groups.csv").unlink()
    with pytest.raises(InputError, match="groups.csv"):
        searched.retrain(moved)


def test_a_genotype_holds_no_ids_and_nothing_of_the_test_speakers(manifest):
    edit(manifest, rename("person-{}".format))
    changes = {"data.exclude": "person-004"}
    searched = Searched(manifest, changes)
    assert "person-" not in searched.origin.model_dump_json()
    for name in searched.test:
        rerecord(manifest, name.removeprefix("person-"))
    assert Searched(manifest, changes).origin == searched.origin

    old = Searched(manifest, changes, old=True)
    sample = old.retrain()
    assert without_ids(old.origin, None, old.used.data, sample) == searched.origin

    searched.origin = searched.origin.model_copy(update={"roster": searched.origin.roster[4:]})
    with pytest.raises(InputError, match="g.json: provenance.roster"):
        searched.retrain()


def test_corrected_transcripts_stay_in_training(manifest, move):
    searched = Searched(edit(manifest, without("audio")))
    for name in searched.train[:4]:
        (file := manifest.with_name(f"{name}.txt")).write_text(f"well {file.read_text()}")
    searched.assert_same()
    searched.assert_same(move())


def test_people_are_known_by_their_names_when_their_files_change(manifest, move):
    searched = Searched(manifest, COHORT)
    for name in ("004", *searched.train[:4], searched.test[0]):
        rerecord(manifest, name)
    add(manifest, "visit2", speaker=searched.train[0])
    add(manifest, later := f"{searched.train[1]}_2")
    sample = searched.retrain(move())
    assert (ids(sample.train), ids(sample.test)) == ([*searched.train, "visit2", later], searched.test)


@pytest.mark.parametrize("name", ["P{}".format, lambda old: f"{(int(old) + 1) % 24:03}"], ids=["new", "shifted"])
def test_people_are_known_by_their_files_when_their_names_change(manifest, move, name):
    for n in range(24):  # long enough to tell people apart
        (file := manifest.with_name(f"{n:03}.txt")).write_text(f"{file.read_text()} and the tap is left on")
    searched = Searched(manifest, COHORT)
    rerecord(manifest, searched.train[0], text=False)
    moved = edit(move(), rename(name))
    sample = searched.retrain(moved)
    assert (ids(sample.train), ids(sample.test)) == ([*map(name, searched.train)], [*map(name, searched.test)])
    rerecord(moved, searched.train[1])
    with pytest.raises(InputError, match=f"saw the speakers {searched.train[1]}, who cannot be found"):
        searched.retrain(moved)


def test_a_corpus_may_shrink_or_grow_but_not_both(manifest, capsys):
    searched = Searched(manifest, {"data.exclude": "004"})
    add(manifest, "new")
    assert ids(searched.retrain().test) == [*searched.test, "new"]
    assert "held out: 1 speakers (new)" in capsys.readouterr().err
    gone = searched.train.pop()
    assert ids(searched.retrain(None, {"data.exclude": gone}).train) == searched.train
    edit(manifest, lambda row: row["id"] != gone and row)
    with pytest.raises(InputError, match="did not know new"):
        searched.retrain()
    searched.assert_same(None, {"data.exclude": "new"})


def test_a_corpus_that_has_grown_manyfold_keeps_its_held_out_speakers(tmp_path):
    rows = tiny.read_rows(manifest := edit(tiny.corpus(tmp_path, speakers=40), without("split")))
    searched = Searched(tiny.write_rows(manifest, rows[:12]))
    tested = set(ids(searched.retrain(tiny.write_rows(manifest, rows)).test))
    assert len(tested) == 12 and tested > set(searched.test) and not tested & set(searched.train)


def test_training_speakers_without_a_score_do_not_become_test_speakers(manifest):
    searched = Searched(manifest, {"task": "mmse"})
    assert len(searched.train + searched.test) < 24
    searched.assert_same()


def test_a_corpus_with_its_own_split_is_guarded_too(split):
    searched = Searched(split)
    rerecord(split, "003")
    searched.assert_same()
    edit(split, lambda row: row | {"split": "test"} if row["id"] == "003" else row)
    with pytest.raises(InputError, match="saw the speakers of the test recordings 003"):
        searched.retrain()
    edit(split, rename(lambda name: name.replace("003", "other")))
    with pytest.raises(InputError, match="did not know other"):
        searched.retrain()


@pytest.mark.parametrize("old", [False, True])
def test_another_corpus_with_the_same_ids_has_its_own_options(manifest, tmp_path, old):
    searched, other = Searched(manifest, COHORT, old), tiny.corpus(tmp_path / "other", seed=1)
    sample = searched.retrain(other, {"data.exclude": "005"})
    assert (len(sample.train), len(sample.test)) == (15, 8) and "004" in ids(sample.train)
    if not old:
        shutil.copy(manifest.with_name(f"{searched.train[0]}.wav"), other.parent)
        with pytest.raises(InputError, match="not clear whether these are the same people"):
            searched.retrain(other)


def test_a_corpus_whose_every_file_was_converted_is_known_by_its_lengths(manifest, move):
    searched = Searched(edit(manifest, without("transcript")), COHORT)
    for file in manifest.parent.glob("*.wav"):
        tiny.write_wav(file, 0.5 * decode(file))
    moved = move()
    with pytest.raises(InputError, match="Give it again with --set data.exclude"):
        searched.retrain(moved)
    searched.assert_same(moved, {"data.exclude": "004"})
    with pytest.raises(InputError, match="cannot tell whose they were"):
        searched.retrain(moved, {"data.exclude": searched.train[0]})


def test_an_old_genotype_stops_where_a_searched_file_has_changed(manifest, move):
    searched = Searched(manifest, old=True)
    rerecord(manifest, searched.test[0])
    searched.assert_same()
    rerecord(manifest, searched.train[0])
    with pytest.raises(InputError, match=f"1 of the {len(searched.train)} recordings"):
        searched.retrain(move())


def test_a_papers_kfold_default_does_not_score_the_speakers_that_chose_a_trial(manifest):
    searched, kfold = Searched(manifest), {"training.protocol": "kfold"}
    for trials, given, protocol in ((1, {}, "kfold"), (2, {}, "vote"), (2, kfold, "kfold")):
        origin = searched.origin.model_copy(update={"preset": "tsac-att", "trials": trials})
        settings, _ = sample_after_search(Path("g.json"), origin, None, Settings().changed(kfold), given, [])
        assert settings.training.protocol == protocol


def test_converted_cells_keep_the_speakers_that_they_were_searched_on(manifest, command):
    stored, origin = Path(__file__).parents[2] / "test_search_spaces" / "format_1.json", Searched(manifest).origin
    genotype = json.loads(stored.read_text())
    Path("base.json").write_text(json.dumps(genotype | {"provenance": {}}))
    Path("cells.json").write_text(json.dumps(genotype | {"provenance": origin.model_dump()}))
    for cells, base in (("cells.json", "base.json"), ("base.json", "cells.json")):
        assert Provenance(**json.loads(command("convert", cells, "--base", base).out)["provenance"]) == origin
