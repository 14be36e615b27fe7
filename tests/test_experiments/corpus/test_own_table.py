"""A clinic's own headings, classes, tasks and visits."""

import pytest

from experiments.config.settings import Settings
from experiments.corpus.loading import load_corpus
from experiments.corpus.manifest import write_manifest
from experiments.corpus.naming import outcome_names
from experiments.corpus.sample import load_sample
from search_spaces.errors import InputError
from tests import tiny


def read(path, changes=None):
    return load_corpus(path, Settings().changed(changes or {}).data, audio=False, text=False).recordings


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return tiny.clinic(tmp_path_factory.mktemp("clinic"), people=8)


@pytest.fixture
def table(tmp_path):
    def write(header, *rows):
        for number in range(len(rows)):
            (tmp_path / f"r{number}.txt").write_text("the boy takes a cookie")
        lines = [f"transcript,{header}", *(f"r{number}.txt,{row}" for number, row in enumerate(rows))]
        (tmp_path / "table.csv").write_text("\n".join(lines))
        return tmp_path / "table.csv"

    return write


def test_names_columns_and_visits_survive_a_written_manifest(sheet, tmp_path):
    write_manifest(tmp_path / "manifest.csv", first := read(sheet, tiny.CLINIC))
    for one in (first, read(tmp_path / "manifest.csv")):
        assert (outcome_names(one, "binary"), outcome_names(one, "mmse")) == (("SCD", "aMCI"), ("MoCA",))
        assert (one[2].id, one[2].visit, one[2].score, one[2].columns["Site"]) == ("P001_cookie", "P001", 22, "Leeds")


def test_a_task_or_a_site_is_chosen_by_its_column(sheet):
    found = read(sheet, tiny.CLINIC | {"data.task": "Cookie", "data.only": "site=york"})
    assert [one.id for one in found] == [f"P00{n}_cookie" for n in range(4, 8)] and not any(one.visit for one in found)
    for changes, cause in (
        ({"data.task": "story"}, "found are cookie, fluency"),
        ({"data.score_column": "ACE"}, "MoCA"),
    ):
        with pytest.raises(InputError, match=cause):
            read(sheet, tiny.CLINIC | changes)


@pytest.mark.parametrize(
    ("header", "rows", "changes", "visits"),
    [
        ("task", ["a", "b", "c"], {}, ["p"] * 3),
        ("task", ["a", "b", "a"], {}, [None] * 3),
        ("task,Visit", ["a,1", "b,1", "a,2"], {}, ["p (1)", "p (1)", None]),
        ("task,visit", ["a,1", "b,", "c,"], {}, [None] * 3),
        ("task,age", ["a,70", "b,72"], {}, [None] * 2),
        ("task", ["a", "b"], {"data.visit": "recording"}, [None] * 2),
        ("site", ["x", "x"], {}, [None] * 2),
        ("site", ["x", "x"], {"data.visit": "speaker"}, ["p"] * 2),
        ("year", ["2020", "2020"], {"data.visit": "column:Year"}, ["p (2020)"] * 2),
        ("visit,score", ["1,20", "1,25"], {}, [None] * 2),
    ],
)
def test_only_recordings_known_to_be_of_one_visit_are_pooled(table, header, rows, changes, visits):
    found = read(table(f"speaker,label,{header}", *(f"p,1,{row}" for row in rows)), changes)
    assert [one.visit for one in found] == visits


def test_an_id_that_names_the_person_gives_way_to_the_file(table):
    found = read(table("ID,label", "p1,1", "p1,1", "p2,0"), {"data.speaker": "column:ID"})
    assert [(one.id, one.speaker) for one in found] == [("r0", "p1"), ("r1", "p1"), ("r2", "p2")]


@pytest.mark.parametrize(("split", "changes"), [("train", {}), ("", {"data.test_fraction": 0})])
def test_nobody_is_set_aside_if_the_user_says_so(table, split, changes):
    path = table("speaker,label,split", *(f"p{n},{n % 2},{split}" for n in range(10)))
    sample = load_sample(path, Settings().changed(changes), ["text"])
    assert (len(sample.train), len(sample.test)) == (10, 0)
